//! Reports the chains that overrun: hooks, which have no timeout, and steps that block their threads.

use std::sync::Arc;
use std::time::Duration;

use crate::attempt::Runner;

const PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct Watchdog(pub(crate) Arc<Runner>);

impl Watchdog {
    pub(crate) async fn run(self) {
        loop {
            tokio::time::sleep(PERIOD).await;
            self.0.in_flight.report_overruns();
        }
    }
}
