//! Tells the failures that only mean that a transaction met another, and paces their retries.

use std::error::Error as StdError;
use std::time::Duration;

use super::Result;
use crate::base::Error;
use crate::base::error::causes;

/// After this many pauses, 100 s have passed. MongoDB keeps a killed process's transaction for up to 90 s.
pub(crate) const CONFLICT_LIMIT: u32 = 110;

/// Whether a database has rolled a transaction back for a deadlock, a failure to serialise or a write
/// conflict. It goes by the codes of the libraries' errors, among all the sources.
pub(crate) fn is_contention(error: &(dyn StdError + 'static)) -> bool {
    let tests: &[fn(&(dyn StdError + 'static)) -> bool] = &[
        |cause| cause.downcast_ref().is_some_and(Error::is_conflict),
        #[cfg(feature = "__sqlx")]
        super::providers::with_sqlx::is_conflict,
        #[cfg(feature = "sea-orm")]
        super::providers::sea_orm::is_conflict,
        #[cfg(feature = "diesel")]
        super::providers::diesel::is_conflict,
        #[cfg(feature = "mongodb")]
        super::mongodb::is_conflict,
    ];
    causes(error).any(|cause| tests.iter().any(|test| test(cause)))
}

/// Runs a transaction again while it only loses conflicts with others, for up to 100 s.
pub(crate) async fn retry_on_conflict<T, F: Future<Output = Result<T>>>(
    mut transaction: impl FnMut() -> F,
) -> Result<T> {
    for earlier in 0..CONFLICT_LIMIT {
        match transaction().await {
            Err(error) if is_contention(&error) || error.lost_race() => {
                tokio::time::sleep(with_jitter(pause_after_conflict(earlier))).await;
            }
            ended => return ended,
        }
    }
    transaction().await
}

pub(crate) fn pause_after_conflict(earlier: u32) -> Duration {
    Duration::from_millis((1 << earlier.min(10)).min(1000))
}

/// Two transactions that paused equally long would meet again.
pub(crate) fn with_jitter(pause: Duration) -> Duration {
    pause.mul_f32(0.5 + fastrand::f32())
}
