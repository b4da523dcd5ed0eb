//! A connection of the runtime's own from the sqlx pool of a server.
//!
//! sqlx takes a connection back only once the server has answered a ping, and waits for that for ever. So
//! one that has fallen silent would keep its place in the pool.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Connection, Database, Executor, Pool};

use super::with_sqlx::failed;
use crate::base::Error;
use crate::store::Result;

const PING_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Pooled<DB: Database> {
    connection: PoolConnection<DB>,
    /// If it is dropped in a transaction, it is closed, and so the server rolls back.
    is_in_transaction: bool,
}

impl<DB: Database> Pooled<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    pub(super) async fn acquire(pool: &Pool<DB>) -> Result<Self> {
        let connection = pool.acquire().await.map_err(failed)?;
        Ok(Self { connection, is_in_transaction: false })
    }

    pub(super) async fn begin_with(&mut self, script: String) -> Result<()> {
        self.is_in_transaction = true;
        self.connection.execute(AssertSqlSafe(script)).await.map(drop).map_err(failed)
    }

    pub(super) async fn commit_with(
        &mut self,
        script: &'static str,
        refused: fn(&sqlx::Error) -> bool,
    ) -> Result<()> {
        match self.connection.execute(script).await {
            Ok(_) => self.is_in_transaction = false,
            Err(error) if refused(&error) => return Err(failed(error)),
            Err(error) => return Err(Error::commit_unknown(error)),
        }
        Ok(())
    }
}

impl<DB: Database> Drop for Pooled<DB> {
    fn drop(&mut self) {
        // Or each connection of the pool would keep room for the largest message that it has carried.
        self.connection.shrink_buffers();
        // If this future is dropped, it closes the connection.
        let returning = self.connection.return_to_pool();
        if let (false, Ok(runtime)) =
            (self.is_in_transaction, tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async { tokio::time::timeout(PING_LIMIT, returning).await });
        }
    }
}

impl<DB: Database> Deref for Pooled<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &Self::Target {
        &self.connection
    }
}

impl<DB: Database> DerefMut for Pooled<DB> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.connection
    }
}
