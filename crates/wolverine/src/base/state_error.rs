//! The failures that a caller may want to tell apart.

use super::Error;
use crate::base::error::Kind;

/// Why a stream, a saga or a document could not be loaded or saved. [`Error::downcast_ref`] finds
/// it. Each `name` is the stored name of an aggregate, a saga or a projection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are explained once, above")]
pub enum StateError {
    /// A step takes `&Aggregate`, and the stream has no events.
    #[error("there is no stream `{id}` of `{name}`")]
    #[non_exhaustive]
    StreamNotFound { name: String, id: String },
    /// There is no such saga, and the message has neither a `start` nor a `not_found`.
    #[error("there is no saga `{id}` of `{name}`")]
    #[non_exhaustive]
    SagaNotFound { name: String, id: String },
    /// The saga exists, and the message has a `start` and no `handle`.
    #[error("the saga `{id}` of `{name}` has been started already")]
    #[non_exhaustive]
    DuplicateStart { name: String, id: String },
    /// The stream is not at the version that the message or the step expects.
    #[error("the stream `{id}` of `{name}` is at version {found}, and not at {expected}")]
    #[non_exhaustive]
    UnexpectedVersion { name: String, id: String, expected: u64, found: u64 },
    /// A field `expected_version` holds something that no stream can be at, such as a negative number.
    #[error("`expected_version` cannot be used, because {why}")]
    #[non_exhaustive]
    InvalidVersion { why: String },
    /// Another transaction wrote it after this one had loaded it. Another attempt loads it anew.
    #[error("`{id}` of `{name}` was changed by another transaction")]
    #[non_exhaustive]
    Conflict { name: String, id: String },
    /// An id or a tenant cannot be stored.
    #[error("the id cannot be used, because {why}")]
    #[non_exhaustive]
    InvalidId { why: String },
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        Kind::State(error).into()
    }
}
