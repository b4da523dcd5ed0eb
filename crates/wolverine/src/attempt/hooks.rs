//! Runs `after_commit` and `finally` hooks. A hook's failure or panic is recorded, and stops nothing.

use std::time::Duration;

use tokio::time::sleep;

use super::progress::caught;
use super::{Abort, Attempt};
use crate::base::error::catch_panic;
use crate::base::{BoxError, Error};
use crate::message::Outbox;
use crate::store::Ack;

/// The waits between tries to store what a hook has returned.
const RETRY_MS: [u64; 5] = [50, 250, 1000, 4000, 10_000];

impl Attempt {
    /// Runs a hook that is not async, and returns nothing.
    pub fn hook(&self, name: &'static str, call: impl FnOnce()) {
        self.prepare_for_hook();
        let call = || {
            call();
            Ok(())
        };
        if let Err(error) = catch_panic(call) {
            self.fail_hook(name, error);
        }
    }

    /// Runs any other hook, and sends what it stages.
    pub async fn fallible_hook(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<(), Abort>>,
    ) {
        self.prepare_for_hook();
        let set_aside = std::mem::take(&mut self.progress.lock().outbox);
        let called = caught(call).await;
        let staged = std::mem::replace(&mut self.progress.lock().outbox, set_aside);
        let error = match called {
            Ok(()) => self.send_for_hook(staged).await.err().map(BoxError::from),
            Err(Abort(error)) => error,
        };
        if let Some(error) = error {
            self.fail_hook(name, error);
        }
    }

    fn prepare_for_hook(&self) {
        let mut progress = self.progress.lock();
        // Hooks come after the commit or the rollback, and may use the store themselves.
        progress.permit = None;
        // A saga's step that failed has not called `leave_saga`.
        progress.sagas.current = None;
    }

    /// The chain will not be retried, so this has retries of its own.
    async fn send_for_hook(&self, mut outbox: Outbox) -> Result<(), Error> {
        let rows = outbox.take_rows();
        let write = || self.runner.commit_rows(rows.clone(), Ack::default());
        let mut written = write().await;
        for wait in RETRY_MS {
            if written.as_ref().is_err_and(|error| !error.may_have_committed()) {
                sleep(Duration::from_millis(wait)).await;
                written = write().await;
            }
        }
        self.dispatch(outbox);
        written
    }
}
