//! One consumer of a message type: a plain chain, a batch chain or a route.

use std::sync::Arc;

use super::{BatchSettings, RoutingKey};

/// The messages of one lane run one at a time, in order. It is the partition key, or empty on a
/// sequential queue.
pub(crate) type Lane = Arc<str>;

/// A message's chains are sorted by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Plain,
    Batch(BatchSettings),
    Route,
}

impl Role {
    pub(crate) fn is_batch(self) -> bool {
        matches!(self, Self::Batch(_))
    }

    /// What the metrics call it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "message",
            Self::Batch(_) => RoutingKey::BATCH,
            Self::Route => "route",
        }
    }
}

pub(crate) struct Chain {
    /// Chains are numbered in the order of their registration.
    pub(crate) number: usize,
    pub(crate) role: Role,
    /// An index into the registry's message types.
    pub(crate) message: usize,
    /// An index into the registry's queues.
    pub(crate) queue: usize,
    pub(crate) routing: RoutingKey,
    pub(super) key: Option<super::key::ErasedKey>,
    /// Whether it is a route that can send to one [`Recipient`](super::Recipient).
    pub(super) takes_recipients: bool,
}

impl Chain {
    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}
