//! One type of message with its type erased, and the wrappers that it can come in.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

use super::registry::Chain;
use crate::envelope::Destination;
use crate::error::{Kind, shielded};
use crate::values::Payload;
use crate::{BoxError, Delayed, Envelope, Error};

pub(super) type Fallible<T> = Result<T, BoxError>;
/// Takes a message out of a wrapper that says where it goes, or says why it can go nowhere.
pub(crate) type Direct = fn(Payload, &Envelope) -> Result<(Destination, Payload), &'static str>;

/// How a value of one type stands for a message: as itself, or in wrappers.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) message: usize,
    pub(super) undelay: Option<fn(Payload) -> (Duration, Payload)>,
    pub(super) direct: Option<Direct>,
}

/// The forms of `W` and of `Delayed<W>`.
pub(super) fn forms<W: Any + Send + Sync>(
    message: usize,
    direct: Option<Direct>,
) -> [(TypeId, Form); 2] {
    let undelay = |value: Payload| match value.downcast::<Delayed<W>>() {
        Ok(delayed) => (delayed.delay, Box::new(delayed.message) as Payload),
        Err(value) => (Duration::ZERO, value),
    };
    let plain = Form { message, undelay: None, direct };
    [
        (TypeId::of::<W>(), plain),
        (TypeId::of::<Delayed<W>>(), Form { undelay: Some(undelay), ..plain }),
    ]
}

pub(super) type Forms = fn(usize, Option<Direct>) -> [(TypeId, Form); 2];

pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) encode: Option<fn(&Payload) -> Fallible<String>>,
    pub(crate) decode: Option<fn(&str) -> Fallible<Payload>>,
    pub(crate) clone: Option<fn(&Payload) -> Fallible<Payload>>,
    /// The plain chain first, then the batch chain, then the routes.
    pub(super) chains: Vec<Arc<Chain>>,
    pub(super) id: TypeId,
    pub(super) type_name: &'static str,
    pub(super) forms: Forms,
}

impl MessageType {
    pub(crate) fn new<M: Any + Send + Sync>(name: &'static str) -> Self {
        Self {
            name,
            aliases: &[],
            encode: None,
            decode: None,
            clone: None,
            chains: Vec::new(),
            id: TypeId::of::<M>(),
            type_name: type_name::<M>(),
            forms: forms::<M>,
        }
    }

    pub(super) fn to_json(&self, message: &Payload) -> Result<String, Error> {
        let encode = self.encode.ok_or(Kind::Miswired("a stored message has no encoder"))?;
        self.blamed(shielded(|| encode(message)))
    }

    pub(super) fn parse(&self, json: &str) -> Fallible<Payload> {
        let decode = self.decode.ok_or("the message has no decoder")?;
        shielded(|| decode(json))
    }

    pub(super) fn copy(&self, message: &Payload) -> Result<Payload, Error> {
        let clone = self.clone.ok_or(Kind::Miswired("a shared message cannot be cloned"))?;
        self.blamed(shielded(|| clone(message)))
    }

    pub(super) fn blamed<T>(&self, result: Fallible<T>) -> Result<T, Error> {
        result.map_err(|source| Kind::Encode { name: self.name, source }.into())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}
