//! The `invoke`s on a durable queue, which must not overtake the stored deliveries of their lanes.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::Error;
use crate::base::error::Kind;
use crate::queue::Turn;
use crate::store::{LaneLease, Tables};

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
    since: Instant,
}

#[derive(Default)]
pub(super) struct WaitingTurns(Vec<WaitingTurn>);

impl WaitingTurns {
    pub(super) fn push(&mut self, turn: Turn) {
        let since = Instant::now();
        self.0.push(WaitingTurn {
            turn,
            last_ahead: i64::MAX,
            is_clear: false,
            has_lane: false,
            was_refused: false,
            since,
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|waiting| &*waiting.turn.lane)
    }

    /// Forgets what a round had concluded before it was rolled back.
    pub(super) fn start_over(&mut self) {
        for waiting in &mut self.0 {
            waiting.last_ahead = i64::MAX;
            waiting.is_clear = false;
            waiting.has_lane = false;
        }
    }

    pub(super) fn refuse_all(&mut self, error: &str) {
        for waiting in self.0.drain(..) {
            waiting.turn.grant.send(Err(Kind::Store(error.into()).into())).ok();
        }
    }

    /// Another node keeps a lane for as long as it has a backlog, which could be for ever.
    pub(super) fn refuse_starved(&mut self, limit: Duration) {
        let is_starved =
            |waiting: &mut WaitingTurn| waiting.was_refused && waiting.since.elapsed() > limit;
        for waiting in self.0.extract_if(.., is_starved) {
            waiting.turn.grant.send(Err(Kind::HeldElsewhere(limit).into())).ok();
        }
    }

    /// Until this node has a lane, another node can hand rows of it back, so the check starts again.
    pub(super) fn note_leases(&mut self, leases: &[LaneLease]) {
        for waiting in self.0.iter_mut().filter(|waiting| !waiting.has_lane) {
            waiting.has_lane = leases.iter().any(|lease| *lease.lane == *waiting.turn.lane);
            waiting.was_refused = !waiting.has_lane;
            waiting.last_ahead = i64::MAX;
            waiting.is_clear = false;
        }
    }

    /// Finds those that have no unclaimed delivery ahead of them any more.
    pub(super) async fn check(
        &mut self,
        tables: &mut dyn Tables,
        queue: &str,
        kinds: &[String],
    ) -> Result<(), Error> {
        for waiting in self.0.iter_mut().filter(|waiting| !waiting.is_clear) {
            match tables.last_ready((queue, &waiting.turn.lane), kinds, waiting.last_ahead).await? {
                Some(id) => waiting.last_ahead = id,
                None => waiting.is_clear = true,
            }
        }
        Ok(())
    }

    /// Takes those that can join the schedule. Among several nodes, each also needs one of `leases`.
    pub(super) fn take_clear(&mut self, leases: Option<&[LaneLease]>) -> Vec<Turn> {
        let lease_of = |turn: &Turn| leases?.iter().find(|lease| *lease.lane == *turn.lane);
        let is_ready = |waiting: &mut WaitingTurn| {
            waiting.is_clear && (leases.is_none() || lease_of(&waiting.turn).is_some())
        };
        let ready = self.0.extract_if(.., is_ready).map(|waiting| waiting.turn);
        ready.map(|turn| Turn { lease: lease_of(&turn).cloned(), ..turn }).collect()
    }
}
