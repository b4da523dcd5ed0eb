//! The suite on MariaDB, through sqlx.

#[cfg(test)]
mod deadlocks;

#[cfg(test)]
pub use super::sql_dumps as dumps;
pub use super::with_sqlx::{begin, bump, connect, count, create, end, execute, insert, rows};
use super::{Ending, Server, sql, with_sqlx};
use crate::{Pool, Session};

pub type Database = sqlx::MySql;

pub const SERVERS: &[Server] = &[Server::MySql];
pub const TABLES: &str = wolverine::schema::MYSQL;
pub const ADMINISTRATION: Option<&str> = Some("mysql");
pub const SCHEMA: &str = sql::MYSQL;
pub const BEGIN: &str = "begin";
pub const INSERT: &str = "insert into item (lane, number, note) values (?, ?, ?)";

const MUCH_WORK: &str = "insert into parent
    with recursive n (id) as (select 1 union all select id + 1 from n where id < 100) select id from n";

pub const MISCHIEF: &[(Server, &str, Ending)] = &[
    (Server::MySql, "swallow a deadlock", Ending::Fails),
    (Server::MySql, "swallow a duplicate", Ending::Lands),
    (Server::MySql, "roll back", Ending::Fails),
    (Server::MySql, "cancel a nested transaction", Ending::Fails),
    (Server::MySql, "leak a nested transaction", Ending::Fails),
    (Server::MySql, "use a nested transaction", Ending::Lands),
];

pub fn connection(db: Session<'_>) -> &mut sqlx::MySqlConnection {
    db
}

pub async fn make_mischief(db: Session<'_>, pool: &Pool, mischief: &str) -> anyhow::Result<()> {
    use sqlx::Executor;

    if mischief == "swallow a deadlock" {
        let [first, second] = [
            "update contested set hits = 1 where id = 1",
            "update contested set hits = 1 where id = 2",
        ];
        // The server rolls back the transaction that has done less.
        let mut rival = pool.begin().await?;
        rival.execute(MUCH_WORK).await?;
        rival.execute(second).await?;
        db.execute(first).await?;
        let (ours, theirs) = tokio::join!(db.execute(second), rival.execute(first));
        assert!(ours.is_err() && theirs.is_ok(), "there was no deadlock");
    }
    with_sqlx::common_mischief(db, mischief).await
}
