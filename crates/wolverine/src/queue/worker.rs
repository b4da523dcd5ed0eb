//! Runs one job, and carries out what follows its failure.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tracing::Instrument;

use super::delivery::CRASH_LIMIT;
use super::hand_back::{Until, hand_back};
use super::record::{Note, record};
use super::retry::{Conflict, Decision, Failure, decide};
use super::schedule::Job;
use super::{Delivery, Queues};
use crate::attempt::{Count, Input};
use crate::base::error::report;
use crate::base::{AppState, Error, Outcome};
use crate::message::{Chain, Envelope, Outbox};
use crate::store::{Ack, CONFLICT_LIMIT, Retry, with_jitter};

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
        let settings = queues.registry().queues[self.queue];
        let mut _shared = None;
        let mut _exclusive = None;
        if job.crashes() + 1 == CRASH_LIMIT {
            // Other jobs wait for as long as this does, so it must not wait for one that hangs.
            match timeout(settings.timeout(), queues.quarantine.write()).await {
                Ok(guard) => _exclusive = Some(guard),
                Err(_) => return self.retry(job, settings.timeout().saturating_mul(10)),
            }
        } else if settings.durable {
            _shared = Some(queues.quarantine.read().await);
        }
        if settings.durable && !job.is_batch() && queues.lifecycle().state() > AppState::Running {
            return self.retry(job, Duration::ZERO);
        }
        if let Some(first) = job.deliveries.first().filter(|_| job.crashes() > 0) {
            tracing::warn!(
                name = first.chain.routing.name,
                id = first.envelope.id(),
                crashes = job.crashes(),
                "the message may have been running when a process died, and runs again"
            );
        }
        if job.crashes() > 0 && !record(queues, &mut job, &Note::Crash).await {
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
        if settings.durable {
            queues.poller.wake();
        }
    }

    async fn attempt(&self, chain: &Chain, envelope: Envelope, mut job: Job) {
        let ack = Ack { claims: job.claims(), lanes: Vec::new() };
        let input = Input { queues: self.queues.clone(), envelope, ack, outbox: Outbox::default() };
        let lend = |delivery: &mut Delivery| std::mem::replace(&mut delivery.message, Box::new(()));
        let mut messages = job.deliveries.iter_mut().map(lend).collect();
        let ended = self.queues.runner.run(chain, input, &mut messages).await;
        if self.queues.lifecycle().state() == AppState::Stopped {
            // A shutdown has given up on it.
            return self.retry(job, Duration::MAX);
        }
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
        let unknown_event = failure.unknown_event();
        let failure = Failure {
            earlier_failures: job
                .deliveries
                .iter()
                .map(|delivery| delivery.failures)
                .max()
                .unwrap_or(0),
            earlier_conflicts: job.conflicts,
            conflict: Conflict::of(failure),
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
                job.conflicts = job.conflicts.saturating_add(1);
                if job.conflicts.is_multiple_of(CONFLICT_LIMIT) {
                    tracing::warn!(
                        error,
                        job.conflicts,
                        "the message keeps meeting other transactions"
                    );
                }
                self.retry(job, with_jitter(pause));
            }
            Decision::Retry(wait) => {
                tracing::warn!(error, ?wait, "the attempt failed and will be retried");
                if !queues.registry().is_durable(chain) {
                    return self.retry(job, wait);
                }
                let retry = Retry { attempts, error: error.clone(), wait: Some(wait) };
                self.hand_back(job, Until::Retry(retry)).await;
            }
            Decision::Split => {
                tracing::warn!(error, "the batch failed for good, so its members will run singly");
                let retry = Retry { attempts, error: error.clone(), wait: None };
                record(queues, &mut job, &Note::Retry(retry)).await;
                self.queues.update(self.queue, |schedule| schedule.split(job));
            }
            Decision::HandBack => {
                tracing::warn!(
                    error,
                    "the message waits for a version of the app that knows the event"
                );
                let event = unknown_event.unwrap_or_default().to_owned();
                self.hand_back(job, Until::KnownEvent(event)).await;
            }
            Decision::DeadLetter => self.dead_letter(chain, job, attempts, error).await,
        }
    }

    async fn hand_back(&self, mut job: Job, until: Until) {
        if hand_back(&self.queues, self.queue, &mut job, until).await {
            self.finish(&job);
        } else {
            // A schedule that is closing leaves the job's lanes in the store.
            self.retry(job, Duration::ZERO);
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
