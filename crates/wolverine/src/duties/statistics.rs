//! Keeps the database's query plans fit for a backlog that grows.

use std::sync::Arc;
use std::time::Duration;

use super::every;
use crate::store::{Store, deadline};

const PERIOD: Duration = Duration::from_secs(1);

const LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct StatisticsRefresher(pub(crate) Arc<Store>);

impl StatisticsRefresher {
    pub(crate) async fn run(self) {
        let refresh = || async { deadline::with(LIMIT, self.0.read().await?.replan()).await };
        every(PERIOD, "refresh the store's statistics", refresh).await;
    }
}
