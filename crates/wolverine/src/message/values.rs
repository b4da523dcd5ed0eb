//! The types that give a step's return value its meaning.

use std::any::{Any, type_name};
use std::fmt;
use std::time::{Duration, SystemTime};

use super::MessageMetadata;

/// The answer to [`App::invoke`](crate::App::invoke). Later hooks can borrow the `T`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply<T>(pub T);

/// A value for later hooks only. Without the wrapper it would be sent as a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local<T>(pub T);

/// A message for later. Return it from a step, or publish it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delayed<M> {
    due: Due,
    pub(crate) message: M,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Due {
    After(Duration),
    At(SystemTime),
}

impl<M> Delayed<M> {
    /// Holds `message` back for `delay`. On a durable queue it survives a restart.
    pub fn by(delay: Duration, message: M) -> Self {
        Self { due: Due::After(delay), message }
    }

    /// Holds `message` back until `time`, by this process's clock. If that has passed, it is not held back.
    pub fn until(time: impl Into<SystemTime>, message: M) -> Self {
        Self { due: Due::At(time.into()), message }
    }

    /// How long the message is held back, if it is sent now.
    pub fn delay(&self) -> Duration {
        match self.due {
            Due::After(delay) => delay,
            Due::At(time) => time.duration_since(SystemTime::now()).unwrap_or_default(),
        }
    }

    /// The message that is held back.
    pub fn message(&self) -> &M {
        &self.message
    }
}

/// A message, or a [`Delayed`] one, with a tenant, a correlation id or headers of its own. It inherits the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WithMetadata<M> {
    pub(crate) metadata: MessageMetadata,
    pub(crate) message: M,
}

impl<M> WithMetadata<M> {
    /// Sends `message` with `metadata` on top of what it inherits.
    pub fn new(metadata: MessageMetadata, message: M) -> Self {
        Self { metadata, message }
    }

    /// What it sets.
    pub fn metadata(&self) -> &MessageMetadata {
        &self.metadata
    }

    /// The message that is sent.
    pub fn message(&self) -> &M {
        &self.message
    }
}

/// Messages of mixed types, sent in order.
///
/// The generator cannot see what is inside. A message that nothing handles or routes fails the
/// chain before it commits.
#[derive(Default)]
pub struct OutgoingMessages(pub(crate) Vec<AnyMessage>);

impl OutgoingMessages {
    /// No messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message, which may be [`Delayed`] or [`WithMetadata`].
    pub fn push(&mut self, message: impl Any + Send + Sync) {
        self.0.push(AnyMessage::new(message));
    }

    /// Adds a message, which may be [`Delayed`] or [`WithMetadata`].
    #[must_use]
    pub fn with(mut self, message: impl Any + Send + Sync) -> Self {
        self.push(message);
        self
    }

    /// How many messages there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no messages.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The messages of one type, for a handler's unit test.
    pub fn of_type<M: Any>(&self) -> impl Iterator<Item = &M> {
        self.0.iter().filter_map(|message| message.value.downcast_ref())
    }
}

impl<M: Any + Send + Sync> Extend<M> for OutgoingMessages {
    fn extend<I: IntoIterator<Item = M>>(&mut self, messages: I) {
        self.0.extend(messages.into_iter().map(AnyMessage::new));
    }
}

impl<M: Any + Send + Sync> FromIterator<M> for OutgoingMessages {
    fn from_iter<I: IntoIterator<Item = M>>(messages: I) -> Self {
        Self(messages.into_iter().map(AnyMessage::new).collect())
    }
}

impl fmt::Debug for OutgoingMessages {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|message| message.type_name)).finish()
    }
}

/// Turns the members of a batch into values of another shape, for a handler of [`Self::Batch`].
pub trait Batcher {
    /// The message that is batched.
    type Item;
    /// What the handler takes. It need not be a collection.
    type Batch;

    /// Groups `items`, which are in arrival order. All the batches of one call commit together.
    fn batch(items: Vec<Self::Item>) -> Vec<Self::Batch>;
}

pub(crate) type Payload = Box<dyn Any + Send + Sync>;

/// A message whose type is known only at run time.
pub(crate) struct AnyMessage {
    pub(crate) value: Payload,
    pub(crate) type_name: &'static str,
}

impl AnyMessage {
    pub(crate) fn new<M: Any + Send + Sync>(message: M) -> Self {
        Self { value: Box::new(message), type_name: type_name::<M>() }
    }
}
