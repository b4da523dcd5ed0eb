//! Lets a busy node that is alone hold all lanes of a queue at once.
//!
//! To take a lane costs an `invoke` a transaction. So such a node takes one lane that stands for all,
//! and gives it up when it is no longer busy or another node comes. It commits that lane and then looks
//! for other nodes, and a new node commits its row and then looks for that lane. So one sees the other.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::Error;
use crate::store::{Holder, LaneLease, Node, Tables};

/// No key has a control character.
const ALL: &str = "\u{2}all";
/// A node is busy if a queue gets this many `invoke`s in one [`WINDOW`].
const BUSY: u32 = 20;
const WINDOW: Duration = Duration::from_secs(1);
/// A commit confirms a lane by a write, so each running `invoke` borrows one of this many stand-ins.
const STAND_INS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Free,
    /// The lane has been committed, and the look for other nodes is to come.
    Taken,
    Held,
    /// The lane may be in the store, and is to be released.
    Leaving,
}

pub(super) struct WholeQueue {
    node: Arc<Node>,
    queue: &'static str,
    state: State,
    /// The state that the current round's commit leads to.
    next: Option<State>,
    stand_ins: Vec<LaneLease>,
    /// The epoch in which this node has found that no other holds the queue.
    open_in: Option<u64>,
    invokes: u32,
    window: Instant,
    was_busy: bool,
}

impl WholeQueue {
    pub(super) fn new(node: Arc<Node>, queue: &'static str) -> Self {
        Self {
            node,
            queue,
            state: State::Free,
            next: None,
            stand_ins: Vec::new(),
            open_in: None,
            invokes: 0,
            window: Instant::now(),
            was_busy: false,
        }
    }

    /// Whether this node may take lanes.
    pub(super) fn is_open(&self) -> bool {
        self.open_in == Some(self.node.epoch())
    }

    pub(super) fn is_held(&self) -> bool {
        self.state == State::Held && self.is_open()
    }

    /// Counts an `invoke`, and returns its lease if it needs no lane of its own.
    pub(super) fn admit(&mut self) -> Option<LaneLease> {
        self.invokes += 1;
        let is_free = |lease: &&LaneLease| Arc::strong_count(&lease.token) == 1;
        if self.is_held() { self.stand_ins.iter().find(is_free).cloned() } else { None }
    }

    /// Starts a round, and returns whether that has something to do.
    pub(super) fn plan(&mut self) -> bool {
        self.next = None;
        if self.window.elapsed() >= WINDOW {
            self.was_busy = std::mem::take(&mut self.invokes) >= BUSY;
            self.window = Instant::now();
        }
        if self.state != State::Free && !(self.is_wanted() && self.is_open()) {
            self.state = State::Leaving;
        }
        self.state == State::Taken || self.must_write()
    }

    pub(super) async fn look(&mut self, read: &mut dyn Tables) -> Result<(), Error> {
        let epoch = self.node.epoch();
        if !self.is_open()
            && read.closed_lanes(self.queue, &[ALL.into()], &self.node.id).await?.is_empty()
        {
            self.open_in = Some(epoch);
            if self.state != State::Free {
                self.state = State::Leaving;
            }
        }
        if self.state == State::Taken {
            let is_alone = read.other_nodes(&self.node.id).await?.is_empty();
            self.state = if is_alone { State::Held } else { State::Leaving };
        }
        Ok(())
    }

    pub(super) fn must_write(&self) -> bool {
        self.is_open() && (self.is_leaving() || (self.state == State::Free && self.is_wanted()))
    }

    /// If so, the round must take the lanes that are in use.
    pub(super) fn is_leaving(&self) -> bool {
        self.state == State::Leaving
    }

    pub(super) async fn write(&mut self, write: &mut dyn Tables, token: &str) -> Result<(), Error> {
        let node = &self.node.id;
        if self.is_leaving() {
            write.release_lanes(self.queue, &[ALL.into()], node).await?;
            self.next = Some(State::Free);
        } else if self.must_write() {
            self.state = State::Leaving;
            let mut lanes: Vec<_> =
                (0..STAND_INS).map(|number| format!("\u{2}{node} {number}")).collect();
            lanes.push(ALL.into());
            write.take_lanes(self.queue, &lanes, Holder { node, token }).await?;
            self.stand_ins = write.leases(self.queue, &lanes[..STAND_INS], node).await?;
            self.next = Some(State::Taken);
        }
        Ok(())
    }

    pub(super) fn note_commit(&mut self) {
        self.state = self.next.take().unwrap_or(self.state);
    }

    fn is_wanted(&self) -> bool {
        (self.was_busy || self.invokes >= BUSY) && !self.node.has_peers()
    }
}
