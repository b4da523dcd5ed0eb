//! Claims stored deliveries, and feeds them to the schedules of the durable queues.
//!
//! One task does all claiming. Nothing else adds to a durable queue's schedule, so a lane that the
//! task sees empty stays empty until the task itself fills it.

mod claims;
mod due;
mod signals;
mod turns;
mod unknown;
mod whole_queue;
mod wishes;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use self::claims::Claimer;
pub(crate) use self::due::wake_overdue;
use self::signals::Request;
pub(crate) use self::signals::Signals;
pub(super) use self::unknown::HandBack;
use self::unknown::Unknowns;
use super::Queues;
use crate::base::error::{Fault, report};
use crate::base::time::later;
use crate::base::{AppState, Error, fresh_id};

use crate::store::Node;

/// How often the store is asked for rows that this process did not write itself.
pub(crate) const POLL: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub(crate) struct Poller {
    queues: Arc<Queues>,
    node: Arc<Node>,
    /// One for each durable queue.
    claimers: Vec<Claimer>,
    poll_at: Instant,
    /// The token of a round that failed. Its commit may have landed all the same.
    failed_token: Option<Arc<str>>,
}

impl Poller {
    pub(crate) fn new(queues: Arc<Queues>, node: Arc<Node>) -> Self {
        let settings = queues.registry().queues.iter().enumerate();
        let durable = settings.filter(|(_, settings)| settings.durable);
        let claimers =
            durable.map(|(queue, _)| Claimer::new(queues.clone(), node.clone(), queue)).collect();
        Self { queues, node, claimers, poll_at: Instant::now(), failed_token: None }
    }

    /// Runs rounds until the app is closing, and then one more.
    pub(crate) async fn run(mut self) {
        let queues = self.queues.clone();
        loop {
            let is_last = queues.lifecycle().state() > AppState::Running;
            let requests =
                std::mem::replace(&mut *queues.poller.requests.lock(), (!is_last).then(Vec::new));
            for (queue, request) in requests.into_iter().flatten() {
                match (self.claimers.iter_mut().find(|claimer| claimer.queue == queue), request) {
                    (Some(claimer), Request::Turn(turn)) => claimer.push_turn(turn),
                    (Some(claimer), Request::HandBack(job)) => claimer.unknowns.accept(job),
                    (None, _) => {}
                }
            }

            let failure = self.round_with_retries(is_last).await.err();
            if let Some(error) = &failure {
                let error = report(error);
                tracing::error!(error, "cannot claim messages from the store");
                self.claimers.iter_mut().for_each(|claimer| claimer.turns.refuse_all(&error));
                self.poll_at = later(PAUSE_AFTER_FAILURE);
            }
            if is_last {
                // What is still claimed is freed when the node leaves.
                return self.claimers.iter_mut().for_each(|claimer| claimer.unknowns.finish());
            }
            tokio::select! {
                () = queues.poller.wake.notified(), if failure.is_none() => {}
                () = sleep_until(self.poll_at) => {}
                () = queues.lifecycle().reaches(AppState::Closing) => {}
            }
        }
    }

    async fn round_with_retries(&mut self, is_last: bool) -> Result<(), Error> {
        let mut pauses = 1..50;
        loop {
            let Err(error) = self.round(is_last).await else { return Ok(()) };
            self.claimers.iter_mut().for_each(Claimer::start_over);
            match pauses.next() {
                Some(pause) if error.is_conflict() => sleep(Duration::from_millis(pause)).await,
                _ => return Err(error),
            }
        }
    }

    /// Looks without a lock, and opens a transaction only if there is something to take or free.
    async fn round(&mut self, is_last: bool) -> Result<(), Error> {
        let signals = &self.queues.poller;
        let is_poll = is_last || self.poll_at <= Instant::now();
        let has_new_rows = signals.has_new_rows.swap(false, SeqCst) || is_poll;
        let checks_timers = signals.has_new_timers.swap(false, SeqCst) || is_poll;
        let must_notify = signals.must_notify.swap(false, SeqCst) && self.node.has_peers();
        let mut needs_store = checks_timers || must_notify;
        for claimer in &mut self.claimers {
            needs_store |= claimer.plan(has_new_rows, is_poll);
        }
        if !needs_store {
            return Ok(());
        }

        let mut read = self.node.store.read().await?;
        // Outside the writers' transactions, since PostgreSQL serialises the commits that notify.
        if must_notify {
            read.notify(&self.node.id).await?;
        }
        let next_due = if checks_timers { read.next_due().await? } else { None };
        if checks_timers {
            let next = later(next_due.unwrap_or(POLL).min(POLL));
            self.poll_at = if is_poll { next } else { next.min(self.poll_at) };
        }
        let has_due_rows = next_due.is_some_and(|wait| wait.is_zero());
        let mut must_write = has_due_rows || self.failed_token.is_some();
        for claimer in &mut self.claimers {
            must_write |= claimer.look(&mut *read).await?;
        }
        drop(read);

        let claimed = if must_write { self.claim(has_due_rows).await? } else { Vec::new() };
        let mut claimed = claimed.into_iter();
        for claimer in &mut self.claimers {
            claimer.deliver(claimed.next().unwrap_or_default());
        }
        Ok(())
    }

    /// The round's transaction. Returns what each queue has claimed.
    async fn claim(&mut self, has_due_rows: bool) -> Result<Vec<claims::Claimed>, Error> {
        let node = &self.node;
        let mut write = node.store.write().await?;
        let epoch = node.epoch();
        if let Some(token) = &self.failed_token {
            write.unclaim(&node.id, token).await?;
            self.claimers.iter_mut().for_each(Claimer::start_over);
        }
        if has_due_rows {
            due::wake_page(&mut *write).await?;
        }
        let token = self.failed_token.get_or_insert_with(|| fresh_id().into());
        let mut claimed = Vec::new();
        for claimer in &mut self.claimers {
            claimed.push(claimer.claim(&mut *write, token, has_due_rows).await?);
        }
        // Last, so that a round which waits for another node keeps no lock from the heartbeat.
        node.renew(&mut *write).await?;
        if node.epoch() != epoch {
            drop(write);
            node.heartbeat().await?;
            return Err(Error::of_store(true, Fault::ClaimLost));
        }
        write.commit().await?;
        self.failed_token = None;
        Ok(claimed)
    }
}

/// Whether the store holds work for this app that is due, here or on another node.
pub(crate) async fn has_stored_work(node: &Node, queues: &Arc<Queues>) -> Result<bool, Error> {
    let mut read = node.store.read().await?;
    // Another node's cascade can move work to a queue that has been looked at, so look again.
    let passes = if read.other_nodes(&node.id).await?.is_empty() { 1 } else { 3 };
    for _ in 0..passes {
        for (index, queue) in
            queues.registry().queues.iter().enumerate().filter(|(_, queue)| queue.durable)
        {
            if read.has_work(queue.name, Unknowns::new(queues.clone(), index).known()).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
