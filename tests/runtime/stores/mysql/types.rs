pub type Pool = sqlx::MySqlPool;
pub type Session<'a> = &'a mut sqlx::Transaction<'static, sqlx::MySql>;
