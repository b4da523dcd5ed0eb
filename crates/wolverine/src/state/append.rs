//! Gathers the events of one attempt, and appends them.

use std::any::{Any, TypeId, type_name};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::{Catalog, Event, EventsToAppend, RecordedEvent, id_text};
use crate::base::StateError;
use crate::message::Envelope;
use crate::store::{Address, EventRow, Records, Result, millis};

/// Lets a handler append to any streams of its tenant. Take it as `&mut Streams`.
///
/// The events are appended in the phase `persist`, in the order of the calls.
#[derive(Default)]
pub struct Streams(Vec<Addition>);

struct Addition {
    aggregate: (TypeId, &'static str),
    id: Result<String>,
    base: Base,
    events: EventsToAppend,
}

/// What an addition knows of its stream's version.
#[derive(Clone, Copy)]
enum Base {
    Unknown,
    /// With the events that this attempt has added so far.
    Expected(u64),
    /// Without them.
    Loaded(i64),
}

impl Streams {
    /// Nothing to append. A handler's unit test passes this.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an event, or [`EventsToAppend`], to a stream of the aggregate `A`. The stream need
    /// not exist. If the chain has loaded it, it must still be at that version.
    pub fn append<A: Any>(&mut self, id: impl Serialize, events: impl Into<EventsToAppend>) {
        self.add::<A>(id_text(&id), Base::Unknown, events.into());
    }

    /// The same, and the chain fails unless the stream is at `version`. A new one is at zero, and
    /// earlier appends of the same transaction count.
    pub fn append_expecting<A: Any>(
        &mut self,
        id: impl Serialize,
        version: u64,
        events: impl Into<EventsToAppend>,
    ) {
        self.add::<A>(id_text(&id), Base::Expected(version), events.into());
    }

    /// The events of one type, for a handler's unit test.
    pub fn of_type<E: Event>(&self) -> impl Iterator<Item = &E> {
        self.0.iter().flat_map(|addition| addition.events.of_type())
    }

    pub(crate) fn append_loaded<A: Any>(&mut self, id: &str, version: i64, events: EventsToAppend) {
        self.add::<A>(Ok(id.into()), Base::Loaded(version), events);
    }

    fn add<A: Any>(&mut self, id: Result<String>, base: Base, events: EventsToAppend) {
        self.0.push(Addition {
            aggregate: (TypeId::of::<A>(), type_name::<A>()),
            id,
            base,
            events,
        });
    }

    /// The streams that it appends to. `save` reports those that have no address.
    pub(crate) fn addresses(
        &self,
        catalog: &Catalog,
        envelope: &Envelope,
    ) -> impl Iterator<Item = Address> {
        self.0.iter().filter_map(|Addition { aggregate, id, .. }| {
            let kind = catalog.aggregate_name(*aggregate).ok()?;
            Address::new(kind, envelope.tenant(), id.as_ref().ok()?.clone()).ok()
        })
    }

    /// Appends everything, and returns it as a projection would read it. `loaded` has the versions of the
    /// streams that the chain has loaded, against which every append to them is checked.
    pub(crate) async fn save(
        self,
        records: &mut dyn Records,
        catalog: &Catalog,
        envelope: &Envelope,
        loaded: BTreeMap<Address, i64>,
    ) -> Result<Vec<RecordedEvent>> {
        let recorded_at = SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis);
        // For each stream, the version that this attempt found, and the one that it has reached.
        let mut versions: BTreeMap<_, _> =
            loaded.into_iter().map(|(stream, version)| (stream, (version, version))).collect();
        let mut rows = Vec::new();
        for Addition { aggregate, id, base, events } in self.0 {
            let stream = Address::new(catalog.aggregate_name(aggregate)?, envelope.tenant(), id?)?;
            let (found, version) = match versions.entry(stream.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let found = records.stream_version(&stream).await?;
                    new.insert((found, found))
                }
            };
            match base {
                Base::Expected(expected) => stream.expect(expected, *version)?,
                Base::Loaded(loaded) if loaded != *found => return Err(stream.conflict()),
                Base::Loaded(_) | Base::Unknown => {}
            }
            for event in events.0 {
                catalog.check_new(&event)?;
                *version += 1;
                rows.push(Arc::new(EventRow {
                    stream: stream.clone(),
                    version: *version,
                    name: event.name.into(),
                    body: event.json?,
                    correlation_id: Some(envelope.correlation_id().into()),
                    causation_id: Some(envelope.id().into()),
                    recorded_at,
                }));
            }
        }
        for run in rows.chunk_by(|a, b| a.stream == b.stream) {
            run[0].stream.check_race(records.append(run).await)?;
        }
        Ok(rows.into_iter().map(RecordedEvent::appended).collect())
    }
}

impl Address {
    pub(crate) fn expect(&self, expected: u64, found: i64) -> Result<()> {
        let found = found.unsigned_abs();
        if found == expected {
            return Ok(());
        }
        let name = self.name();
        let id = self.id.clone();
        Err(StateError::UnexpectedVersion { name, id, expected, found }.into())
    }
}

impl fmt::Debug for Streams {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|it| (&it.id, &it.events))).finish()
    }
}
