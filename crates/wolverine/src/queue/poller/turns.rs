//! The `invoke`s on a durable queue, which must not overtake the stored deliveries of their lanes.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::Error;
use crate::base::error::Kind;
use crate::queue::Turn;
use crate::store::{Known, LaneLease, Tables};

struct WaitingTurn {
    turn: Turn,
    /// The id of the last delivery that was there before it.
    last_ahead: i64,
    /// Whether all of those have been claimed.
    is_clear: bool,
    /// Whether this node has had the lane since `last_ahead` was read.
    has_lane: bool,
    /// Whether another node had the lane at the last try.
    was_refused: bool,
    /// Whether one of those deliveries is for another version, which must get the lane.
    is_blocked: bool,
    /// Whether another node has wished for the lane first.
    gives_way: bool,
    since: Instant,
}

impl WaitingTurn {
    fn start_over(&mut self) {
        self.last_ahead = i64::MAX;
        self.is_clear = false;
    }

    fn needs_lane(&self) -> bool {
        self.turn.lease.is_none() && !self.is_blocked && !self.gives_way
    }
}

#[derive(Default)]
pub(super) struct WaitingTurns(Vec<WaitingTurn>);

impl WaitingTurns {
    pub(super) fn push(&mut self, turn: Turn) {
        self.0.push(WaitingTurn {
            turn,
            last_ahead: i64::MAX,
            is_clear: false,
            has_lane: false,
            was_refused: false,
            is_blocked: false,
            gives_way: false,
            since: Instant::now(),
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lanes that this node has to take for them.
    pub(super) fn lanes(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|waiting| waiting.needs_lane()).map(|waiting| &*waiting.turn.lane)
    }

    /// Forgets what a round had concluded before it was rolled back.
    pub(super) fn start_over(&mut self) {
        for waiting in &mut self.0 {
            waiting.start_over();
            waiting.has_lane = false;
        }
    }

    pub(super) fn refused_lanes(&self) -> BTreeSet<String> {
        let refused = self.0.iter().filter(|waiting| waiting.needs_lane() && !waiting.has_lane);
        refused.map(|waiting| waiting.turn.lane.to_string()).collect()
    }

    /// Holds back those that have yet to get one of the `wished` lanes. Returns the lanes whose
    /// deliveries can be held back too, since no `invoke` that has the lane is behind them.
    pub(super) fn give_way_on(&mut self, wished: &[String]) -> Vec<String> {
        let mut unused = wished.to_vec();
        for waiting in &mut self.0 {
            let is_its_lane = |lane: &String| **lane == *waiting.turn.lane;
            if waiting.has_lane {
                unused.retain(|lane| !is_its_lane(lane));
            }
            waiting.gives_way = !waiting.has_lane && wished.iter().any(is_its_lane);
            waiting.was_refused |= waiting.gives_way;
        }
        unused
    }

    /// This node no longer holds the whole queue, so each needs its own lane.
    pub(super) fn drop_leases(&mut self) {
        self.0.iter_mut().for_each(|waiting| waiting.turn.lease = None);
    }

    pub(super) fn refuse_all(&mut self, error: &str) {
        for waiting in self.0.drain(..) {
            waiting.turn.grant.send(Err(Kind::Store(error.into()).into())).ok();
        }
    }

    /// Another node's message may be retried for long, and a version that knows a delivery may never come.
    pub(super) fn refuse_starved(&mut self, limit: Duration) {
        let is_starved = |waiting: &mut WaitingTurn| {
            (waiting.was_refused || waiting.is_blocked) && waiting.since.elapsed() > limit
        };
        for waiting in self.0.extract_if(.., is_starved) {
            let why = if waiting.is_blocked {
                Kind::BlockedByUnknown
            } else {
                Kind::HeldElsewhere(limit)
            };
            waiting.turn.grant.send(Err(why.into())).ok();
        }
    }

    /// Until this node has a lane, another node can hand rows of it back, so the check starts again.
    pub(super) fn note_leases(&mut self, leases: &[LaneLease]) {
        for waiting in self.0.iter_mut().filter(|waiting| waiting.needs_lane() && !waiting.has_lane)
        {
            waiting.has_lane = leases.iter().any(|lease| *lease.lane == *waiting.turn.lane);
            waiting.was_refused = !waiting.has_lane;
            waiting.start_over();
        }
    }

    /// Finds those that have no unclaimed delivery ahead of them any more. With `known`, it also
    /// finds those that have an unknown one.
    pub(super) async fn check(
        &mut self,
        tables: &mut dyn Tables,
        queue: &str,
        known: Option<Known<'_>>,
    ) -> Result<(), Error> {
        for waiting in self.0.iter_mut().filter(|waiting| !waiting.is_clear) {
            let lane = (queue, &*waiting.turn.lane);
            let last = tables.last_ready(lane, waiting.last_ahead, None).await?;
            waiting.last_ahead = last.unwrap_or(waiting.last_ahead);
            waiting.is_clear = last.is_none();
            waiting.is_blocked = last.is_some()
                && known.is_some()
                && tables.last_ready(lane, waiting.last_ahead, known).await?.is_some();
            waiting.has_lane &= !waiting.is_blocked;
        }
        Ok(())
    }

    /// Takes those that can join the schedule. One that has no lease yet needs one of `leases`.
    pub(super) fn take_clear(&mut self, leases: &[LaneLease]) -> Vec<Turn> {
        let lease_of = |turn: &Turn| {
            turn.lease
                .as_ref()
                .or_else(|| leases.iter().find(|lease| *lease.lane == *turn.lane))
                .cloned()
        };
        // One that cannot go keeps the later ones of its lane waiting.
        let mut held_up = HashSet::new();
        let is_ready = |waiting: &mut WaitingTurn| {
            let is_ready = waiting.is_clear
                && !waiting.gives_way
                && lease_of(&waiting.turn).is_some()
                && !held_up.contains(&waiting.turn.lane);
            if !is_ready {
                held_up.insert(waiting.turn.lane.clone());
            }
            is_ready
        };
        let ready = self.0.extract_if(.., is_ready).map(|waiting| waiting.turn);
        ready.map(|turn| Turn { lease: lease_of(&turn), ..turn }).collect()
    }
}
