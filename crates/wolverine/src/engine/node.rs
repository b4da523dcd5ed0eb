//! This process as one node of a store: joining it, staying alive in it, and leaving it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Engine, Life};
use crate::Error;
use crate::error::{Kind, report};
use crate::store::{FORMAT, Tables};

/// How long a silent node keeps its work, where several share the store.
const LEASE: Duration = Duration::from_secs(15);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// How often to look for rows that another version of the app has written.
const SWEEP: Duration = Duration::from_secs(60);

/// How this node has fared in the store.
#[derive(Default)]
pub(super) struct Standing {
    /// Counts the times that the store did not know the node. Each voids all its earlier claims.
    tenure: u64,
    /// When it last renewed its lease, and since when it has done so without a gap.
    renewed: Option<(Instant, Instant)>,
}

impl Engine {
    pub(super) fn tenure(&self) -> u64 {
        self.standing.lock().tenure
    }

    pub(super) async fn join(&self) -> Result<(), Error> {
        let mut write = self.gate()?.write().await?;
        match write.format().await? {
            None => write.create(FORMAT).await?,
            Some(found) if found > FORMAT => {
                return Err(Kind::NewerFormat { found, known: FORMAT }.into());
            }
            Some(_) => {}
        }
        write.renew(&self.node, LEASE).await?;
        for (node, expired) in write.other_nodes(&self.node).await? {
            // A node that is alone need not wait for a lease: any other is an earlier run.
            if expired || !self.registry.multi_node {
                tracing::warn!(node, "taking over from a process that did not shut down");
                write.remove_node(&node, true).await?;
            }
        }
        write.commit().await
    }

    pub(super) async fn keep_alive(self: Arc<Self>) {
        let mut swept = Instant::now();
        loop {
            tokio::select! {
                () = sleep(HEARTBEAT) => {}
                () = self.reaches(Life::Stopped) => return,
            }
            let sweep = swept.elapsed() >= SWEEP;
            let mut result = if self.registry.multi_node { self.beat().await } else { Ok(()) };
            if sweep && self.life() == Life::Running {
                swept = Instant::now();
                result = result.and(self.sweep().await);
            }
            if let Err(error) = result {
                tracing::error!(error = report(&error), "cannot keep this node alive in the store");
            }
        }
    }

    async fn beat(&self) -> Result<(), Error> {
        let mut write = self.gate()?.write_first().await?;
        if self.life() == Life::Stopped {
            return Ok(());
        }
        self.renew(&mut *write).await?;
        // What kept this node from the store may have kept the others too. They get time to renew.
        if self.standing.lock().renewed.is_none_or(|(_, since)| since.elapsed() < 2 * HEARTBEAT) {
            return write.commit().await;
        }
        for (node, _) in write.other_nodes(&self.node).await?.iter().filter(|(_, expired)| *expired)
        {
            tracing::warn!(node, "taking over from a node whose lease has run out");
            write.remove_node(node, true).await?;
        }
        write.commit().await
    }

    /// Every claim goes with this, so that no row is ever held by a node that nobody would reap.
    pub(super) async fn renew(&self, tables: &mut dyn Tables) -> Result<(), Error> {
        let is_known = tables.renew(&self.node, LEASE).await?;
        let (mut standing, now) = (self.standing.lock(), Instant::now());
        let unbroken = standing.renewed.filter(|(last, _)| last.elapsed() < 3 * HEARTBEAT);
        standing.renewed = Some((now, unbroken.map_or(now, |(_, since)| since)));
        if !is_known {
            standing.tenure += 1;
            tracing::error!(
                "another process took over this one's work; \
                 if they are meant to share the store, set `multi_node = true`"
            );
        }
        Ok(())
    }

    pub(super) async fn leave(&self) -> Result<(), Error> {
        let Some(store) = &self.store else { return Ok(()) };
        let mut write = store.write().await?;
        write.remove_node(&self.node, false).await?;
        write.commit().await
    }
}
