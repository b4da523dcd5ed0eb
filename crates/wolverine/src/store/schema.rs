//! The statements that create the runtime's tables, for teams that run their own migrations.
//!
//! [`start`](crate::AppBuilder::start) runs them only if it finds no recorded format. So once they
//! have been run, the app needs no right to create tables.

/// For the store `sqlite`, and for `sea-orm` on SQLite.
pub const SQLITE: &str = include_str!("../../migrations/sqlite/0001_initial.sql");

/// For the stores `postgres` and `diesel`, and for `sea-orm` on PostgreSQL.
pub const POSTGRES: &str = include_str!("../../migrations/postgres/0001_initial.sql");

/// For the store `mysql`.
pub const MYSQL: &str = include_str!("../../migrations/mysql/0001_initial.sql");
