//! PostgreSQL, through sqlx.

use async_trait::async_trait;
pub use sqlx::PgPool;
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::with_sqlx::{failed, is_conflict, sqlx_driver};
pub use super::with_sqlx::{guard, roll_back};
use crate::store::sql::dialect::POSTGRES;
use crate::store::{Backend, Capacity, Connection, Result};

/// What the provider's `begin` yields.
pub type Transaction = sqlx::PgTransaction<'static>;

/// Whether a failed commit proves that nothing landed. A cancelled one may have.
pub fn refused(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    // A deferred constraint, or an exception from a deferred trigger.
    is_conflict(error) || code.starts_with("23") || code.starts_with("P0")
}

sqlx_driver!(sqlx::Postgres, sqlx::PgConnection, &POSTGRES);

#[async_trait]
impl Backend for PgPool {
    fn capacity(&self) -> Capacity {
        Capacity(self.options().get_max_connections())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.acquire().await.map_err(failed)?))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await.map_err(failed)?))
    }

    async fn listen(&self, heard: &(dyn for<'n> Fn(&'n str) + Send + Sync)) -> Result<()> {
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
