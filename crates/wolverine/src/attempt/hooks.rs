//! Runs `after_commit`, `finally` and `on_dead_letter` hooks. A hook's failure or panic is recorded, and stops nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::progress::caught;
use super::{Abort, Attempt};
use crate::base::error::{Fault, catch_panic, report};
use crate::base::{AppState, BoxError, Error};
use crate::message::Outbox;
use crate::store::Ack;

/// The waits between tries to store what a hook has returned. The last is repeated while the app runs.
const RETRY_MS: [u64; 3] = [50, 250, 1000];
/// How many tries a shutdown waits for.
const TRIES_AT_SHUTDOWN: usize = 15;

impl Attempt {
    /// Runs a hook that is not async, and returns nothing.
    pub fn hook(&self, name: &'static str, call: impl FnOnce()) {
        self.prepare_for_hook(name);
        let call = || {
            call();
            Ok(())
        };
        self.end_hook(name, catch_panic(call).err());
    }

    /// Runs any other hook, and sends what it stages. That of a dead letter's hook is sent with the letter.
    pub async fn fallible_hook(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<(), Abort>>,
    ) {
        self.prepare_for_hook(name);
        let set_aside = std::mem::take(&mut self.progress.lock().outbox);
        let is_given_up = self.progress.lock().is_given_up;
        let called = if is_given_up {
            // The dead letter is written after this, so it must not hang.
            let timed = timeout(self.timeout, caught(call)).await;
            timed.unwrap_or_else(|_| Err(Fault::TimedOut(self.timeout).into()))
        } else {
            caught(call).await
        };
        let staged = std::mem::replace(&mut self.progress.lock().outbox, set_aside);
        let error = match called {
            Ok(()) if is_given_up => {
                self.progress.lock().outbox.append(staged);
                None
            }
            Ok(()) => self.send_for_hook(staged).await.err().map(BoxError::from),
            Err(Abort(error)) => error,
        };
        self.end_hook(name, error);
    }

    fn end_hook(&self, name: &'static str, error: Option<BoxError>) {
        self.progress.lock().hook = None;
        if let Some(error) = error {
            self.fail_hook(name, error);
        }
    }

    fn prepare_for_hook(&self, name: &'static str) {
        let mut progress = self.progress.lock();
        // Hooks come after the commit or the rollback, and may use the store themselves.
        progress.release();
        progress.hook = Some(name);
        progress.since = Instant::now();
        progress.reported_after = Duration::ZERO;
        // A saga's step that failed has not called `leave_saga`.
        progress.sagas.current = None;
    }

    /// The chain will not be retried, so this has retries of its own.
    async fn send_for_hook(&self, mut outbox: Outbox) -> Result<(), Error> {
        let rows = outbox.take_rows();
        let write = || self.runner.commit_rows(rows.clone(), Ack::default());
        let mut written = write().await;
        let mut tries = 0;
        let mut tries_at_shutdown = 0;
        while let Err(error) = &written
            && !error.may_have_committed()
            && tries_at_shutdown < TRIES_AT_SHUTDOWN
        {
            tracing::warn!(
                error = report(error),
                "cannot store a hook's message, and will try again"
            );
            sleep(Duration::from_millis(RETRY_MS[tries.min(RETRY_MS.len() - 1)])).await;
            tries += 1;
            tries_at_shutdown += usize::from(self.runner.lifecycle.state() > AppState::Running);
            written = write().await;
        }
        self.dispatch(outbox);
        written
    }
}
