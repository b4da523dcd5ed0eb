//! Makes nodes take turns on a busy lane.
//!
//! A node keeps a lane while it has work for it, which could be for ever. So a node whose `invoke`
//! has been refused the lane stores a wish for it. The others then start nothing new on that lane, until
//! the wish is gone. A wish is a lane of a queue that has no messages, so it ends with its node.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::Error;
use crate::store::{Holder, Node, Tables};

pub(super) struct Wishes {
    node: Arc<Node>,
    queue: String,
    /// This node's wishes that may be in the store.
    own: BTreeSet<String>,
    /// What `own` is once the current round has committed.
    next: BTreeSet<String>,
    /// The lanes that other nodes wished for at the last look.
    pub(super) of_others: Vec<String>,
    should_look: bool,
}

impl Wishes {
    pub(super) fn new(node: Arc<Node>, queue: &str) -> Self {
        Self {
            node,
            // No real queue's name has this character.
            queue: format!("{queue}?"),
            own: BTreeSet::new(),
            next: BTreeSet::new(),
            of_others: Vec::new(),
            should_look: false,
        }
    }

    /// Starts a round, and returns whether that has to look.
    pub(super) fn plan(&mut self, is_poll: bool) -> bool {
        self.should_look = is_poll && (self.node.has_peers() || !self.of_others.is_empty());
        self.should_look
    }

    pub(super) async fn look(&mut self, read: &mut dyn Tables) -> Result<(), Error> {
        if self.should_look {
            self.of_others = read.held_elsewhere(&self.queue, &self.node.id).await?;
        }
        Ok(())
    }

    pub(super) fn differ_from(&self, wanted: &BTreeSet<String>) -> bool {
        self.own != *wanted
    }

    pub(super) async fn write(
        &mut self,
        write: &mut dyn Tables,
        wanted: BTreeSet<String>,
        token: &str,
    ) -> Result<(), Error> {
        let node = &self.node.id;
        let over: Vec<_> = self.own.difference(&wanted).cloned().collect();
        self.own.extend(wanted.iter().cloned());
        if !wanted.is_empty() {
            let lanes = Vec::from_iter(wanted.iter().cloned());
            write.take_lanes(&self.queue, &lanes, Holder { node, token }).await?;
        }
        if !over.is_empty() {
            write.release_lanes(&self.queue, &over, node).await?;
        }
        self.next = wanted;
        Ok(())
    }

    pub(super) fn note_commit(&mut self) {
        self.own = std::mem::take(&mut self.next);
    }
}
