//! The statements that create and upgrade the runtime's tables, for teams that run their own migrations.
//!
//! [`start`](crate::AppBuilder::start) runs only what the recorded format lacks. So once these have
//! been run, the app needs no right to change tables.

/// Creates the tables for the store `sqlite`, and for `sea-orm` on SQLite.
pub const SQLITE: &str = concat!(
    include_str!("../../migrations/sqlite/0001_initial.sql"),
    "\n",
    include_str!("../../migrations/sqlite/0002_deployments.sql")
);
/// Creates the tables for the stores `postgres` and `diesel`, and for `sea-orm` on PostgreSQL.
pub const POSTGRES: &str = concat!(
    include_str!("../../migrations/postgres/0001_initial.sql"),
    "\n",
    include_str!("../../migrations/postgres/0002_deployments.sql")
);
/// Creates the tables for the store `mysql`.
pub const MYSQL: &str = concat!(
    include_str!("../../migrations/mysql/0001_initial.sql"),
    "\n",
    include_str!("../../migrations/mysql/0002_deployments.sql")
);

/// Upgrades tables of format 1 on SQLite.
pub const SQLITE_1_TO_2: &str = include_str!("../../migrations/sqlite/0002_deployments.sql");
/// Upgrades tables of format 1 on PostgreSQL.
pub const POSTGRES_1_TO_2: &str = include_str!("../../migrations/postgres/0002_deployments.sql");
/// Upgrades tables of format 1 on MariaDB or MySQL.
pub const MYSQL_1_TO_2: &str = include_str!("../../migrations/mysql/0002_deployments.sql");
