//! What steps return to change a stream or to end a saga.

use std::any::{Any, TypeId, type_name};
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::recorded::encode;
use crate::base::Error;

/// Something that has happened to an aggregate. It is stored as JSON.
///
/// Implement it with [`#[derive(wolverine::Event)]`](derive@crate::Event), since that is how the
/// generator learns of it.
pub trait Event: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it is stored under.
    const NAME: &'static str;
    /// Older names that stored events may have.
    const ALIASES: &'static [&'static str] = &[];
}

/// The events for the stream of the aggregate that a handler takes, on any store.
///
/// They are appended in order, if the stream is still at the version that was loaded.
#[derive(Default)]
#[must_use = "events are appended only if a step returns them"]
pub struct EventsToAppend(pub(super) Vec<NewEvent>);

impl EventsToAppend {
    /// No events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event.
    pub fn push<E: Event>(&mut self, event: E) {
        self.0.push(NewEvent {
            name: E::NAME,
            id: TypeId::of::<E>(),
            type_name: type_name::<E>(),
            json: encode(E::NAME, &event),
            value: Box::new(event),
        });
    }

    /// Adds an event.
    pub fn with(mut self, event: impl Event) -> Self {
        self.push(event);
        self
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no events.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The events of one type, for a handler's unit test.
    pub fn of_type<E: Event>(&self) -> impl Iterator<Item = &E> {
        self.0.iter().filter_map(|event| event.value.downcast_ref())
    }
}

impl<E: Event> From<E> for EventsToAppend {
    fn from(event: E) -> Self {
        Self::new().with(event)
    }
}

impl<E: Event> Extend<E> for EventsToAppend {
    fn extend<I: IntoIterator<Item = E>>(&mut self, events: I) {
        events.into_iter().for_each(|event| self.push(event));
    }
}

impl<E: Event> FromIterator<E> for EventsToAppend {
    fn from_iter<I: IntoIterator<Item = E>>(events: I) -> Self {
        let mut all = Self::new();
        all.extend(events);
        all
    }
}

impl fmt::Debug for EventsToAppend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|event| event.name)).finish()
    }
}

pub(super) struct NewEvent {
    pub(super) name: &'static str,
    pub(super) id: TypeId,
    pub(super) type_name: &'static str,
    pub(super) json: Result<String, Error>,
    value: Box<dyn Any + Send + Sync>,
}

/// Returned by a saga's step, it ends the saga. Returned by a projection's `apply`, it deletes the
/// document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completed;
