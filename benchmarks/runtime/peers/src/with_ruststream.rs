//! `ruststream-sqlx` on both stores.
//!
//! In its transactional mode the row, the follow-up and the acknowledgement commit together, as
//! they do in wolverine.

use std::num::NonZeroUsize;

use anyhow::Result;
use harness::Run;
use serde::{Deserialize, Serialize};

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long)]
    form: Form,
    /// For each of the two queues.
    #[arg(long)]
    concurrency: NonZeroUsize,
    #[arg(long)]
    poll_ms: u64,
    /// Gives follow-ups to a batch handler, which is its only way to claim many at once.
    #[arg(long)]
    batch: Option<NonZeroUsize>,
}

/// How a row is claimed.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    PostgresRowLock,
    PostgresLease,
    SqliteLease,
    SqliteAdvisory,
}

#[derive(Serialize, Deserialize)]
struct Message {
    id: i64,
}

pub async fn drain(run: &Run, settings: Settings) -> Result<()> {
    match settings.form {
        Form::PostgresRowLock => {
            harness::drain(run, postgres_row_lock::on(run.postgres().await?, settings)).await
        }
        Form::PostgresLease => {
            harness::drain(run, postgres_lease::on(run.postgres().await?, settings)).await
        }
        Form::SqliteLease => {
            harness::drain(run, sqlite_lease::on(run.sqlite().await?, settings)).await
        }
        Form::SqliteAdvisory => {
            harness::drain(run, sqlite_advisory::on(run.sqlite().await?, settings)).await
        }
    }
}

/// The database and the form are part of a queue's type, and its macros take no generics.
macro_rules! form {
    (
        $name:ident on $database:ident,
        columns: $columns:literal,
        $(lease: $lease:ident,)?
        $(locks: [$work_lock:tt, $follow_up_lock:tt],)?
    ) => {
        mod $name {
            use std::future::pending;
            use std::time::Duration;

            use anyhow::Result;
            use harness::{INSERT, Queue, tally};
            use ruststream_sqlx::prelude::*;
            use sqlx::{Database, Executor, Pool, $database};

            use super::{Message, Settings};

            #[derive(Inbox, sqlx::FromRow)]
            #[inbox(table = "work" $(, advisory_lock = $work_lock)?)]
            struct Work {
                #[field(id, generated)]
                id: i64,
                #[field(payload)]
                payload: Vec<u8>,
                $(#[field(locked_until)] $lease: Option<chrono::DateTime<chrono::Utc>>,)?
            }

            #[derive(Inbox, sqlx::FromRow)]
            #[inbox(table = "follow_ups" $(, advisory_lock = $follow_up_lock)?)]
            struct FollowUp {
                #[field(id, generated)]
                id: i64,
                #[field(payload)]
                payload: Vec<u8>,
                $(#[field(locked_until)] $lease: Option<chrono::DateTime<chrono::Utc>>,)?
            }

            type Connection = <$database as Database>::Connection;

            async fn send(insert: &'static str, id: i64, db: &mut Connection) -> Result<()> {
                sqlx::query(insert).bind(serde_json::to_vec(&Message { id })?).execute(db).await?;
                Ok(())
            }

            async fn write(id: i64, db: &mut Connection) -> Result<()> {
                sqlx::query(INSERT).bind(id).execute(&mut *db).await?;
                send("insert into follow_ups (payload) values ($1)", id, db).await
            }

            #[subscriber(InboxQueue::<Work>::new("work"))]
            async fn work(
                message: &Message,
                Ctx(mut tx): Ctx<keys::Tx<$database>>,
            ) -> HandlerOutcome {
                match write(message.id, &mut tx).await {
                    Ok(()) => HandlerOutcome::ack(),
                    Err(_) => HandlerOutcome::retry(),
                }
            }

            #[subscriber(InboxQueue::<FollowUp>::new("follow_ups"))]
            async fn follow_up(message: &Message) -> HandlerOutcome {
                tally::record(message.id);
                HandlerOutcome::ack()
            }

            #[subscriber(InboxQueue::<FollowUp>::new("follow_ups"))]
            async fn follow_ups(messages: &[Message]) -> HandlerOutcome {
                messages.iter().for_each(|message| tally::record(message.id));
                HandlerOutcome::ack()
            }

            pub(super) struct Tables {
                pool: Pool<$database>,
                settings: Settings,
            }

            pub(super) fn on(pool: Pool<$database>, settings: Settings) -> Tables {
                Tables { pool, settings }
            }

            impl Queue for Tables {
                const TABLE: &str = "work";
                const UNFINISHED: &str =
                    "select (select count(*) from work) + (select count(*) from follow_ups)";

                async fn fill(&self, count: i64) -> Result<()> {
                    let mut tx = self.pool.begin().await?;
                    tx.execute(concat!("create table work (", $columns, ")")).await?;
                    tx.execute(concat!("create table follow_ups (", $columns, ")")).await?;
                    for id in 0..count {
                        send("insert into work (payload) values ($1)", id, &mut tx).await?;
                    }
                    Ok(tx.commit().await?)
                }

                async fn work(&self) -> Result<()> {
                    let Settings { concurrency, poll_ms, batch, .. } = self.settings;
                    let broker = SqlxBroker::new(self.pool.clone())
                        .poll_interval(Duration::from_millis(poll_ms));
                    let app = RustStream::new(AppInfo::new("benchmark", "0"));
                    let app = app.with_broker(broker, |routes| {
                        routes.include(work.transactional().workers(concurrency));
                        if let Some(size) = batch {
                            routes.include(follow_ups.batch(size));
                        } else {
                            routes.include(follow_up.workers(concurrency));
                        }
                    });
                    Ok(app.run_until(pending()).await?)
                }
            }
        }
    };
}

form! {
    postgres_row_lock on Postgres,
    columns: "id bigserial primary key, payload bytea not null",
}

form! {
    postgres_lease on Postgres,
    columns: "id bigserial primary key, payload bytea not null, locked_until timestamptz",
    lease: locked_until,
}

form! {
    sqlite_lease on Sqlite,
    columns: "id integer primary key, payload blob not null, locked_until text",
    lease: locked_until,
}

form! {
    sqlite_advisory on Sqlite,
    columns: "id integer primary key, payload blob not null",
    locks: ["work-{id}", "follow_ups-{id}"],
}
