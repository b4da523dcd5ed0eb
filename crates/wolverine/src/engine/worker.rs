//! Runs one job, and decides what its failure leads to.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::Instrument;

use super::delivery::{Delivery, Outbox};
use super::monitor::Count;
use super::registry::Chain;
use super::schedule::Job;
use super::{Engine, Life, Monitor, current, later};
use crate::error::report;
use crate::glue::Run;
use crate::store::{Receipt, Retry, pause_after_conflict};
use crate::values::Payload;
use crate::{Envelope, Error, Outcome};

pub(crate) struct Ended<R = Box<dyn Any + Send>> {
    pub(crate) outcome: Outcome,
    pub(crate) reply: Option<R>,
    pub(crate) error: Option<Error>,
}

impl<R> Ended<R> {
    pub(super) fn is_committed(&self) -> bool {
        matches!(self.outcome, Outcome::Succeeded | Outcome::FailedAfterCommit)
    }
}

impl Run {
    /// Runs a chain's glue once over some `messages`, from `before` to `finally`.
    pub(crate) async fn supervise<R>(
        self: &Arc<Self>,
        monitor: &Monitor,
        messages: usize,
        glue: impl Future<Output = Option<R>>,
    ) -> Ended<R> {
        let reply = current::scope(self.clone(), glue).await;
        let (outcome, error, failed_hooks) = self.finish().await;
        tracing::debug!(?outcome, "the chain ended");
        let count = match outcome {
            Outcome::Succeeded | Outcome::FailedAfterCommit => Count::Handled,
            Outcome::Stopped => Count::Stopped,
            Outcome::Failed | Outcome::CommitUnknown => Count::Failed,
        };
        monitor.count(count, messages);
        monitor.count(Count::FailedHooks, failed_hooks);
        monitor.time_since(self.start);
        Ended { outcome, reply, error }
    }
}

/// What to write about a job's deliveries.
enum Note<'a> {
    /// Written ahead of an attempt, so that it stands if the process dies.
    Crash,
    Retry(Retry<'a>),
    DeadLetter {
        attempts: u32,
        error: &'a str,
    },
}

impl Engine {
    pub(super) async fn attempt(
        self: &Arc<Self>,
        chain: &Chain,
        envelope: Envelope,
        receipt: Receipt,
        messages: &mut Vec<Payload>,
        outbox: Outbox,
    ) -> Ended {
        let name = self.registry.messages[chain.message].name;
        let timeout = self.registry.queues[chain.queue].timeout;
        let run = Arc::new(Run::new(self.clone(), name, envelope, receipt, timeout, outbox));
        run.supervise(&chain.monitor, messages.len(), chain.body.run(&run, messages)).await
    }

    pub(super) async fn work(self: Arc<Self>, queue: usize, mut job: Job) {
        // Another node has these by now, so to run them would repeat their outside effects.
        job.deliveries.retain(|it| it.claim.is_none() || it.tenure == self.tenure());
        let suspect = job.deliveries.iter().any(|delivery| delivery.crashes > 0);
        let _quarantine = if suspect { Some(self.quarantine.lock().await) } else { None };
        if suspect && !self.record(&mut job, &Note::Crash).await {
            return self.update(queue, |schedule| schedule.retry(job, later(Duration::ZERO)));
        }
        match job.deliveries.split_first() {
            Some((first, others)) => {
                let others: Vec<_> = others.iter().map(|other| &other.envelope).collect();
                let earlier = job.deliveries.iter().map(|d| d.failures + d.crashes).max();
                let envelope = first.envelope.shared_with(&others);
                let envelope = envelope.at_attempt(earlier.unwrap_or(0) + 1);
                let (chain, span) = (first.chain.clone(), first.chain.monitor.span(&envelope));
                self.deliver(&chain, envelope, job).instrument(span).await;
            }
            None => self.update(queue, |schedule| schedule.finish(&job)),
        }
        if self.registry.queues[queue].durable {
            self.feed.nudge();
        }
    }

    async fn deliver(self: &Arc<Self>, chain: &Chain, envelope: Envelope, mut job: Job) {
        let claims = job.deliveries.iter().filter_map(|delivery| delivery.claim.clone()).collect();
        let lend = |delivery: &mut Delivery| std::mem::replace(&mut delivery.message, Box::new(()));
        let mut messages = job.deliveries.iter_mut().map(lend).collect();
        let receipt = Receipt { claims, lanes: Vec::new() };
        let ended = self.attempt(chain, envelope, receipt, &mut messages, Outbox::default()).await;
        for (delivery, message) in job.deliveries.iter_mut().zip(messages) {
            delivery.message = message;
        }
        if ended.is_committed() {
            for Delivery { message, envelope, .. } in job.deliveries.drain(..) {
                self.note_done(chain, message, envelope);
            }
        }
        match (ended.outcome, ended.error) {
            (Outcome::Failed | Outcome::CommitUnknown, Some(error)) => {
                self.handle_failure(chain, job, &error).await;
            }
            _ => self.update(chain.queue, |schedule| schedule.finish(&job)),
        }
    }

    /// Shows a test what a chain or a route is done with.
    pub(super) fn note_done(&self, chain: &Chain, message: Payload, envelope: Envelope) {
        let name = self.registry.messages[chain.message].name;
        self.tracker.note(name, chain.role, message, envelope);
    }

    async fn handle_failure(self: &Arc<Self>, chain: &Chain, mut job: Job, failure: &Error) {
        let (queue, settings) = (chain.queue, &self.registry.queues[chain.queue]);
        let earlier = job.deliveries.iter().map(|delivery| delivery.failures).max().unwrap_or(0);
        let (attempts, error) = (earlier + 1, &report(failure));
        let is_contention = failure.lost_race()
            || self.store.as_ref().is_some_and(|it| it.store().is_contention(error));
        if let Some(pause) = pause_after_conflict(job.conflicts)
            .filter(|_| is_contention && !failure.may_have_committed())
        {
            tracing::debug!(error, "the attempt met another transaction, and does not count");
            job.conflicts += 1;
            chain.monitor.count(Count::Retried, job.deliveries.len());
            return self.update(queue, |schedule| schedule.retry(job, later(pause)));
        }
        for delivery in &mut job.deliveries {
            (delivery.failures, delivery.crashes) = (attempts, 0);
        }
        // A stored delivery that did commit is gone, so its retry is safe. One in memory is not.
        let repeatable = settings.durable || !failure.may_have_committed();
        let wait = settings.retry.get(earlier as usize).copied().filter(|_| repeatable);

        if let Some(wait) = wait {
            tracing::warn!(error, ?wait, "the attempt failed and will be retried");
            chain.monitor.count(Count::Retried, job.deliveries.len());
            // One that blocks no lane and holds no batch together can wait in the store.
            let release =
                matches!(&job.deliveries[..], [one] if one.lane.is_none() && one.claim.is_some());
            let note = Note::Retry(Retry { attempts, error, wait, release });
            let recorded = self.record(&mut job, &note).await;
            if recorded && (release || job.deliveries.is_empty()) {
                self.feed.announce_delayed();
                self.update(queue, |schedule| schedule.finish(&job));
            } else {
                self.update(queue, |schedule| schedule.retry(job, later(wait)));
            }
        } else if repeatable && job.deliveries.len() > 1 {
            tracing::warn!(error, "the batch failed for good, so its members will run singly");
            chain.monitor.count(Count::Retried, job.deliveries.len());
            let retry = Retry { attempts, error, wait: Duration::ZERO, release: false };
            self.record(&mut job, &Note::Retry(retry)).await;
            self.update(queue, |schedule| schedule.split(job));
        } else if self.record(&mut job, &Note::DeadLetter { attempts, error }).await {
            chain.monitor.count(Count::DeadLettered, job.deliveries.len());
            for delivery in std::mem::take(&mut job.deliveries) {
                tracing::error!(error, id = delivery.envelope.id(), "the message is dead-lettered");
                if !settings.durable {
                    self.bury(delivery, error);
                }
            }
            self.update(queue, |schedule| schedule.finish(&job));
        } else {
            self.update(queue, |schedule| schedule.retry(job, later(Duration::ZERO)));
        }
    }

    /// Writes `note` on a durable job, and drops the deliveries that are no longer this node's.
    ///
    /// It keeps trying while the store is down. It returns false only if a shutdown ended that, and
    /// then the job is for the next start.
    async fn record(&self, job: &mut Job, note: &Note<'_>) -> bool {
        let mut pause = Duration::from_millis(50);
        while let Err(error) = self.try_record(job, note).await {
            tracing::error!(error = report(&error), "cannot record an attempt in the store");
            sleep(pause).await;
            if self.life() > Life::Running {
                return false;
            }
            pause = (pause * 2).min(Duration::from_secs(5));
        }
        true
    }

    async fn try_record(&self, job: &mut Job, note: &Note<'_>) -> Result<(), Error> {
        if job.deliveries.iter().all(|delivery| delivery.claim.is_none()) {
            return Ok(());
        }
        let mut write = self.gate()?.write().await?;
        let mut held = Vec::new();
        for delivery in &job.deliveries {
            let Some(claim) = &delivery.claim else { continue };
            held.push(match note {
                Note::Crash => write.set_crashes(claim, delivery.crashes + 1).await?,
                Note::Retry(retry) => write.postpone(claim, retry).await?,
                Note::DeadLetter { attempts, error } => {
                    write.move_to_dead_letters(claim, *attempts, error).await?
                }
            });
        }
        write.commit().await?;
        let mut held = held.into_iter();
        job.deliveries.retain(|_| held.next().unwrap_or(false));
        Ok(())
    }
}
