//! A saga in one attempt of a chain.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Attempt;
use crate::base::error::Kind;
use crate::base::{Error, StateError};
use crate::state::Completed;
use crate::state::{LoadedDocument, id_text};
use crate::store::{Address, Records};

/// The steps that a saga has for the chain's message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// Only a `start`.
    Start,
    /// A `start` and a `handle`.
    StartOrHandle,
    /// A `handle`, a `not_found`, or both.
    Handle,
}

/// The saga that a chain works on. It outlives the transaction, so that `finally` can see it.
pub struct Saga<S> {
    name: &'static str,
    takes: Takes,
    loaded: Option<LoadedDocument>,
    state: Option<S>,
    is_stale_timeout: bool,
    is_completed: bool,
}

impl<S: Serialize + DeserializeOwned> Saga<S> {
    /// A saga that is stored under `name`, and has not been read.
    pub fn unloaded(name: &'static str, takes: Takes) -> Self {
        Self {
            name,
            takes,
            loaded: None,
            state: None,
            is_stale_timeout: false,
            is_completed: false,
        }
    }

    /// Has the chain wait for its turn on the saga when it begins its transaction.
    pub fn reserve(&self, run: &Attempt, id: &(impl Serialize + ?Sized)) {
        // `load` reports an id that cannot be used.
        let address = self.address(run, id);
        run.progress.lock().reserved.extend(address);
    }

    /// Tells the chain's other sagas if the message is this saga's timeout. Where a chain has
    /// several sagas, each does this before any is loaded.
    pub fn claim_timeout(&self, run: &Attempt, id: &(impl Serialize + ?Sized)) {
        // An id that cannot be used has set no timeout, and `load` reports it.
        if self.address(run, id).is_ok_and(|address| self.setter(run, &address).is_some()) {
            run.progress.lock().sagas.is_timeout = true;
        }
    }

    /// Reads the state inside the chain's transaction.
    pub async fn load(
        &mut self,
        run: &Attempt,
        session: &mut impl Records,
        id: &(impl Serialize + ?Sized),
    ) -> Result<(), Error> {
        let address = self.address(run, id)?;
        let setter = self.setter(run, &address);
        let loaded = self.loaded.insert(LoadedDocument::load(session, address, false).await?);
        let Address { kind, id, .. } = &loaded.address;

        self.is_stale_timeout = match setter {
            // A saga that has been completed and started again is another instance.
            Some(instance) => instance != loaded.instance,
            None => run.progress.lock().sagas.is_timeout,
        };
        if self.is_stale_timeout {
            let why = if setter.is_some() { "its saga has completed" } else { "it is another's" };
            tracing::debug!(saga = self.name, id, "the saga drops a timeout, since {why}");
            return Ok(());
        }
        self.state = loaded.decode()?;
        if self.state.is_some() || self.takes != Takes::Handle {
            run.progress.lock().sagas.running.push((
                kind.clone(),
                id.clone(),
                loaded.instance.clone(),
            ));
        }
        Ok(())
    }

    /// Whether the message is a timeout of another saga, or of an instance that has completed.
    pub fn is_stale_timeout(&self) -> bool {
        self.is_stale_timeout
    }

    /// Whether the saga was there when it was loaded.
    pub fn was_found(&self) -> bool {
        !self.is_stale_timeout && self.loaded.as_ref().is_some_and(|loaded| loaded.json().is_some())
    }

    /// Whether it was not.
    pub fn was_missing(&self) -> bool {
        !self.is_stale_timeout && !self.was_found()
    }

    /// Fails if the saga was there, for a message that can only start it.
    pub fn expect_missing(&self) -> Result<(), Error> {
        let (name, id) = self.title()?;
        if self.was_found() { Err(StateError::DuplicateStart { name, id }.into()) } else { Ok(()) }
    }

    /// Fails if the saga was not there, for a message that has no step for that.
    pub fn expect_found(&self) -> Result<(), Error> {
        let (name, id) = self.title()?;
        if self.was_missing() { Err(StateError::SagaNotFound { name, id }.into()) } else { Ok(()) }
    }

    /// The state, if it was loaded or has been started.
    pub fn state(&self) -> Option<&S> {
        self.state.as_ref()
    }

    /// The same, to change it.
    pub fn state_mut(&mut self) -> Option<&mut S> {
        self.state.as_mut()
    }

    /// The state, for a `handle`.
    pub fn required(&mut self) -> Result<&mut S, Error> {
        Ok(self.state.as_mut().ok_or(Kind::GlueMismatch("a saga was not loaded"))?)
    }

    /// Takes what `start` returned.
    pub fn start(&mut self, state: S) {
        self.state = Some(state);
    }

    /// Ends the saga. Later hooks still see its state.
    pub fn complete(&mut self, _: Completed) {
        self.is_completed = true;
    }

    /// Writes or deletes the state, if the stored one is still what was loaded.
    pub async fn save(&mut self, session: &mut impl Records) -> Result<(), Error> {
        let json = LoadedDocument::encode(self.state.as_ref().filter(|_| !self.is_completed))?;
        let Some(loaded) = self.loaded.as_ref().filter(|_| !self.is_stale_timeout) else {
            return Ok(());
        };
        match loaded.save(session, json.as_deref()).await {
            Err(error) if error.lost_to_commit() && self.takes == Takes::Start => {
                let (name, id) = self.title()?;
                Err(StateError::DuplicateStart { name, id }.into())
            }
            saved => saved,
        }
    }

    fn address(&self, run: &Attempt, id: &(impl Serialize + ?Sized)) -> Result<Address, Error> {
        Address::of_saga(self.name, run.envelope().tenant(), id_text(id)?)
    }

    /// The instance of this saga that set the message as its timeout, if one did.
    fn setter<'r>(&self, run: &'r Attempt, address: &Address) -> Option<&'r str> {
        if self.takes == Takes::Start {
            return None;
        }
        let mut marks = run.envelope().timeout_of().iter();
        let own = marks.find(|(kind, id, _)| *kind == address.kind && *id == address.id);
        own.map(|(_, _, instance)| instance.as_str())
    }

    fn title(&self) -> Result<(String, String), Error> {
        let loaded = self.loaded.as_ref().ok_or(Kind::GlueMismatch("a saga was not loaded"))?;
        Ok((self.name.into(), loaded.address.id.clone()))
    }
}

impl Attempt {
    /// Until [`leave_saga`](Self::leave_saga), a delayed message is a timeout of the saga that is
    /// stored under `name`.
    pub fn enter_saga(&self, name: &str) {
        let kind = Address::saga_kind(name);
        let sagas = &mut self.progress.lock().sagas;
        sagas.current = sagas.running.iter().find(|(own, ..)| *own == kind).cloned();
    }

    /// Ends a saga's step.
    pub fn leave_saga(&self) {
        self.progress.lock().sagas.current = None;
    }
}
