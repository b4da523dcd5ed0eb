mod accounts;
mod generated;

use std::path::Path;
use std::sync::Arc;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use wolverine::BoxError;

use crate::accounts::{Counter, OpenAccount};

const SCHEMA: &str = "create table if not exists account (name text not null check (name <> ''))";

async fn start(database: &Path, counter: Arc<Counter>) -> Result<generated::App, BoxError> {
    let options = SqliteConnectOptions::new()
        .filename(database)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal);
    let store = SqlitePool::connect_with(options).await?;
    sqlx::raw_sql(SCHEMA).execute(&store).await?;
    let services = generated::Services { store, counter };
    Ok(generated::app(services).start().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let app = start(Path::new("app.db"), Arc::default()).await?;
    app.invoke(OpenAccount { name: "Ada".into() }).await?;
    app.idle().await;
    Ok(app.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use super::*;

    #[tokio::test]
    async fn only_an_account_that_was_stored_is_counted() -> Result<(), BoxError> {
        let (folder, counter) = (tempfile::tempdir()?, Arc::new(Counter::default()));
        let app = start(&folder.path().join("test.db"), counter.clone()).await?;

        app.invoke(OpenAccount { name: "Ada".into() }).await?;
        let nameless = app.invoke(OpenAccount { name: "".into() }).await;

        assert!(nameless.is_err());
        assert_eq!(counter.0.load(Ordering::Relaxed), 1);
        Ok(app.shutdown().await?)
    }
}
