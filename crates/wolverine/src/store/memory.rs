//! Events, documents and checkpoints for an app that has no store.
//!
//! A transaction takes the one lock at its first write, and undoes its writes unless it commits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Address, Checkpoint, EventRow, Lock, Records, Result, Revision, Sequence};

#[derive(Default)]
struct Data {
    /// An event's id is its index here plus one. Writers take turns, so that is its position too.
    events: Vec<Arc<EventRow>>,
    positioned: usize,
    streams: BTreeMap<Address, Vec<Arc<EventRow>>>,
    documents: BTreeMap<Address, (Revision, String)>,
    checkpoints: BTreeMap<String, Checkpoint>,
    /// By their projections.
    held_tenants: BTreeMap<String, BTreeMap<String, Checkpoint>>,
}

enum Undo {
    Append,
    Position(usize),
    Document(Address, Option<(Revision, String)>),
    Checkpoint(String, Checkpoint),
    HeldTenant(String, String, Option<Checkpoint>),
}

#[derive(Default)]
pub(crate) struct Memory(Arc<Mutex<Data>>);

impl Memory {
    pub(crate) fn begin(&self) -> InMemory {
        InMemory { shared: self.0.clone(), held: None, undo: Vec::new() }
    }
}

/// A transaction on what an app without a store keeps. Dropping it rolls back.
pub struct InMemory {
    shared: Arc<Mutex<Data>>,
    held: Option<OwnedMutexGuard<Data>>,
    undo: Vec<Undo>,
}

impl InMemory {
    /// Keeps the writes.
    pub async fn commit(mut self) -> Result<()> {
        self.undo.clear();
        Ok(())
    }

    /// Undoes the writes.
    pub async fn roll_back(self) -> Result<()> {
        Ok(())
    }

    async fn read<T>(&self, look: impl FnOnce(&Data) -> T) -> Result<T> {
        Ok(match &self.held {
            Some(data) => look(data),
            None => look(&*self.shared.lock().await),
        })
    }

    async fn write(&mut self) -> (&mut Data, &mut Vec<Undo>) {
        let held = match self.held.take() {
            Some(held) => held,
            None => self.shared.clone().lock_owned().await,
        };
        (self.held.insert(held), &mut self.undo)
    }

    async fn replace_document(
        &mut self,
        at: &Address,
        was: Option<&Revision>,
        new: Option<(Revision, String)>,
    ) -> Result<bool> {
        let (data, undo) = self.write().await;
        let is_unchanged = data.documents.get(at).map(|(revision, _)| revision) == was;
        if is_unchanged {
            undo.push(Undo::Document(at.clone(), data.set_document(at.clone(), new)));
        }
        Ok(is_unchanged)
    }
}

impl Data {
    fn set_document(
        &mut self,
        at: Address,
        new: Option<(Revision, String)>,
    ) -> Option<(Revision, String)> {
        match new {
            Some(new) => self.documents.insert(at, new),
            None => self.documents.remove(&at),
        }
    }

    fn set_held_tenant(
        &mut self,
        projection: &str,
        tenant: &str,
        new: Option<Checkpoint>,
    ) -> Option<Checkpoint> {
        let tenants = self.held_tenants.entry(projection.into()).or_default();
        match new {
            Some(new) => tenants.insert(tenant.into(), new),
            None => tenants.remove(tenant),
        }
    }

    fn stream(&self, at: &Address) -> &[Arc<EventRow>] {
        self.streams.get(at).map_or(&[], Vec::as_slice)
    }
}

impl Drop for InMemory {
    fn drop(&mut self) {
        let Some(data) = &mut self.held else { return };
        for undo in self.undo.drain(..).rev() {
            match undo {
                Undo::Append => {
                    let last = data.events.pop();
                    last.and_then(|last| data.streams.get_mut(&last.stream)?.pop());
                }
                Undo::HeldTenant(projection, tenant, old) => {
                    _ = data.set_held_tenant(&projection, &tenant, old)
                }
                Undo::Position(positioned) => data.positioned = positioned,
                Undo::Document(at, old) => _ = data.set_document(at, old),
                Undo::Checkpoint(name, old) => _ = data.checkpoints.insert(name, old),
            }
        }
    }
}

#[async_trait]
impl Records for InMemory {
    async fn events(
        &mut self,
        sequence: Sequence<'_>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, EventRow)>> {
        self.read(|data| {
            let all = match sequence {
                Sequence::Stream(at) => data.stream(at),
                Sequence::Inserted => &data.events,
                Sequence::Positioned => &data.events[..data.positioned],
            };
            let rest = all.iter().skip(after as usize).take(limit);
            (after + 1..).zip(rest.map(|row| EventRow::clone(row))).collect()
        })
        .await
    }

    async fn lock(&mut self, _: &[Lock], _: Duration) -> Result<()> {
        self.write().await;
        Ok(())
    }

    async fn stream_version(&mut self, stream: &Address) -> Result<i64> {
        self.read(|data| data.stream(stream).len() as i64).await
    }

    async fn append(&mut self, events: &[Arc<EventRow>]) -> Result<bool> {
        let (data, undo) = self.write().await;
        for event in events {
            if data.stream(&event.stream).len() as i64 + 1 != event.version {
                return Ok(false);
            }
            data.streams.entry(event.stream.clone()).or_default().push(event.clone());
            data.events.push(event.clone());
            undo.push(Undo::Append);
        }
        Ok(true)
    }

    async fn last_event(&mut self) -> Result<i64> {
        self.read(|data| data.events.len() as i64).await
    }

    async fn without_position(&mut self, limit: usize) -> Result<Vec<i64>> {
        self.read(|data| {
            (data.positioned as i64 + 1..=data.events.len() as i64).take(limit).collect()
        })
        .await
    }

    async fn assign_positions(&mut self, ids: &[i64], _: i64) -> Result<()> {
        let (data, undo) = self.write().await;
        undo.push(Undo::Position(data.positioned));
        data.positioned += ids.len();
        Ok(())
    }

    async fn document(&mut self, at: &Address, locks: bool) -> Result<Option<(Revision, String)>> {
        if locks {
            self.write().await;
        }
        self.read(|data| data.documents.get(at).cloned()).await
    }

    async fn insert_document(&mut self, at: &Address, instance: &str, body: &str) -> Result<bool> {
        let first = Revision { instance: instance.into(), version: 1 };
        self.replace_document(at, None, Some((first, body.into()))).await
    }

    async fn update_document(&mut self, at: &Address, was: &Revision, body: &str) -> Result<bool> {
        let next = Revision { version: was.version + 1, ..was.clone() };
        self.replace_document(at, Some(was), Some((next, body.into()))).await
    }

    async fn delete_document(&mut self, at: &Address, was: &Revision) -> Result<bool> {
        self.replace_document(at, Some(was), None).await
    }

    async fn delete_documents(&mut self, kind: &str) -> Result<bool> {
        let (data, undo) = self.write().await;
        let deleted = data.documents.extract_if(.., |at, _| at.kind == kind);
        undo.extend(deleted.map(|(at, old)| Undo::Document(at, Some(old))));
        Ok(true)
    }

    async fn held_tenants(&mut self, projection: &str) -> Result<BTreeMap<String, Checkpoint>> {
        self.read(|data| data.held_tenants.get(projection).cloned().unwrap_or_default()).await
    }

    async fn set_held_tenant(
        &mut self,
        projection: &str,
        tenant: &str,
        checkpoint: Option<Checkpoint>,
    ) -> Result<()> {
        let (data, undo) = self.write().await;
        let old = data.set_held_tenant(projection, tenant, checkpoint);
        undo.push(Undo::HeldTenant(projection.into(), tenant.into(), old));
        Ok(())
    }

    async fn checkpoint(&mut self, name: &str) -> Result<Checkpoint> {
        self.read(|data| data.checkpoints.get(name).copied().unwrap_or_default()).await
    }

    async fn lock_checkpoint(&mut self, _: &str) -> Result<()> {
        self.write().await;
        Ok(())
    }

    async fn set_checkpoint(&mut self, name: &str, checkpoint: Checkpoint) -> Result<()> {
        let (data, undo) = self.write().await;
        let old = data.checkpoints.insert(name.into(), checkpoint);
        undo.push(Undo::Checkpoint(name.into(), old.unwrap_or_default()));
        Ok(())
    }
}
