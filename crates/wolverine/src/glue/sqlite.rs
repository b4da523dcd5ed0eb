//! What the frames in `templates/providers/sqlite.toml` call.

use sqlx::sqlite::SqliteTransactionManager;
use sqlx::{Sqlite, SqliteConnection};
use sqlx_core::transaction::TransactionManager;

pub use sqlx::SqlitePool;

use crate::BoxError;

type Transaction = sqlx::Transaction<'static, Sqlite>;

/// Fails unless the transaction that `begin` opened is still the current one.
///
/// The savepoint is gone if a step rolled back or committed, knowingly or not.
pub async fn guard(transaction: &mut Transaction) -> Result<(), BoxError> {
    if depth(transaction) > 1 {
        // sqlx would commit the nested transaction in place of ours.
        return Err("a nested transaction was left open".into());
    }
    execute(transaction, "RELEASE SAVEPOINT wolverine").await?;
    Ok(())
}

/// Whether a failed commit proves that nothing landed.
pub fn refused(error: &sqlx::Error) -> bool {
    const BUSY: i32 = 5;
    const LOCKED: i32 = 6;
    const CONSTRAINT: i32 = 19;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    // The low byte of an extended result code is its primary code.
    code.is_some_and(|code| matches!(code & 0xff, BUSY | LOCKED | CONSTRAINT))
}

/// Ends the whole transaction, whatever a step left open inside it.
pub async fn roll_back(mut transaction: Transaction) -> sqlx::Result<()> {
    if depth(&transaction) > 1 {
        // sqlx would undo the nested transaction only, and pool a connection that holds the lock.
        execute(&mut transaction, "ROLLBACK").await?;
    }
    transaction.rollback().await
}

async fn execute(connection: &mut SqliteConnection, statement: &'static str) -> sqlx::Result<()> {
    sqlx::query(statement).execute(connection).await.map(drop)
}

fn depth(connection: &SqliteConnection) -> usize {
    SqliteTransactionManager::get_transaction_depth(connection)
}
