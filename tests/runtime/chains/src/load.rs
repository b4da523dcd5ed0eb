//! Backlogs, large messages, hooks that hang, and shutdowns in the midst of work.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::probe::Probe;

/// If it has an error, it fails with that and waits an hour for its retry.
#[derive(Serialize, Deserialize)]
pub struct Chore {
    pub key: u32,
    pub error: Option<String>,
}

impl Chore {
    pub fn on(key: u32) -> Self {
        Self { key, error: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Usage;

/// Its hook waits for the test, and then sends a `Chore`.
#[derive(Serialize, Deserialize)]
pub struct Loiter;

pub struct LoadHandler;

impl LoadHandler {
    pub async fn handle_chore(chore: &Chore, probe: &Probe) -> Result<(), String> {
        probe.pass(if chore.key == u32::MAX { "last chore" } else { "chore" }).await;
        chore.error.clone().map_or(Ok(()), Err)
    }

    pub fn handle_usages(usages: &[Usage], probe: &Probe) {
        probe.note(usages.len().to_string());
    }

    pub fn handle_loiter(_: &Loiter) {}

    pub async fn after_commit(_: &Loiter, probe: &Probe) -> Chore {
        probe.pass("loitering").await;
        Chore::on(0)
    }
}
