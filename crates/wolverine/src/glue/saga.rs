//! A saga in one attempt of a chain.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use crate::error::Kind;
use crate::state::{Held, id_text};
use crate::store::{Address, Records};
use crate::{Completed, Error, StateError};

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

/// The saga that a chain works on. It stands outside the attempt, so that `finally` can see it.
pub struct Saga<S> {
    name: &'static str,
    takes: Takes,
    held: Option<Held>,
    state: Option<S>,
    is_dropped: bool,
    is_completed: bool,
}

impl<S: Serialize + DeserializeOwned> Saga<S> {
    /// A saga that is stored under `name`, and has not been read.
    pub fn unloaded(name: &'static str, takes: Takes) -> Self {
        Self { name, takes, held: None, state: None, is_dropped: false, is_completed: false }
    }

    /// Tells the chain's other sagas if the message is this saga's timeout. Where a chain has
    /// several sagas, each does this before any is loaded.
    pub fn claim_timeout(&self, run: &Run, id: &(impl Serialize + ?Sized)) {
        // An id that cannot be used has set no timeout, and `load` reports it.
        if self.address(run, id).is_ok_and(|address| self.setter(run, &address).is_some()) {
            run.mark_as_timeout();
        }
    }

    /// Reads the state inside the chain's transaction.
    pub async fn load(
        &mut self,
        run: &Run,
        session: &mut impl Records,
        id: &(impl Serialize + ?Sized),
    ) -> Result<(), Error> {
        let address = self.address(run, id)?;
        let setter = self.setter(run, &address);
        let held = self.held.insert(Held::load(session, address, false).await?);
        let Address { kind, id, .. } = &held.address;

        self.is_dropped = match setter {
            // A saga that has been completed and started again is another instance.
            Some(instance) => instance != held.instance,
            None => run.is_timeout(),
        };
        if self.is_dropped {
            let why = if setter.is_some() { "its saga has completed" } else { "it is another's" };
            tracing::debug!(saga = self.name, id, "the saga drops a timeout, since {why}");
            return Ok(());
        }
        self.state = held.decode()?;
        if self.state.is_some() || self.takes != Takes::Handle {
            run.add_saga((kind.clone(), id.clone(), held.instance.clone()));
        }
        Ok(())
    }

    /// Whether the message is a timeout of another saga, or of an instance that has completed.
    pub fn is_dropped(&self) -> bool {
        self.is_dropped
    }

    /// Whether the saga was there when it was loaded.
    pub fn was_found(&self) -> bool {
        !self.is_dropped && self.held.as_ref().is_some_and(|held| held.json().is_some())
    }

    /// Whether it was not.
    pub fn was_missing(&self) -> bool {
        !self.is_dropped && !self.was_found()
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
        Ok(self.state.as_mut().ok_or(Kind::Miswired("a saga was not loaded"))?)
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
        let json = Held::encode(self.state.as_ref().filter(|_| !self.is_completed))?;
        let Some(held) = self.held.as_ref().filter(|_| !self.is_dropped) else { return Ok(()) };
        match held.save(session, json.as_deref()).await {
            Err(error) if error.lost_to_commit() && self.takes == Takes::Start => {
                let (name, id) = self.title()?;
                Err(StateError::DuplicateStart { name, id }.into())
            }
            saved => saved,
        }
    }

    fn address(&self, run: &Run, id: &(impl Serialize + ?Sized)) -> Result<Address, Error> {
        Address::of_saga(self.name, run.envelope().tenant(), id_text(id)?)
    }

    /// The instance of this saga that set the message as its timeout, if one did.
    fn setter<'r>(&self, run: &'r Run, address: &Address) -> Option<&'r str> {
        if self.takes == Takes::Start {
            return None;
        }
        let mut marks = run.envelope().timeout_of().iter();
        let own = marks.find(|(kind, id, _)| *kind == address.kind && *id == address.id);
        own.map(|(_, _, instance)| instance.as_str())
    }

    fn title(&self) -> Result<(String, String), Error> {
        let held = self.held.as_ref().ok_or(Kind::Miswired("a saga was not loaded"))?;
        Ok((self.name.into(), held.address.id.clone()))
    }
}
