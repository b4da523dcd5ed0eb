//! How long the runtime waits for the answer to one of its statements.
//!
//! A connection can fall silent with no error. So every statement has a deadline, which its task sets.

use std::time::Duration;

use super::Result;
use crate::base::error::Fault;
use crate::base::{Error, current};

/// The deadline unless a task sets another. It is the length of a node's lease.
pub(crate) const USUAL: Duration = Duration::from_secs(15);
/// For the poller and the heartbeat, whose statements are small and which all other work needs.
pub(crate) const PROMPT: Duration = Duration::from_secs(4);
/// For statements that go through a whole table, or that wait for a transaction which does.
pub(crate) const PATIENT: Duration = Duration::from_secs(3600);

tokio::task_local! {
    static DEADLINE: Duration;
}

/// Gives each statement of `work` this long.
pub(crate) async fn with<T>(deadline: Duration, work: impl Future<Output = T>) -> T {
    DEADLINE.scope(deadline, work).await
}

pub(super) fn current() -> Duration {
    // A chain can wait for the locks of other chains, and its own timeout ends that.
    DEADLINE.try_with(|own| *own).unwrap_or(if current::inside_chain() { PATIENT } else { USUAL })
}

/// How long the server lets one of the runtime's transactions be idle before it frees the locks.
pub(super) fn idle_limit() -> Duration {
    current().min(Duration::from_secs(120))
}

pub(super) async fn timed<T>(statement: impl Future<Output = Result<T>>) -> Result<T> {
    let deadline = current();
    let answered = tokio::time::timeout(deadline, statement).await;
    answered.unwrap_or_else(|_| Err(Error::of_store(false, Fault::Unanswered(deadline))))
}
