//! Writes what has happened to a job's deliveries into the store.

use std::time::Duration;

use tokio::time::sleep;

use super::Queues;
use super::schedule::Job;
use crate::base::error::report;
use crate::base::{AppState, Error};
use crate::store::{Retry, Store};

pub(super) enum Note<'a> {
    /// Written before an attempt, so that it remains if the process dies.
    Crash,
    Retry(Retry<'a>),
    DeadLetter {
        attempts: u32,
        error: &'a str,
    },
}

/// Writes `note` on a durable job, and drops the deliveries that are no longer this node's.
///
/// It keeps trying while the store is down. It returns false only if a shutdown ended that, and
/// then the job is left for the next start.
pub(super) async fn record(queues: &Queues, job: &mut Job, note: &Note<'_>) -> bool {
    let is_stored = job.deliveries.iter().any(|delivery| delivery.claim.is_some());
    let Some(node) = queues.node.as_ref().filter(|_| is_stored) else { return true };
    let mut pause = Duration::from_millis(50);
    while let Err(error) = write(&node.store, job, note).await {
        tracing::error!(error = report(&error), "cannot record an attempt in the store");
        sleep(pause).await;
        if queues.lifecycle().state() > AppState::Running {
            return false;
        }
        pause = (pause * 2).min(Duration::from_secs(5));
    }
    true
}

async fn write(store: &Store, job: &mut Job, note: &Note<'_>) -> Result<(), Error> {
    let mut write = store.write().await?;
    let mut still_claimed = Vec::new();
    for delivery in &job.deliveries {
        let Some(claim) = &delivery.claim else { continue };
        still_claimed.push(match note {
            Note::Crash => write.set_crashes(claim, delivery.crashes + 1).await?,
            Note::Retry(retry) => write.postpone(claim, retry).await?,
            Note::DeadLetter { attempts, error } => {
                write.move_to_dead_letters(claim, *attempts, error).await?
            }
        });
    }
    write.commit().await?;
    let mut still_claimed = still_claimed.into_iter();
    job.deliveries.retain(|_| still_claimed.next().unwrap_or(false));
    Ok(())
}
