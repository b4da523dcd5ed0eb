//! What steps return to say where a hub sends a message, and who is in a group.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::message::Envelope;
use crate::message::{Payload, Recipient, RoutedMessage};

const GROUP_NAME_LIMIT: usize = 200;

type Unwrapped = Result<(Recipient, Payload), &'static str>;

/// Which of its tenant's connections a hub pushes a message to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Destination {
    Everyone,
    Group(String),
    Connection(String),
}

impl Destination {
    pub(super) fn of(message: &RoutedMessage) -> &Self {
        let recipient = message.body.recipient.as_ref();
        recipient.and_then(|recipient| recipient.downcast_ref()).unwrap_or(&Self::Everyone)
    }
}

/// A hub's message for some of its tenant's connections. Return it from a step, or publish it.
///
/// Only hubs get it: the message's handlers and its other routes do not.
///
/// If its destination cannot be worked out, the chain fails before it commits. If nobody is
/// connected there, the message is dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Push<M> {
    /// `None` stands for the caller.
    to: Option<Destination>,
    message: M,
}

impl<M> Push<M> {
    /// For the connections in a group, whose name has 1 to 200 bytes.
    pub fn to_group(group: impl Into<String>, message: M) -> Self {
        Self { to: Some(Destination::Group(group.into())), message }
    }

    /// For the connection that has this [`Envelope::connection_id`].
    pub fn to_connection(id: impl Into<String>, message: M) -> Self {
        Self { to: Some(Destination::Connection(id.into())), message }
    }

    /// For the connection that the flow started on.
    pub fn to_caller(message: M) -> Self {
        Self { to: None, message }
    }

    /// The message that is pushed.
    pub fn message(&self) -> &M {
        &self.message
    }
}

impl<M: Any + Send + Sync> Push<M> {
    pub(crate) fn unwrap(value: Payload, envelope: &Envelope) -> Unwrapped {
        let Self { to, message } = *value.downcast().map_err(|_| "it has another type")?;
        match &to {
            Some(Destination::Group(group)) => check_group(group)?,
            Some(Destination::Connection(id)) if id.is_empty() => {
                return Err("its connection's id is empty");
            }
            _ => {}
        }
        Ok((Arc::new(to.map_or_else(|| caller(envelope), Ok)?), Box::new(message)))
    }
}

/// Adds the caller to a group or removes it, if the chain commits. Return it from a step.
///
/// It takes effect in order with the hub's messages. A group belongs to one tenant, and a
/// connection that ends leaves all of its groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership(Change);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(super) group: String,
    pub(super) joins: bool,
}

impl Membership {
    /// The caller joins a group, whose name has 1 to 200 bytes.
    pub fn join(group: impl Into<String>) -> Self {
        Self(Change { group: group.into(), joins: true })
    }

    /// The caller leaves a group.
    pub fn leave(group: impl Into<String>) -> Self {
        Self(Change { group: group.into(), joins: false })
    }

    pub(crate) fn unwrap(value: Payload, envelope: &Envelope) -> Unwrapped {
        let Self(change) = *value.downcast().map_err(|_| "it has another type")?;
        check_group(&change.group)?;
        Ok((Arc::new(caller(envelope)?), Box::new(change)))
    }
}

fn check_group(name: &str) -> Result<(), &'static str> {
    let fits = (1..=GROUP_NAME_LIMIT).contains(&name.len());
    fits.then_some(()).ok_or("its group's name is empty, or longer than 200 bytes")
}

fn caller(envelope: &Envelope) -> Result<Destination, &'static str> {
    let id = envelope
        .connection_id()
        .ok_or("its flow did not start on one connection, so it has no caller")?;
    Ok(Destination::Connection(id.into()))
}
