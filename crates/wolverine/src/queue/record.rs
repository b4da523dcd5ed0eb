//! Writes what has happened to a job's deliveries into the store.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::Queues;
use super::hand_back::HandBack;
use super::schedule::Job;
use crate::base::error::report;
use crate::base::{AppState, Error};
use crate::message::NewRow;
use crate::store::{Node, Retry, Tables, Verdict};

const TRIES_WHILE_CLOSING: u32 = 15;

pub(super) enum Note<'a> {
    /// Written before an attempt, so that it remains if the process dies.
    Crash,
    Retry(Retry),
    HandBack(HandBack<'a>),
    DeadLetter(Letter<'a>),
}

/// The dead letter of a job, and the stored messages that its hooks send.
#[derive(Clone, Copy)]
pub(super) struct Letter<'a> {
    pub(super) verdict: Verdict<'a>,
    pub(super) rows: &'a [NewRow],
}

impl Letter<'_> {
    /// Returns the ids of the deliveries that are no longer this node's.
    pub(super) async fn write(self, write: &mut dyn Tables, job: &Job) -> Result<Vec<i64>, Error> {
        let mut lost = Vec::new();
        for claim in job.claims() {
            if !write.dead_letter(&claim, self.verdict).await? {
                lost.push(claim.id);
            }
        }
        if lost.is_empty() {
            write.insert(self.rows).await?;
        }
        Ok(lost)
    }
}

/// Writes `note` on a durable job. A dead letter is not written for a delivery that is no longer this
/// node's, and that is dropped from the job.
///
/// It keeps trying while the store is down. It returns false only if a shutdown ended that, and
/// then the job is left for the next start.
pub(super) async fn record(queues: &Queues, job: &mut Job, note: &Note<'_>) -> bool {
    let sends_rows = matches!(note, Note::DeadLetter(letter) if !letter.rows.is_empty());
    let is_stored = sends_rows || job.deliveries.iter().any(|delivery| delivery.claim.is_some());
    let Some(node) = queues.node.as_ref().filter(|_| is_stored) else { return true };
    let mut pause = Duration::from_millis(50);
    let mut may_be_written = false;
    // A stored job can be left for the next start. What the hooks of one in memory send would be lost.
    let mut tries_while_closing = if job.claims().is_empty() { TRIES_WHILE_CLOSING } else { 0 };
    loop {
        let error = match write(node, job, note).await {
            // Then it was most likely this node's own write that ended the claims.
            Ok(_) if may_be_written => break,
            Ok(lost) => {
                job.deliveries
                    .retain(|it| it.claim.as_ref().is_none_or(|claim| !lost.contains(&claim.id)));
                break;
            }
            Err(error) => error,
        };
        tracing::error!(error = report(&error), "cannot record an attempt in the store");
        may_be_written |= error.may_have_committed();
        // Without a claim, nothing would keep the rows from being written twice.
        if may_be_written && job.claims().is_empty() {
            break;
        }
        sleep(pause).await;
        if queues.lifecycle().state() > AppState::Running {
            let Some(left) = tries_while_closing.checked_sub(1) else { return false };
            tries_while_closing = left;
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
    true
}

/// Returns what [`Letter::write`] does.
async fn write(node: &Node, job: &Job, note: &Note<'_>) -> Result<Vec<i64>, Error> {
    let mut write = node.store.write().await?;
    let mut lost = Vec::new();
    match note {
        Note::Crash => {
            let mut by_crashes = BTreeMap::<_, Vec<_>>::new();
            for delivery in &job.deliveries {
                by_crashes.entry(delivery.crashes + 1).or_default().extend(delivery.claim.clone());
            }
            for (crashes, claims) in by_crashes {
                write.set_crashes(&claims, crashes).await?;
            }
        }
        Note::Retry(retry) => write.postpone(&job.claims(), retry).await?,
        Note::HandBack(hand_back) => lost = hand_back.write(&mut *write, job, &node.id).await?,
        Note::DeadLetter(letter) => lost = letter.write(&mut *write, job).await?,
    }
    write.commit().await?;
    Ok(lost)
}
