//! Keeps stored deliveries where this version of the app looks for them.
//!
//! A new version may have renamed a message, moved it to another queue or changed its partition
//! key. Its rows are rerouted. Rows that nothing takes any more are kept, and reported.

use std::sync::Arc;
use std::time::Duration;

use super::every;
use crate::base::Error;
use crate::message::{Registry, RoutingKey};
use crate::store::{Store, UnclaimedRow, retry_on_conflict};

const PERIOD: Duration = Duration::from_secs(60);
const PAGE: usize = 500;

/// Stored messages of one name that this version of the app does not take.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownMessages {
    /// The name that they are stored under.
    pub name: String,
    /// The queue that they were put on.
    pub queue: String,
    /// How many there are.
    pub count: u64,
}

#[derive(Clone)]
pub(crate) struct Sweeper {
    pub(crate) store: Arc<Store>,
    pub(crate) registry: Arc<Registry>,
}

impl Sweeper {
    pub(crate) async fn run(self) {
        every(PERIOD, "look for rows of other versions", || self.sweep()).await;
    }

    pub(crate) async fn sweep(&self) -> Result<(), Error> {
        for (routing, count) in self.misrouted().await? {
            let Some(chain) = self.registry.chain_for(&routing) else {
                tracing::warn!(
                    name = routing.name,
                    kind = routing.chain,
                    queue = routing.queue,
                    count,
                    "the store holds messages that no durable queue of this app takes; they are kept",
                );
                continue;
            };
            let mut after = (chain.routing != routing).then_some(0);
            while let Some(id) = after {
                after = retry_on_conflict(|| self.reroute_page(&routing, id)).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn unknown_messages(&self) -> Result<Vec<UnknownMessages>, Error> {
        let mut unknown = self.misrouted().await?;
        unknown.retain(|(routing, _)| self.registry.chain_for(routing).is_none());
        let summary =
            |(RoutingKey { name, queue, .. }, count)| UnknownMessages { name, queue, count };
        Ok(unknown.into_iter().map(summary).collect())
    }

    /// The routing keys in the store that may not be this version's, each with its count.
    async fn misrouted(&self) -> Result<Vec<(RoutingKey, u64)>, Error> {
        let durable = self.registry.chains().filter(|chain| self.registry.is_durable(chain));
        let usual: Vec<_> = durable.map(|chain| chain.routing.with_queue()).collect();
        self.store.read().await?.count_by_routing(&usual).await
    }

    /// Returns the last id of the page, unless the page was empty.
    async fn reroute_page(&self, routing: &RoutingKey, after: i64) -> Result<Option<i64>, Error> {
        let mut write = self.store.write().await?;
        let page = write.routed_as(routing, after, PAGE).await?;
        for UnclaimedRow { id, body } in &page {
            let (routing, lane) = self.registry.reroute(routing, body);
            write.reroute(*id, &routing, lane.as_deref()).await?;
        }
        write.commit().await?;
        Ok(page.last().map(|row| row.id))
    }
}
