//! MariaDB and MySQL, through sqlx.

use async_trait::async_trait;
pub use sqlx::MySqlPool;
use sqlx::MySqlTransaction;

use super::uncancelled;
use super::with_sqlx::{failed, is_conflict, sqlx_driver};
pub use super::with_sqlx::{guard, roll_back};
use crate::base::{BoxError, Error};
use crate::store::sql::dialect::MYSQL;
use crate::store::{Backend, Capacity, Connection, Result};

/// What the provider's `begin` yields.
pub type Transaction = MySqlTransaction<'static>;

/// `pool.begin_with(statement)`, made safe to cancel.
pub async fn begin_with(
    pool: &MySqlPool,
    statement: &'static str,
) -> std::result::Result<MySqlTransaction<'static>, BoxError> {
    let pool = pool.clone();
    uncancelled(async move { pool.begin_with(statement).await }).await
}

/// Whether a failed commit proves that nothing landed.
pub fn refused(error: &sqlx::Error) -> bool {
    is_conflict(error)
}

sqlx_driver!(sqlx::MySql, sqlx::MySqlConnection, &MYSQL);

#[async_trait]
impl Backend for MySqlPool {
    fn capacity(&self) -> Capacity {
        Capacity(self.options().get_max_connections())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.acquire().await.map_err(failed)?))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        let begun = begin_with(self, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN").await;
        Ok(Box::new(begun.map_err(|error| Error::of_store(false, error))?))
    }
}
