//! This process as one node of a store: its row in `wolverine_nodes`, and the lease on that row.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Result, Store, Tables, retry_on_conflict};
use crate::base::fresh_id;

/// How long a silent node keeps its work, where several share the store.
const LEASE: Duration = Duration::from_secs(15);
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(3);

pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) store: Arc<Store>,
    /// Whether other processes share the store.
    pub(crate) multi_node: bool,
    lease: Mutex<LeaseState>,
}

#[derive(Default)]
struct LeaseState {
    /// Rises whenever the node finds that it has been taken for dead, which voids its earlier claims.
    epoch: u64,
    renewals: Option<Renewals>,
    has_left: bool,
}

/// The latest run of renewals without a gap.
#[derive(Clone, Copy)]
struct Renewals {
    first: Instant,
    last: Instant,
}

impl Node {
    pub(crate) async fn join(store: Arc<Store>, multi_node: bool) -> Result<Self> {
        let node = Self { id: fresh_id(), store, multi_node, lease: Mutex::default() };
        retry_on_conflict(|| async {
            let mut write = node.store.write().await?;
            write.renew(&node.id, LEASE).await?;
            write.commit().await
        })
        .await?;
        Ok(node)
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.lease.lock().epoch
    }

    /// Whether the lease has been renewed lately, and for at least one heartbeat without a gap.
    pub(crate) fn is_steady(&self) -> bool {
        let renewals = self.lease.lock().renewals;
        renewals.is_some_and(|Renewals { first, last }| {
            last.elapsed() < 2 * HEARTBEAT && last - first >= HEARTBEAT
        })
    }

    pub(crate) async fn heartbeat(&self) -> Result<()> {
        let mut write = self.store.write_first().await?;
        if !self.lease.lock().has_left {
            self.renew(&mut *write).await?;
        }
        write.commit().await
    }

    /// Every claim includes this, so that no delivery is ever held by a node that has no row.
    pub(crate) async fn renew(&self, tables: &mut dyn Tables) -> Result<()> {
        let is_known = tables.renew(&self.id, LEASE).await?;
        let mut lease = self.lease.lock();
        let now = Instant::now();
        let unbroken = lease.renewals.filter(|renewals| renewals.last.elapsed() < 3 * HEARTBEAT);
        lease.renewals = Some(Renewals { first: unbroken.map_or(now, |run| run.first), last: now });
        if !is_known {
            lease.epoch += 1;
            tracing::error!(
                "another process took over this one's work; \
                 if they are meant to share the store, set `multi_node = true`"
            );
        }
        Ok(())
    }

    /// Frees all that this node holds.
    pub(crate) async fn leave(&self) -> Result<()> {
        self.lease.lock().has_left = true;
        retry_on_conflict(|| async {
            let mut write = self.store.write().await?;
            write.remove_node(&self.id, false).await?;
            write.free_work(&self.id, false).await?;
            write.commit().await
        })
        .await
    }
}
