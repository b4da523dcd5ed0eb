//! An attempt's aggregates, and the events and documents that it reaches through its transaction.

use std::any::Any;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::base::error::Kind;
use crate::base::{Error, StateError};
use crate::message::Outbox;
use crate::state::{Catalog, Documents, Page, id_text};
use crate::state::{CatchUp, Published, catch_up};
use crate::state::{EventsToAppend, Streams};
use crate::store::{Address, InMemory, Lock, Records, deadline};

/// The stream that a chain works on. It outlives the transaction, so that `finally` can see it.
pub struct Stream<A> {
    address: Option<Address>,
    rebuilt: Option<(A, i64)>,
}

impl<A: Any + Default> Stream<A> {
    /// A stream that has not been read.
    pub fn unloaded() -> Self {
        Self { address: None, rebuilt: None }
    }

    /// Has the chain wait for its turn on the stream when it begins its transaction.
    pub fn reserve(&self, run: &Attempt, id: &(impl Serialize + ?Sized)) {
        // `load` reports an id that cannot be used.
        let address =
            id_text(id).and_then(|id| run.catalog().stream_of::<A>(run.envelope().tenant(), id));
        run.progress.lock().reserved.extend(address);
    }

    /// Rebuilds the aggregate inside the chain's transaction.
    pub async fn load(
        &mut self,
        run: &Attempt,
        session: &mut impl Records,
        id: &(impl Serialize + ?Sized),
    ) -> Result<(), Error> {
        let address = run.catalog().stream_of::<A>(run.envelope().tenant(), id_text(id)?)?;
        self.rebuilt = run.catalog().rebuild(session, self.address.insert(address.clone())).await?;
        run.progress.lock().streams.entry(address).or_insert(self.version());
        Ok(())
    }

    /// Fails unless the stream is at the version of a field `expected_version`, if that is set.
    pub fn expect(&self, version: &impl Serialize) -> Result<(), Error> {
        let expected =
            serde_json::to_value(version).map_err(|error| error.to_string()).and_then(|given| {
                Option::<u64>::deserialize(&given)
                    .map_err(|_| format!("{given} is not a whole number from 0 up"))
            });
        match expected.map_err(|why| StateError::InvalidVersion { why })? {
            Some(expected) => self.address()?.expect(expected, self.version()),
            None => Ok(()),
        }
    }

    /// The aggregate as it was loaded, if the stream has events.
    pub fn state(&self) -> Option<&A> {
        self.rebuilt.as_ref().map(|(aggregate, _)| aggregate)
    }

    /// The aggregate, for a step that cannot do without it.
    pub fn required(&self) -> Result<&A, Error> {
        let at = self.address()?;
        let missing = || StateError::StreamNotFound { name: at.name(), id: at.id.clone() }.into();
        self.state().ok_or_else(missing)
    }

    /// Stages events after the version that was loaded.
    pub fn append(&self, streams: &mut Streams, events: EventsToAppend) -> Result<(), Error> {
        streams.append_loaded::<A>(&self.address()?.id, self.version(), events);
        Ok(())
    }

    fn version(&self) -> i64 {
        self.rebuilt.as_ref().map_or(0, |(_, version)| *version)
    }

    fn address(&self) -> Result<&Address, Error> {
        Ok(self.address.as_ref().ok_or(Kind::GlueMismatch("a stream was not loaded"))?)
    }
}

impl Attempt {
    /// Begins a transaction on what an app without a store keeps.
    pub fn begin_in_memory(&self) -> Result<InMemory, Error> {
        Ok(self.runner.state.memory.begin())
    }

    /// Lends the session as a reader of projected documents.
    pub fn documents<'a>(&'a self, records: &'a mut impl Records) -> Documents<'a> {
        Documents { records, catalog: self.catalog(), tenant: self.envelope.tenant() }
    }

    /// Appends the events, and runs the inline projections over them.
    pub async fn append_events(
        &self,
        session: &mut dyn Records,
        streams: Streams,
    ) -> Result<(), Error> {
        let loaded = std::mem::take(&mut self.progress.lock().streams);
        let unloaded =
            streams.addresses(self.catalog(), &self.envelope).filter(|at| !loaded.contains_key(at));
        let locks = Lock::of_all(unloaded.collect::<Vec<_>>().iter());
        if !locks.is_empty() {
            session.lock(&locks, self.idle_limit()).await?;
        }
        let events = streams.save(session, self.catalog(), &self.envelope, loaded).await?;
        let wrote_events = !events.is_empty();
        let mut published = Vec::new();
        let others = self.runner.state.other_versions.lock().clone();
        others.record_missed(session, &events).await?;
        if others.may_have_missed && wrote_events {
            published = self.catch_up(session).await?;
        }
        let mut page = Page::new(self.catalog(), events);
        for stage in self.catalog().projections.iter().filter(|stage| !stage.is_background) {
            published.extend(page.run(session, stage).await?);
        }
        let mut outbox = Outbox::default();
        for (message, envelope) in published {
            outbox.append(Outbox::of(&self.runner.registry, message, envelope)?);
        }
        let mut progress = self.progress.lock();
        progress.outbox.append(outbox);
        progress.wrote_events = wrote_events;
        progress.appended_under = Some(others);
        Ok(())
    }

    /// Applies what the inline projections have missed.
    async fn catch_up(&self, session: &mut dyn Records) -> Result<Vec<Published>, Error> {
        let catalog = self.catalog();
        let mut published = Vec::new();
        for composite in catalog.composites() {
            let stages: Vec<_> =
                composite.iter().map(|&stage| &catalog.projections[stage]).collect();
            if stages.iter().all(|stage| !stage.is_background) {
                while let CatchUp::Applied(more) = catch_up(session, catalog, &stages).await? {
                    published.extend(more);
                }
            }
        }
        Ok(published)
    }

    /// How long the server keeps the chain's locks if it hears nothing of it.
    pub(super) fn idle_limit(&self) -> Duration {
        self.timeout.saturating_add(deadline::USUAL)
    }

    fn catalog(&self) -> &Catalog {
        &self.runner.state.catalog
    }
}
