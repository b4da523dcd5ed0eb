//! Drives one queue's schedule: starts what it lets run, and fires its timers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::schedule::Schedule;
use super::{Engine, Life, QueueSettings};

pub(super) struct Queue {
    pub(super) schedule: Mutex<Schedule>,
    /// The places that outside publishers can take: for messages that are due, and for delayed
    /// ones, which must not keep the others out.
    pub(super) rooms: [Arc<Semaphore>; 2],
    timers_changed: Notify,
}

impl Queue {
    pub(super) fn new(settings: &QueueSettings) -> Self {
        Self {
            schedule: Mutex::new(Schedule::new(settings.concurrency, settings.durable)),
            rooms: [(); 2]
                .map(|()| Semaphore::new(settings.capacity.min(Semaphore::MAX_PERMITS)).into()),
            timers_changed: Notify::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.schedule.lock().is_idle(Instant::now())
    }
}

impl Engine {
    /// The only way in which a schedule changes.
    pub(super) fn update(self: &Arc<Self>, index: usize, change: impl FnOnce(&mut Schedule)) {
        let queue = &self.queues[index];
        let (jobs, timers_changed) = {
            let mut schedule = queue.schedule.lock();
            let next_timer = schedule.next_timer();
            change(&mut schedule);
            // Ahead of the jobs' start, or `idle` could miss one that has emptied the store.
            self.touch();
            (schedule.take_runnable(), schedule.next_timer() != next_timer)
        };
        for job in jobs {
            self.runtime.spawn(self.clone().work(index, job));
        }
        if timers_changed {
            queue.timers_changed.notify_one();
        }
    }

    pub(super) async fn run_timers(self: Arc<Self>, index: usize) {
        let queue = &self.queues[index];
        loop {
            let next = queue.schedule.lock().next_timer();
            tokio::select! {
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {
                    self.update(index, |schedule| schedule.fire_timers(Instant::now()));
                }
                () = queue.timers_changed.notified() => {}
                () = self.reaches(Life::Stopped) => return,
            }
        }
    }
}
