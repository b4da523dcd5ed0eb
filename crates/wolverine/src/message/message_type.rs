//! One type of message with its type erased, and the wrappers that it can come in.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

use super::{Chain, Delayed, Envelope, MessageMetadata, Payload, Recipient, WithMetadata};
use crate::base::error::{Kind, catch_panic};
use crate::base::{BoxError, Error};

pub(super) type Fallible<T> = Result<T, BoxError>;
/// Splits a wrapper such as `Push` into a recipient and the message, or says why it has no recipient.
pub(super) type Unwrap = fn(Payload, &Envelope) -> Result<(Recipient, Payload), &'static str>;

/// How a value of one type stands for a message: as itself, or in wrappers.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) message: usize,
    /// Takes off `Delayed` and `WithMetadata`.
    pub(super) open: fn(Payload) -> Opened,
    pub(super) is_delayed: bool,
    pub(super) unwrap: Option<Unwrap>,
}

pub(super) struct Opened {
    pub(super) delay: Duration,
    pub(super) metadata: Option<MessageMetadata>,
    pub(super) value: Payload,
}

impl Opened {
    fn bare(value: Payload) -> Self {
        Self { delay: Duration::ZERO, metadata: None, value }
    }

    fn delayed<W: Any + Send + Sync>(self) -> Self {
        match self.value.downcast::<Delayed<W>>() {
            Ok(delayed) => {
                Self { delay: delayed.delay(), value: Box::new(delayed.message), ..self }
            }
            Err(value) => Self { value, ..self },
        }
    }

    fn with_metadata<W: Any + Send + Sync>(self) -> Self {
        match self.value.downcast::<WithMetadata<W>>() {
            Ok(with) => {
                Self { metadata: Some(with.metadata), value: Box::new(with.message), ..self }
            }
            Err(value) => Self { value, ..self },
        }
    }
}

/// The forms of `W`: bare, and in `Delayed`, `WithMetadata` or both.
pub(super) fn forms<W: Any + Send + Sync>(
    message: usize,
    unwrap: Option<Unwrap>,
) -> [(TypeId, Form); 5] {
    let form = |is_delayed, open| Form { message, open, is_delayed, unwrap };
    [
        (TypeId::of::<W>(), form(false, Opened::bare as fn(Payload) -> Opened)),
        (TypeId::of::<Delayed<W>>(), form(true, |it| Opened::bare(it).delayed::<W>())),
        (TypeId::of::<WithMetadata<W>>(), form(false, |it| Opened::bare(it).with_metadata::<W>())),
        (
            TypeId::of::<Delayed<WithMetadata<W>>>(),
            form(true, |it| Opened::bare(it).delayed::<WithMetadata<W>>().with_metadata::<W>()),
        ),
        (
            TypeId::of::<WithMetadata<Delayed<W>>>(),
            form(true, |it| Opened::bare(it).with_metadata::<Delayed<W>>().delayed::<W>()),
        ),
    ]
}

pub(super) type Forms = fn(usize, Option<Unwrap>) -> [(TypeId, Form); 5];

pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) encode: Option<fn(&Payload) -> Fallible<String>>,
    pub(crate) decode: Option<fn(&str) -> Fallible<Payload>>,
    pub(crate) clone: Option<fn(&Payload) -> Fallible<Payload>>,
    /// The plain chain first, then the separate ones, then the batch chain, then the routes.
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
