//! Arithmetic on instants that cannot overflow, whatever duration a user gives.

use std::time::Duration;

use tokio::time::Instant;

/// The instant that is `wait` from now, or one so far off that it never comes.
pub(crate) fn later(wait: Duration) -> Instant {
    after(Instant::now(), wait)
}

pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    start + wait.min(THIRTY_YEARS)
}
