//! Claims stored deliveries, and feeds them to the schedules of the durable queues.
//!
//! One task does all claiming. Nothing else adds to a durable queue's schedule, so a lane that the
//! task sees empty stays empty until the task itself fills it.

mod due;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::source::Source;
use super::schedule::Turn;
use super::{Engine, Life, later};
use crate::Error;
use crate::envelope::fresh_id;
use crate::error::{Fault, report};

/// How often the store is asked for rows that this process did not write itself.
pub(super) const POLL: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

type Turns = mpsc::UnboundedReceiver<(usize, Turn)>;

/// The handle to the feeding task.
pub(crate) struct Feed {
    wake: Notify,
    news: AtomicBool,
    /// Whether a row may be due sooner than the task knows.
    new_timers: AtomicBool,
    /// Whether this node has written rows that the others have not been told of.
    untold: AtomicBool,
    turns: mpsc::UnboundedSender<(usize, Turn)>,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Feed {
    pub(super) fn new() -> (Self, Turns) {
        let (turns, requests) = mpsc::unbounded_channel();
        let [news, new_timers, untold] = [false; 3].map(AtomicBool::new);
        (
            Self { wake: Notify::new(), news, new_timers, untold, turns, task: Mutex::new(None) },
            requests,
        )
    }

    pub(super) fn start(&self, engine: &Arc<Engine>, turns: Turns) {
        let durable =
            (0..engine.queues.len()).filter(|&queue| engine.registry.queues[queue].durable);
        let sources = durable.map(|queue| Source::new(&engine.registry, queue)).collect();
        let feeder =
            Feeder { engine: engine.clone(), sources, poll_at: Instant::now(), doubtful: None };
        *self.task.lock() = Some(engine.runtime.spawn(feeder.run(turns)));
    }

    /// Says that rows were committed.
    pub(crate) fn announce(&self) {
        self.news.store(true, SeqCst);
        self.nudge();
    }

    /// Says that some of them are for later.
    pub(super) fn announce_delayed(&self) {
        self.new_timers.store(true, SeqCst);
        self.announce();
    }

    /// Says so to the other nodes too.
    pub(super) fn announce_to_all(&self) {
        self.untold.store(true, SeqCst);
        self.announce();
    }

    /// Says that a schedule may have room.
    pub(super) fn nudge(&self) {
        self.wake.notify_one();
    }

    /// Lines an `invoke` up behind the stored deliveries of its lane.
    pub(super) fn request(&self, queue: usize, turn: Turn) {
        // If the task has ended, dropping the turn tells its caller so.
        self.turns.send((queue, turn)).ok();
        self.announce();
    }

    /// Waits for the last round of an app that is closing.
    pub(super) async fn stopped(&self) {
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.await.ok();
        }
    }
}

struct Feeder {
    engine: Arc<Engine>,
    sources: Vec<Source>,
    poll_at: Instant,
    /// The token of a round that failed. Its commit may have landed all the same.
    doubtful: Option<Arc<str>>,
}

impl Feeder {
    async fn run(mut self, mut turns: Turns) {
        let engine = self.engine.clone();
        loop {
            let last = engine.life() > Life::Running;
            while let Ok((queue, turn)) = turns.try_recv() {
                if let Some(source) = self.sources.iter_mut().find(|source| source.queue == queue) {
                    source.hold(turn);
                }
            }
            let failed = self.round_despite_conflicts(last).await.err();
            if let Some(error) = &failed {
                let error = report(error);
                tracing::error!(error, "cannot claim messages from the store");
                self.sources.iter_mut().for_each(|source| source.refuse_turns(&error));
                self.poll_at = later(PAUSE_AFTER_FAILURE);
            }
            if last {
                return;
            }
            tokio::select! {
                () = engine.feed.wake.notified(), if failed.is_none() => {}
                () = sleep_until(self.poll_at) => {}
                () = engine.reaches(Life::Closing) => {}
            }
        }
    }

    async fn round_despite_conflicts(&mut self, last: bool) -> Result<(), Error> {
        let mut pauses = 1..50;
        loop {
            let Err(error) = self.round(last).await else { return Ok(()) };
            self.sources.iter_mut().for_each(Source::start_over);
            match pauses.next().filter(|_| error.is_conflict()) {
                Some(pause) => tokio::time::sleep(Duration::from_millis(pause)).await,
                None => return Err(error),
            }
        }
    }

    /// Looks without a lock, and opens a transaction only if there is something to take or free.
    async fn round(&mut self, last: bool) -> Result<(), Error> {
        let engine = &self.engine;
        let polling = last || self.poll_at <= Instant::now();
        let news = engine.feed.news.swap(false, SeqCst) || polling;
        let timing = engine.feed.new_timers.swap(false, SeqCst) || polling;
        let telling = engine.registry.multi_node && engine.feed.untold.swap(false, SeqCst);
        let mut any_wanted = false;
        for source in &mut self.sources {
            any_wanted |= source.plan(engine, news, polling);
        }
        if !any_wanted && !timing && !telling {
            return Ok(());
        }

        let store = engine.gate()?;
        let mut read = store.read().await?;
        // Outside the writers' transactions, since a notification makes commits take turns.
        if telling {
            read.notify(&engine.node).await?;
        }
        let next_due = if timing { read.next_due().await? } else { None };
        if timing {
            let next = later(next_due.unwrap_or(POLL).min(POLL));
            self.poll_at = if polling { next } else { next.min(self.poll_at) };
        }
        let due = next_due.is_some_and(|wait| wait.is_zero());
        let mut must_write = due || self.doubtful.is_some();
        for source in &mut self.sources {
            must_write |= source.look(engine, &mut *read).await?;
        }
        drop(read);

        let mut claimed = Vec::new();
        if must_write {
            let (mut write, tenure) = (store.write().await?, engine.tenure());
            if let Some(token) = &self.doubtful {
                write.unclaim(&engine.node, token).await?;
                self.sources.iter_mut().for_each(Source::start_over);
            }
            if due {
                due::wake_page(&mut *write).await?;
            }
            let token = self.doubtful.get_or_insert_with(|| fresh_id().into());
            for source in &mut self.sources {
                claimed.push(source.claim(engine, &mut *write, token, due).await?);
            }
            // Last, so that a round which waits for another node keeps no lock from the heartbeat.
            engine.renew(&mut *write).await?;
            if engine.tenure() != tenure {
                drop(write);
                engine.beat().await?;
                return Err(Error::of_store(true, Fault::ClaimLost));
            }
            write.commit().await?;
            self.doubtful = None;
        }
        let mut claimed = claimed.into_iter();
        for source in &mut self.sources {
            source.deliver(engine, claimed.next().unwrap_or_default());
        }
        Ok(())
    }
}

impl Engine {
    /// Whether the store holds work for this app that is due, here or on another node.
    pub(super) async fn store_has_work(&self) -> Result<bool, Error> {
        let Some(store) = &self.store else { return Ok(false) };
        let mut read = store.read().await?;
        // Another node's cascade can move work to a queue that has been looked at, so look again.
        let queues = self.registry.queues.iter().enumerate();
        for (index, queue) in
            std::iter::repeat_n(queues, if self.registry.multi_node { 3 } else { 1 }).flatten()
        {
            if queue.durable
                && read.has_work(queue.name, &source::kinds(&self.registry, index)).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
