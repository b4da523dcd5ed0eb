//! Keeps this node's lease, watches the other nodes, and recovers the work of the dead ones.

use std::sync::Arc;

use tokio::time::sleep;

use super::every;
use crate::base::Error;
use crate::base::error::{Kind, report};
use crate::queue::Queues;
use crate::store::{HEARTBEAT, LeaseWatch, Node, PEER_POLL, Peer, deadline, retry_on_conflict};

#[derive(Clone)]
pub(crate) struct LeaseKeeper {
    pub(crate) node: Arc<Node>,
    pub(crate) queues: Arc<Queues>,
}

impl LeaseKeeper {
    /// Fails if a node that this version cannot run beside is alive. If one is silent, it waits for
    /// that node's lease to run out.
    pub(crate) async fn check_versions(&self) -> Result<(), Error> {
        let mut leases = LeaseWatch::default();
        loop {
            let mut must_wait = false;
            for peer in self.node.refresh_peers().await? {
                let refusal = match &peer.version {
                    Some(version) => {
                        self.node.version.conflict_with(version).map(Kind::OtherVersion)
                    }
                    None => Some(Kind::OldFormatInUse),
                };
                if self.node.is_proven_dead(&peer)
                    || (refusal.is_some() && peer.lease_left.is_zero())
                {
                    self.take_over(&peer).await?;
                    must_wait = true;
                } else if let Some(refusal) = refusal {
                    if leases.has_renewed(&peer.id, peer.lease_left) {
                        return Err(refusal.into());
                    }
                    must_wait = true;
                    sleep(PEER_POLL).await;
                }
            }
            if !must_wait {
                return Ok(());
            }
        }
    }

    /// Each duty has its own loop, so that one that waits for a lock does not hold up the heartbeat.
    pub(crate) async fn run(self) {
        let heartbeat =
            || deadline::with(deadline::PROMPT, retry_on_conflict(|| self.node.heartbeat()));
        tokio::join!(
            every(HEARTBEAT, "renew this node's lease", heartbeat),
            every(PEER_POLL, "look for other nodes", || async {
                deadline::with(deadline::PROMPT, self.node.refresh_peers()).await.map(drop)
            }),
            every(PEER_POLL, "take over from dead nodes", || self.recover_dead_nodes()),
            self.listen(),
        );
    }

    /// Polling goes on meanwhile, so a notification that is missed only costs time.
    async fn listen(&self) {
        let heard = |node: &str| {
            if node != self.node.id {
                tracing::trace!(node, "woken by a notification");
                self.queues.poller.announce();
                self.node.heard.notify_one();
            }
        };
        // A node that has always been alone needs no connection for this.
        self.node.peers.subscribe().wait_for(|peers| !peers.is_empty()).await.map(drop).ok();
        while let Err(error) = self.node.store.backend().listen(&heard).await {
            tracing::warn!(error = report(&error), "cannot listen to the other nodes");
            sleep(HEARTBEAT).await;
        }
    }

    async fn recover_dead_nodes(&self) -> Result<(), Error> {
        let peers = self.node.peers.borrow().clone();
        let mut all = Ok(());
        for peer in &peers {
            // What kept this node from the store may have kept the others too, so they get time to renew.
            if self.node.is_proven_dead(peer)
                || (peer.lease_left.is_zero() && self.node.is_steady())
            {
                all = all.and(self.take_over(peer).await);
            }
        }
        all
    }

    async fn take_over(&self, peer: &Peer) -> Result<(), Error> {
        self.node.take_over(peer).await?;
        self.queues.poller.announce_freed_work();
        Ok(())
    }
}
