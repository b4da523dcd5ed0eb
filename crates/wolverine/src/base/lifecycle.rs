//! Whether the app is running, which calls are in flight, and a way to wait until there are none.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use tokio::runtime::Handle;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};

use super::error::Kind;
use super::{Error, current};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AppState {
    Running,
    Closing,
    Stopped,
}

/// This is not tokio-util's `CancellationToken` and `TaskTracker`: the token takes a lock on every
/// `invoke`, and the tracker cannot show that no work moved between two looks at the queues.
pub(crate) struct Lifecycle {
    pub(crate) runtime: Handle,
    state: watch::Sender<AppState>,
    /// Whether `state` is past `Running`. Reading it takes no lock.
    is_closing: AtomicBool,
    /// How many [`Call`]s exist.
    calls: AtomicUsize,
    /// Counts every change of the work in flight. If it is the same after a look at all queues as
    /// before, that look was consistent.
    changes: AtomicU64,
    changed: Notify,
    /// How many [`Watcher`]s exist. Mostly there are none, and then `changed` need not be locked.
    watchers: AtomicUsize,
}

/// A call from outside, which `idle` and `shutdown` wait for until this is dropped.
pub(crate) struct Call(Arc<Lifecycle>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
        self.0.note_change();
    }
}

/// Can wait for changes of the work in flight.
pub(crate) struct Watcher<'a>(&'a Lifecycle);

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.0.watchers.fetch_sub(1, SeqCst);
    }
}

impl Lifecycle {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self {
            runtime: Handle::try_current().map_err(|error| Kind::NoRuntime(error.into()))?,
            state: watch::Sender::new(AppState::Running),
            is_closing: AtomicBool::new(false),
            calls: AtomicUsize::new(0),
            changes: AtomicU64::new(0),
            changed: Notify::new(),
            watchers: AtomicUsize::new(0),
        })
    }

    pub(crate) fn state(&self) -> AppState {
        if self.is_closing.load(SeqCst) {
            AppState::Closing.max(*self.state.borrow())
        } else {
            AppState::Running
        }
    }

    /// Returns false if the app was closing already.
    pub(crate) fn begin_closing(&self) -> bool {
        let is_first = !self.is_closing.swap(true, SeqCst);
        if is_first {
            self.state.send_replace(AppState::Closing);
        }
        is_first
    }

    pub(crate) fn stop(&self) {
        self.state.send_replace(AppState::Stopped);
    }

    pub(crate) async fn reaches(&self, state: AppState) {
        // The sender is a field of `self`, so the channel cannot close.
        self.state.subscribe().wait_for(|now| *now >= state).await.ok();
    }

    /// Lets a call in, unless the app is shutting down. A running chain is let in until it has stopped.
    pub(crate) fn admit(self: &Arc<Self>) -> Result<Call, Error> {
        self.calls.fetch_add(1, SeqCst);
        let call = Call(self.clone());
        match self.state() {
            AppState::Running => Ok(call),
            AppState::Closing if current::inside_chain_of(self) => Ok(call),
            AppState::Closing | AppState::Stopped => Err(Kind::ShutDown.into()),
        }
    }

    /// Runs `work` to its end, even if the returned future is dropped.
    pub(crate) async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.runtime.spawn(work).await.map_err(|error| Kind::Interrupted(error.into()))?
    }

    pub(crate) fn note_change(&self) {
        self.changes.fetch_add(1, SeqCst);
        if self.watchers.load(SeqCst) > 0 {
            self.changed.notify_waiters();
        }
    }

    pub(crate) fn watch(&self) -> Watcher<'_> {
        self.watchers.fetch_add(1, SeqCst);
        Watcher(self)
    }
}

impl Watcher<'_> {
    pub(crate) fn changes(&self) -> u64 {
        self.0.changes.load(SeqCst)
    }

    pub(crate) fn changed(&self) -> Notified<'_> {
        self.0.changed.notified()
    }

    /// Waits until no call is in flight and `is_idle` holds. Returns the count of changes at that time.
    pub(crate) async fn until_idle(&self, is_idle: impl Fn() -> bool) -> u64 {
        loop {
            let mut changed = pin!(self.changed());
            changed.as_mut().enable();
            let seen = self.changes();
            if self.0.calls.load(SeqCst) == 0 && is_idle() && self.changes() == seen {
                return seen;
            }
            changed.await;
        }
    }
}
