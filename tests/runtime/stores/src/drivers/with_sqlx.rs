//! The suite's needs, for the three sqlx stores. Each store's module names the `Database`.

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, Transaction};

use crate::Pool;
use crate::drivers::{Database, INSERT, SCHEMA, sql};

pub async fn create(url: &str, name: &str) -> Result<()> {
    if let Some(administration) = crate::drivers::ADMINISTRATION {
        let pool = connect(&url.replace(name, administration), 1).await?;
        pool.execute(AssertSqlSafe(format!("create database {name}"))).await?;
        pool.close().await;
    }
    let pool = connect(url, 1).await?;
    pool.execute(SCHEMA).await?;
    pool.close().await;
    Ok(())
}

pub async fn connect(url: &str, connections: u32) -> Result<Pool> {
    Ok(sqlx::pool::PoolOptions::new().max_connections(connections).connect(url).await?)
}

pub async fn begin(pool: &Pool) -> Result<Transaction<'static, Database>> {
    Ok(pool.begin_with(crate::drivers::BEGIN).await?)
}

pub async fn end(transaction: Transaction<'static, Database>, commits: bool) -> Result<()> {
    Ok(if commits { transaction.commit().await } else { transaction.rollback().await }?)
}

pub async fn insert(db: crate::Session<'_>, lane: i64, number: i64, note: &str) -> Result<()> {
    sqlx::query(INSERT)
        .bind(lane)
        .bind(number)
        .bind(note)
        .execute(crate::drivers::connection(db))
        .await?;
    Ok(())
}

pub async fn bump(db: crate::Session<'_>, id: i64) -> Result<()> {
    Ok(crate::drivers::connection(db).execute(AssertSqlSafe(sql::bump(id))).await.map(drop)?)
}

pub async fn rows(pool: &Pool) -> Result<Vec<(i64, i64)>> {
    Ok(sqlx::query_as(sql::ROWS).fetch_all(pool).await?)
}

pub async fn execute(pool: &Pool, script: &str) -> Result<()> {
    Ok(pool.execute(AssertSqlSafe(script)).await.map(drop)?)
}

/// The rows of one of the runtime's tables.
pub async fn count(pool: &Pool, table: &str) -> Result<i64> {
    Ok(sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {table}")))
        .fetch_one(pool)
        .await?)
}

pub async fn common_mischief(db: crate::Session<'_>, mischief: &str) -> Result<()> {
    let db = crate::drivers::connection(db);
    match (mischief, sql::statement_of(mischief)) {
        (_, Some(statement)) => drop(db.execute(statement).await),
        ("cancel a nested transaction", _) => while !sql::cancel(db.begin()).await {},
        ("leak a nested transaction", _) => std::mem::forget(db.begin().await?),
        ("use a nested transaction", _) => drop(db.begin().await?),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn an_app_runs_on_tables_that_a_migration_made() {
    let world = crate::world::World::new(crate::drivers::SERVERS[0]).await;
    world.pool.execute(crate::drivers::TABLES).await.unwrap();
    let app = world.start(crate::generated::Profile::Default, 2).await;
    app.publish(crate::handlers::Follow(1)).await.unwrap();
    crate::world::idle(&app).await;
    assert_eq!(world.rows().await, [(1, 1)]);
}
