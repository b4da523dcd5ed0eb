//! An aggregate in one attempt of a chain.

use std::any::Any;

use serde::{Deserialize, Serialize};

use super::Run;
use crate::error::Kind;
use crate::state::id_text;
use crate::store::{Address, Records};
use crate::{Error, EventsToAppend, StateError, Streams};

/// The stream that a chain works on. It stands outside the attempt, so that `finally` can see it.
pub struct Stream<A> {
    address: Option<Address>,
    rebuilt: Option<(A, i64)>,
}

impl<A: Any + Default> Stream<A> {
    /// A stream that has not been read.
    pub fn unloaded() -> Self {
        Self { address: None, rebuilt: None }
    }

    /// Rebuilds the aggregate inside the chain's transaction.
    pub async fn load(
        &mut self,
        run: &Run,
        session: &mut impl Records,
        id: &(impl Serialize + ?Sized),
    ) -> Result<(), Error> {
        let address = run.catalog().stream_of::<A>(run.envelope().tenant(), id_text(id)?)?;
        self.rebuilt = run.catalog().rebuild(session, self.address.insert(address.clone())).await?;
        run.add_stream(address, self.version());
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

    /// Stages events behind the version that was loaded.
    pub fn append(&self, streams: &mut Streams, events: EventsToAppend) -> Result<(), Error> {
        streams.append_loaded::<A>(&self.address()?.id, self.version(), events);
        Ok(())
    }

    fn version(&self) -> i64 {
        self.rebuilt.as_ref().map_or(0, |(_, version)| *version)
    }

    fn address(&self) -> Result<&Address, Error> {
        Ok(self.address.as_ref().ok_or(Kind::Miswired("a stream was not loaded"))?)
    }
}
