//! Reaches the app's streams and documents from outside a chain, in the store or in memory.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Catalog, Documents, LoadedDocument, OtherVersions, RecordedEvent, read_stream};
use crate::message::NewRow;
use crate::store::{InMemory, Line, Memory, Read, Records, Result, Store, Write};

/// A connection or a transaction, wherever the state is kept.
pub(crate) enum Access {
    Read(Read),
    Write(Write),
    Memory(InMemory),
}

impl Access {
    pub(crate) fn records(&mut self) -> &mut dyn Records {
        match self {
            Self::Read(read) => &mut **read,
            Self::Write(write) => &mut **write,
            Self::Memory(memory) => memory,
        }
    }

    /// Inserts outgoing messages, and commits.
    pub(crate) async fn commit(self, rows: &[NewRow]) -> Result<()> {
        match self {
            Self::Read(_) => Ok(()),
            Self::Write(mut write) => {
                write.insert(rows).await?;
                write.commit().await
            }
            Self::Memory(memory) => memory.commit().await,
        }
    }
}

/// The app's aggregates, sagas and projections, and where they are kept.
pub(crate) struct StateStore {
    pub(crate) catalog: Catalog,
    store: Option<Arc<Store>>,
    /// Holds the streams and documents if there is no store.
    pub(crate) memory: Memory,
    /// Marked as changed when this process has committed events.
    pub(crate) new_events: watch::Sender<()>,
    /// An attempt keeps the value that it has appended under until it commits or ends.
    pub(crate) other_versions: Mutex<Arc<OtherVersions>>,
}

impl StateStore {
    pub(crate) fn new(catalog: Catalog, store: Option<Arc<Store>>) -> Self {
        Self {
            catalog,
            store,
            memory: Memory::default(),
            new_events: watch::Sender::default(),
            other_versions: Mutex::default(),
        }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.store.is_none()
    }

    pub(crate) async fn read(&self) -> Result<Access> {
        match &self.store {
            Some(store) => store.read_beside_writer().await.map(Access::Read),
            None => Ok(Access::Memory(self.memory.begin())),
        }
    }

    pub(crate) async fn write(&self) -> Result<Access> {
        match &self.store {
            Some(store) => store.write_in(Line::Projections).await.map(Access::Write),
            None => Ok(Access::Memory(self.memory.begin())),
        }
    }

    pub(crate) async fn aggregate<A: Any + Default>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<(A, u64)>> {
        let stream = self.catalog.stream_of::<A>(tenant, id)?;
        let rebuilt = self.catalog.rebuild(self.read().await?.records(), &stream).await?;
        Ok(rebuilt.map(|(aggregate, version)| (aggregate, version.unsigned_abs())))
    }

    pub(crate) async fn events<A: Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Vec<RecordedEvent>> {
        let stream = self.catalog.stream_of::<A>(tenant, id)?;
        let mut events = Vec::new();
        let keep = |event| {
            events.push(event);
            Ok(())
        };
        read_stream(self.read().await?.records(), &stream, keep).await?;
        Ok(events)
    }

    pub(crate) async fn saga<S: DeserializeOwned + Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<S>> {
        let address = self.catalog.saga_of::<S>(tenant, id)?;
        let mut access = self.read().await?;
        LoadedDocument::load(access.records(), address, false).await?.decode()
    }

    pub(crate) async fn document<D: DeserializeOwned + Any>(
        &self,
        tenant: Option<&str>,
        id: String,
    ) -> Result<Option<D>> {
        let mut access = self.read().await?;
        Documents { records: access.records(), catalog: &self.catalog, tenant }.load(id).await
    }
}
