//! The claim protocol for one durable queue.
//!
//! Claiming the oldest row of each key would be unsound, because an older row can commit while a
//! newer one runs. So a node first takes the lane, and only then claims that lane's rows, oldest
//! first. It keeps the lane until its schedule is done with it, `finally` hooks included.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::delivery::Delivery;
use crate::engine::monitor::Count;
use crate::engine::schedule::Turn;
use crate::engine::{Engine, Registry, Role, later};
use crate::error::{Kind, report};
use crate::store::{Claim, Filing, Holder, Lease, Row, Tables, Wanted};
use crate::{BoxError, Envelope, Error};

/// After this many deaths with a delivery in hand, it is taken for the cause.
const CRASH_LIMIT: u32 = 3;
/// How many deliveries a queue may hold beyond its window, behind retries and busy lanes.
const OVERHANG: usize = 10_000;
const LANE_LIMIT: usize = 16;
/// How often a queue with a backlog looks for rows that have turned up behind its claims.
const REWIND: Duration = Duration::from_millis(500);

pub(super) fn kinds(registry: &Registry, queue: usize) -> Vec<String> {
    registry.chains_on(queue).map(|chain| chain.filing.kind()).collect()
}

/// An `invoke` that must not overtake the stored deliveries of its lane.
struct HeldTurn {
    turn: Turn,
    /// The last delivery that was there before it.
    behind: i64,
    clear: bool,
    /// Whether this node has had the lane since `behind` was read.
    is_held: bool,
    /// Whether another node had the lane at the last try.
    was_refused: bool,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Claimed {
    deliveries: Vec<Delivery>,
    taken: Vec<Lease>,
    released: Vec<String>,
    dead: Vec<Filing>,
}

pub(super) struct Source {
    pub(super) queue: usize,
    name: &'static str,
    kinds: Vec<String>,
    /// How many deliveries to keep ready to start.
    window: usize,
    has_lanes: bool,
    /// The lanes that this node holds in the store.
    lanes: HashSet<String>,
    turns: Vec<HeldTurn>,
    /// Whether the last look took all that it could see.
    exhausted: bool,
    /// A look past full lanes, or other nodes', reads their whole backlog, so such looks are spaced out.
    rest_until: Instant,

    /// While there is a backlog, the last id that was claimed. Looks start there, since PostgreSQL's
    /// index keeps the dead entries before it.
    above: i64,
    rewind_at: Instant,

    // The plan of the current round.
    room: usize,
    full_lanes: Vec<String>,
    looking: bool,
    found: bool,
    releasing: bool,
}

impl Source {
    pub(super) fn new(registry: &Registry, queue: usize) -> Self {
        let settings = &registry.queues[queue];
        let batched = registry.chains_on(queue).map(|chain| match chain.role {
            Role::Batch { size, .. } => size,
            Role::Plain | Role::Route => 0,
        });
        // Every worker may be on a lane that has its fill waiting, and one more lane must fit.
        let has_keys = registry.chains_on(queue).any(|chain| chain.has_key());
        let each_worker = if has_keys { LANE_LIMIT } else { 4 };
        let ahead = (each_worker * (settings.concurrency + 1)).max(4 * LANE_LIMIT);
        Self {
            queue,
            name: settings.name,
            kinds: kinds(registry, queue),
            window: ahead + settings.concurrency.clamp(2, 8) * batched.sum::<usize>(),
            has_lanes: has_keys || settings.sequential,
            lanes: HashSet::new(),
            turns: Vec::new(),
            exhausted: false,
            rest_until: Instant::now(),
            above: 0,
            rewind_at: Instant::now(),
            room: 0,
            full_lanes: Vec::new(),
            looking: false,
            found: false,
            releasing: false,
        }
    }

    pub(super) fn hold(&mut self, turn: Turn) {
        self.turns.push(HeldTurn {
            turn,
            behind: i64::MAX,
            clear: false,
            is_held: false,
            was_refused: false,
            since: Instant::now(),
        });
    }

    /// Forgets what a round had concluded before it was rolled back.
    pub(super) fn start_over(&mut self) {
        (self.exhausted, self.above) = (false, 0);
        for held in &mut self.turns {
            (held.behind, held.clear, held.is_held) = (i64::MAX, false, false);
        }
    }

    pub(super) fn refuse_turns(&mut self, error: &str) {
        for held in self.turns.drain(..) {
            held.turn.grant.send(Err(Kind::Store(error.into()).into())).ok();
        }
    }

    /// Decides from the schedule alone whether the store is worth a look.
    pub(super) fn plan(&mut self, engine: &Engine, news: bool, polling: bool) -> bool {
        // A node keeps a lane while it has a backlog, which could be for good.
        let limit = engine.registry.queues[self.queue].timeout;
        let is_starved = |held: &mut HeldTurn| {
            engine.registry.multi_node && held.was_refused && held.since.elapsed() > limit
        };
        for held in self.turns.extract_if(.., is_starved) {
            held.turn.grant.send(Err(Kind::HeldElsewhere(limit).into())).ok();
        }
        let load = engine.queues[self.queue].schedule.lock().load(LANE_LIMIT);
        let lane_drained = self.full_lanes.iter().any(|lane| !load.full_lanes.contains(lane));
        let sequential = engine.registry.queues[self.queue].sequential;
        self.exhausted &= !news && !lane_drained;
        self.full_lanes = load.full_lanes;
        self.room = self.window.saturating_sub(load.ahead);
        self.room = self.room.min((self.window + OVERHANG).saturating_sub(load.held));
        if sequential && !self.full_lanes.is_empty() {
            self.room = 0;
        }
        if lane_drained {
            self.rest_until = Instant::now();
        }
        self.looking = !self.exhausted
            && !self.kinds.is_empty()
            && self.rest_until <= Instant::now()
            && (self.room >= self.window / 2 || (self.room > 0 && load.hungry));
        self.releasing = polling && !self.idle_lanes(engine).is_empty();
        self.found = false;
        if lane_drained || self.above == 0 || self.rewind_at <= Instant::now() {
            (self.above, self.rewind_at) = (0, later(REWIND));
        }
        self.looking || self.releasing || !self.turns.is_empty()
    }

    /// Returns whether there is something to write.
    pub(super) async fn look(
        &mut self,
        engine: &Engine,
        read: &mut dyn Tables,
    ) -> Result<bool, Error> {
        if self.looking {
            let started = Instant::now();
            self.found = self.above > 0 || !read.peek(&self.wanted(engine, 1)).await?.is_empty();
            self.exhausted = !self.found;
            if self.exhausted && (engine.registry.multi_node || !self.full_lanes.is_empty()) {
                self.rest_until = later(started.elapsed() * 10);
            }
        }
        self.check_turns(read).await?;
        let needs_lanes = engine.registry.multi_node && !self.turns.is_empty();
        Ok(self.found || self.releasing || needs_lanes)
    }

    pub(super) async fn claim(
        &mut self,
        engine: &Engine,
        write: &mut dyn Tables,
        token: &Arc<str>,
        woke_rows: bool,
    ) -> Result<Claimed, Error> {
        let (mut claimed, mut idle) = (Claimed::default(), self.idle_lanes(engine));
        let wanted = self.room > 0 && (self.found || woke_rows);
        if woke_rows {
            self.above = 0;
        }
        if self.has_lanes && (wanted || !idle.is_empty()) {
            write.keep_to_indexes().await?;
        }
        let seen = match wanted && self.has_lanes {
            true => write.peek(&self.wanted(engine, self.room)).await?,
            false => Vec::new(),
        };
        let mut count = if wanted && !self.has_lanes { self.room } else { seen.len() };
        // A node that is alone needs no lease for an `invoke`.
        let turns = self.turns.iter().filter(|_| engine.registry.multi_node);
        let awaited: Vec<_> = turns.map(|held| held.turn.lane.to_string()).collect();
        let mut lanes: Vec<_> = seen.into_iter().flatten().chain(awaited.clone()).collect();
        lanes.sort_unstable();
        lanes.dedup();
        if !lanes.is_empty() {
            // Noted ahead of the commit: freeing a lane that was never taken does no harm.
            self.lanes.extend(lanes.iter().cloned());
            write.take_lanes(self.name, &lanes, Holder { node: &engine.node, token }).await?;
        }
        if !awaited.is_empty() {
            claimed.taken = write.leases(self.name, &awaited, &engine.node).await?;
        }

        let was_from_front = self.above == 0;
        if count > 0 {
            // A lane's rows are claimed from the front, or one could overtake an older one.
            let above = if self.has_lanes { 0 } else { self.above };
            let mut rows =
                write.claim(&Wanted { above, ..self.wanted(engine, count) }, token).await?;
            // Among several nodes, a short claim may only have lost a race.
            if !self.has_lanes && !engine.registry.multi_node {
                count = rows.len();
            }
            rows.sort_unstable_by_key(|row| row.id);
            self.above = rows.get(self.room - 1).map_or(0, |row| row.id);
            for row in rows {
                let claim = Claim { id: row.id, token: token.clone() };
                match restore(&engine.registry, &row, &claim) {
                    Ok(delivery) => {
                        claimed.deliveries.push(Delivery { tenure: engine.tenure(), ..delivery })
                    }
                    Err(error) => {
                        let error = report(&*error);
                        claimed.dead.push(row.filing.clone());
                        tracing::error!(
                            error,
                            name = row.filing.name,
                            "the message is dead-lettered"
                        );
                        write
                            .move_to_dead_letters(&claim, row.attempts + row.crashes, &error)
                            .await?;
                    }
                }
            }
        } else if wanted {
            self.above = 0;
        }
        if engine.registry.multi_node {
            // Until the lane was ours, another node could hand rows of it back.
            let unheld = self.turns.iter_mut().filter(|held| !held.is_held);
            for held in unheld {
                held.is_held = claimed.taken.iter().any(|lease| *lease.lane == *held.turn.lane);
                (held.behind, held.clear, held.was_refused) = (i64::MAX, false, !held.is_held);
            }
        }
        self.check_turns(write).await?;

        // Lanes are freed last. So a node never waits for one while it keeps another waiting.
        let in_use: HashSet<&str> =
            claimed.deliveries.iter().filter_map(|it| it.lane.as_deref()).collect();
        idle.retain(|lane| !in_use.contains(lane.as_str()));
        if !idle.is_empty() {
            write.release_lanes(self.name, &idle, &engine.node).await?;
        }
        claimed.released = idle;
        if wanted {
            self.exhausted = count < self.room && was_from_front;
        }
        Ok(claimed)
    }

    /// Hands what a committed round claimed to the schedule, and then the turns that it cleared.
    pub(super) fn deliver(&mut self, engine: &Arc<Engine>, claimed: Claimed) {
        let Claimed { deliveries, taken, released, dead } = claimed;
        for chain in dead.iter().filter_map(|filing| engine.registry.taker_of(filing)) {
            chain.monitor.count(Count::DeadLettered, 1);
        }
        let multi_node = engine.registry.multi_node;
        let lease_of = |lane: &str| taken.iter().find(|lease| multi_node && lease.lane == lane);
        let cleared = |held: &mut HeldTurn| {
            held.clear && (!multi_node || lease_of(&held.turn.lane).is_some())
        };
        let turns: Vec<_> = self.turns.extract_if(.., cleared).collect();
        if !deliveries.is_empty() || !turns.is_empty() {
            engine.update(self.queue, |schedule| {
                deliveries.into_iter().for_each(|delivery| schedule.push(delivery));
                for HeldTurn { turn, .. } in turns {
                    schedule.push_turn(Turn { lease: lease_of(&turn.lane).cloned(), ..turn });
                }
            });
        }
        for lane in released {
            self.lanes.remove(&lane);
        }
        if self.found && !self.exhausted {
            engine.feed.nudge();
        }
    }

    async fn check_turns(&mut self, tables: &mut dyn Tables) -> Result<(), Error> {
        for held in self.turns.iter_mut().filter(|held| !held.clear) {
            match tables.last_ready((self.name, &held.turn.lane), &self.kinds, held.behind).await? {
                Some(id) => held.behind = id,
                None => held.clear = true,
            }
        }
        Ok(())
    }

    fn idle_lanes(&self, engine: &Engine) -> Vec<String> {
        let schedule = engine.queues[self.queue].schedule.lock();
        let is_awaited = |lane: &str| self.turns.iter().any(|held| *held.turn.lane == *lane);
        self.lanes
            .iter()
            .filter(|lane| !schedule.has_lane(lane) && !is_awaited(lane))
            .cloned()
            .collect()
    }

    fn wanted<'a>(&'a self, engine: &'a Engine, limit: usize) -> Wanted<'a> {
        let (kinds, full_lanes) = (&self.kinds, &self.full_lanes);
        Wanted { node: &engine.node, queue: self.name, kinds, full_lanes, limit, above: self.above }
    }
}

/// The delivery that a row holds. An error means that no retry can help.
fn restore(registry: &Registry, row: &Row, claim: &Claim) -> Result<Delivery, BoxError> {
    if row.crashes >= CRASH_LIMIT {
        return Err(format!("the process died {} times while handling it", row.crashes).into());
    }
    let chain = registry.taker_of(&row.filing).ok_or("nothing takes it")?;
    let undecodable = |error| format!("it cannot be decoded: {error}");
    let message = registry.decode(chain, &row.body).map_err(undecodable)?;
    let envelope = Envelope::decode(&row.envelope).map_err(|error| undecodable(error.into()))?;
    let retries = registry.queues[chain.queue].retry.len();
    Ok(Delivery {
        claim: Some(claim.clone()),
        failures: row.attempts,
        crashes: row.crashes,
        alone: row.attempts as usize > retries || row.crashes == CRASH_LIMIT - 1,
        not_before: (!row.wait.is_zero()).then(|| later(row.wait)),
        ..Delivery::new(chain, message, envelope, row.lane.clone())
    })
}
