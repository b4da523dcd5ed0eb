//! Keeps this node's appends right for the inline projections of the other versions of the app.
//!
//! A node that starts beside one with other inline projections waits until that node has
//! acknowledged it. By then each append that has not ended takes the new node into account.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::Projections;
use crate::base::Error;
use crate::base::error::report;
use crate::state::{MISSED_PAGE, OtherVersions, StateStore};
use crate::store::{Address, Checkpoint, Mode, Node, PEER_POLL, Peer, deadline, retry_on_conflict};

pub(crate) struct VersionWatcher {
    node: Arc<Node>,
    state: Arc<StateStore>,
    /// The ids of the nodes that have been taken into account, and this node's epoch at that time.
    seen: Option<(Vec<String>, u64)>,
    /// Those of them that have other inline projections.
    differing: Vec<Peer>,
    /// The inline projections that this version lacks, as of the last update that succeeded.
    lacking: BTreeSet<String>,
}

impl VersionWatcher {
    pub(crate) fn new(node: Arc<Node>, state: Arc<StateStore>) -> Self {
        Self { node, state, seen: None, differing: Vec::new(), lacking: BTreeSet::new() }
    }

    /// Returns once the other versions have acknowledged this node, or have died.
    pub(crate) async fn introduce(&mut self) -> Result<(), Error> {
        let mut tell_at = Instant::now() + 10 * PEER_POLL;
        'waiting: loop {
            self.node.refresh_peers().await?;
            self.update().await?;
            for peer in &self.differing {
                if !self.node.is_acknowledged_by(peer).await? {
                    if tell_at <= Instant::now() {
                        tell_at += 50 * PEER_POLL;
                        tracing::warn!(
                            node = peer.id,
                            "the start waits for a node with other inline projections to answer, or for its lease to end"
                        );
                    }
                    sleep(PEER_POLL).await;
                    continue 'waiting;
                }
            }
            return Ok(());
        }
    }

    /// Applies what the inline projections missed while this version was not running.
    pub(crate) async fn catch_up(&mut self, projections: &Projections) -> Result<(), Error> {
        projections.take_up_set_aside().await?;
        // Beside a version that goes on appending, there may be no end.
        let enough = if self.differing.is_empty() { 1 } else { MISSED_PAGE };
        while projections.mend().await? >= enough {
            self.update().await?;
        }
        Ok(())
    }

    pub(crate) async fn run(mut self, projections: Projections) {
        loop {
            let start = Instant::now();
            if let Err(error) = deadline::with(deadline::PATIENT, self.step(&projections)).await {
                tracing::error!(error = report(&error), "cannot keep the inline projections whole");
                sleep(10 * PEER_POLL).await;
            }
            // A step can be a whole rebuild, which must leave the store time for other work.
            sleep(PEER_POLL.max(start.elapsed())).await;
        }
    }

    async fn step(&mut self, projections: &Projections) -> Result<(), Error> {
        let mut mended = MISSED_PAGE;
        while mended == MISSED_PAGE {
            self.update().await?;
            if !self.current().may_have_missed {
                return Ok(());
            }
            mended = projections.mend().await?;
        }
        let current = self.current();
        if mended == 0 && !self.is_lacked() {
            self.switch_to(OtherVersions { may_have_missed: false, ..current }).await;
        }
        Ok(())
    }

    /// Takes the nodes that have come or gone into account.
    async fn update(&mut self) -> Result<(), Error> {
        let peers = self.node.peers.borrow().clone();
        let now = (peers.iter().map(|peer| peer.id.clone()).collect(), self.node.epoch());
        if self.seen.as_ref() == Some(&now) {
            return Ok(());
        }
        let own = &self.node.version.inline;
        self.differing = peers
            .into_iter()
            .filter(|peer| peer.version.as_ref().is_some_and(|version| version.inline != *own))
            .collect();
        let earlier = self.current();
        let lacking = self.lacking().await?;
        let new: Vec<_> = lacking.difference(&self.lacking).cloned().collect();
        let was_taken_for_dead = self.seen.as_ref().is_some_and(|(_, epoch)| *epoch != now.1);
        let may_have_missed = earlier.may_have_missed
            || self.is_lacked()
            || self.seen.is_none()
            || was_taken_for_dead;
        self.switch_to(OtherVersions {
            lacking: lacking.clone(),
            may_have_missed: may_have_missed && !own.is_empty(),
        })
        .await;

        for projection in new {
            let name = Address::name_in(&projection);
            if !self.state.catalog.retired.contains(&name) {
                tracing::info!(
                    projection = name,
                    "this version lacks an inline projection, and records what that misses; if it is gone for good, list it under `retired`"
                );
            }
            // If it is built already, this node was taken for dead, and may have appended since.
            if self.seen.is_some() {
                retry_on_conflict(|| self.forget(&projection)).await?;
            }
        }
        if !self.differing.is_empty() {
            retry_on_conflict(|| self.node.acknowledge(&self.differing)).await?;
        }
        self.seen = Some(now);
        self.lacking = lacking;
        Ok(())
    }

    /// The inline projections of the store and of the other nodes that this version does not have.
    async fn lacking(&self) -> Result<BTreeSet<String>, Error> {
        let versions = self.differing.iter().filter_map(|peer| peer.version.as_ref());
        let mut all: BTreeSet<_> =
            versions.flat_map(|version| version.inline.iter().cloned()).collect();
        let stored = self.node.store.read().await?.inline_projections().await?;
        let own = &self.node.version;
        for kind in stored
            .into_iter()
            .filter(|kind| !own.inline.contains(kind) && !own.background.contains(kind))
        {
            let name = Address::name_in(&kind);
            if self.state.catalog.retired.contains(&name) && !all.contains(&kind) {
                retry_on_conflict(|| self.forget(&kind)).await?;
            } else {
                all.insert(kind);
            }
        }
        Ok(&all - &own.inline)
    }

    /// Has a projection rebuilt by the next version that has it.
    async fn forget(&self, kind: &str) -> Result<(), Error> {
        let mut write = self.node.store.write().await?;
        write.lock_checkpoint(kind).await?;
        if write.checkpoint(kind).await?.mode == Mode::Inline {
            write.set_checkpoint(kind, Checkpoint::default()).await?;
        }
        write.commit().await
    }

    /// Returns once no attempt that has appended under the earlier value is left.
    async fn switch_to(&self, new: OtherVersions) {
        let earlier = std::mem::replace(&mut *self.state.other_versions.lock(), new.into());
        while Arc::strong_count(&earlier) > 1 {
            sleep(PEER_POLL / 10).await;
        }
    }

    fn current(&self) -> OtherVersions {
        OtherVersions::clone(&self.state.other_versions.lock())
    }

    /// Whether some node lacks one of this version's inline projections.
    fn is_lacked(&self) -> bool {
        let mut versions = self.differing.iter().filter_map(|peer| peer.version.as_ref());
        versions.any(|version| !self.node.version.inline.is_subset(&version.inline))
    }
}
