pub type Pool = diesel_async::pooled_connection::bb8::Pool<diesel_async::AsyncPgConnection>;
pub type Session<'a> = &'a mut diesel_async::AsyncPgConnection;
