mod accounts;
mod generated;

use std::sync::Arc;

use sqlx::PgPool;
use wolverine::BoxError;

use crate::accounts::{Counter, OpenAccount};

const SCHEMA: &str = "create table if not exists account (name text not null check (name <> ''))";

async fn start(counter: Arc<Counter>) -> Result<generated::App, BoxError> {
    let url = std::env::var("DATABASE_URL")
        .map_err(|_| "set DATABASE_URL, for example to postgres://localhost/app")?;
    let store = PgPool::connect(&url).await?;
    sqlx::raw_sql(SCHEMA).execute(&store).await?;
    let services = generated::Services { store, counter };
    Ok(generated::app(services).start().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let app = start(Arc::default()).await?;
    app.invoke(OpenAccount { name: "Ada".into() }).await?;
    app.idle().await;
    Ok(app.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use super::*;

    /// It writes to the database of `DATABASE_URL`, so give tests one of their own.
    #[tokio::test]
    async fn only_an_account_that_was_stored_is_counted() -> Result<(), BoxError> {
        let counter = Arc::new(Counter::default());
        let app = start(counter.clone()).await?;

        app.invoke(OpenAccount { name: "Ada".into() }).await?;
        let nameless = app.invoke(OpenAccount { name: "".into() }).await;

        assert!(nameless.is_err());
        assert_eq!(counter.0.load(Ordering::Relaxed), 1);
        Ok(app.shutdown().await?)
    }
}
