//! An event as it is read, and the synthetic events that a slice can hold beside appended ones.

use std::any::TypeId;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Event;
use crate::base::error::Kind;
use crate::base::{Error, json};
use crate::message::MessageMetadata;
use crate::store::{Address, EventRow, millis, system_time};

/// An event with its metadata. An `apply` or `identify` function can take `&RecordedEvent` too.
#[derive(Clone, Debug)]
pub struct RecordedEvent {
    pub(super) row: Arc<EventRow>,
    pub(super) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// It was appended, or made from one that was.
    Appended,
    /// Nobody appended it. Its body is a document of this type.
    Synthetic(Synthetic, TypeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Synthetic {
    Referenced,
    Updated,
    Deleted,
}

/// Tells a later stage that an earlier projection's document `D` has changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Updated<D> {
    /// The document's id.
    pub id: String,
    /// The document as it is now.
    pub document: D,
}

/// Tells a later stage that an earlier projection's document `D` has been deleted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deleted<D> {
    /// The document's id.
    pub id: String,
    /// The document as it was last stored.
    pub document: D,
}

/// A document that [`Slice::reference`](crate::Slice::reference) has added to a slice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Referenced<D> {
    /// The document.
    pub document: D,
}

/// An [`Event`], or one of the three synthetic events.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    note = "add `#[derive(wolverine::Event)]`"
)]
pub trait Readable: Sized {
    /// The value, if `event` is one of these.
    fn read(event: &RecordedEvent) -> Result<Option<Self>, Error>;
}

impl<E: Event> Readable for E {
    fn read(event: &RecordedEvent) -> Result<Option<Self>, Error> {
        let name = event.name();
        event.decode_if(event.is_appended() && (name == E::NAME || E::ALIASES.contains(&name)))
    }
}

impl<D: DeserializeOwned + 'static> Readable for Updated<D> {
    fn read(event: &RecordedEvent) -> Result<Option<Self>, Error> {
        let document = event.document(Synthetic::Updated)?;
        Ok(document.map(|document| Self { id: event.stream_id().into(), document }))
    }
}

impl<D: DeserializeOwned + 'static> Readable for Deleted<D> {
    fn read(event: &RecordedEvent) -> Result<Option<Self>, Error> {
        let document = event.document(Synthetic::Deleted)?;
        Ok(document.map(|document| Self { id: event.stream_id().into(), document }))
    }
}

impl<D: DeserializeOwned + 'static> Readable for Referenced<D> {
    fn read(event: &RecordedEvent) -> Result<Option<Self>, Error> {
        Ok(event.document(Synthetic::Referenced)?.map(|document| Self { document }))
    }
}

impl RecordedEvent {
    /// The event, if it is an `E`: an [`Event`], or [`Updated`], [`Deleted`] or [`Referenced`].
    ///
    /// # Errors
    /// If it has the name of an `E`, and does not decode as one.
    pub fn get<E: Readable>(&self) -> Result<Option<E>, Error> {
        E::read(self)
    }

    /// The name that it is stored under.
    pub fn name(&self) -> &str {
        &self.row.name
    }

    /// The event as JSON.
    pub fn json(&self) -> &str {
        &self.row.body
    }

    /// The id of its stream, as text.
    pub fn stream_id(&self) -> &str {
        &self.row.stream.id
    }

    /// Its number in its stream, from 1. A synthetic event has zero.
    pub fn version(&self) -> u64 {
        self.row.version.unsigned_abs()
    }

    /// The tenant of its stream.
    pub fn tenant(&self) -> Option<&str> {
        self.row.stream.tenant()
    }

    /// The flow that appended it. [`Updated`] and [`Deleted`] have the one that their slice agreed on.
    pub fn correlation_id(&self) -> Option<&str> {
        self.row.correlation_id.as_deref()
    }

    /// The id of the message whose chain appended it.
    pub fn causation_id(&self) -> Option<&str> {
        self.row.causation_id.as_deref()
    }

    /// When it was appended, by the clock of the process that did so.
    pub fn recorded_at(&self) -> SystemTime {
        system_time(self.row.recorded_at)
    }

    pub(crate) fn appended(row: Arc<EventRow>) -> Self {
        Self { row, source: Source::Appended }
    }

    pub(super) fn synthetic(
        (kind, document): (Synthetic, TypeId),
        about: Address,
        body: String,
        correlation_id: Option<String>,
    ) -> Self {
        let row = EventRow {
            stream: about,
            version: 0,
            name: format!("{kind:?}").to_lowercase(),
            body,
            correlation_id,
            causation_id: None,
            recorded_at: SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis),
        };
        Self { row: row.into(), source: Source::Synthetic(kind, document) }
    }

    /// Another event with all of this one's metadata.
    pub(super) fn with_payload<E: Event>(&self, event: &E) -> Result<Self, Error> {
        let name = E::NAME.into();
        let body = encode(E::NAME, event)?;
        Ok(Self::appended(Arc::new(EventRow { name, body, ..EventRow::clone(&self.row) })))
    }

    pub(crate) fn is_appended(&self) -> bool {
        self.source == Source::Appended
    }

    /// Names it in an error.
    pub(crate) fn title(&self) -> String {
        let EventRow { stream, version, name, .. } = &*self.row;
        format!("`{name}` at version {version} of `{}` `{}`", stream.name(), stream.id)
    }

    fn document<D: DeserializeOwned + 'static>(&self, kind: Synthetic) -> Result<Option<D>, Error> {
        self.decode_if(self.source == Source::Synthetic(kind, TypeId::of::<D>()))
    }

    fn decode_if<T: DeserializeOwned>(&self, is_one: bool) -> Result<Option<T>, Error> {
        let decoded = is_one.then(|| serde_json::from_str(self.json())).transpose();
        decoded.map_err(|error| Kind::Decode { what: self.title(), source: error.into() }.into())
    }
}

pub(super) fn encode<T: Serialize + DeserializeOwned>(
    name: &'static str,
    value: &T,
) -> Result<String, Error> {
    json::encode_readable(value).map_err(|source| Kind::Encode { name, source }.into())
}

/// The event's tenant and correlation id, and nothing else.
impl From<&RecordedEvent> for MessageMetadata {
    fn from(event: &RecordedEvent) -> Self {
        Self::of(event.tenant(), event.correlation_id())
    }
}
