//! Reaches the app's streams and documents from outside a chain, in the store or in memory.

use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Engine, Outbox};
use crate::state::{Documents, Held, Published, RecordedEvent, read_stream};
use crate::store::{InMemory, Read, Records, Result, Write};

pub(super) enum Access {
    Read(Read),
    Write(Write),
    Memory(InMemory),
}

impl Access {
    pub(super) fn records(&mut self) -> &mut dyn Records {
        match self {
            Self::Read(read) => &mut **read,
            Self::Write(write) => &mut **write,
            Self::Memory(memory) => memory,
        }
    }

    /// Writes the rows of `outbox`, and commits.
    pub(super) async fn commit(self, outbox: &mut Outbox) -> Result<()> {
        match self {
            Self::Read(_) => Ok(()),
            Self::Write(mut write) => {
                write.insert(&outbox.take_rows()).await?;
                write.commit().await
            }
            Self::Memory(memory) => memory.commit().await,
        }
    }
}

impl Engine {
    pub(super) async fn read_state(&self) -> Result<Access> {
        match &self.store {
            Some(gate) => gate.read().await.map(Access::Read),
            None => Ok(Access::Memory(self.memory.begin())),
        }
    }

    pub(super) async fn write_state(&self) -> Result<Access> {
        match &self.store {
            Some(gate) => gate.write().await.map(Access::Write),
            None => Ok(Access::Memory(self.memory.begin())),
        }
    }

    pub(crate) fn address_all(&self, published: Vec<Published>, outbox: &mut Outbox) -> Result<()> {
        for (message, envelope) in published {
            outbox.append(self.registry.address(message, envelope)?);
        }
        Ok(())
    }

    pub(crate) async fn aggregate<A: Any + Default>(
        self: &Arc<Self>,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<(A, u64)>> {
        let catalog = &self.registry.catalog;
        let stream = catalog.stream_of::<A>(tenant, id)?;
        let rebuilt = catalog.rebuild(self.read_state().await?.records(), &stream).await?;
        Ok(rebuilt.map(|(aggregate, version)| (aggregate, version.unsigned_abs())))
    }

    pub(crate) async fn events<A: Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Vec<RecordedEvent>> {
        let (stream, mut events) = (self.registry.catalog.stream_of::<A>(tenant, id)?, Vec::new());
        let keep = |event| {
            events.push(event);
            Ok(())
        };
        read_stream(self.read_state().await?.records(), &stream, keep).await?;
        Ok(events)
    }

    pub(crate) async fn saga<S: DeserializeOwned + Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<S>> {
        let address = self.registry.catalog.saga_of::<S>(tenant, id)?;
        let mut access = self.read_state().await?;
        Held::load(access.records(), address, false).await?.decode()
    }

    pub(crate) async fn document<D: DeserializeOwned + Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<D>> {
        let mut access = self.read_state().await?;
        Documents { records: access.records(), catalog: &self.registry.catalog, tenant }
            .load(id)
            .await
    }
}
