//! What an attempt sends: staged until the commit, and released after it.

use std::any::Any;

use super::progress::{CommitError, Stage};
use super::{Abort, Attempt};
use crate::base::{BoxError, Error, Outcome};
use crate::message::{AnyMessage, Outbox, OutgoingMessages};
use crate::store::Ack;

impl Attempt {
    /// Stages a message, to be sent if the chain commits.
    pub fn cascade(&self, message: impl Any + Send + Sync) -> Result<(), Abort> {
        Ok(self.stage(AnyMessage::new(message))?)
    }

    /// Stages the messages in an `Option` or a `Vec`. The glue names that type, so that it does not compile
    /// once the step returns another.
    pub fn cascade_each<T: IntoIterator<Item: Any + Send + Sync>>(
        &self,
        messages: T,
    ) -> Result<(), Abort> {
        messages.into_iter().try_for_each(|message| self.cascade(message))
    }

    /// Stages messages, to be sent if the chain commits.
    pub fn cascade_all(&self, messages: OutgoingMessages) -> Result<(), Abort> {
        Ok(messages.0.into_iter().try_for_each(|message| self.stage(message))?)
    }

    /// Stops the chain. What it has staged is dropped with its transaction.
    pub fn stop<R>(&self) -> Result<R, Abort> {
        self.mark_stopped();
        Err(Abort::ENDED)
    }

    /// Stops the chain, and answers `invoke` all the same.
    pub fn stop_and_reply<R>(&self, reply: R) -> Result<R, Abort> {
        self.mark_stopped();
        Ok(reply)
    }

    /// Stops the chain, and sends `messages` all the same.
    pub fn stop_and_send<R>(&self, messages: OutgoingMessages) -> Result<R, Abort> {
        self.mark_stopped();
        self.cascade_all(messages)?;
        Err(Abort::ENDED)
    }

    /// Stores the outgoing messages and the acknowledgement of a chain that has no session. The
    /// store's transaction may carry those of other such chains too.
    pub async fn commit_outbox(&self) -> Result<(), BoxError> {
        self.commit_outbox_with(self.ack.clone()).await
    }

    async fn commit_outbox_with(&self, ack: Ack) -> Result<(), BoxError> {
        let rows = self.progress.lock().outbox.take_rows();
        let commit = async {
            let written = self.runner.commit_rows(rows, ack).await;
            written.map_err(|error| CommitError {
                is_refused: !error.may_have_committed(),
                source: error.into(),
            })
        };
        self.committing(commit).await
    }

    /// Lets the outgoing messages start. Every commit has succeeded by now.
    pub fn flush(&self) {
        let mut progress = self.progress.lock();
        progress.stage = Stage::Committed;
        progress.outcome = Outcome::Succeeded;
        progress.release();
        progress.appended_under = None;
        let wrote_events = progress.wrote_events;
        let outbox = std::mem::take(&mut progress.outbox);
        drop(progress);
        self.dispatch(outbox);
        if wrote_events {
            self.runner.state.new_events.send_replace(());
        }
    }

    /// A stopped chain has rolled back, so its incoming message is acknowledged by itself, and uses up no key.
    pub(super) async fn acknowledge_stop(&self) {
        match self.commit_outbox_with(Ack { dedupe_keys: Vec::new(), ..self.ack.clone() }).await {
            Ok(()) => {
                let outbox = std::mem::take(&mut self.progress.lock().outbox);
                self.dispatch(outbox);
            }
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn dispatch(&self, outbox: Outbox) {
        if outbox.has_work() {
            self.queues.clone().dispatch(outbox);
        }
    }

    fn stage(&self, message: AnyMessage) -> Result<(), Error> {
        let registry = &self.runner.registry;
        let mut timeout_of = Vec::new();
        if registry.is_delayed(&message.value) {
            timeout_of.extend(self.progress.lock().sagas.current.clone());
        }
        // This runs the message's own `Serialize`, so it happens outside the lock.
        let copies = Outbox::of(
            registry,
            message,
            self.envelope.cascade(registry.propagated_headers, timeout_of),
        )?;
        self.progress.lock().outbox.append(copies);
        Ok(())
    }

    fn mark_stopped(&self) {
        let mut progress = self.progress.lock();
        progress.outcome = Outcome::Stopped;
        progress.outbox = Outbox::default();
    }
}
