//! One type of message with its type erased, and the wrappers that it can come in.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

use super::{Chain, Delayed, Envelope, Payload, Recipient};
use crate::base::error::{Kind, catch_panic};
use crate::base::{BoxError, Error};

pub(super) type Fallible<T> = Result<T, BoxError>;
/// Splits a wrapper such as `Push` into a recipient and the message, or says why it has no recipient.
pub(super) type Unwrap = fn(Payload, &Envelope) -> Result<(Recipient, Payload), &'static str>;

/// How a value of one type stands for a message: as itself, or in wrappers.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) message: usize,
    pub(super) undelay: Option<fn(Payload) -> (Duration, Payload)>,
    pub(super) unwrap: Option<Unwrap>,
}

/// The forms of `W` and of `Delayed<W>`.
pub(super) fn forms<W: Any + Send + Sync>(
    message: usize,
    unwrap: Option<Unwrap>,
) -> [(TypeId, Form); 2] {
    let undelay = |value: Payload| match value.downcast::<Delayed<W>>() {
        Ok(delayed) => (delayed.delay, Box::new(delayed.message) as Payload),
        Err(value) => (Duration::ZERO, value),
    };
    let plain = Form { message, undelay: None, unwrap };
    [
        (TypeId::of::<W>(), plain),
        (TypeId::of::<Delayed<W>>(), Form { undelay: Some(undelay), ..plain }),
    ]
}

pub(super) type Forms = fn(usize, Option<Unwrap>) -> [(TypeId, Form); 2];

pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) encode: Option<fn(&Payload) -> Fallible<String>>,
    pub(crate) decode: Option<fn(&str) -> Fallible<Payload>>,
    pub(crate) clone: Option<fn(&Payload) -> Fallible<Payload>>,
    /// The plain chain first, then the batch chain, then the routes.
    pub(crate) chains: Vec<Arc<Chain>>,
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

    pub(crate) fn to_json(&self, message: &Payload) -> Result<String, Error> {
        let encode = self.encode.ok_or(Kind::GlueMismatch("a stored message has no encoder"))?;
        self.or_encode_error(catch_panic(|| encode(message)))
    }

    pub(super) fn parse(&self, json: &str) -> Fallible<Payload> {
        let decode = self.decode.ok_or("the message has no decoder")?;
        catch_panic(|| decode(json))
    }

    pub(super) fn copy(&self, message: &Payload) -> Result<Payload, Error> {
        let clone = self.clone.ok_or(Kind::GlueMismatch("a shared message cannot be cloned"))?;
        self.or_encode_error(catch_panic(|| clone(message)))
    }

    pub(super) fn or_encode_error<T>(&self, result: Fallible<T>) -> Result<T, Error> {
        result.map_err(|source| Kind::Encode { name: self.name, source }.into())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

pub(super) fn typed<M: Any>(message: &Payload) -> Fallible<&M> {
    message.downcast_ref().ok_or_else(|| "the message has another type than its chain".into())
}
