//! A fresh database for each run, so that none inherits another's dead rows or statistics.

use anyhow::{Result, ensure};
use harness::Database;
use tempfile::TempDir;

use crate::model::Store;

const DURABLE: &str = "select count(*) from pg_settings \
    where name in ('fsync', 'synchronous_commit', 'full_page_writes') and setting = 'on'";

pub struct Scratch {
    /// What tells a contender of the database.
    pub arguments: Vec<String>,
    /// Holds the file, if it is on SQLite.
    folder: Option<TempDir>,
}

impl Scratch {
    pub async fn new(store: Store, postgres: &str) -> Result<Self> {
        match store {
            Store::Postgres => Self::on_postgres(postgres).await,
            Store::SqliteFull => Self::on_sqlite("full").await,
            Store::SqliteNormal => Self::on_sqlite("normal").await,
        }
    }

    async fn on_postgres(server: &str) -> Result<Self> {
        let mut administration = Database::connect(&format!("{server}/postgres")).await?;
        ensure!(administration.number(DURABLE).await? == 3, "the server is not durable");
        administration.execute("create database wolverine_benchmark").await?;
        Self::at(format!("{server}/wolverine_benchmark"), None).await
    }

    async fn on_sqlite(synchronous: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let url = format!("sqlite://{}?mode=rwc", folder.path().join("benchmark.db").display());
        let mut scratch = Self::at(url, Some(folder)).await?;
        scratch.arguments.push(format!("--synchronous={synchronous}"));
        Ok(scratch)
    }

    async fn at(url: String, folder: Option<TempDir>) -> Result<Self> {
        Database::connect(&url).await?.create_items().await?;
        Ok(Self { arguments: vec![format!("--url={url}")], folder })
    }

    /// Removes it now, so that the server does not vacuum it during the next run.
    pub async fn remove(self, postgres: &str) -> Result<()> {
        if let Some(folder) = self.folder {
            return Ok(folder.close()?);
        }
        let mut administration = Database::connect(&format!("{postgres}/postgres")).await?;
        administration.execute("drop database wolverine_benchmark with (force)").await
    }
}
