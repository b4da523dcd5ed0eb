pub type Pool = sea_orm::DatabaseConnection;
pub type Session<'a> = &'a sea_orm::DatabaseTransaction;
