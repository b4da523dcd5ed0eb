//! How a schedule winds down at shutdown.
//!
//! A queue in memory runs everything, since what it leaves is lost. A durable one flushes
//! the batches that are still filling, and leaves all other work in the store.

use std::time::Duration;

use tokio::time::Instant;

use super::{Entry, Job, Schedule, Timer};
use crate::base::time::after;

/// The longest that a shutdown waits between two attempts of a message in memory.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(1);

impl Schedule {
    pub(in crate::queue) fn close(&mut self) {
        self.closing = true;
        let retries = self.timers.extract_if(.., |_, timer| matches!(timer, Timer::Retry(_)));
        for ((due, _), timer) in retries.collect::<Vec<_>>() {
            if let Timer::Retry(job) = timer {
                self.asleep -= job.deliveries.len();
                self.sleep(job, due);
            }
        }
        if !self.durable {
            return;
        }
        // What follows a running chain goes on only if it is an `invoke`, or is about to join a batch.
        for (lane, state) in &mut self.lanes {
            let is_left = |entry: &Entry| match entry {
                Entry::Delivery(delivery) => state.runs_batch || !delivery.chain.role.is_batch(),
                Entry::Turn(_) => false,
            };
            if let Some(first) = state.waiting.iter().position(is_left) {
                state.waiting.truncate(first);
                self.left_lanes.insert(lane.clone());
            }
        }
        let unstarted: Vec<_> = self.runnable.drain(..).chain(self.suspects.drain(..)).collect();
        self.is_suspect_running &= !unstarted.iter().any(|job| job.is_suspect);
        self.has_left_work = !unstarted.is_empty() || !self.left_lanes.is_empty();
        unstarted.iter().for_each(|job| self.leave(job));
    }

    /// The poller has ended, so no batch will grow.
    pub(in crate::queue) fn end_claims(&mut self) {
        self.is_claiming = false;
    }

    /// Whether there was a backlog when the shutdown began.
    pub(in crate::queue) fn has_left_work(&self) -> bool {
        self.has_left_work
    }

    /// Starts nothing more, and returns how many deliveries were waiting.
    pub(in crate::queue) fn abandon(&mut self) -> usize {
        self.concurrency = 0;
        let deliveries = self.lanes.values_mut().flat_map(|state| state.waiting.drain(..));
        let on_lanes = deliveries.filter(|entry| matches!(entry, Entry::Delivery(_))).count();
        on_lanes + self.depth()
    }

    /// Forgets the messages that are not due yet, and says how many there were.
    pub(in crate::queue) fn drop_delayed(&mut self) -> usize {
        self.timers.extract_if(.., |_, timer| matches!(timer, Timer::Delayed(_))).count()
    }

    /// Batches fill for as long as other work runs, and then stop waiting.
    pub(super) fn flush_batches_if_closing(&mut self) {
        if self.closing && !self.is_claiming && self.running == 0 && self.runnable.is_empty() {
            let open: Vec<_> = self.batches.keys().copied().collect();
            open.into_iter().for_each(|id| self.close_batch(id));
        }
    }

    pub(super) fn cut_short_if_closing(&self, due: Instant) -> Instant {
        if self.closing { due.min(after(self.now, LONGEST_RETRY_WAIT)) } else { due }
    }

    pub(super) fn must_leave(&self, job: &Job) -> bool {
        self.closing && self.durable && !job.is_batch()
    }

    /// Leaves a job in the store, and with it everything that must not overtake it.
    pub(super) fn leave(&mut self, job: &Job) {
        for lane in &job.lanes {
            self.withdraw_from_batch(lane);
            self.lanes.remove(lane);
            self.left_lanes.insert(lane.clone());
        }
    }
}
