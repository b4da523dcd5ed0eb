//! Progress under load: retries, slow queues, large messages, deadlocks and silent connections.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::Session;
use crate::drivers::bump;
use crate::handlers::Journal;

/// If it fails, it waits an hour for its retry.
#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub key: u32,
    pub fails: bool,
    pub padding: String,
}

/// Keeps a connection for as long as the test wants.
#[derive(Serialize, Deserialize)]
pub struct Slow;

/// Updates two rows in this order, and has no retry.
#[derive(Serialize, Deserialize)]
pub struct Cross(pub i64, pub i64);

pub struct LoadHandler;

impl LoadHandler {
    pub async fn handle_work(work: &Work, journal: &Journal) -> Result<()> {
        if work.padding == "failing" {
            journal.pass("failing").await;
        }
        ensure!(!work.fails, "it is down");
        journal.pass("work").await;
        Ok(())
    }

    pub async fn handle_slow(_: &Slow, _: Session<'_>, journal: &Journal) {
        journal.pass("slow").await;
    }

    pub async fn handle_cross(
        &Cross(first, second): &Cross,
        db: Session<'_>,
        journal: &Journal,
    ) -> Result<()> {
        bump(db, first).await?;
        journal.pass("crossing").await;
        bump(db, second).await
    }

    pub fn finally(_: &Cross, outcome: &wolverine::Outcome, journal: &Journal) {
        journal.note(format!("crossed {outcome:?}"));
    }
}
