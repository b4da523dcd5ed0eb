//! This process as one node of a store: joining it, staying alive in it, and leaving it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Engine, Life};
use crate::Error;
use crate::error::{Kind, report};
use crate::store::{FORMAT, Tables, despite_conflicts};

/// How long a silent node keeps its work, where several share the store.
const LEASE: Duration = Duration::from_secs(15);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// How often to look for rows that another version of the app has written.
const SWEEP: Duration = Duration::from_secs(60);
const REPLAN: Duration = Duration::from_secs(1);

/// How this node has fared in the store.
#[derive(Default)]
pub(super) struct Standing {
    /// Counts the times that the store did not know the node. Each voids all its earlier claims.
    tenure: u64,
    /// When it last renewed its lease, and since when it has done so without a gap.
    renewed: Option<(Instant, Instant)>,
    has_left: bool,
}

impl Engine {
    pub(super) fn tenure(&self) -> u64 {
        self.standing.lock().tenure
    }

    pub(super) async fn join(&self) -> Result<(), Error> {
        despite_conflicts(|| self.prepare_tables()).await?;
        despite_conflicts(|| async {
            let mut write = self.gate()?.write().await?;
            write.renew(&self.node, LEASE).await?;
            write.commit().await
        })
        .await?;
        // A node that is alone need not wait for a lease: any other is an earlier run.
        if self.registry.multi_node { Ok(()) } else { self.take_over(false).await }
    }

    async fn prepare_tables(&self) -> Result<(), Error> {
        let mut write = self.gate()?.write().await?;
        match write.format().await? {
            None => write.create().await?,
            Some(found) if found > FORMAT => {
                return Err(Kind::NewerFormat { found, known: FORMAT }.into());
            }
            Some(_) => {}
        }
        write.commit().await
    }

    /// The duties have a loop each, so that one that waits for a lock does not hold up the heartbeat.
    pub(super) async fn keep_alive(self: Arc<Self>) {
        let among_others = async {
            if self.registry.multi_node {
                tokio::join!(
                    self.every(HEARTBEAT, "renew this node's lease", || despite_conflicts(
                        || self.beat()
                    )),
                    self.every(HEARTBEAT, "take over from dead nodes", || self.reap()),
                    self.listen(),
                );
            }
        };
        let sweep = self.every(SWEEP, "look for rows of other versions", || self.sweep());
        let replan = self.every(REPLAN, "refresh the store's statistics", || async {
            self.gate()?.read().await?.replan().await
        });
        tokio::select! {
            _ = async { tokio::join!(among_others, sweep, replan) } => {}
            () = self.reaches(Life::Stopped) => {}
        }
    }

    async fn every<F: Future<Output = Result<(), Error>>>(
        &self,
        period: Duration,
        duty: &str,
        work: impl Fn() -> F,
    ) {
        loop {
            sleep(period).await;
            if let Err(error) = work().await {
                tracing::error!(error = report(&error), "cannot {duty}");
            }
        }
    }

    /// Polling goes on meanwhile, so a notification that is missed only costs time.
    async fn listen(&self) {
        let heard = |node: &str| {
            if node != self.node {
                tracing::trace!(node, "woken by a notification");
                self.feed.announce();
            }
        };
        let Some(gate) = &self.store else { return };
        while let Err(error) = gate.store().listen(&heard).await {
            tracing::warn!(error = report(&error), "cannot listen to the other nodes");
            sleep(HEARTBEAT).await;
        }
    }

    pub(super) async fn beat(&self) -> Result<(), Error> {
        let mut write = self.gate()?.write_first().await?;
        if !self.standing.lock().has_left {
            self.renew(&mut *write).await?;
        }
        write.commit().await
    }

    async fn reap(&self) -> Result<(), Error> {
        // What kept this node from the store may have kept the others too. They get time to renew.
        let renewed = self.standing.lock().renewed;
        let is_settled = renewed.is_some_and(|(last, since)| {
            last.elapsed() < 2 * HEARTBEAT && last - since >= HEARTBEAT
        });
        if is_settled { self.take_over(true).await } else { Ok(()) }
    }

    async fn take_over(&self, only_if_expired: bool) -> Result<(), Error> {
        let others = self.gate()?.read().await?.other_nodes(&self.node).await?;
        let mut all = Ok(());
        for (node, _) in others.iter().filter(|(_, expired)| *expired || !only_if_expired) {
            let taken = despite_conflicts(|| async {
                // The node goes first. A claim of its own that is under way then cannot commit.
                let mut write = self.gate()?.write().await?;
                if write.forget_node(node, only_if_expired).await? {
                    write.free_work(node, true).await?;
                    tracing::warn!(node, "taking over from a process that did not shut down");
                }
                write.commit().await
            });
            all = all.and(taken.await);
            self.feed.announce_to_all();
        }
        all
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
        self.standing.lock().has_left = true;
        despite_conflicts(|| async {
            let mut write = store.write().await?;
            write.forget_node(&self.node, false).await?;
            write.free_work(&self.node, false).await?;
            write.commit().await
        })
        .await
    }
}
