//! Keeps this node's lease, recovers the work of dead nodes, and listens to the live ones.

use std::sync::Arc;

use tokio::time::sleep;

use super::every;
use crate::base::Error;
use crate::base::error::report;
use crate::queue::Queues;
use crate::store::{HEARTBEAT, Node, retry_on_conflict};

pub(crate) struct LeaseKeeper {
    pub(crate) node: Arc<Node>,
    pub(crate) queues: Arc<Queues>,
}

impl LeaseKeeper {
    /// A node that is alone need not wait for a lease to expire: any other node is an earlier run.
    pub(crate) async fn recover_earlier_runs(&self) -> Result<(), Error> {
        if self.node.multi_node { Ok(()) } else { self.take_over(false).await }
    }

    /// Each duty has its own loop, so that one that waits for a lock does not hold up the heartbeat.
    pub(crate) async fn run(self) {
        if self.node.multi_node {
            let heartbeat = || retry_on_conflict(|| self.node.heartbeat());
            tokio::join!(
                every(HEARTBEAT, "renew this node's lease", heartbeat),
                every(HEARTBEAT, "take over from dead nodes", || self.recover_dead_nodes()),
                self.listen(),
            );
        }
    }

    /// Polling goes on meanwhile, so a notification that is missed only costs time.
    async fn listen(&self) {
        let heard = |node: &str| {
            if node != self.node.id {
                tracing::trace!(node, "woken by a notification");
                self.queues.poller.announce();
            }
        };
        while let Err(error) = self.node.store.backend().listen(&heard).await {
            tracing::warn!(error = report(&error), "cannot listen to the other nodes");
            sleep(HEARTBEAT).await;
        }
    }

    async fn recover_dead_nodes(&self) -> Result<(), Error> {
        // What kept this node from the store may have kept the others too, so they get time to renew.
        if self.node.is_steady() { self.take_over(true).await } else { Ok(()) }
    }

    async fn take_over(&self, only_if_expired: bool) -> Result<(), Error> {
        let store = &self.node.store;
        let others = store.read().await?.other_nodes(&self.node.id).await?;
        let mut all = Ok(());
        for (node, _) in others.iter().filter(|(_, expired)| *expired || !only_if_expired) {
            let taken = retry_on_conflict(|| async {
                // Its row is deleted first, so that a claim which it has under way cannot commit.
                let mut write = store.write().await?;
                if write.remove_node(node, only_if_expired).await? {
                    write.free_work(node, true).await?;
                    tracing::warn!(node, "taking over from a process that did not shut down");
                }
                write.commit().await
            });
            all = all.and(taken.await);
            self.queues.poller.announce_to_all();
        }
        all
    }
}
