//! Shows the counters from zero, and measures how many messages wait on each queue, if there is a recorder.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use metrics::gauge;
use tokio::time::{Instant, sleep};

use crate::attempt::{IfRecorded, Monitor};
use crate::base::error::report;
use crate::base::{AppState, Error};
use crate::queue::Queues;
use crate::store::deadline;

const DEPTH: &str = "wolverine_queue_depth";
const DEPTH_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct MetricsReporter {
    pub(crate) queues: Arc<Queues>,
    /// Those of the endpoints and the projections.
    pub(crate) others: Vec<Monitor>,
}

impl MetricsReporter {
    pub(crate) fn announce(&self) {
        self.queues.runner.monitors().chain(&self.others).for_each(Monitor::announce);
    }

    pub(crate) async fn run(self) {
        loop {
            let start = Instant::now();
            if let Err(error) = deadline::with(deadline::PATIENT, self.measure_depths()).await {
                tracing::warn!(error = report(&error), "cannot measure the queues");
            }
            // Counting reads the whole backlog, so it gets a twentieth of the store's time at most.
            tokio::select! {
                () = sleep(DEPTH_INTERVAL.max(start.elapsed() * 20)) => {}
                () = self.queues.lifecycle().reaches(AppState::Closing) => return,
            }
        }
    }

    async fn measure_depths(&self) -> Result<(), Error> {
        let is_recorded = {
            let seen = Cell::new(false);
            gauge!(DEPTH, "queue" => "default").increment(IfRecorded(|| {
                seen.set(true);
                0.0
            }));
            seen.get()
        };
        if !is_recorded {
            return Ok(());
        }
        // For a recorder that has been installed after the start.
        self.announce();
        let stored = match &self.queues.node {
            Some(node) => node.store.read().await?.depths().await?,
            None => Vec::new(),
        };
        for (index, settings) in self.queues.registry().queues.iter().enumerate() {
            let own = stored.iter().filter(|(name, _)| name == settings.name);
            let depth = own.map(|(_, count)| count).sum::<u64>() + self.queues.depth(index) as u64;
            gauge!(DEPTH, "queue" => settings.name).set(depth as f64);
        }
        Ok(())
    }
}
