pub type Pool = sqlx::PgPool;
pub type Session<'a> = &'a mut sqlx::PgTransaction<'static>;
