//! Removes the keys of handled messages once they have expired.

use std::sync::Arc;
use std::time::Duration;

use super::every;
use crate::attempt::Runner;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(60);

pub(crate) struct KeyExpiry(pub(crate) Arc<Runner>);

impl KeyExpiry {
    /// It runs in an app without `dedupe_by` too, since an earlier version may have left keys.
    pub(crate) async fn run(self) {
        let lifetimes = self.0.registry.queues.iter().map(|queue| queue.dedupe_for_ms);
        let shortest = lifetimes.min().map_or(LONGEST_PERIOD, Duration::from_millis);
        let period = shortest.clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        every(period, "remove expired keys", || self.0.remove_expired_keys()).await;
    }
}
