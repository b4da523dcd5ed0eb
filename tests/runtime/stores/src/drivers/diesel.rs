//! The suite on PostgreSQL, through diesel-async.

use std::time::Duration;

use super::{Ending, Server, sql};
use crate::{Pool, Session};
use anyhow::Result;
use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, bb8};
use diesel_async::{
    AnsiTransactionManager, AsyncConnection, AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection,
    TransactionManager,
};

type Pooled = bb8::PooledConnection<'static, AsyncPgConnection>;

pub const SERVERS: &[Server] = &[Server::Postgres];

pub const MISCHIEF: &[(Server, &str, Ending)] = &[
    (Server::Postgres, "doom the commit", Ending::Fails),
    (Server::Postgres, "swallow a duplicate", Ending::Fails),
    (Server::Postgres, "roll back", Ending::Fails),
    (Server::Postgres, "cancel a nested transaction", Ending::Fails),
    (Server::Postgres, "use a nested transaction", Ending::Lands),
];

diesel::table! {
    item {
        id -> BigInt,
        lane -> BigInt,
        number -> BigInt,
        note -> Text,
    }
}

pub async fn create(url: &str, name: &str) -> Result<()> {
    let mut administration = AsyncPgConnection::establish(&url.replace(name, "postgres")).await?;
    administration.batch_execute(&format!("create database {name}")).await?;
    Ok(AsyncPgConnection::establish(url).await?.batch_execute(sql::POSTGRES).await?)
}

pub async fn connect(url: &str, connections: u32) -> Result<Pool> {
    Ok(Pool::builder().max_size(connections).build(AsyncDieselConnectionManager::new(url)).await?)
}

pub async fn execute(pool: &Pool, script: &str) -> Result<()> {
    Ok(pool.get().await?.batch_execute(script).await?)
}

pub async fn begin(pool: &Pool) -> Result<Pooled> {
    let mut connection = pool.get_owned().await?;
    AnsiTransactionManager::begin_transaction(&mut *connection).await?;
    Ok(connection)
}

pub async fn end(mut connection: Pooled, commits: bool) -> Result<()> {
    match commits {
        true => Ok(AnsiTransactionManager::commit_transaction(&mut *connection).await?),
        false => Ok(AnsiTransactionManager::rollback_transaction(&mut *connection).await?),
    }
}

pub async fn insert(db: Session<'_>, lane: i64, number: i64, note: &str) -> Result<()> {
    let values = (item::lane.eq(lane), item::number.eq(number), item::note.eq(note));
    Ok(diesel::insert_into(item::table).values(values).execute(db).await.map(drop)?)
}

pub async fn bump(db: Session<'_>, id: i64) -> Result<()> {
    Ok(db.batch_execute(&sql::bump(id)).await?)
}

pub async fn rows(pool: &Pool) -> Result<Vec<(i64, i64)>> {
    Ok(item::table
        .select((item::lane, item::number))
        .order(item::id)
        .load(&mut pool.get().await?)
        .await?)
}

/// The rows of one of the runtime's tables.
pub async fn count(pool: &Pool, table: &str) -> Result<i64> {
    let count =
        diesel::dsl::sql::<diesel::sql_types::BigInt>(&format!("(select count(*) from {table})"));
    Ok(diesel::select(count).get_result(&mut pool.get().await?).await?)
}

pub async fn make_mischief(db: Session<'_>, _: &Pool, mischief: &str) -> Result<()> {
    match (mischief, sql::statement_of(mischief)) {
        (_, Some(statement)) => drop(db.batch_execute(statement).await),
        ("cancel a nested transaction", _) => {
            let nested =
                db.transaction(async |_| std::future::pending::<diesel::QueryResult<()>>().await);
            drop(tokio::time::timeout(Duration::from_secs(1), nested).await);
        }
        ("use a nested transaction", _) => {
            db.transaction(async |_| diesel::QueryResult::Ok(())).await?
        }
        _ => {}
    }
    Ok(())
}
