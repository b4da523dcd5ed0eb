//! One attempt of one chain, as its glue sees it.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::engine::{Engine, Outbox, after, later};
use crate::envelope::SagaMark;
use crate::error::{Fault, Kind, report};
use crate::state::{Catalog, Page};
use crate::store::{Address, InMemory, Permit, Receipt, Records, Session};
use crate::values::AnyMessage;
use crate::{BoxError, Documents, Envelope, Error, Outcome, OutgoingMessages, Streams};

/// Why an attempt ends early. `?` makes one from any error.
pub struct Halt(Option<BoxError>);

impl<E: Into<BoxError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self(Some(error.into()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// No commit has been sent. Only here can an attempt time out.
    Working,
    /// A commit is under way, or some have succeeded and others are to come.
    Committing,
    Committed,
}

struct State {
    stage: Stage,
    outcome: Outcome,
    error: Option<Error>,
    outbox: Outbox,
    permit: Option<Permit>,
    failed_hooks: usize,
    /// The sagas that the chain runs.
    sagas: Vec<SagaMark>,
    /// The saga whose step is running. What that step delays is the saga's timeout.
    current_saga: Option<SagaMark>,
    /// Whether the incoming message is a timeout of one of the chain's sagas.
    is_timeout: bool,
    /// The streams that the chain has loaded, each with its version.
    streams: BTreeMap<Address, i64>,
    deadline: Instant,
    /// The time that was left when the attempt began to wait for the store.
    paused: Option<Duration>,
}

/// One attempt of one chain.
pub struct Run {
    engine: Arc<Engine>,
    name: &'static str,
    envelope: Envelope,
    receipt: Receipt,
    timeout: Duration,
    pub(crate) start: Instant,
    state: Mutex<State>,
}

impl Run {
    /// The incoming message's envelope.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// How the chain has ended so far.
    pub fn outcome(&self) -> Outcome {
        self.state.lock().outcome
    }

    /// Runs the phases up to `after_commit`, and records a failure, a panic or a timeout.
    pub async fn attempt<R>(&self, phases: impl Future<Output = Result<R, Halt>>) -> Option<R> {
        let halt = tokio::select! {
            biased;
            ended = caught(phases) => match ended {
                Ok(reply) => return Some(reply),
                Err(halt) => halt,
            },
            () = self.overdue() => Fault::TimedOut(self.timeout).into(),
        };
        if let Halt(Some(error)) = halt {
            self.fail(error);
        }
        None
    }

    /// Stages a message, to be sent if the chain commits.
    pub fn cascade(&self, message: impl Any + Send + Sync) -> Result<(), Error> {
        self.stage(AnyMessage::new(message))
    }

    /// Stages messages, to be sent if the chain commits.
    pub fn cascade_all(&self, messages: OutgoingMessages) -> Result<(), Error> {
        messages.0.into_iter().try_for_each(|message| self.stage(message))
    }

    /// Until [`leave_saga`](Self::leave_saga), a delayed message is a timeout of the saga that is
    /// stored under `name`.
    pub fn enter_saga(&self, name: &str) {
        let kind = Address::saga_kind(name);
        let mut state = self.state.lock();
        state.current_saga = state.sagas.iter().find(|mark| mark.0 == kind).cloned();
    }

    /// Ends a saga's step.
    pub fn leave_saga(&self) {
        self.state.lock().current_saga = None;
    }

    /// Stops the chain. What it has staged is dropped with its transaction.
    pub fn stop<R>(&self) -> Result<R, Halt> {
        self.mark_stopped();
        Err(Halt(None))
    }

    /// Stops the chain, and answers `invoke` all the same.
    pub fn stop_and_reply<R>(&self, reply: R) -> Result<R, Halt> {
        self.mark_stopped();
        Ok(reply)
    }

    /// Stops the chain, and sends `messages` all the same.
    pub fn stop_and_send<R>(&self, messages: OutgoingMessages) -> Result<R, Halt> {
        self.mark_stopped();
        self.cascade_all(messages)?;
        Err(Halt(None))
    }

    /// Waits until the store takes another transaction. The wait does not count as the attempt's.
    pub async fn wait_for_store(&self) -> Result<(), Error> {
        let left = {
            let mut state = self.state.lock();
            let left = state.deadline.saturating_duration_since(Instant::now());
            *state.paused.insert(left)
        };
        let permit = self.engine.gate()?.permit().await?;
        let mut state = self.state.lock();
        (state.permit, state.paused, state.deadline) = (Some(permit), None, later(left));
        Ok(())
    }

    /// Begins a transaction on what an app without a store keeps.
    pub fn begin_in_memory(&self) -> Result<InMemory, Error> {
        Ok(self.engine.memory.begin())
    }

    /// Lends the session as a reader of projected documents.
    pub fn documents<'a>(&'a self, records: &'a mut impl Records) -> Documents<'a> {
        Documents { records, catalog: self.catalog(), tenant: self.envelope.tenant() }
    }

    /// Appends the events, and runs the inline projections over them.
    pub async fn append_events(
        &self,
        session: &mut impl Records,
        streams: Streams,
    ) -> Result<(), Error> {
        let loaded = std::mem::take(&mut self.state.lock().streams);
        let events = streams.save(session, self.catalog(), &self.envelope, loaded).await?;
        let (wrote_events, mut outbox) = (!events.is_empty(), Outbox::default());
        let mut page = Page::new(self.catalog(), events);
        for stage in self.catalog().projections.iter().filter(|it| !it.is_background) {
            self.engine.address_all(page.run(session, stage).await?, &mut outbox)?;
        }
        let mut state = self.state.lock();
        state.outbox.append(outbox);
        state.outbox.wrote_events = wrote_events;
        Ok(())
    }

    /// Fails the attempt if a provider's guard found its transaction gone.
    pub fn guard<T>(&self, checked: Result<T, impl Into<BoxError>>) -> Result<(), BoxError> {
        checked.map(drop).map_err(|error| Fault::TransactionLost(error.into()).into())
    }

    /// Whether there is a message to store, or an incoming one to acknowledge.
    pub fn needs_outbox(&self) -> bool {
        !self.receipt.is_empty() || !self.state.lock().outbox.rows.is_empty()
    }

    /// Acknowledges the incoming messages and writes the outgoing ones, in the chain's transaction.
    pub async fn save_outbox(&self, session: &mut impl Session) -> Result<(), Error> {
        let rows = self.state.lock().outbox.take_rows();
        self.receipt.exchange(session, &rows).await
    }

    /// Runs a provider's commit frame. `refused` says whether an error proves that nothing landed.
    pub async fn commit<T, E: Into<BoxError>>(
        &self,
        commit: impl IntoFuture<Output = Result<T, E>>,
        refused: fn(&E) -> bool,
    ) -> Result<(), BoxError> {
        let before = std::mem::replace(&mut self.state.lock().stage, Stage::Committing);
        commit.await.map(drop).map_err(|error| {
            if refused(&error) {
                self.state.lock().stage = before;
            }
            error.into()
        })
    }

    /// Stores the outgoing messages and the acknowledgement of a chain that has no session. The
    /// store's transaction may carry those of other such chains too.
    pub async fn commit_outbox(&self) -> Result<(), BoxError> {
        let rows = self.state.lock().outbox.take_rows();
        let written = self.engine.write_alone(rows, self.receipt.clone());
        self.commit(written, |error| !error.may_have_committed()).await
    }

    /// Releases the outgoing messages. Every commit has succeeded by now.
    pub fn flush(&self) {
        let outbox = {
            let mut state = self.state.lock();
            (state.stage, state.outcome, state.permit) =
                (Stage::Committed, Outcome::Succeeded, None);
            std::mem::take(&mut state.outbox)
        };
        self.engine.release(outbox);
    }

    /// Runs a provider's rollback frame. Its failure changes nothing: there was no commit.
    pub async fn roll_back<T, E: Into<BoxError>>(
        &self,
        frame: impl IntoFuture<Output = Result<T, E>>,
    ) {
        // It may be stuck behind the statement that timed the attempt out.
        let limit = self.timeout.max(Duration::from_secs(5));
        let frame = async { Ok(tokio::time::timeout(limit, frame).await?.map(drop)?) };
        if let Err(Halt(Some(error))) = caught(frame).await {
            tracing::warn!(error = report(&*error), "the rollback failed");
        }
    }

    /// Runs an `after_commit` or `finally` hook, and sends what it stages. Its failure or panic is
    /// recorded and stops nothing.
    pub async fn isolate(&self, hook: &'static str, call: impl Future<Output = Result<(), Halt>>) {
        let set_aside = {
            let mut state = self.state.lock();
            // Hooks come after the commit or the rollback, and may use the store themselves.
            state.permit = None;
            // A saga's step that failed has not left its saga.
            state.current_saga = None;
            std::mem::take(&mut state.outbox)
        };
        let called = caught(call).await;
        let staged = std::mem::replace(&mut self.state.lock().outbox, set_aside);
        let error = match called {
            Ok(()) => self.engine.send_for_hook(staged).await.err().map(BoxError::from),
            Err(Halt(error)) => error,
        };
        if let Some(error) = error {
            self.hook_failed(hook, error);
        }
    }

    pub(crate) fn new(
        engine: Arc<Engine>,
        name: &'static str,
        envelope: Envelope,
        receipt: Receipt,
        timeout: Duration,
        outbox: Outbox,
    ) -> Self {
        let start = Instant::now();
        let state = State {
            stage: Stage::Working,
            outcome: Outcome::Failed,
            error: None,
            outbox,
            permit: None,
            failed_hooks: 0,
            sagas: Vec::new(),
            current_saga: None,
            is_timeout: false,
            streams: BTreeMap::new(),
            deadline: after(start, timeout),
            paused: None,
        };
        Self { engine, name, envelope, receipt, timeout, start, state: Mutex::new(state) }
    }

    /// Runs a chain's whole glue. Outside `attempt` and `isolate` only a destructor can panic.
    pub(crate) async fn contain<R>(&self, glue: impl Future<Output = Option<R>>) -> Option<R> {
        AssertUnwindSafe(glue).catch_unwind().await.unwrap_or_else(|panic| {
            self.fail(Fault::panicked(&*panic));
            None
        })
    }

    /// The whole chain of a route or a fallback closure: one call, then the acknowledgement.
    pub(crate) async fn without_session(
        &self,
        call: impl Future<Output = Result<(), BoxError>>,
    ) -> Option<()> {
        let attempt = async {
            call.await?;
            self.commit_outbox().await?;
            self.flush();
            Ok(())
        };
        self.attempt(attempt).await
    }

    /// Ends the attempt, and says how, why, and how many hooks failed. A stopped chain's
    /// acknowledgement follows its rollback, here.
    pub(crate) async fn finish(&self) -> (Outcome, Option<Error>, usize) {
        let end = |state: &mut State| (state.outcome, state.error.take(), state.failed_hooks);
        {
            let mut state = self.state.lock();
            state.permit = None;
            if state.outcome != Outcome::Stopped {
                return end(&mut state);
            }
        }
        // Boxed, so that the futures of all other attempts are smaller.
        match Box::pin(self.commit_outbox()).await {
            Ok(()) => {
                let outbox = std::mem::take(&mut self.state.lock().outbox);
                self.engine.release(outbox);
            }
            Err(error) => self.fail(error),
        }
        end(&mut self.state.lock())
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.engine.registry.catalog
    }

    pub(super) fn add_stream(&self, stream: Address, version: i64) {
        self.state.lock().streams.entry(stream).or_insert(version);
    }

    pub(super) fn add_saga(&self, mark: SagaMark) {
        self.state.lock().sagas.push(mark);
    }

    pub(super) fn mark_as_timeout(&self) {
        self.state.lock().is_timeout = true;
    }

    pub(super) fn is_timeout(&self) -> bool {
        self.state.lock().is_timeout
    }

    pub(crate) fn belongs_to(&self, engine: &Engine) -> bool {
        std::ptr::eq(&*self.engine, engine)
    }

    pub(crate) fn holds_store(&self) -> bool {
        self.state.lock().permit.is_some()
    }

    async fn overdue(&self) {
        loop {
            let until = {
                let state = self.state.lock();
                match state.paused {
                    _ if state.stage > Stage::Working => break,
                    Some(left) => later(left.max(Duration::from_millis(10))),
                    None if state.deadline <= Instant::now() => return,
                    None => state.deadline,
                }
            };
            sleep_until(until).await;
        }
        std::future::pending().await
    }

    fn stage(&self, message: AnyMessage) -> Result<(), Error> {
        let registry = &self.engine.registry;
        let is_delayed = registry.is_delayed(&message.value);
        let timeout_of = if is_delayed { self.state.lock().current_saga.clone() } else { None };
        let timeout_of = Vec::from_iter(timeout_of);
        // Addressing runs the message's own `Serialize`, so it happens outside the lock.
        let addressed = registry.address(message, self.envelope.cascade(timeout_of))?;
        self.state.lock().outbox.append(addressed);
        Ok(())
    }

    fn mark_stopped(&self) {
        let mut state = self.state.lock();
        (state.outcome, state.outbox) = (Outcome::Stopped, Outbox::default());
    }

    fn fail(&self, source: BoxError) {
        let name = self.name;
        let mut state = self.state.lock();
        let (outcome, kind) = match state.stage {
            Stage::Working => (Outcome::Failed, Kind::Failed { name, source }),
            Stage::Committing => (Outcome::CommitUnknown, Kind::CommitUnknown { name, source }),
            Stage::Committed => {
                drop(state);
                return self.hook_failed("a destructor", source);
            }
        };
        (state.outcome, state.error) = (outcome, Some(kind.into()));
    }

    fn hook_failed(&self, hook: &'static str, source: BoxError) {
        tracing::error!(hook, error = report(&*source), "a hook failed");
        let mut state = self.state.lock();
        state.failed_hooks += 1;
        if state.outcome == Outcome::Succeeded {
            state.outcome = Outcome::FailedAfterCommit;
            state.error = Some(Kind::FailedAfterCommit { name: self.name, hook, source }.into());
        }
    }
}

async fn caught<T>(future: impl Future<Output = Result<T, Halt>>) -> Result<T, Halt> {
    let ended = AssertUnwindSafe(future).catch_unwind().await;
    ended.unwrap_or_else(|panic| Err(Fault::panicked(&*panic).into()))
}
