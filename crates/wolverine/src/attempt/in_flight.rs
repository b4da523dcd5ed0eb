//! The attempts that are running, so that those which overrun can be reported, or given up on.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use parking_lot::Mutex;
use slab::Slab;

use super::Attempt;
use super::progress::Stage;
use crate::base::error::Fault;
use crate::base::{AppState, current};

#[derive(Default)]
pub(crate) struct InFlight(Mutex<Slab<Arc<Attempt>>>);

struct Entry<'a>(&'a InFlight, usize);

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(self.1);
    }
}

impl InFlight {
    /// Runs an attempt's chain to its end, unless a shutdown gives up on it.
    pub(super) async fn run<T>(
        &self,
        attempt: &Arc<Attempt>,
        chain: impl Future<Output = Option<T>>,
    ) -> Option<T> {
        let _entry = Entry(self, self.0.lock().insert(attempt.clone()));
        if attempt.runner.lifecycle.state() == AppState::Stopped {
            attempt.is_abandoned.store(true, SeqCst);
        }
        let mut chain = pin!(current::scope(attempt.clone(), chain));
        let unless_abandoned = std::future::poll_fn(|context| {
            if !attempt.is_abandoned.load(SeqCst) {
                if let Poll::Ready(reply) = chain.as_mut().poll(context) {
                    return Poll::Ready(reply);
                }
                attempt.waker.register(context.waker());
            }
            if !attempt.is_abandoned.load(SeqCst) {
                return Poll::Pending;
            }
            attempt.fail(Fault::Abandoned.into());
            Poll::Ready(None)
        });
        unless_abandoned.await
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Cuts all attempts off where they next wait, and says what each was doing.
    pub(crate) fn abandon(&self) -> Vec<String> {
        let abandon = |attempt: Arc<Attempt>| {
            let doing = attempt.doing();
            attempt.is_abandoned.store(true, SeqCst);
            attempt.waker.wake();
            doing
        };
        self.all().into_iter().map(abandon).collect()
    }

    /// Logs what has run for longer than its timeout, and again each time that it has run twice as long.
    pub(crate) fn report_overruns(&self) {
        for attempt in self.all() {
            let mut progress = attempt.progress.lock();
            let elapsed = progress.since.elapsed();
            if elapsed > attempt.timeout.max(progress.reported_after * 2) {
                progress.reported_after = elapsed;
                drop(progress);
                tracing::warn!(
                    what = attempt.doing(),
                    ?elapsed,
                    message_id = attempt.envelope.id(),
                    "a chain is running for longer than its timeout"
                );
            }
        }
    }

    fn all(&self) -> Vec<Arc<Attempt>> {
        self.0.lock().iter().map(|(_, attempt)| attempt.clone()).collect()
    }
}

impl Attempt {
    fn doing(&self) -> String {
        let progress = self.progress.lock();
        let name = self.name;
        match progress.hook {
            Some(hook) => format!("the hook `{hook}` of `{name}`"),
            None if progress.stage > Stage::Working => format!("the commit of `{name}`"),
            None if progress.is_waiting() => {
                format!("`{name}`, which waits for its turn on the store")
            }
            None => format!("an attempt of `{name}`"),
        }
    }
}
