//! Runs one job, and carries out what follows its failure.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::poller::HandBack;
use super::record::{Note, record};
use super::retry::{Decision, Failure, decide};
use super::schedule::Job;
use super::{Delivery, Queues};
use crate::attempt::{Count, Input};
use crate::base::error::report;
use crate::base::{Error, Outcome};
use crate::message::{Chain, Envelope, Outbox};
use crate::store::{Ack, Retry};

/// The task of one job on one queue.
pub(super) struct Worker {
    queues: Arc<Queues>,
    queue: usize,
}

impl Worker {
    pub(super) fn new(queues: Arc<Queues>, queue: usize) -> Self {
        Self { queues, queue }
    }

    pub(super) async fn run(self, mut job: Job) {
        let queues = &*self.queues;
        if let Some(node) = &queues.node
            && job.deliveries.iter().any(|delivery| delivery.claim.is_some())
        {
            if node.confirm_lease().await.is_err() {
                return self.retry(job, Duration::from_secs(1));
            }
            // Another node has what was claimed before this one lost its lease.
            job.deliveries
                .retain(|delivery| delivery.claim.is_none() || delivery.epoch == node.epoch());
        }
        let is_suspect = job.deliveries.iter().any(|delivery| delivery.crashes > 0);
        let _quarantine = if is_suspect { Some(queues.quarantine.lock().await) } else { None };
        if is_suspect && !record(queues, &mut job, &Note::Crash).await {
            return self.retry(job, Duration::ZERO);
        }
        match job.deliveries.split_first() {
            Some((first, others)) => {
                let others: Vec<_> = others.iter().map(|other| &other.envelope).collect();
                let earlier =
                    job.deliveries.iter().map(|delivery| delivery.failures + delivery.crashes);
                let attempt = earlier.max().unwrap_or(0) + 1;
                let envelope = first.envelope.shared_with(&others).at_attempt(attempt);
                let chain = first.chain.clone();
                let span = queues.runner.monitor(&chain).span(&envelope);
                self.attempt(&chain, envelope, job).instrument(span).await;
            }
            None => self.finish(&job),
        }
        if queues.registry().queues[self.queue].durable {
            queues.poller.wake();
        }
    }

    async fn attempt(&self, chain: &Chain, envelope: Envelope, mut job: Job) {
        let claims = job.deliveries.iter().filter_map(|delivery| delivery.claim.clone()).collect();
        let ack = Ack { claims, lanes: Vec::new() };
        let input = Input { queues: self.queues.clone(), envelope, ack, outbox: Outbox::default() };
        let lend = |delivery: &mut Delivery| std::mem::replace(&mut delivery.message, Box::new(()));
        let mut messages = job.deliveries.iter_mut().map(lend).collect();
        let ended = self.queues.runner.run(chain, input, &mut messages).await;
        for (delivery, message) in job.deliveries.iter_mut().zip(messages) {
            delivery.message = message;
        }

        if ended.is_committed() {
            for Delivery { message, envelope, .. } in job.deliveries.drain(..) {
                self.queues.tracker.note(self.queues.registry(), chain, message, envelope);
            }
        }
        match (ended.outcome, ended.error) {
            (Outcome::Failed | Outcome::CommitUnknown, Some(error)) => {
                self.handle_failure(chain, job, &error).await
            }
            _ => self.finish(&job),
        }
    }

    async fn handle_failure(&self, chain: &Chain, mut job: Job, failure: &Error) {
        let queues = &*self.queues;
        let error = &report(failure);
        let is_contention =
            queues.node.as_ref().is_some_and(|node| node.store.backend().is_contention(error));
        let unknown_event = failure.unknown_event();
        let failure = Failure {
            earlier_failures: job
                .deliveries
                .iter()
                .map(|delivery| delivery.failures)
                .max()
                .unwrap_or(0),
            earlier_conflicts: job.conflicts,
            is_conflict: failure.lost_race() || is_contention,
            may_have_committed: failure.may_have_committed(),
            is_unknown_event: unknown_event.is_some(),
            members: job.deliveries.len(),
        };
        let decision = decide(queues.registry().queue_of(chain), failure);
        let attempts = failure.earlier_failures + 1;
        if !matches!(decision, Decision::RetryUncounted(_) | Decision::HandBack) {
            for delivery in &mut job.deliveries {
                delivery.failures = attempts;
                delivery.crashes = 0;
            }
        }
        if decision != Decision::DeadLetter {
            queues.runner.monitor(chain).count(Count::Retried, failure.members);
        }
        match decision {
            Decision::RetryUncounted(pause) => {
                tracing::debug!(error, "the attempt met another transaction, and does not count");
                job.conflicts += 1;
                self.retry(job, pause);
            }
            Decision::Retry(wait) => {
                tracing::warn!(error, ?wait, "the attempt failed and will be retried");
                // A delivery that blocks no lane and is in no batch can wait in the store.
                let release = matches!(&job.deliveries[..], [one] if one.lane.is_none() && one.claim.is_some());
                let note = Note::Retry(Retry { attempts, error, wait, release });
                if record(queues, &mut job, &note).await && (release || job.deliveries.is_empty()) {
                    queues.poller.announce_delayed();
                    self.finish(&job);
                } else {
                    self.retry(job, wait);
                }
            }
            Decision::Split => {
                tracing::warn!(error, "the batch failed for good, so its members will run singly");
                let note =
                    Note::Retry(Retry { attempts, error, wait: Duration::ZERO, release: false });
                record(queues, &mut job, &note).await;
                self.queues.update(self.queue, |schedule| schedule.split(job));
            }
            Decision::HandBack => {
                tracing::warn!(
                    error,
                    "the message waits for a version of the app that knows the event"
                );
                let event = unknown_event.unwrap_or_default().to_owned();
                if let Some(HandBack { job, .. }) =
                    queues.poller.hand_back(self.queue, HandBack { job, event })
                {
                    self.retry(job, Duration::from_secs(1));
                }
            }
            Decision::DeadLetter => self.dead_letter(chain, job, attempts, error).await,
        }
    }

    async fn dead_letter(&self, chain: &Chain, mut job: Job, attempts: u32, error: &str) {
        let queues = &*self.queues;
        if !record(queues, &mut job, &Note::DeadLetter { attempts, error }).await {
            return self.retry(job, Duration::ZERO);
        }
        queues.runner.monitor(chain).count(Count::DeadLettered, job.deliveries.len());
        for delivery in std::mem::take(&mut job.deliveries) {
            tracing::error!(error, id = delivery.envelope.id(), "the message is dead-lettered");
            if !queues.registry().is_durable(chain) {
                let json = delivery.json(queues.registry());
                queues.dead_letters.lock().insert(delivery, json, error);
            }
        }
        self.finish(&job);
    }

    fn finish(&self, job: &Job) {
        self.queues.update(self.queue, |schedule| schedule.finish(job));
    }

    fn retry(&self, job: Job, wait: Duration) {
        self.queues.update(self.queue, |schedule| schedule.retry(job, wait));
    }
}
