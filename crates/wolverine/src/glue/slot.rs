//! A session that outlives its attempt.

use crate::BoxError;
use crate::error::Fault;

/// Holds a session outside the attempt, so that the rollback frame can reach it.
pub struct Slot<T>(Option<T>);

impl<T> Slot<T> {
    /// A slot whose transaction has not begun.
    pub fn empty() -> Self {
        Self(None)
    }

    /// Holds `session`.
    pub fn set(&mut self, session: T) -> &mut T {
        self.0.insert(session)
    }

    /// Whether the transaction was begun and not committed.
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// The session, for its commit.
    pub fn take(&mut self) -> Result<T, BoxError> {
        self.0.take().ok_or_else(|| Fault::NotBegun.into())
    }

    /// The session, if it was begun and not committed.
    pub fn take_open(&mut self) -> Option<T> {
        self.0.take()
    }
}
