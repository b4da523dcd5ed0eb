//! The claim protocol for one durable queue.
//!
//! Claiming the oldest row of each key would be unsound, because an older row can commit while a
//! newer one runs. So a node first takes the lane, and only then claims that lane's rows, oldest
//! first. It keeps the lane until its schedule is done with it, `finally` hooks included.
//!
//! Each round of the poller calls `plan`, `look`, perhaps `claim`, and then `deliver`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::turns::WaitingTurns;
use super::unknown::Unknowns;
use super::whole_queue::WholeQueue;
use super::wishes::Wishes;
use crate::attempt::Count;
use crate::base::Error;
use crate::base::error::report;
use crate::base::time::later;
use crate::message::{QueueSettings, Role, RoutingKey};
use crate::queue::{Delivery, Queues, Turn};
use crate::store::{Claim, ClaimFilter, Holder, LaneLease, Node, Row, Tables};

/// How many deliveries a queue may buffer beyond its prefetch, behind retries and busy lanes.
const BLOCKED_LIMIT: usize = 10_000;
/// A lane with this many buffered deliveries is full.
const LANE_LIMIT: usize = 16;
/// How often a queue with a backlog looks for rows that have appeared below its cursor.
const REWIND: Duration = Duration::from_millis(500);

/// What one round's transaction has done for one queue.
#[derive(Default)]
pub(super) struct Claimed {
    is_committed: bool,
    deliveries: Vec<Delivery>,
    /// Of the lanes that `invoke`s wait for.
    leases: Vec<LaneLease>,
    released_lanes: Vec<String>,
    dead_lettered: Vec<RoutingKey>,
}

/// What the current round does for one queue.
#[derive(Default)]
struct Plan {
    /// How many deliveries the schedule can take.
    room: usize,
    full_lanes: Vec<String>,
    should_look: bool,
    has_found_rows: bool,
    releases_lanes: bool,
    hands_back: bool,
}

pub(super) struct Claimer {
    pub(super) queue: usize,
    pub(super) turns: WaitingTurns,
    queues: Arc<Queues>,
    node: Arc<Node>,
    settings: QueueSettings,
    pub(super) unknowns: Unknowns,
    whole_queue: WholeQueue,
    wishes: Wishes,
    /// How many deliveries to keep ready to start.
    prefetch: usize,
    has_lanes: bool,
    /// The lanes that this node holds in the store.
    lanes: HashSet<String>,
    /// Whether the last claim took all that it could see.
    is_exhausted: bool,
    /// Looking past full lanes or other nodes' lanes reads their whole backlog, so it is done less often.
    pause_until: Instant,
    /// While there is a backlog, the last id that was claimed. Claims start there, since PostgreSQL's
    /// index keeps the dead entries before it.
    cursor: i64,
    rewind_at: Instant,
    plan: Plan,
}

impl Claimer {
    pub(super) fn new(queues: Arc<Queues>, node: Arc<Node>, queue: usize) -> Self {
        let registry = queues.registry();
        let settings = registry.queues[queue];
        let batch_sizes = registry.chains_on(queue).map(|chain| match chain.role {
            Role::Batch(batch) => batch.size,
            Role::Plain | Role::Route => 0,
        });
        // Every worker may be on a full lane, and one more lane must fit.
        let has_keys = registry.chains_on(queue).any(|chain| chain.has_key());
        let per_worker = if has_keys { LANE_LIMIT } else { 4 };
        let for_workers = (per_worker * (settings.concurrency + 1)).max(4 * LANE_LIMIT);
        Self {
            queue,
            turns: WaitingTurns::default(),
            unknowns: Unknowns::new(queues.clone(), queue),
            whole_queue: WholeQueue::new(node.clone(), settings.name),
            wishes: Wishes::new(node.clone(), settings.name),
            prefetch: for_workers + settings.concurrency.clamp(2, 8) * batch_sizes.sum::<usize>(),
            has_lanes: has_keys || settings.sequential,
            lanes: HashSet::new(),
            is_exhausted: false,
            pause_until: Instant::now(),
            cursor: 0,
            rewind_at: Instant::now(),
            plan: Plan::default(),
            settings,
            queues,
            node,
        }
    }

    pub(super) fn push_turn(&mut self, mut turn: Turn) {
        turn.lease = self.whole_queue.admit();
        // What is ahead of it may have come from another node.
        self.is_exhausted &= turn.lease.is_some();
        self.turns.push(turn);
    }

    /// Forgets what a round had concluded before it was rolled back.
    pub(super) fn start_over(&mut self) {
        self.is_exhausted = false;
        self.cursor = 0;
        self.turns.start_over();
    }

    /// Decides from the schedule alone whether the store is worth a look.
    pub(super) fn plan(&mut self, has_new_rows: bool, is_poll: bool) -> bool {
        self.turns.refuse_starved(self.settings.timeout());
        let changes_hold = self.whole_queue.plan();
        if !self.whole_queue.is_held() {
            self.turns.drop_leases();
        }
        let mut load = self.queues.all[self.queue].schedule.lock().load(LANE_LIMIT);
        let has_wishes = self.wishes.plan(is_poll && self.has_lanes);
        load.full_lanes.extend(self.turns.give_way_on(&self.wishes.of_others));
        let lane_drained = self.plan.full_lanes.iter().any(|lane| !load.full_lanes.contains(lane));
        self.is_exhausted &= !has_new_rows && !lane_drained;
        if lane_drained {
            self.pause_until = Instant::now();
        }
        if lane_drained || self.cursor == 0 || self.rewind_at <= Instant::now() {
            self.cursor = 0;
            self.rewind_at = later(REWIND);
        }

        let room = if self.settings.sequential && !load.full_lanes.is_empty() {
            0
        } else {
            let startable = self.prefetch.saturating_sub(load.startable);
            startable.min((self.prefetch + BLOCKED_LIMIT).saturating_sub(load.buffered))
        };
        self.plan = Plan {
            room,
            full_lanes: load.full_lanes,
            should_look: !self.is_exhausted
                && !self.unknowns.known().kinds.is_empty()
                && self.pause_until <= Instant::now()
                && (room >= self.prefetch / 2 || (room > 0 && load.has_idle_worker)),
            has_found_rows: false,
            releases_lanes: is_poll && !self.idle_lanes().is_empty(),
            hands_back: self.unknowns.plan(),
        };
        self.plan.should_look
            || self.plan.releases_lanes
            || self.plan.hands_back
            || changes_hold
            || has_wishes
            || !self.turns.is_empty()
    }

    /// Returns whether there is something to write.
    pub(super) async fn look(&mut self, read: &mut dyn Tables) -> Result<bool, Error> {
        self.whole_queue.look(read).await?;
        if !self.whole_queue.is_open() {
            self.turns.note_leases(&[]);
            return Ok(false);
        }
        self.wishes.look(read).await?;
        if self.plan.should_look {
            let started = Instant::now();
            self.plan.has_found_rows =
                self.cursor > 0 || !read.peek(&self.filter(1)).await?.is_empty();
            self.is_exhausted = !self.plan.has_found_rows;
            if self.is_exhausted
                && (self.node.has_peers()
                    || self.unknowns.is_careful()
                    || !self.plan.full_lanes.is_empty())
            {
                self.pause_until = later(started.elapsed() * 10);
            }
        }
        self.check_turns(read).await?;
        let needs_leases = self.turns.lanes().next().is_some();
        Ok(self.plan.has_found_rows
            || self.plan.releases_lanes
            || self.plan.hands_back
            || needs_leases
            || self.wishes.must_write()
            || self.whole_queue.must_write())
    }

    pub(super) async fn claim(
        &mut self,
        write: &mut dyn Tables,
        token: &Arc<str>,
        woke_rows: bool,
    ) -> Result<Claimed, Error> {
        if !self.whole_queue.is_open() {
            return Ok(Claimed::default());
        }
        self.unknowns.write(write).await?;
        if self.plan.hands_back {
            // The rows that are handed back are ahead of them again.
            self.turns.start_over();
        }
        let room = self.plan.room;
        let wants_rows = room > 0 && (self.plan.has_found_rows || woke_rows);
        let mut claimed = Claimed { is_committed: true, ..Claimed::default() };
        let mut idle_lanes = self.idle_lanes();
        if woke_rows {
            self.cursor = 0;
        }
        if self.has_lanes && (wants_rows || !idle_lanes.is_empty()) {
            write.keep_to_indexes().await?;
        }
        let peeked = if wants_rows && self.has_lanes {
            write.peek(&self.filter(room)).await?
        } else {
            Vec::new()
        };
        let mut count = if wants_rows && !self.has_lanes { room } else { peeked.len() };
        claimed.leases = self.take_lanes(write, peeked, token).await?;
        self.whole_queue.write(write, token).await?;

        let was_from_front = self.cursor == 0;
        if count > 0 {
            // A lane's rows are claimed from the front, or one could overtake an older one.
            let above = if self.has_lanes { 0 } else { self.cursor };
            let mut rows = write.claim(&ClaimFilter { above, ..self.filter(count) }, token).await?;
            self.unknowns.check(&rows)?;
            // Among several nodes, a short claim may only have lost a race.
            if !self.has_lanes && !self.node.has_peers() {
                count = rows.len();
            }
            rows.sort_unstable_by_key(|row| row.id);
            self.cursor = rows.get(room - 1).map_or(0, |row| row.id);
            self.restore(write, rows, token, &mut claimed).await?;
        } else if wants_rows {
            self.cursor = 0;
        }
        self.turns.note_leases(&claimed.leases);
        self.check_turns(write).await?;
        self.wishes.write(write, self.turns.refused_lanes(), token).await?;

        // Lanes are freed last, so that a node never waits for one while it keeps another node waiting.
        let in_use: HashSet<&str> =
            claimed.deliveries.iter().filter_map(|delivery| delivery.lane.as_deref()).collect();
        idle_lanes.retain(|lane| !in_use.contains(lane.as_str()));
        if !idle_lanes.is_empty() {
            write.release_lanes(self.settings.name, &idle_lanes, &self.node.id).await?;
        }
        claimed.released_lanes = idle_lanes;
        if wants_rows {
            self.is_exhausted = count < room && was_from_front;
        }
        Ok(claimed)
    }

    /// Hands what a committed round has claimed to the schedule, and then the `invoke`s that were behind it.
    pub(super) fn deliver(&mut self, claimed: Claimed) {
        let Claimed { is_committed, deliveries, leases, released_lanes, dead_lettered } = claimed;
        if is_committed {
            self.unknowns.finish();
            self.whole_queue.note_commit();
            self.wishes.note_commit();
        }
        let queues = &self.queues;
        for chain in dead_lettered.iter().filter_map(|routing| queues.registry().chain_for(routing))
        {
            queues.runner.monitor(chain).count(Count::DeadLettered, 1);
        }
        let turns = self.turns.take_clear(&leases);
        if !deliveries.is_empty() || !turns.is_empty() {
            queues.update(self.queue, |schedule| {
                deliveries.into_iter().for_each(|delivery| schedule.push(delivery));
                turns.into_iter().for_each(|turn| schedule.push_turn(turn));
            });
        }
        for lane in released_lanes {
            self.lanes.remove(&lane);
        }
        if self.plan.has_found_rows && !self.is_exhausted {
            queues.poller.wake();
        }
    }

    /// Takes the lanes of the `peeked` rows and of the `invoke`s. Returns the leases of the latter.
    async fn take_lanes(
        &mut self,
        write: &mut dyn Tables,
        peeked: Vec<Option<String>>,
        token: &str,
    ) -> Result<Vec<LaneLease>, Error> {
        let awaited: Vec<_> = self.turns.lanes().map(String::from).collect();
        let mut lanes: Vec<_> = peeked.into_iter().flatten().chain(awaited.clone()).collect();
        if self.whole_queue.is_leaving() {
            lanes.extend(self.queues.all[self.queue].schedule.lock().lanes().map(String::from));
        }
        lanes.sort_unstable();
        lanes.dedup();
        if !lanes.is_empty() {
            // Noted before the commit: freeing a lane that was never taken does no harm.
            self.lanes.extend(lanes.iter().cloned());
            write
                .take_lanes(self.settings.name, &lanes, Holder { node: &self.node.id, token })
                .await?;
        }
        if awaited.is_empty() {
            return Ok(Vec::new());
        }
        write.leases(self.settings.name, &awaited, &self.node.id).await
    }

    /// Decodes claimed rows, and dead-letters those that can never run.
    async fn restore(
        &self,
        write: &mut dyn Tables,
        rows: Vec<Row>,
        token: &Arc<str>,
        claimed: &mut Claimed,
    ) -> Result<(), Error> {
        for row in rows {
            let claim = Claim { id: row.id, token: token.clone() };
            match Delivery::restore(self.queues.registry(), &row, claim.clone(), self.node.epoch())
            {
                Ok(delivery) => claimed.deliveries.push(delivery),
                Err(error) => {
                    let error = report(&*error);
                    tracing::error!(error, name = row.routing.name, "the message is dead-lettered");
                    write.move_to_dead_letters(&claim, row.attempts + row.crashes, &error).await?;
                    claimed.dead_lettered.push(row.routing);
                }
            }
        }
        Ok(())
    }

    async fn check_turns(&mut self, tables: &mut dyn Tables) -> Result<(), Error> {
        let known = self.unknowns.is_careful().then(|| self.unknowns.known());
        self.turns.check(tables, self.settings.name, known).await
    }

    fn idle_lanes(&self) -> Vec<String> {
        let schedule = self.queues.all[self.queue].schedule.lock();
        let is_awaited = |lane: &str| self.turns.lanes().any(|awaited| awaited == lane);
        self.lanes
            .iter()
            .filter(|lane| !schedule.has_lane(lane) && !is_awaited(lane))
            .cloned()
            .collect()
    }

    fn filter(&self, limit: usize) -> ClaimFilter<'_> {
        ClaimFilter {
            node: &self.node.id,
            queue: self.settings.name,
            known: self.unknowns.known(),
            stops_at_unknown: self.unknowns.is_careful(),
            full_lanes: &self.plan.full_lanes,
            limit,
            above: self.cursor,
        }
    }
}
