//! The suite on SQLite and PostgreSQL, through SeaORM.

use super::{Ending, Server, sql};
use crate::{Pool, Session};
use anyhow::Result;
use sea_orm::{
    ConnectOptions, ConnectionTrait, DatabaseTransaction, DbBackend, SqliteTransactionMode,
    Statement, TransactionOptions, TransactionTrait,
};

pub const SERVERS: &[Server] = &[Server::Sqlite, Server::Postgres];

pub const MISCHIEF: &[(Server, &str, Ending)] = &[
    (Server::Sqlite, "doom the commit", Ending::Fails),
    (Server::Sqlite, "swallow a duplicate", Ending::Lands),
    (Server::Sqlite, "swallow a rollback", Ending::Fails),
    (Server::Sqlite, "cancel a nested transaction", Ending::Fails),
    (Server::Sqlite, "use a nested transaction", Ending::Lands),
    (Server::Postgres, "doom the commit", Ending::Fails),
    (Server::Postgres, "swallow a duplicate", Ending::Fails),
    (Server::Postgres, "roll back", Ending::Fails),
    (Server::Postgres, "cancel a nested transaction", Ending::Fails),
    (Server::Postgres, "use a nested transaction", Ending::Lands),
];

pub async fn create(url: &str, name: &str) -> Result<()> {
    let is_postgres = url.starts_with("postgres");
    if is_postgres {
        connect(&url.replace(name, "postgres"), 1)
            .await?
            .execute_unprepared(&format!("create database {name}"))
            .await?;
    }
    let pool = connect(url, 1).await?;
    pool.execute_unprepared(if is_postgres { sql::POSTGRES } else { sql::SQLITE }).await?;
    Ok(pool.close().await?)
}

pub async fn connect(url: &str, connections: u32) -> Result<Pool> {
    Ok(sea_orm::Database::connect(
        ConnectOptions::new(url).max_connections(connections).sqlx_logging(false).clone(),
    )
    .await?)
}

pub async fn execute(pool: &Pool, script: &str) -> Result<()> {
    Ok(pool.execute_unprepared(script).await.map(drop)?)
}

pub async fn begin(pool: &Pool) -> Result<DatabaseTransaction> {
    let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
    Ok(pool
        .begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() })
        .await?)
}

pub async fn end(transaction: DatabaseTransaction, commits: bool) -> Result<()> {
    Ok(if commits { transaction.commit().await } else { transaction.rollback().await }?)
}

pub async fn insert(db: Session<'_>, lane: i64, number: i64, note: &str) -> Result<()> {
    let backend = db.get_database_backend();
    let values = [lane.into(), number.into(), note.into()];
    let parameters = if backend == DbBackend::Postgres { "$1, $2, $3" } else { "?, ?, ?" };
    let insert = format!("insert into item (lane, number, note) values ({parameters})");
    Ok(db.execute_raw(Statement::from_sql_and_values(backend, insert, values)).await.map(drop)?)
}

pub async fn bump(db: Session<'_>, id: i64) -> Result<()> {
    Ok(db.execute_unprepared(&sql::bump(id)).await.map(drop)?)
}

pub async fn rows(pool: &Pool) -> Result<Vec<(i64, i64)>> {
    let rows =
        pool.query_all_raw(Statement::from_string(pool.get_database_backend(), sql::ROWS)).await?;
    rows.iter().map(|row| Ok(row.try_get_many_by_index()?)).collect()
}

/// The rows of one of the runtime's tables.
pub async fn count(pool: &Pool, table: &str) -> Result<i64> {
    let count = Statement::from_string(
        pool.get_database_backend(),
        format!("select count(*) from {table}"),
    );
    Ok(pool.query_all_raw(count).await?[0].try_get_by_index(0)?)
}

pub async fn make_mischief(db: Session<'_>, _: &Pool, mischief: &str) -> Result<()> {
    match (mischief, sql::statement_of(mischief)) {
        (_, Some(statement)) => drop(db.execute_unprepared(statement).await),
        ("cancel a nested transaction", _) => while !sql::cancel(db.begin()).await {},
        ("use a nested transaction", _) => db.begin().await?.rollback().await?,
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn a_store_in_memory_is_refused() {
    let store = connect("sqlite::memory:", 1).await.unwrap();
    let journal = crate::handlers::Journal(std::env::temp_dir()).into();
    let started = crate::generated::app(crate::generated::Services {
        store,
        journal,
        trace: Default::default(),
    })
    .start();
    let error = started.await.err().unwrap().to_string();
    assert!(error.contains("with SeaORM, use a file"), "{error}");
}
