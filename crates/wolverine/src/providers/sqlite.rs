//! SQLite, through sqlx.

use async_trait::async_trait;
pub use sqlx::SqlitePool;

use super::with_sqlx::{failed, sqlx_driver};
pub use super::with_sqlx::{guard, roll_back};
use crate::store::sql::dialect::SQLITE;
use crate::store::{Capacity, Connection, Result, Store};

/// Whether a failed commit proves that nothing landed.
pub fn refused(error: &sqlx::Error) -> bool {
    const BUSY: i32 = 5;
    const LOCKED: i32 = 6;
    const CONSTRAINT: i32 = 19;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    // The low byte of an extended result code is its primary code.
    code.is_some_and(|code| matches!(code & 0xff, BUSY | LOCKED | CONSTRAINT))
}

sqlx_driver!(sqlx::Sqlite, sqlx::SqliteConnection, &SQLITE);

#[async_trait]
impl Store for SqlitePool {
    fn capacity(&self) -> Capacity {
        Capacity(1)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.acquire().await.map_err(failed)?))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.begin_with("BEGIN IMMEDIATE").await.map_err(failed)?))
    }
}
