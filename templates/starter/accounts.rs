//! Messages and their handlers. When you change more than a body, run `wolverine codegen`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

#[derive(Serialize, Deserialize)]
pub struct OpenAccount {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct SendWelcome {
    pub name: String,
}

/// A service. Any step can take it, and the glue's `Services` has a field for it.
#[derive(Default)]
pub struct Counter(pub AtomicUsize);

pub struct OpenAccountHandler;

impl OpenAccountHandler {
    /// Runs in a transaction. What it returns is sent only if that commits.
    pub async fn handle(
        open_account: &OpenAccount,
        db: &mut SqliteConnection,
    ) -> sqlx::Result<SendWelcome> {
        sqlx::query("insert into account (name) values (?)")
            .bind(&open_account.name)
            .execute(db)
            .await?;
        let name = open_account.name.clone();
        Ok(SendWelcome { name })
    }

    /// Runs only after the commit has succeeded.
    pub fn after_commit(opened: &Counter) {
        opened.0.fetch_add(1, Ordering::Relaxed);
    }
}

pub struct SendWelcomeHandler;

impl SendWelcomeHandler {
    pub fn handle(message: &SendWelcome) {
        println!("Welcome, {}!", message.name);
    }
}
