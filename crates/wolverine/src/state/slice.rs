//! What a projection sees of one document, and the rule for the metadata of what it publishes.

use std::any::{Any, TypeId, type_name};
use std::fmt;

use serde::Serialize;

use super::recorded::Source;
use super::{Event, Published, RecordedEvent, Synthetic};
use crate::base::Error;
use crate::base::error::Kind;
use crate::base::fresh_id;
use crate::base::json;
use crate::message::AnyMessage;
use crate::message::{Envelope, MessageMetadata};
use crate::store::Address;

/// One document's events within one page or one transaction.
///
/// A projection's `enrich`, `apply` and `publish` functions can take it. Only `enrich` can change
/// its events.
pub struct Slice {
    pub(crate) address: Address,
    events: Vec<RecordedEvent>,
    is_sealed: bool,
    messages: Vec<(AnyMessage, MessageMetadata)>,
}

impl Slice {
    /// The id of the document, as text.
    pub fn id(&self) -> &str {
        &self.address.id
    }

    /// The tenant of the document and of all its events.
    pub fn tenant(&self) -> Option<&str> {
        self.address.tenant()
    }

    /// The events, in the order in which they are applied.
    pub fn events(&self) -> &[RecordedEvent] {
        &self.events
    }

    /// Puts a [`Referenced<D>`](crate::Referenced) ahead of the events.
    ///
    /// # Errors
    /// If the document cannot be encoded, or if `enrich` has ended.
    pub fn reference<D: Serialize + Any>(&mut self, document: &D) -> Result<(), Error> {
        self.check_open()?;
        let (kind, body) = (
            (Synthetic::Referenced, TypeId::of::<D>()),
            json::encode(document)
                .map_err(|source| Kind::Encode { name: type_name::<D>(), source })?,
        );
        let position = self.events.iter().take_while(|event| is_reference(event)).count();
        self.events
            .insert(position, RecordedEvent::synthetic(kind, self.address.clone(), body, None));
        Ok(())
    }

    /// Follows each `E` with the events that `parts` makes of it. They keep its metadata.
    ///
    /// # Errors
    /// If an event cannot be decoded or encoded, or if `enrich` has ended.
    pub fn fan_out<E: Event, Parts: IntoIterator<Item: Event>>(
        &mut self,
        mut parts: impl FnMut(E) -> Parts,
    ) -> Result<(), Error> {
        self.rewrite(|event, whole| {
            let parts = parts(whole).into_iter().map(|part| event.with_payload(&part));
            std::iter::once(Ok(event.clone())).chain(parts).collect()
        })
    }

    /// Replaces each `E` with what `successor` makes of it, which keeps its metadata.
    ///
    /// # Errors
    /// If an event cannot be decoded or encoded, or if `enrich` has ended.
    pub fn replace<E: Event, New: Event>(
        &mut self,
        mut successor: impl FnMut(E) -> New,
    ) -> Result<(), Error> {
        self.rewrite(|event, old| Ok(vec![event.with_payload(&successor(old))?]))
    }

    /// Sends a message or a [`Delayed`](crate::Delayed) one, if the document's change commits.
    ///
    /// It has the slice's tenant. If all the slice's appended events have one correlation id, it has
    /// that, and otherwise a fresh one for this slice. It has no causation id.
    pub fn publish_message(&mut self, message: impl Any + Send + Sync) {
        self.publish_message_with(message, MessageMetadata::new());
    }

    /// The same, and whatever `metadata` sets wins.
    pub fn publish_message_with(
        &mut self,
        message: impl Any + Send + Sync,
        metadata: MessageMetadata,
    ) {
        self.messages.push((AnyMessage::new(message), metadata));
    }

    pub(super) fn new(address: Address, events: Vec<RecordedEvent>) -> Self {
        Self { address, events, is_sealed: false, messages: Vec::new() }
    }

    /// Ends the enrichment, and returns the events to apply.
    pub(crate) fn seal(&mut self) -> Vec<RecordedEvent> {
        self.is_sealed = true;
        self.events.clone()
    }

    /// The correlation id that the slice agrees on. `Updated` and `Deleted` count only if
    /// nothing was appended, and `Referenced` never does.
    pub(super) fn flow(&self) -> Option<&str> {
        let has_appended = self.events.iter().any(RecordedEvent::is_appended);
        let counts = |event: &&RecordedEvent| {
            if has_appended { event.is_appended() } else { !is_reference(event) }
        };
        let mut ids = self.events.iter().filter(counts).map(RecordedEvent::correlation_id);
        let first = ids.next()??;
        ids.all(|id| id == Some(first)).then_some(first)
    }

    /// The messages with their envelopes, in the order of the calls. Every path comes through here.
    pub(super) fn into_published(self) -> impl Iterator<Item = Published> {
        let flow = self.flow().map_or_else(fresh_id, String::from);
        let inherited = MessageMetadata::of(self.tenant(), Some(&flow));
        self.messages.into_iter().map(move |(message, explicit)| {
            (message, Envelope::new(inherited.clone().overlaid_with(explicit), None))
        })
    }

    fn rewrite<E: Event>(
        &mut self,
        mut each: impl FnMut(&RecordedEvent, E) -> Result<Vec<RecordedEvent>, Error>,
    ) -> Result<(), Error> {
        self.check_open()?;
        let mut events = Vec::new();
        for event in &self.events {
            match event.get()? {
                Some(payload) => events.extend(each(event, payload)?),
                None => events.push(event.clone()),
            }
        }
        self.events = events;
        Ok(())
    }

    fn check_open(&self) -> Result<(), Error> {
        if self.is_sealed { Err(Kind::Sealed.into()) } else { Ok(()) }
    }
}

fn is_reference(event: &RecordedEvent) -> bool {
    matches!(event.source, Source::Synthetic(Synthetic::Referenced, _))
}

impl fmt::Debug for Slice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Slice");
        fields.field("id", &self.id()).field("events", &self.events).finish_non_exhaustive()
    }
}
