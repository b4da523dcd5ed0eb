//! How a schedule winds down at shutdown.
//!
//! A queue in memory runs everything, since what it leaves is lost. A durable one runs only its
//! batches and what is queued ahead of them, and leaves the rest in the store.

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
        if self.durable {
            self.runnable.retain(|job| {
                !job.lanes.is_empty()
                    || job.deliveries.iter().any(|delivery| delivery.chain.role.is_batch())
            });
            for state in self.lanes.values_mut() {
                let last = state.waiting.iter().rposition(|entry| match entry {
                    Entry::Delivery(delivery) => delivery.chain.role.is_batch(),
                    Entry::Turn(_) => true,
                });
                state.waiting.truncate(last.map_or(0, |last| last + 1));
            }
        }
    }

    /// Forgets the messages that are not due yet, and says how many there were.
    pub(in crate::queue) fn drop_delayed(&mut self) -> usize {
        self.timers.extract_if(.., |_, timer| matches!(timer, Timer::Delayed(_))).count()
    }

    /// Batches fill for as long as other work runs, and then stop waiting.
    pub(super) fn flush_batches_if_closing(&mut self) {
        if self.closing && self.running == 0 && self.runnable.is_empty() {
            let open: Vec<_> = self.batches.keys().copied().collect();
            open.into_iter().for_each(|id| self.close_batch(id));
        }
    }

    pub(super) fn cut_short_if_closing(&self, due: Instant) -> Instant {
        if self.closing { due.min(after(self.now, LONGEST_RETRY_WAIT)) } else { due }
    }

    /// Leaves a job in the store, and with it everything that must not overtake it.
    pub(super) fn hand_back(&mut self, job: &Job) {
        for lane in &job.lanes {
            self.lanes.remove(lane);
        }
    }
}
