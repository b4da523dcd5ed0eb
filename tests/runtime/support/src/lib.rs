//! What the tests of the runtime share.

mod host;
pub mod policy;
pub mod relay;
pub mod state;
mod suite;
mod trace;

use std::time::Duration;

pub use self::host::{Host, Starting, Writers};
pub use self::suite::SuiteApp;
pub use self::trace::Trace;

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks again and again until the answer is yes. `what` names it if it never is.
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut has_happened: impl FnMut() -> F) {
    let asking = async {
        while !has_happened().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(tokio::time::timeout(PATIENCE, asking).await.is_ok(), "this never happened: {what}");
}
