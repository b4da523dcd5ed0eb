//! What every layer needs: errors, JSON, time, and the app's life cycle.

mod advice;
pub(crate) mod current;
pub(crate) mod error;
pub(crate) mod json;
mod lifecycle;
pub(crate) mod stable_hash;
mod state_error;
pub(crate) mod time;

pub(crate) use self::advice::Advice;
pub use self::advice::{Permanent, RetryAfter};
pub use self::error::{BoxError, Error, Outcome};
pub(crate) use self::lifecycle::{AppState, Lifecycle};
pub use self::state_error::StateError;

/// A new unique id.
pub(crate) fn fresh_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
