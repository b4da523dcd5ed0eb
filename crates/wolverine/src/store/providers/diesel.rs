//! diesel-async on PostgreSQL. The pool is bb8, because deadpool leaves a dropped transaction open.

use async_trait::async_trait;
use diesel::QueryResult;
use diesel::deserialize::{self, FromSql, QueryableByName};
use diesel::pg::Pg;
use diesel::query_builder::{BoxedSqlQuery, SqlQuery};
use diesel::result::{DatabaseErrorKind, Error as DieselError};
use diesel::row::{Field, NamedRow, Row};
use diesel::sql_types::{BigInt, Nullable, Text};
use diesel_async::pooled_connection::bb8;
use diesel_async::{
    AnsiTransactionManager, AsyncPgConnection, SimpleAsyncConnection, TransactionManager,
};

use super::{LEFT_OPEN, RELEASE};
use crate::base::{BoxError, Error};
use crate::store::sql::dialect::{POSTGRES, postgres_begin};
use crate::store::sql::{Dialect, Driver, Statement, Value};
use crate::store::{Backend, Capacity, Connection, Result, Session};

/// The type of the pool.
pub type Pool = bb8::Pool<AsyncPgConnection>;
/// What the provider's `begin` yields. If it is dropped in a transaction, bb8 closes it.
pub type Transaction = bb8::PooledConnection<'static, AsyncPgConnection>;

/// Takes a connection, and begins a transaction on it with `statement`.
pub async fn begin_with(
    pool: &Pool,
    statement: &str,
) -> std::result::Result<Transaction, BoxError> {
    let mut connection = pool.get_owned().await?;
    AnsiTransactionManager::begin_transaction_sql(&mut *connection, statement).await?;
    Ok(connection)
}

/// Fails unless the transaction that [`begin_with`] opened is still the current one.
pub async fn guard(connection: &mut AsyncPgConnection) -> std::result::Result<(), BoxError> {
    if !is_outermost(connection) {
        // diesel would commit the nested transaction in place of ours.
        return Err(LEFT_OPEN.into());
    }
    Ok(connection.batch_execute(RELEASE).await?)
}

/// diesel's own commit.
pub async fn commit(mut connection: Transaction) -> QueryResult<()> {
    AnsiTransactionManager::commit_transaction(&mut *connection).await
}

/// Ends the whole transaction, whatever a step left open inside it.
pub async fn roll_back(mut connection: Transaction) -> QueryResult<()> {
    if is_outermost(&mut connection) {
        AnsiTransactionManager::rollback_transaction(&mut *connection).await
    } else {
        connection.batch_execute("ROLLBACK").await
    }
}

/// Whether a failed commit proves that nothing landed.
pub fn refused(error: &DieselError) -> bool {
    use DatabaseErrorKind::{
        CheckViolation, ExclusionViolation, ForeignKeyViolation, UniqueViolation,
    };
    is_conflict(error)
        || matches!(
            error,
            DieselError::DatabaseError(
                CheckViolation | ExclusionViolation | ForeignKeyViolation | UniqueViolation,
                _
            )
        )
}

/// A deadlock, or a failure to serialise.
pub(in crate::store) fn is_conflict(error: &(dyn std::error::Error + 'static)) -> bool {
    use diesel::pg::sql_state::{T_R_DEADLOCK_DETECTED, T_R_SERIALIZATION_FAILURE};
    let Some(DieselError::DatabaseError(_, details)) = error.downcast_ref() else { return false };
    matches!(details.sqlstate(), Some(T_R_DEADLOCK_DETECTED | T_R_SERIALIZATION_FAILURE))
}

fn is_outermost(connection: &mut AsyncPgConnection) -> bool {
    let depth =
        AnsiTransactionManager::transaction_manager_status_mut(connection).transaction_depth();
    depth.is_ok_and(|depth| depth.is_some_and(|depth| depth.get() == 1))
}

#[async_trait]
impl Backend for Pool {
    fn capacity(&self) -> Capacity {
        Capacity(self.config().max_size)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.get_owned().await.map_err(failed)?))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(begin_with(self, &postgres_begin()).await.map_err(failed)?))
    }
}

impl Session for AsyncPgConnection {
    type Pool = Pool;
}

impl Session for bb8::PooledConnection<'_, AsyncPgConnection> {
    type Pool = Pool;
}

#[async_trait]
impl Connection for Transaction {
    async fn commit(self: Box<Self>) -> Result<()> {
        let committed = commit(*self).await;
        committed.map_err(|error| {
            if refused(&error) { failed(error) } else { Error::commit_unknown(error) }
        })
    }
}

macro_rules! driver {
    ($($holder:ty),*) => {$(
        #[async_trait]
        impl Driver for $holder {
            fn dialect(&self) -> &'static Dialect {
                &POSTGRES
            }

            fn abandon(&mut self) {
                AnsiTransactionManager::transaction_manager_status_mut(self as &mut AsyncPgConnection).set_in_error();
            }

            async fn run_script(&mut self, script: &'static str) -> Result<()> {
                self.batch_execute(script).await.map_err(failed)
            }

            async fn change(&mut self, statement: Statement) -> Result<u64> {
                let connection: &mut AsyncPgConnection = self;
                Ok(diesel_async::RunQueryDsl::execute(bound(statement), connection).await.map_err(failed)? as u64)
            }

            async fn select(&mut self, statement: Statement, _: &[Value]) -> Result<Vec<Vec<Value>>> {
                let connection: &mut AsyncPgConnection = self;
                let rows: Vec<Values> = diesel_async::RunQueryDsl::load(bound(statement), connection).await.map_err(failed)?;
                Ok(rows.into_iter().map(|row| row.0).collect())
            }
        }
    )*};
}

driver!(AsyncPgConnection, bb8::PooledConnection<'_, AsyncPgConnection>);

fn bound(Statement { sql, parameters }: Statement) -> BoxedSqlQuery<'static, Pg, SqlQuery> {
    parameters.into_iter().fold(diesel::sql_query(sql).into_boxed(), |query, value| match value {
        Value::Integer(number) => query.bind::<Nullable<BigInt>, _>(number),
        Value::Text(text) => query.bind::<Nullable<Text>, _>(text),
    })
}

/// A row of any of the runtime's queries.
struct Values(Vec<Value>);

impl QueryableByName<Pg> for Values {
    fn build<'a>(row: &impl NamedRow<'a, Pg>) -> deserialize::Result<Self> {
        const BIGINT: u32 = 20;
        let fields = (0..row.field_count()).filter_map(|index| Row::get(row, index));
        let values = fields.map(|field| match field.value() {
            Some(value) if value.get_oid().get() == BIGINT => {
                <i64 as FromSql<BigInt, Pg>>::from_sql(value).map(|it| Value::Integer(Some(it)))
            }
            value => Ok(Value::of_bytes(value.map(|it| it.as_bytes().to_vec()))),
        });
        values.collect::<deserialize::Result<_>>().map(Self)
    }
}

fn failed(error: impl Into<BoxError>) -> Error {
    let error = error.into();
    Error::of_store(is_conflict(&*error), error)
}
