//! PostgreSQL, through sqlx.

use async_trait::async_trait;
pub use sqlx::PgPool;
use sqlx::postgres::{PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection as _, Postgres};

use super::pooled::Pooled;
use super::with_sqlx::{failed, is_conflict, sqlx_driver};
pub use super::with_sqlx::{guard, roll_back};
use crate::store::sql::dialect::{POSTGRES, postgres_begin};
use crate::store::sql::{Dialect, Driver, Statement, Value};
use crate::store::{Backend, Capacity, Connection, Result};

/// What the provider's `begin` yields.
pub type Transaction = sqlx::PgTransaction<'static>;

/// Whether a failed commit proves that nothing landed. A cancelled one may have.
pub fn refused(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    // A deferred constraint, or an exception from a deferred trigger.
    is_conflict(error) || code.starts_with("23") || code.starts_with("P0")
}

sqlx_driver!(Postgres, sqlx::PgConnection, Pooled<Postgres>, &POSTGRES);

#[async_trait]
impl Connection for Pooled<Postgres> {
    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.commit_with("COMMIT", refused).await
    }
}

/// Whether the pool is set up for a pooler such as PgBouncer in transaction mode.
fn has_no_statement_cache(pool: &PgPool) -> bool {
    let url = pool.connect_options().to_url_lossy();
    url.query_pairs().any(|(name, value)| name == "statement-cache-capacity" && value == "0")
}

/// Runs each statement in a transaction of its own. sqlx prepares a statement and runs it in two
/// exchanges, and outside a transaction a pooler may give each to another server connection.
struct BehindPooler(Pooled<Postgres>);

impl Connection for BehindPooler {}

#[async_trait]
impl Driver for BehindPooler {
    fn dialect(&self) -> &'static Dialect {
        &POSTGRES
    }

    async fn run_script(&mut self, script: &'static str) -> Result<()> {
        self.0.run_script(script).await
    }

    async fn change(&mut self, statement: Statement) -> Result<u64> {
        self.0.begin_with(postgres_begin()).await?;
        let count = self.0.change(statement).await?;
        self.0.commit_with("COMMIT", refused).await.map(|()| count)
    }

    async fn select(&mut self, statement: Statement, columns: &[Value]) -> Result<Vec<Vec<Value>>> {
        self.0.begin_with(postgres_begin()).await?;
        let rows = self.0.select(statement, columns).await?;
        self.0.commit_with("COMMIT", refused).await.map(|()| rows)
    }
}

#[async_trait]
impl Backend for PgPool {
    fn capacity(&self) -> Capacity {
        Capacity(self.options().get_max_connections())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let pooled = Pooled::acquire(self).await?;
        if pooled.cached_statements_size() == 0 && has_no_statement_cache(self) {
            return Ok(Box::new(BehindPooler(pooled)));
        }
        Ok(Box::new(pooled))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        let mut pooled = Pooled::acquire(self).await?;
        pooled.begin_with(postgres_begin()).await?;
        Ok(Box::new(pooled))
    }

    async fn listen(&self, heard: &(dyn for<'n> Fn(&'n str) + Send + Sync)) -> Result<()> {
        // A pooler would pass the notifications to whichever client has the server connection.
        if has_no_statement_cache(self) {
            return Ok(());
        }
        // Channels belong to the database, so each schema's is named after one of its tables.
        let channel = sqlx::query_scalar("SELECT 'wolverine_' || 'wolverine_nodes'::regclass::oid");
        let channel: String = channel.fetch_one(self).await.map_err(failed)?;
        // A connection of its own, since it is held for good.
        let own = PgPoolOptions::new()
            .max_connections(1)
            .connect_lazy_with((*self.connect_options()).clone());
        let mut listener = PgListener::connect_with(&own).await.map_err(failed)?;
        listener.listen(&channel).await.map_err(failed)?;
        loop {
            heard(listener.recv().await.map_err(failed)?.payload());
        }
    }
}
