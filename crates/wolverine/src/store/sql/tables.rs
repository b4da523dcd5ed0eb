//! The statements, in the SQL that all three dialects share.
//!
//! The runtime's own transactions are `READ COMMITTED`, so each write checks its condition anew
//! once it has its lock.

use std::time::Duration;

use async_trait::async_trait;

use super::{
    Argument, Driver, I, LIST_LIMIT, Record, T, Value, change, exchange, first_integer, record,
    select,
};
use crate::base::Error;
use crate::store::{
    Claim, ClaimFilter, DeadRow, Due, Holder, Known, LaneLease, NewRow, Result, Retry, RoutingKey,
    Row, Tables, UnclaimedRow, count, duration, system_time,
};

/// Its arguments are the kinds and the events.
const KNOWN: &str = "({kind} IN (?) AND (needs IS NULL OR needs IN (?)))";

const ROW: &str = "queue, keyed_by, chain, name, id, lane, body, envelope, attempts, crashes, needs, due_at - {now}";
const ROW_TYPES: [Value; 12] = [T, T, T, T, I, T, T, T, I, I, T, I];

/// The condition that `d` is known, and that no unknown delivery is ahead of it on its lane.
fn runnable(Known { kinds, events }: Known<'_>) -> (String, Vec<Argument>) {
    let condition = format!(
        "{KNOWN} AND NOT EXISTS (SELECT 1 FROM wolverine_deliveries u {{wolverine_lane}}
        WHERE u.state = 'ready' AND u.queue = d.queue AND u.lane = d.lane AND u.id < d.id AND NOT {KNOWN})"
    );
    (condition, [kinds, events, kinds, events].map(Argument::from).into())
}

/// What follows the columns of a query for the deliveries that `filter` lets through.
fn claimable(filter: &ClaimFilter<'_>) -> (String, Vec<Argument>) {
    let (wanted, of_wanted) = match filter.stops_at_unknown {
        true => runnable(filter.known),
        false => ("d.lane IS NOT NULL OR {kind} IN (?)".into(), vec![filter.known.kinds.into()]),
    };
    // Without the `CASE`, PostgreSQL expects few rows of the kinds, and sorts the whole backlog.
    let text = format!(
        "FROM wolverine_deliveries d {{wolverine_ready}}
        LEFT JOIN wolverine_lanes l ON l.queue = d.queue AND l.lane = d.lane
        WHERE d.state = 'ready' AND d.queue = {{before_queue}}?{{after_queue}}
        AND (d.lane IS NULL OR d.lane NOT IN (?)) AND d.id > ? AND CASE WHEN {wanted} THEN TRUE ELSE FALSE END"
    );
    let mut arguments = vec![filter.queue.into(), filter.full_lanes.into(), filter.above.into()];
    arguments.extend(of_wanted);
    (text, arguments)
}

impl Record {
    fn row(mut self) -> Row {
        Row {
            routing: self.routing(),
            id: self.integer(),
            lane: self.optional_text(),
            body: self.text(),
            envelope: self.text(),
            attempts: count(self.integer()),
            crashes: count(self.integer()),
            needs: self.optional_text(),
            wait: duration(self.integer()),
        }
    }
}

#[async_trait]
impl<D: Driver> Tables for D {
    async fn format(&mut self) -> Result<Option<i64>> {
        let dialect = self.dialect();
        if let Some(lock) = dialect.lock_schema {
            self.run_script(lock).await?;
        }
        if first_integer(select!(self, [I], dialect.count_format_tables)) == Some(0) {
            return Ok(None);
        }
        Ok(first_integer(select!(self, [I], "SELECT max(version) FROM wolverine_format")))
    }

    async fn migrate_to(&mut self, format: i64) -> Result<()> {
        let mut numbered = self.dialect().migrations.iter().zip(1..);
        let (script, _) = numbered
            .find(|(_, number)| *number == format)
            .ok_or_else(|| Error::of_store(false, format!("there is no migration {format}")))?;
        match self.run_script(script).await {
            // Where the schema has no lock, another start may have come between two steps.
            Err(_) if self.dialect().can_repeat_migrations => self.run_script(script).await,
            ran => ran,
        }
    }

    fn migration_advice(&self, found: i64) -> String {
        let name = self.dialect().name;
        let script =
            if found == 0 { name.into() } else { format!("{name}_{found}_TO_{}", found + 1) };
        format!("run the script `wolverine::schema::{script}` with a role that may")
    }

    async fn replan(&mut self) -> Result<()> {
        let Some(script) = self.dialect().replan else { return Ok(()) };
        self.run_script(script).await
    }

    async fn keep_to_indexes(&mut self) -> Result<()> {
        let Some(script) = self.dialect().keep_to_indexes else { return Ok(()) };
        self.run_script(script).await
    }

    async fn insert(&mut self, rows: &[NewRow]) -> Result<()> {
        exchange::insert(self, rows).await
    }

    async fn next_due(&mut self) -> Result<Option<Duration>> {
        let next = "SELECT min(due_at) - {now} FROM wolverine_deliveries WHERE state = 'waiting'";
        Ok(first_integer(select!(self, [I], next)).map(duration))
    }

    async fn due(&mut self, limit: usize) -> Result<Vec<Due>> {
        let due = "SELECT id, attempts FROM wolverine_deliveries {wolverine_waiting}
                   WHERE state = 'waiting' AND due_at <= {now} AND {fence} ORDER BY due_at, id LIMIT ? {for_update}";
        let rows = select!(self, [I, I], due, limit);
        Ok(rows.map(|mut row| Due { id: row.integer(), is_retry: row.integer() > 0 }).collect())
    }

    async fn wake_in_place(&mut self, ids: &[i64]) -> Result<()> {
        let wake = "UPDATE wolverine_deliveries SET state = 'ready', due_at = 0 WHERE id IN (?)";
        change!(self, wake, ids).map(drop)
    }

    async fn wake_at_end(&mut self, ids: &[i64]) -> Result<()> {
        let copy = "INSERT INTO wolverine_deliveries (queue, keyed_by, chain, name, lane, body, envelope)
                    SELECT queue, keyed_by, chain, name, lane, body, envelope FROM wolverine_deliveries
                    WHERE id IN (?) ORDER BY due_at, id";
        change!(self, copy, ids)?;
        change!(self, "{delete_deliveries} WHERE id IN (?)", ids).map(drop)
    }

    async fn has_work(&mut self, queue: &str, known: Known<'_>) -> Result<bool> {
        // One statement, so that a delivery cannot slip between two looks. Each part has an index.
        let part = |condition: &str| {
            format!(
                "EXISTS (SELECT 1 FROM wolverine_deliveries d WHERE d.queue = ? AND {condition})"
            )
        };
        let (runnable, of_runnable) = runnable(known);
        let any = [
            part("{kind} IN (?) AND d.state = 'claimed'"),
            part("{kind} IN (?) AND d.state = 'waiting' AND (d.attempts > 0 OR d.due_at <= {now})"),
            part(&format!("d.state = 'ready' AND {runnable}")),
        ];
        let mut arguments =
            vec![queue.into(), known.kinds.into(), queue.into(), known.kinds.into(), queue.into()];
        arguments.extend(of_runnable);
        let count = self
            .dialect()
            .statement(&format!("SELECT count(*) WHERE {}", any.join(" OR ")), arguments)?;
        Ok(first_integer(self.select(count, &[I]).await?.into_iter().map(record)) > Some(0))
    }

    async fn peek(&mut self, filter: &ClaimFilter<'_>) -> Result<Vec<Option<String>>> {
        let (claimable, mut arguments) = claimable(filter);
        arguments.push(filter.node.into());
        // A plan that is cached for an unknown limit may start parallel workers for one row.
        let limit = if filter.limit == 1 { "1" } else { "?" };
        arguments.extend((filter.limit != 1).then(|| filter.limit.into()));
        let peek = format!(
            "SELECT d.lane {claimable} AND (l.node IS NULL OR l.node = ?) ORDER BY {{by_queue}} d.id LIMIT {limit}"
        );
        let lanes = self.select(self.dialect().statement(&peek, arguments)?, &[T]).await?;
        Ok(lanes.into_iter().map(|row| record(row).optional_text()).collect())
    }

    async fn held_elsewhere(&mut self, queue: &str, node: &str) -> Result<Vec<String>> {
        let read = "SELECT lane FROM wolverine_lanes WHERE queue = ? AND node <> ?";
        Ok(select!(self, [T], read, queue, node).map(|mut row| row.text()).collect())
    }

    async fn is_held_elsewhere(&mut self, (queue, lane): (&str, &str), node: &str) -> Result<bool> {
        let count =
            "SELECT count(*) FROM wolverine_lanes WHERE queue = ? AND lane = ? AND node <> ?";
        Ok(first_integer(select!(self, [I], count, queue, lane, node)) > Some(0))
    }

    async fn take_lanes(
        &mut self,
        queue: &str,
        lanes: &[String],
        Holder { node, token }: Holder<'_>,
    ) -> Result<()> {
        for lanes in lanes.chunks(LIST_LIMIT) {
            // The last lane is repeated as padding, which the insert passes over.
            let padded = lanes
                .iter()
                .chain(lanes.last().into_iter().cycle())
                .take(lanes.len().next_power_of_two());
            let arguments: Vec<_> =
                padded.flat_map(|lane| [queue, lane, node, token].map(Argument::from)).collect();
            let rows = vec!["(?, ?, ?, ?)"; arguments.len() / 4].join(", ");
            let insert = self.dialect().statement(
                &format!("INSERT INTO wolverine_lanes (queue, lane, node, token) VALUES {rows} {{unless_taken}}"), arguments)?;
            self.change(insert).await?;
        }
        Ok(())
    }

    async fn leases(
        &mut self,
        queue: &str,
        lanes: &[String],
        node: &str,
    ) -> Result<Vec<LaneLease>> {
        let mut leases = Vec::new();
        for lanes in lanes.chunks(LIST_LIMIT) {
            let held = "SELECT lane, token FROM wolverine_lanes WHERE queue = ? AND lane IN (?) AND node = ?";
            leases.extend(
                select!(self, [T, T], held, queue, lanes, node)
                    .map(|mut row| LaneLease { lane: row.text(), token: row.text().into() }),
            );
        }
        Ok(leases)
    }

    async fn release_lanes(&mut self, queue: &str, lanes: &[String], node: &str) -> Result<()> {
        for lanes in lanes.chunks(LIST_LIMIT) {
            change!(
                self,
                "{delete_lanes_by_key} WHERE queue = ? AND lane IN (?) AND node = ? AND {fence}",
                queue,
                lanes,
                node
            )?;
        }
        Ok(())
    }

    async fn claim(&mut self, filter: &ClaimFilter<'_>, token: &str) -> Result<Vec<Row>> {
        let node = filter.node;
        let (claimable, mut arguments) = claimable(filter);
        arguments.extend([node.into(), filter.limit.into()]);
        let oldest = format!(
            "SELECT d.id {claimable} AND (d.lane IS NULL OR l.node = ?) ORDER BY {{by_queue}} d.id LIMIT ?"
        );
        // `state` stands in a function, so that no planner prefers its index to the ids.
        let claim = |ids: &str| {
            format!(
                "UPDATE wolverine_deliveries SET state = 'claimed', node = ?, token = ? WHERE id {ids} AND lower(state) = 'ready' AND {{fence}}"
            )
        };
        if let Some([before, after]) = self.dialect().among {
            let claim = format!("{} RETURNING {ROW}", claim(&[before, &oldest, after].concat()));
            arguments.splice(..0, [node.into(), token.into()]);
            let rows =
                self.select(self.dialect().statement(&claim, arguments)?, &ROW_TYPES).await?;
            return Ok(rows.into_iter().map(|row| record(row).row()).collect());
        }
        let ids = self.select(self.dialect().statement(&oldest, arguments)?, &[I]).await?;
        let ids: Vec<_> = ids.into_iter().map(|row| record(row).integer()).collect();
        let mut rows = Vec::new();
        for ids in ids.chunks(LIST_LIMIT) {
            change!(self, claim("IN (?)"), node, token, ids)?;
            let read =
                format!("SELECT {ROW} FROM wolverine_deliveries WHERE id IN (?) AND token = ?");
            rows.extend(select!(self, ROW_TYPES, read, ids, token).map(Record::row));
        }
        Ok(rows)
    }

    async fn unclaim(&mut self, node: &str, token: &str) -> Result<()> {
        let free = "UPDATE wolverine_deliveries SET state = 'ready', node = NULL, token = NULL
                    WHERE state = 'claimed' AND node = ? AND token = ? AND {fence}";
        change!(self, free, node, token).map(drop)
    }

    async fn claim_one(&mut self, id: i64, Holder { node, token }: Holder<'_>) -> Result<bool> {
        let claim = "UPDATE wolverine_deliveries SET state = 'claimed', node = ?, token = ? WHERE id = ? AND state <> 'claimed' AND {fence}";
        change!(self, claim, node, token, id)
    }

    async fn hand_back(&mut self, Claim { id, token }: &Claim, needs: Option<&str>) -> Result<()> {
        let free = "UPDATE wolverine_deliveries SET state = 'ready', node = NULL, token = NULL, needs = ? WHERE id = ? AND token = ? AND {fence}";
        change!(self, free, needs, *id, &**token).map(drop)
    }

    async fn last_ready(
        &mut self,
        (queue, lane): (&str, &str),
        ceiling: i64,
        except: Option<Known<'_>>,
    ) -> Result<Option<i64>> {
        let last = |more: &str| {
            format!(
            "SELECT d.id FROM wolverine_deliveries d {{wolverine_lane}}
            WHERE d.state = 'ready' AND d.queue = ? AND d.lane = ? AND d.id <= ? {more} ORDER BY d.id DESC LIMIT 1"
        )
        };
        Ok(first_integer(match except {
            Some(Known { kinds, events }) => select!(
                self,
                [I],
                last(&format!("AND NOT {KNOWN}")),
                queue,
                lane,
                ceiling,
                kinds,
                events
            ),
            None => select!(self, [I], last(""), queue, lane, ceiling),
        }))
    }

    async fn confirm_lane(
        &mut self,
        queue: &str,
        LaneLease { lane, token }: &LaneLease,
    ) -> Result<bool> {
        let touch = "UPDATE wolverine_lanes SET node = node WHERE queue = ? AND lane = ? AND token = ? AND {fence}";
        change!(self, touch, queue, lane.as_str(), &**token)
    }

    async fn acknowledge_and_insert(&mut self, claims: &[Claim], rows: &[NewRow]) -> Result<bool> {
        exchange::acknowledge_and_insert(self, claims, rows).await
    }

    async fn set_crashes(&mut self, Claim { id, token }: &Claim, crashes: u32) -> Result<bool> {
        change!(
            self,
            "UPDATE wolverine_deliveries SET crashes = ? WHERE id = ? AND token = ? AND {fence}",
            crashes,
            *id,
            &**token
        )
    }

    async fn postpone(&mut self, Claim { id, token }: &Claim, retry: &Retry<'_>) -> Result<bool> {
        let release =
            if retry.release { ", state = 'waiting', node = NULL, token = NULL" } else { "" };
        let set = "UPDATE wolverine_deliveries SET attempts = ?, crashes = 0, error = ?, due_at = {now} + ? + 1";
        let postpone = [set, release, " WHERE id = ? AND token = ? AND {fence}"].concat();
        change!(self, postpone, retry.attempts, retry.error, retry.wait, *id, &**token)
    }

    async fn move_to_dead_letters(
        &mut self,
        claim: &Claim,
        attempts: u32,
        error: &str,
    ) -> Result<bool> {
        // The write locks the row, so it cannot be taken over between the copy and the deletion.
        if !self.set_crashes(claim, 0).await? {
            return Ok(false);
        }
        let copy = "INSERT INTO wolverine_dead_letters (queue, keyed_by, lane, chain, name, body, envelope, attempts, error, failed_at)
                    SELECT queue, keyed_by, lane, chain, name, body, envelope, ?, ?, {now} FROM wolverine_deliveries WHERE id = ?";
        change!(self, copy, attempts, error, claim.id)?;
        self.acknowledge_and_insert(std::slice::from_ref(claim), &[]).await
    }

    async fn dead_letters(&mut self, after: i64, limit: usize) -> Result<Vec<DeadRow>> {
        let page =
            "SELECT id, queue, keyed_by, chain, name, body, envelope, attempts, error, failed_at
                    FROM wolverine_dead_letters WHERE id > ? ORDER BY id LIMIT ?";
        let rows =
            select!(self, [I, T, T, T, T, T, T, I, T, I], page, after, limit).map(|mut row| {
                DeadRow {
                    id: row.integer(),
                    routing: row.routing(),
                    body: row.text(),
                    envelope: row.text(),
                    attempts: count(row.integer()),
                    error: row.text(),
                    failed_at: system_time(row.integer()),
                }
            });
        Ok(rows.collect())
    }

    async fn delete_dead_letter(&mut self, id: i64) -> Result<bool> {
        change!(self, "DELETE FROM wolverine_dead_letters WHERE id = ?", id)
    }

    async fn depths(&mut self) -> Result<Vec<(String, u64)>> {
        // Each part has an index.
        let depths = "SELECT queue, count(*) FROM wolverine_deliveries WHERE state = 'ready' GROUP BY queue UNION ALL
                      SELECT queue, count(*) FROM wolverine_deliveries WHERE state = 'waiting' GROUP BY queue";
        Ok(select!(self, [T, I], depths)
            .map(|mut row| (row.text(), row.integer().unsigned_abs()))
            .collect())
    }

    async fn count_by_routing(&mut self, usual: &[String]) -> Result<Vec<(RoutingKey, u64)>> {
        let count_by_routing =
            "SELECT queue, keyed_by, chain, name, count(*) FROM wolverine_deliveries d
                      WHERE state <> 'claimed' AND concat(d.queue, ' ', {kind}) NOT IN (?)
                      GROUP BY queue, keyed_by, chain, name ORDER BY name, queue";
        Ok(select!(self, [T, T, T, T, I], count_by_routing, usual)
            .map(|mut row| (row.routing(), row.integer().unsigned_abs()))
            .collect())
    }

    async fn count_needing(&mut self, events: &[String]) -> Result<Vec<(RoutingKey, String, u64)>> {
        let count = "SELECT queue, keyed_by, chain, name, needs, count(*) FROM wolverine_deliveries
            WHERE needs IS NOT NULL AND needs NOT IN (?) GROUP BY queue, keyed_by, chain, name, needs ORDER BY name, queue";
        let rows = select!(self, [T, T, T, T, T, I], count, events);
        Ok(rows.map(|mut row| (row.routing(), row.text(), row.integer().unsigned_abs())).collect())
    }

    async fn routed_as(
        &mut self,
        routing: &RoutingKey,
        after: i64,
        limit: usize,
    ) -> Result<Vec<UnclaimedRow>> {
        let page = "SELECT id, body FROM wolverine_deliveries
                    WHERE (queue, keyed_by, chain, name) = (?) AND state <> 'claimed' AND id > ? ORDER BY id LIMIT ?";
        Ok(select!(self, [I, T], page, routing, after, limit)
            .map(|mut row| UnclaimedRow { id: row.integer(), body: row.text() })
            .collect())
    }

    async fn reroute(&mut self, id: i64, routing: &RoutingKey, lane: Option<&str>) -> Result<()> {
        let reroute = "UPDATE wolverine_deliveries SET queue = ?, keyed_by = ?, name = ?, lane = ? WHERE id = ? AND state <> 'claimed' AND {fence}";
        change!(
            self,
            reroute,
            routing.queue.as_str(),
            routing.keyed_by.as_str(),
            routing.name.as_str(),
            lane,
            id
        )
        .map(drop)
    }
}
