pub type Pool = sqlx::SqlitePool;
pub type Session<'a> = &'a mut sqlx::SqliteConnection;
