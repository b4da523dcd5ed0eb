//! `apalis` on SQLite.
//!
//! The row and the follow-up commit together. The acknowledgement is written later, in a batch, and
//! cannot join them. So after a crash both may be repeated.

use std::time::Duration;

use anyhow::Result;
use apalis::prelude::{
    BackendExt, BoxDynError, Data, TaskBuilder, WorkerBuilder, WorkerBuilderExt,
};
use apalis_sqlite::queries::push_tasks;
use apalis_sqlite::{Config, SqliteStorage, SqliteTask};
use harness::{INSERT, Queue, tally};
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;

const WORK: &str = "work";
const FOLLOW_UPS: &str = "follow_ups";

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long)]
    concurrency: usize,
    /// How many tasks a worker fetches at once.
    #[arg(long)]
    prefetch: usize,
    #[arg(long)]
    poll_ms: u64,
    /// Marks each fetched task as running, with one more write.
    #[arg(long)]
    lock_tasks: bool,
}

#[derive(Serialize, Deserialize)]
struct Message {
    id: i64,
}

fn task(id: i64) -> serde_json::Result<SqliteTask> {
    Ok(TaskBuilder::new(serde_json::to_vec(&Message { id })?).build())
}

async fn work(message: Message, pool: Data<SqlitePool>) -> Result<(), BoxDynError> {
    let mut tx = pool.begin_with("BEGIN IMMEDIATE").await?;
    sqlx::query(INSERT).bind(message.id).execute(&mut *tx).await?;
    push_tasks(&mut *tx, FOLLOW_UPS, &[task(message.id)?]).await?;
    Ok(tx.commit().await?)
}

async fn follow_up(message: Message) {
    tally::record(message.id);
}

pub struct Apalis {
    pub pool: SqlitePool,
    pub settings: Settings,
}

impl Apalis {
    fn storage(&self, queue: &str) -> SqliteStorage<Message> {
        let config = Config::default().queue(queue).batch_size(self.settings.prefetch);
        SqliteStorage::new(&self.pool).with_config(config.lock_tasks(self.settings.lock_tasks))
    }
}

impl Queue for Apalis {
    const TABLE: &str = "Jobs";
    const UNFINISHED: &str = "select count(*) from Jobs where status <> 'Done'";

    async fn fill(&self, count: i64) -> Result<()> {
        // Not `SqliteStorage::setup`, which also turns `synchronous` off.
        SqliteStorage::migrations().run(&self.pool).await?;
        // SQLite would pick this index to acknowledge by, and read all of a worker's past tasks.
        sqlx::query("drop index LIdx").execute(&self.pool).await?;
        let tasks: Vec<_> = (0..count).map(task).collect::<Result<_, _>>()?;
        let mut tx = self.pool.begin().await?;
        push_tasks(&mut *tx, WORK, &tasks).await?;
        Ok(tx.commit().await?)
    }

    async fn work(&self) -> Result<()> {
        let poll = Duration::from_millis(self.settings.poll_ms);
        let first = WorkerBuilder::new(WORK)
            .backend(self.storage(WORK).poll_with_interval(poll))
            .concurrency(self.settings.concurrency)
            .data(self.pool.clone())
            .build(work);
        let second = WorkerBuilder::new(FOLLOW_UPS)
            .backend(self.storage(FOLLOW_UPS).poll_with_interval(poll))
            .build(follow_up);
        tokio::select! {
            ended = tokio::spawn(first.run()) => Ok(ended??),
            ended = tokio::spawn(second.run()) => Ok(ended??),
        }
    }
}
