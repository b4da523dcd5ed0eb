//! The running app: its queues, its store, and its life from start to shutdown.
//!
//! Every queue has one [`Schedule`](schedule::Schedule), which decides what runs when. A queue in
//! memory is fed by publishers, and a durable one by the [`feed`], which claims rows. Ordering,
//! batching and retrying are therefore the same code for both.

pub(crate) mod current;
mod delivery;
mod depth;
mod feed;
mod filing;
mod graveyard;
mod invoke;
mod message_type;
mod monitor;
mod node;
mod projector;
mod queue;
mod registry;
mod schedule;
mod send;
mod shared_commit;
mod state;
mod worker;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::delivery::Outbox;
use self::feed::Feed;
use self::graveyard::Graveyard;
pub(crate) use self::message_type::MessageType;
pub(crate) use self::monitor::Monitor;
use self::projector::Composite;
pub use self::projector::ProjectionStatus;
use self::queue::Queue;
pub(crate) use self::registry::{Body, Key, QueueSettings, Registry, Role, Running};
use crate::Error;
use crate::activity::Tracker;
use crate::envelope::fresh_id;
use crate::error::{Kind, report};
use crate::store::{Gate, Memory};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    Running,
    Closing,
    Stopped,
}

pub(crate) struct Engine {
    pub(crate) registry: Registry,
    pub(crate) store: Option<Gate>,
    /// Holds the streams and documents if there is no store.
    pub(crate) memory: Memory,
    composites: Vec<Composite>,
    pub(crate) feed: Feed,
    pub(crate) graveyard: Mutex<Graveyard>,
    pub(crate) tracker: Tracker,
    shared_commit: Mutex<shared_commit::Line>,
    node: String,
    standing: Mutex<node::Standing>,
    queues: Vec<Queue>,
    runtime: Handle,
    life: watch::Sender<Life>,
    /// Whether `life` is past `Running`, for a look that takes no lock.
    is_closing: AtomicBool,
    /// Calls from outside that were admitted and have not ended.
    calls: AtomicUsize,
    /// Counts every change of the work in hand, so that a look at all queues can be shown current.
    changes: AtomicU64,
    changed: Notify,
    /// How many wait for `changed`. Mostly none do, and then nobody need take its lock.
    watchers: AtomicUsize,
    /// Held by a delivery that was in hand during a crash, so that the culprit dies alone.
    quarantine: tokio::sync::Mutex<()>,
}

/// A call from outside that `idle` and `shutdown` wait for.
pub(crate) struct Call(Arc<Engine>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
        self.0.touch();
    }
}

struct Watching<'a>(&'a AtomicUsize);

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Engine {
    pub(crate) async fn start(mut registry: Registry) -> Result<Arc<Self>, Error> {
        registry.check()?;
        let runtime = Handle::try_current().map_err(|error| Kind::NoRuntime(error.into()))?;
        let store = match registry.store.take() {
            Some(store) => Some(Gate::open(store).await?),
            None => None,
        };
        let (feed, turns) = Feed::new();
        let engine = Arc::new(Self {
            store,
            queues: registry.queues.iter().map(Queue::new).collect(),
            memory: Memory::default(),
            composites: Composite::all(&registry.catalog),
            registry,
            feed,
            graveyard: Mutex::default(),
            tracker: Tracker::default(),
            shared_commit: Mutex::default(),
            node: fresh_id(),
            standing: Mutex::default(),
            runtime,
            life: watch::Sender::new(Life::Running),
            is_closing: AtomicBool::new(false),
            watchers: AtomicUsize::new(0),
            calls: AtomicUsize::new(0),
            changes: AtomicU64::new(0),
            changed: Notify::new(),
            quarantine: tokio::sync::Mutex::new(()),
        });
        if engine.store.is_some() {
            engine.join().await?;
            engine.sweep().await?;
            engine.wake_overdue().await?;
        }
        engine.prepare_projections().await?;
        engine.start_projections();
        if engine.store.is_some() {
            engine.feed.start(&engine, turns);
            engine.runtime.spawn(engine.clone().keep_alive());
        }
        for queue in 0..engine.queues.len() {
            engine.runtime.spawn(engine.clone().run_timers(queue));
        }
        engine.runtime.spawn(engine.clone().report_depths());
        Ok(engine)
    }

    /// Lets a call in, unless the app is shutting down. A running chain is always let in.
    pub(crate) fn admit(self: &Arc<Self>) -> Result<Call, Error> {
        self.calls.fetch_add(1, SeqCst);
        let call = Call(self.clone());
        match self.life() {
            Life::Running => Ok(call),
            Life::Closing if current::inside_chain_of(self) => Ok(call),
            Life::Closing | Life::Stopped => Err(Kind::ShutDown.into()),
        }
    }

    pub(crate) async fn idle(&self) {
        if current::inside_chain_of(self) {
            return tracing::error!("`idle` was called from inside a chain, and cannot wait there");
        }
        let _watching = self.watch();
        while self.life() < Life::Stopped {
            let seen = self.quiet().await;
            let changed = self.changed.notified();
            // Projections first: a page that ends between the two looks leaves its messages.
            let has_work = async {
                Ok::<_, Error>(self.projections_have_work().await? || self.store_has_work().await?)
            };
            match has_work.await {
                Ok(false) if self.changes.load(SeqCst) == seen => return,
                Ok(false) => {}
                Ok(true) => {
                    self.feed.announce();
                    // Another node may be doing the work, and would not say when it is done.
                    timeout(feed::POLL, changed).await.ok();
                }
                Err(error) => {
                    tracing::warn!(error = report(&error), "`idle` cannot read the store");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    pub(crate) async fn shutdown(self: &Arc<Self>) -> Result<(), Error> {
        if current::inside_chain_of(self) {
            return Err(Kind::InsideChain("shutdown").into());
        }
        if !self.is_closing.swap(true, SeqCst) {
            self.life.send_replace(Life::Closing);
            self.detached(self.clone().wind_down()).await
        } else {
            self.reaches(Life::Stopped).await;
            Ok(())
        }
    }

    async fn wind_down(self: Arc<Self>) -> Result<(), Error> {
        self.queues.iter().flat_map(|queue| &queue.rooms).for_each(|room| room.close());
        self.feed.stopped().await;
        for queue in 0..self.queues.len() {
            self.update(queue, schedule::Schedule::close);
        }
        loop {
            self.quiet().await;
            self.report_losses();
            // One of those messages may have come due just before it was dropped.
            self.quiet().await;
            self.report_losses();
            // Last, or a message that delays itself again could feed a projection for good.
            if !self.drain_projections().await {
                break;
            }
        }
        #[cfg(feature = "signalr")]
        crate::signalr::close(&self.registry.hubs).await;
        let left = self.leave().await;
        self.life.send_replace(Life::Stopped);
        left
    }

    /// Waits until this process has no work in hand, and returns the count of changes then.
    async fn quiet(&self) -> u64 {
        let _watching = self.watch();
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            let seen = self.changes.load(SeqCst);
            if self.calls.load(SeqCst) == 0
                && self.queues.iter().all(Queue::is_idle)
                && self.changes.load(SeqCst) == seen
            {
                return seen;
            }
            changed.await;
        }
    }

    fn report_losses(&self) {
        for (queue, settings) in self.queues.iter().zip(&self.registry.queues) {
            let count = queue.schedule.lock().drop_delayed();
            if count > 0 {
                let queue = settings.name;
                tracing::warn!(queue, count, "delayed messages in memory are lost at shutdown");
            }
        }
    }

    /// Runs `work` to its end, even if the returned future is dropped.
    pub(crate) async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.runtime.spawn(work).await.map_err(|error| Kind::Interrupted(error.into()))?
    }

    pub(crate) fn gate(&self) -> Result<&Gate, Error> {
        self.store.as_ref().ok_or_else(|| Kind::Miswired("there is no store").into())
    }

    fn life(&self) -> Life {
        if self.is_closing.load(SeqCst) {
            Life::Closing.max(*self.life.borrow())
        } else {
            Life::Running
        }
    }

    async fn reaches(&self, life: Life) {
        // The sender is a field of `self`, so the channel cannot close.
        self.life.subscribe().wait_for(|now| *now >= life).await.ok();
    }

    fn touch(&self) {
        self.changes.fetch_add(1, SeqCst);
        if self.watchers.load(SeqCst) > 0 {
            self.changed.notify_waiters();
        }
    }

    fn watch(&self) -> Watching<'_> {
        self.watchers.fetch_add(1, SeqCst);
        Watching(&self.watchers)
    }
}

/// The moment that is `wait` from now, or one so far off that it never comes.
pub(crate) fn later(wait: Duration) -> Instant {
    after(Instant::now(), wait)
}

pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    start + wait.min(THIRTY_YEARS)
}
