//! The SQLite dialect, on sqlx.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Row as _, Sqlite, SqliteConnection, SqlitePool, Transaction, query};

use super::{
    Claim, Connection, DeadRow, Filed, Filing, Holder, Lease, NewRow, Result, Retry, Row, Session,
    Store, Tables, Wanted,
};
use crate::error::Kind;
use crate::glue::sqlite::refused;

type Query<'q> = sqlx::query::Query<'q, Sqlite, SqliteArguments>;

/// Milliseconds since the Unix epoch.
macro_rules! now {
    () => {
        "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
    };
}

/// The ready deliveries that a `Wanted` asks for, bound as `?1` to `?3`.
macro_rules! wanted {
    () => {
        "FROM wolverine_deliveries d INDEXED BY wolverine_ready
         LEFT JOIN wolverine_lanes l ON l.queue = d.queue AND l.lane = d.lane
         WHERE d.state = 'ready' AND d.queue = ?1
           AND d.chain || ' ' || d.name || ' ' || d.keyed_by IN (SELECT value FROM json_each(?2))
           AND (d.lane IS NULL OR d.lane NOT IN (SELECT value FROM json_each(?3)))"
    };
}

#[async_trait]
impl Store for SqlitePool {
    fn writers(&self) -> usize {
        1
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Own::Plain(self.acquire().await.map_err(failed)?)))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        let transaction = self.begin_with("BEGIN IMMEDIATE").await.map_err(failed)?;
        Ok(Box::new(Own::Transaction(transaction)))
    }
}

enum Own {
    Plain(PoolConnection<Sqlite>),
    Transaction(Transaction<'static, Sqlite>),
}

#[async_trait]
impl Connection for Own {
    async fn commit(self: Box<Self>) -> Result<()> {
        match *self {
            Self::Plain(_) => Ok(()),
            Self::Transaction(transaction) => transaction.commit().await.map_err(|error| {
                if refused(&error) {
                    failed(error)
                } else {
                    Kind::StoredUnknown(error.into()).into()
                }
            }),
        }
    }
}

impl Deref for Own {
    type Target = dyn Tables;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Plain(connection) => &**connection,
            Self::Transaction(transaction) => &**transaction,
        }
    }
}

impl DerefMut for Own {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Plain(connection) => &mut **connection,
            Self::Transaction(transaction) => &mut **transaction,
        }
    }
}

impl Session for Transaction<'_, Sqlite> {
    type Pool = SqlitePool;

    fn tables(&mut self) -> &mut dyn Tables {
        &mut **self
    }
}

impl Session for SqliteConnection {
    type Pool = SqlitePool;

    fn tables(&mut self) -> &mut dyn Tables {
        self
    }
}

#[async_trait]
impl Tables for SqliteConnection {
    async fn format(&mut self) -> Result<Option<i64>> {
        let table = query("SELECT 1 FROM sqlite_schema WHERE name = 'wolverine_format'");
        if first::<i64>(self, table).await?.is_none() {
            return Ok(None);
        }
        first(self, query("SELECT max(version) FROM wolverine_format")).await
    }

    async fn create(&mut self, format: i64) -> Result<()> {
        changes(self, query(include_str!("sqlite.sql")).persistent(false)).await?;
        changes(self, query("INSERT INTO wolverine_format VALUES (?)").bind(format)).await.map(drop)
    }

    async fn renew(&mut self, node: &str, lease: Duration) -> Result<bool> {
        let update =
            concat!("UPDATE wolverine_nodes SET expires_at = ", now!(), " + ?2 WHERE id = ?1");
        let insert = concat!("INSERT INTO wolverine_nodes VALUES (?1, ", now!(), " + ?2)");
        let known = changes(self, query(update).bind(node).bind(millis(lease))).await?;
        if !known {
            changes(self, query(insert).bind(node).bind(millis(lease))).await?;
        }
        Ok(known)
    }

    async fn other_nodes(&mut self, node: &str) -> Result<Vec<(String, bool)>> {
        let sql =
            concat!("SELECT id, expires_at < ", now!(), " FROM wolverine_nodes WHERE id <> ?");
        all(self, query(sql).bind(node), |row| Ok((row.try_get(0)?, row.try_get(1)?))).await
    }

    async fn remove_node(&mut self, node: &str, crashed: bool) -> Result<()> {
        let free = "UPDATE wolverine_deliveries
                    SET state = 'ready', node = NULL, token = NULL, crashes = max(crashes, ?2)
                    WHERE state = 'claimed' AND node = ?1";
        changes(self, query(free).bind(node).bind(crashed)).await?;
        changes(self, query("DELETE FROM wolverine_lanes WHERE node = ?").bind(node)).await?;
        changes(self, query("DELETE FROM wolverine_nodes WHERE id = ?").bind(node)).await.map(drop)
    }

    async fn insert(&mut self, rows: &[NewRow]) -> Result<()> {
        let sql = concat!(
            "INSERT INTO wolverine_deliveries
                 (queue, keyed_by, chain, name, lane, body, envelope, state, due_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, iif(?8 > 0, 'waiting', 'ready'), iif(?8 > 0, ",
            now!(),
            " + ?8 + 1, 0))"
        );
        for row in rows {
            let insert = filed(sql, &row.filing).bind(&row.lane).bind(&row.body);
            changes(self, insert.bind(&row.envelope).bind(millis(row.delay))).await?;
        }
        Ok(())
    }

    async fn next_due(&mut self) -> Result<Option<Duration>> {
        let sql = concat!(
            "SELECT min(due_at) - ",
            now!(),
            " FROM wolverine_deliveries WHERE state = 'waiting'"
        );
        Ok(first(self, query(sql)).await?.map(duration))
    }

    async fn wake_due(&mut self) -> Result<()> {
        let sql = concat!(
            "UPDATE wolverine_deliveries SET state = 'ready', due_at = 0
             WHERE state = 'waiting' AND due_at <= ",
            now!()
        );
        changes(self, query(sql)).await.map(drop)
    }

    async fn has_work(&mut self, queue: &str, kinds: &[String]) -> Result<bool> {
        let sql = concat!(
            "WITH known AS NOT MATERIALIZED (
                 SELECT * FROM wolverine_deliveries
                 WHERE queue = ?1 AND chain || ' ' || name || ' ' || keyed_by IN (SELECT value FROM json_each(?2)))
             SELECT 1 FROM known WHERE state = 'ready'
             UNION ALL SELECT 1 FROM known WHERE state = 'claimed'
             UNION ALL SELECT 1 FROM known WHERE state = 'waiting' AND (attempts > 0 OR due_at <= ",
            now!(),
            ") LIMIT 1"
        );
        Ok(first::<i64>(self, query(sql).bind(queue).bind(list(kinds))).await?.is_some())
    }

    async fn peek(&mut self, wanted: &Wanted<'_>) -> Result<Vec<Option<String>>> {
        let sql = concat!(
            "SELECT d.lane ",
            wanted!(),
            " AND (l.node IS NULL OR l.node = ?4) ORDER BY d.id LIMIT ?5"
        );
        all(self, selecting(sql, wanted), |row| row.try_get(0)).await
    }

    async fn take_lanes(
        &mut self,
        queue: &str,
        lanes: &[String],
        holder: Holder<'_>,
    ) -> Result<Vec<Lease>> {
        // The update changes nothing. It makes `RETURNING` list the lanes that were held before.
        let sql =
            "INSERT INTO wolverine_lanes SELECT ?1, value, ?3, ?4 FROM json_each(?2) WHERE true
                   ON CONFLICT DO UPDATE SET node = node WHERE node = ?3 RETURNING lane, token";
        let take = query(sql).bind(queue).bind(list(lanes)).bind(holder.node).bind(holder.token);
        all(self, take, |row| Ok(Lease { lane: row.try_get(0)?, token: row.try_get(1)? })).await
    }

    async fn release_lanes(&mut self, queue: &str, lanes: &[String], node: &str) -> Result<()> {
        let sql = "DELETE FROM wolverine_lanes
                   WHERE queue = ? AND lane IN (SELECT value FROM json_each(?)) AND node = ?";
        changes(self, query(sql).bind(queue).bind(list(lanes)).bind(node)).await.map(drop)
    }

    async fn claim(&mut self, wanted: &Wanted<'_>, token: &str) -> Result<Vec<Row>> {
        let sql = concat!(
            "UPDATE wolverine_deliveries SET state = 'claimed', node = ?4, token = ?6
             WHERE id IN (SELECT d.id ",
            wanted!(),
            " AND (d.lane IS NULL OR l.node = ?4) ORDER BY d.id LIMIT ?5)
             RETURNING queue, keyed_by, chain, name, id, lane, body, envelope, attempts, crashes, due_at - ",
            now!()
        );
        all(self, selecting(sql, wanted).bind(token), |row| {
            Ok(Row {
                filing: filing(row)?,
                id: row.try_get(4)?,
                lane: row.try_get(5)?,
                body: text(row, 6)?,
                envelope: text(row, 7)?,
                attempts: count(row, 8)?,
                crashes: count(row, 9)?,
                wait: duration(row.try_get(10)?),
            })
        })
        .await
    }

    async fn unclaim(&mut self, token: &str) -> Result<()> {
        let sql = "UPDATE wolverine_deliveries SET state = 'ready', node = NULL, token = NULL
                   WHERE state = 'claimed' AND token = ?";
        changes(self, query(sql).bind(token)).await.map(drop)
    }

    async fn last_ready(
        &mut self,
        (queue, lane): (&str, &str),
        kinds: &[String],
        ceiling: i64,
    ) -> Result<Option<i64>> {
        let sql = "SELECT id FROM wolverine_deliveries INDEXED BY wolverine_lane
                   WHERE state = 'ready' AND queue = ? AND lane = ? AND id <= ?
                     AND chain || ' ' || name || ' ' || keyed_by IN (SELECT value FROM json_each(?))
                   ORDER BY id DESC LIMIT 1";
        first(self, query(sql).bind(queue).bind(lane).bind(ceiling).bind(list(kinds))).await
    }

    async fn confirm_lane(&mut self, queue: &str, lease: &Lease) -> Result<bool> {
        let sql =
            "UPDATE wolverine_lanes SET node = node WHERE queue = ? AND lane = ? AND token = ?";
        changes(self, query(sql).bind(queue).bind(&lease.lane).bind(&lease.token)).await
    }

    async fn delete(&mut self, claim: &Claim) -> Result<bool> {
        let sql = "DELETE FROM wolverine_deliveries WHERE id = ?1 AND token = ?2";
        changes(self, claimed(sql, claim)).await
    }

    async fn set_crashes(&mut self, claim: &Claim, crashes: u32) -> Result<bool> {
        let sql = "UPDATE wolverine_deliveries SET crashes = ?3 WHERE id = ?1 AND token = ?2";
        changes(self, claimed(sql, claim).bind(crashes)).await
    }

    async fn postpone(&mut self, claim: &Claim, retry: &Retry<'_>) -> Result<bool> {
        let sql = concat!(
            "UPDATE wolverine_deliveries SET attempts = ?3, crashes = 0, error = ?4, due_at = ",
            now!(),
            " + ?5 + 1, state = iif(?6, 'waiting', state), node = iif(?6, NULL, node),
                 token = iif(?6, NULL, token)
             WHERE id = ?1 AND token = ?2"
        );
        let update = claimed(sql, claim).bind(retry.attempts).bind(retry.error);
        changes(self, update.bind(millis(retry.wait)).bind(retry.release)).await
    }

    async fn copy_to_dead_letters(
        &mut self,
        claim: &Claim,
        attempts: u32,
        error: &str,
    ) -> Result<()> {
        let sql = concat!(
            "INSERT INTO wolverine_dead_letters
                 (queue, keyed_by, lane, chain, name, body, envelope, attempts, error, failed_at)
             SELECT queue, keyed_by, lane, chain, name, body, envelope, ?3, ?4, ",
            now!(),
            " FROM wolverine_deliveries WHERE id = ?1 AND token = ?2"
        );
        changes(self, claimed(sql, claim).bind(attempts).bind(error)).await.map(drop)
    }

    async fn dead_letters(&mut self, after: i64, limit: usize) -> Result<Vec<DeadRow>> {
        let sql = "SELECT id, queue, name, body, envelope, attempts, error, failed_at
                   FROM wolverine_dead_letters WHERE id > ? ORDER BY id LIMIT ?";
        all(self, query(sql).bind(after).bind(integer(limit)), |row| {
            Ok(DeadRow {
                id: row.try_get(0)?,
                queue: text(row, 1)?,
                name: text(row, 2)?,
                body: text(row, 3)?,
                envelope: text(row, 4)?,
                attempts: count(row, 5)?,
                error: text(row, 6)?,
                failed_at: UNIX_EPOCH.checked_add(duration(row.try_get(7)?)).unwrap_or(UNIX_EPOCH),
            })
        })
        .await
    }

    async fn copy_to_deliveries(&mut self, id: i64) -> Result<Option<Filed>> {
        let sql =
            "INSERT INTO wolverine_deliveries (queue, keyed_by, lane, chain, name, body, envelope)
                   SELECT queue, keyed_by, lane, chain, name, body, envelope
                   FROM wolverine_dead_letters WHERE id = ?
                   RETURNING queue, keyed_by, chain, name, id, body";
        Ok(all(self, query(sql).bind(id), with_body).await?.pop())
    }

    async fn delete_dead_letter(&mut self, id: i64) -> Result<bool> {
        changes(self, query("DELETE FROM wolverine_dead_letters WHERE id = ?").bind(id)).await
    }

    async fn census(&mut self) -> Result<Vec<(Filing, u64)>> {
        let sql = "SELECT queue, keyed_by, chain, name, count(*) FROM wolverine_deliveries
                   WHERE state <> 'claimed' GROUP BY 1, 2, 3, 4 ORDER BY 4, 1";
        all(self, query(sql), |row| Ok((filing(row)?, row.try_get(4)?))).await
    }

    async fn filed_as(&mut self, filing: &Filing, after: i64, limit: usize) -> Result<Vec<Filed>> {
        let sql = "SELECT queue, keyed_by, chain, name, id, body FROM wolverine_deliveries
                   WHERE queue = ?1 AND keyed_by = ?2 AND chain = ?3 AND name = ?4
                     AND state <> 'claimed' AND id > ?5
                   ORDER BY id LIMIT ?6";
        let select = filed(sql, filing).bind(after).bind(integer(limit));
        all(self, select, with_body).await
    }

    async fn refile(&mut self, id: i64, filing: &Filing, lane: Option<&str>) -> Result<()> {
        let sql = "UPDATE wolverine_deliveries
                   SET queue = ?1, keyed_by = ?2, chain = ?3, name = ?4, lane = ?5
                   WHERE id = ?6 AND state <> 'claimed'";
        changes(self, filed(sql, filing).bind(lane).bind(id)).await.map(drop)
    }
}

fn claimed<'q>(sql: &'static str, claim: &Claim) -> Query<'q> {
    query(sql).bind(claim.id).bind(&*claim.token)
}

fn filed<'q>(sql: &'static str, filing: &Filing) -> Query<'q> {
    query(sql).bind(&filing.queue).bind(&filing.keyed_by).bind(&filing.chain).bind(&filing.name)
}

fn selecting<'q>(sql: &'static str, wanted: &Wanted<'_>) -> Query<'q> {
    let select = query(sql).bind(wanted.queue).bind(list(wanted.kinds));
    select.bind(list(wanted.full_lanes)).bind(wanted.node).bind(integer(wanted.limit))
}

/// Runs a statement, and returns whether it changed any row.
async fn changes(connection: &mut SqliteConnection, query: Query<'_>) -> Result<bool> {
    Ok(query.execute(connection).await.map_err(failed)?.rows_affected() > 0)
}

async fn all<T>(
    connection: &mut SqliteConnection,
    query: Query<'_>,
    read: fn(&SqliteRow) -> sqlx::Result<T>,
) -> Result<Vec<T>> {
    let rows = query.fetch_all(connection).await.map_err(failed)?;
    rows.iter().map(|row| read(row).map_err(failed)).collect()
}

/// The first column of the first row, unless it is null.
async fn first<T>(connection: &mut SqliteConnection, query: Query<'_>) -> Result<Option<T>>
where
    T: for<'r> sqlx::Decode<'r, Sqlite> + sqlx::Type<Sqlite>,
{
    Ok(all(connection, query, |row| row.try_get(0)).await?.into_iter().next().flatten())
}

/// The first four columns.
fn filing(row: &SqliteRow) -> sqlx::Result<Filing> {
    let (queue, keyed_by) = (text(row, 0)?, text(row, 1)?);
    Ok(Filing { queue, keyed_by, chain: text(row, 2)?, name: text(row, 3)? })
}

fn with_body(row: &SqliteRow) -> sqlx::Result<Filed> {
    Ok(Filed { filing: filing(row)?, id: row.try_get(4)?, body: text(row, 5)? })
}

/// Reads leniently: one damaged row must not fail the claim of its neighbours.
fn text(row: &SqliteRow, column: usize) -> sqlx::Result<String> {
    let bytes: Vec<u8> = row.try_get_unchecked(column)?;
    // Text that is not UTF-8 comes back escaped, which is no JSON, so it is never misread.
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string()))
}

fn count(row: &SqliteRow, column: usize) -> sqlx::Result<u32> {
    Ok(u16::try_from(row.try_get::<i64, _>(column)?.max(0)).unwrap_or(u16::MAX).into())
}

fn list(items: &[String]) -> String {
    serde_json::Value::from(items).to_string()
}

fn integer(number: usize) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// Rounds up, and leaves room for the clock to be added.
fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX).min(i64::MAX / 2)
}

fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

fn failed(error: sqlx::Error) -> crate::Error {
    Kind::Store(error.into()).into()
}
