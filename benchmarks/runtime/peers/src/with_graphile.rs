//! `graphile_worker` on PostgreSQL.
//!
//! The row and the follow-up commit together. The job is deleted later, in a batch, and that cannot
//! join them. So after a crash both may be repeated.

use std::time::Duration;

use anyhow::Result;
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerContext, WorkerContextExt,
    WorkerOptions,
};
use harness::{INSERT, Queue, tally};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    #[arg(long)]
    concurrency: usize,
    /// The size of each local queue.
    #[arg(long)]
    prefetch: usize,
    #[arg(long, default_value_t = 1)]
    local_queues: usize,
    /// How long completions are gathered for.
    #[arg(long)]
    complete_ms: u64,
    #[arg(long)]
    poll_ms: u64,
    /// Wakes on `NOTIFY` as well as by polling.
    #[arg(long)]
    listen: bool,
    /// Writes the row and the follow-up in one statement, and not in a transaction of four.
    #[arg(long)]
    one_statement: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Work {
    id: i64,
}

#[derive(Serialize, Deserialize)]
struct FollowUp {
    id: i64,
}

impl Work {
    async fn in_one_statement(&self, context: &WorkerContext) -> Result<()> {
        let sql = "with inserted as (insert into item (id) values ($1)) \
            select 1 from graphile_worker.add_job($2, json_build_object('id', $1))";
        sqlx::query(sql)
            .bind(self.id)
            .bind(FollowUp::IDENTIFIER)
            .execute(context.pg_pool())
            .await?;
        Ok(())
    }

    async fn in_a_transaction(&self, context: &WorkerContext) -> Result<()> {
        let mut tx = context.pg_pool().begin().await?;
        sqlx::query(INSERT).bind(self.id).execute(&mut *tx).await?;
        let follow_up = FollowUp { id: self.id };
        context.utils().with_executor(&mut tx).add_job(follow_up, JobSpec::default()).await?;
        Ok(tx.commit().await?)
    }
}

impl TaskHandler for Work {
    const IDENTIFIER: &str = "work";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        if context.get_ext::<Settings>().is_some_and(|settings| settings.one_statement) {
            self.in_one_statement(&context).await
        } else {
            self.in_a_transaction(&context).await
        }
    }
}

impl TaskHandler for FollowUp {
    const IDENTIFIER: &str = "follow_up";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        tally::record(self.id);
    }
}

pub struct Graphile {
    pub pool: PgPool,
    pub settings: Settings,
}

impl Graphile {
    fn options(&self) -> WorkerOptions {
        let settings = &self.settings;
        let local = LocalQueueConfig::default().with_size(settings.prefetch);
        WorkerOptions::default()
            .pg_pool(self.pool.clone())
            .concurrency(settings.concurrency)
            .local_queue(local.with_queue_count(settings.local_queues))
            .complete_job_batch_delay(Duration::from_millis(settings.complete_ms))
            .poll_interval(Duration::from_millis(settings.poll_ms))
            .use_notification_delivery(settings.listen)
            .listen_os_shutdown_signals(false)
            .add_extension(settings.clone())
            .define_job::<Work>()
            .define_job::<FollowUp>()
    }
}

impl Queue for Graphile {
    const TABLE: &str = "graphile_worker._private_jobs";
    const UNFINISHED: &str = "select count(*) from graphile_worker._private_jobs";

    async fn fill(&self, count: i64) -> Result<()> {
        let spec = JobSpec::default();
        let jobs: Vec<_> = (0..count).map(|id| (Work { id }, &spec)).collect();
        self.options().init().await?.create_utils().add_jobs(&jobs).await?;
        Ok(())
    }

    async fn work(&self) -> Result<()> {
        Ok(self.options().init().await?.run().await?)
    }
}
