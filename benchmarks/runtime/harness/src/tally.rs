//! Counts the messages that this process has handled, in constant memory.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub(crate) const POLL: Duration = Duration::from_millis(2);
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

static COUNT: AtomicI64 = AtomicI64::new(0);
/// The sum of the ids' hashes, so that a repeat cannot hide a loss.
static SUM: AtomicU64 = AtomicU64::new(0);

pub fn record(id: i64) {
    SUM.fetch_add(hash(id), Relaxed);
    COUNT.fetch_add(1, Relaxed);
}

/// Waits until `count` messages are handled, for as long as there is progress.
pub(crate) async fn reach(count: i64) -> Result<()> {
    let mut seen = 0;
    let mut since = Instant::now();
    while seen < count {
        tokio::time::sleep(POLL).await;
        let handled = COUNT.load(Relaxed);
        if handled > seen {
            (seen, since) = (handled, Instant::now());
        }
        ensure!(since.elapsed() < PATIENCE, "stalled at {seen} of {count} messages");
    }
    Ok(())
}

/// Fails unless each id below `count` was recorded once.
pub fn check(count: i64) -> Result<()> {
    let handled = COUNT.load(Relaxed);
    ensure!(handled == count, "{handled} messages were handled, and not {count}");
    let sum = (0..count).map(hash).fold(0, u64::wrapping_add);
    ensure!(SUM.load(Relaxed) == sum, "some messages were handled twice, and others never");
    Ok(())
}

fn hash(id: i64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}
