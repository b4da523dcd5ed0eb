//! The ordered message that the suite shares with the app in `versions`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wolverine::Outcome;

use crate::Session;
use crate::drivers::insert;
use crate::handlers::Journal;

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub key: String,
    pub number: i64,
}

pub struct StepHandler;

impl StepHandler {
    pub async fn before(step: &Step, journal: &Journal) {
        if step.key.len() < 10 {
            journal.pass(&format!("start {} {}", step.key, step.number)).await;
        }
    }

    pub async fn handle(step: &Step, db: Session<'_>) -> Result<()> {
        insert(db, step.key.parse().unwrap_or(0), step.number, "").await
    }

    pub fn after_commit(step: &Step, journal: &Journal) {
        std::fs::write(journal.0.join("latest"), std::process::id().to_string()).unwrap();
        journal.note(format!("done {} {}", step.key.escape_default(), step.number));
    }

    pub fn finally(outcome: &Outcome, journal: &Journal) {
        if *outcome != Outcome::Succeeded {
            journal.note(format!("step {outcome:?}"));
        }
    }
}
