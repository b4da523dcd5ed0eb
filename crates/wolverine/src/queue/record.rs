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
    while let Err(error) = write(node, job, note).await {
        tracing::error!(error = report(&error), "cannot record an attempt in the store");
        // Without a claim, nothing would keep the rows from being written twice.
        if error.may_have_committed() && job.claims().is_empty() {
            break;
        }
        sleep(pause).await;
        if queues.lifecycle().state() > AppState::Running {
            return false;
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
    true
}

async fn write(node: &Node, job: &mut Job, note: &Note<'_>) -> Result<(), Error> {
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
    job.deliveries
        .retain(|delivery| delivery.claim.as_ref().is_none_or(|it| !lost.contains(&it.id)));
    Ok(())
}
