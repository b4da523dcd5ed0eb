//! The suite on SQLite, through sqlx.

pub use super::with_sqlx::{begin, bump, connect, count, create, end, execute, insert, rows};
use super::{Ending, Server, sql, with_sqlx};
use crate::{Pool, Session};

pub type Database = sqlx::Sqlite;

pub const SERVERS: &[Server] = &[Server::Sqlite];
pub const TABLES: &str = wolverine::schema::SQLITE;
pub const ADMINISTRATION: Option<&str> = None;
pub const SCHEMA: &str = sql::SQLITE;
pub const BEGIN: &str = "begin immediate";
pub const INSERT: &str = "insert into item (lane, number, note) values (?, ?, ?)";

pub const MISCHIEF: &[(Server, &str, Ending)] = &[
    (Server::Sqlite, "doom the commit", Ending::Fails),
    (Server::Sqlite, "swallow a duplicate", Ending::Lands),
    (Server::Sqlite, "swallow a rollback", Ending::Fails),
    (Server::Sqlite, "roll back", Ending::Fails),
    (Server::Sqlite, "cancel a nested transaction", Ending::Fails),
    (Server::Sqlite, "leak a nested transaction", Ending::Fails),
    (Server::Sqlite, "use a nested transaction", Ending::Lands),
];

pub fn connection(db: Session<'_>) -> Session<'_> {
    db
}

pub async fn make_mischief(db: Session<'_>, _: &Pool, mischief: &str) -> anyhow::Result<()> {
    with_sqlx::common_mischief(db, mischief).await
}
