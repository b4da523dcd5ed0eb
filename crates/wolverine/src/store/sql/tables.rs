//! The statements, in the SQL that all three dialects share.
//!
//! The runtime's own transactions are `READ COMMITTED`, so each write checks its condition anew
//! once it has its lock.

use std::time::Duration;

use async_trait::async_trait;

use super::{
    Argument, Driver, I, LIST_LIMIT, Record, T, Value, change, exchange, first_integer, select,
};
use crate::base::Error;
use crate::store::{
    Claim, ClaimFilter, DeadRow, Due, Holder, LaneLease, NewRow, Result, Retry, RoutingKey, Row,
    Tables, UnclaimedRow, count, duration, system_time,
};

/// Without the `CASE`, PostgreSQL expects few rows of the kinds, and sorts the whole backlog.
const CLAIMABLE: &str = "
    FROM wolverine_deliveries d {wolverine_ready}
    LEFT JOIN wolverine_lanes l ON l.queue = d.queue AND l.lane = d.lane
    WHERE d.state = 'ready' AND d.queue = {before_queue}?{after_queue}
      AND CASE WHEN {kind} IN (?) THEN TRUE ELSE FALSE END
      AND (d.lane IS NULL OR d.lane NOT IN (?)) AND d.id > ?";

const ROW: &str =
    "queue, keyed_by, chain, name, id, lane, body, envelope, attempts, crashes, due_at - {now}";
const ROW_TYPES: [Value; 11] = [T, T, T, T, I, T, T, T, I, I, I];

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
        self.run_script(script).await
    }

    async fn replan(&mut self) -> Result<()> {
        let Some(script) = self.dialect().replan else { return Ok(()) };
        self.run_script(script).await
    }

    async fn keep_to_indexes(&mut self) -> Result<()> {
        let Some(script) = self.dialect().keep_to_indexes else { return Ok(()) };
        self.run_script(script).await
    }

    async fn renew(&mut self, node: &str, lease: Duration) -> Result<bool> {
        let known = change!(
            self,
            "UPDATE wolverine_nodes SET expires_at = {now} + ? WHERE id = ? AND {fence}",
            lease,
            node
        )?;
        if !known {
            change!(
                self,
                "INSERT INTO wolverine_nodes (id, expires_at) SELECT ?, {now} + ? WHERE {fence}",
                node,
                lease
            )?;
        }
        Ok(known)
    }

    async fn other_nodes(&mut self, node: &str) -> Result<Vec<(String, bool)>> {
        let nodes = select!(
            self,
            [T, I],
            "SELECT id, expires_at - {now} FROM wolverine_nodes WHERE id <> ?",
            node
        );
        Ok(nodes.map(|mut row| (row.text(), row.integer() < 0)).collect())
    }

    async fn remove_node(&mut self, node: &str, only_if_expired: bool) -> Result<bool> {
        let expired = if only_if_expired { "AND expires_at < {now}" } else { "" };
        change!(
            self,
            ["DELETE FROM wolverine_nodes WHERE id = ? AND {fence} ", expired].concat(),
            node
        )
    }

    async fn free_work(&mut self, node: &str, crashed: bool) -> Result<()> {
        let free = "UPDATE wolverine_deliveries
                    SET state = 'ready', node = NULL, token = NULL, crashes = CASE crashes WHEN 0 THEN ? ELSE crashes END
                    WHERE state = 'claimed' AND node = ?";
        change!(self, free, i64::from(crashed), node)?;
        change!(self, "{delete_lanes_by_node} WHERE node = ?", node).map(drop)
    }

    async fn notify(&mut self, node: &str) -> Result<()> {
        let Some(notify) = self.dialect().notify else { return Ok(()) };
        change!(self, notify, node).map(drop)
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
                   WHERE state = 'waiting' AND due_at <= {now} ORDER BY due_at, id LIMIT ? {for_update}";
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

    async fn has_work(&mut self, queue: &str, kinds: &[String]) -> Result<bool> {
        // One statement, so that a delivery cannot slip between two looks. Each part has an index.
        let part = |state: &str| {
            ["EXISTS (SELECT 1 FROM wolverine_deliveries d WHERE d.queue = ? AND {kind} IN (?) AND d.state = ", state, ")"].concat()
        };
        let any = ["'ready'", "'claimed'", "'waiting' AND (d.attempts > 0 OR d.due_at <= {now})"]
            .map(part)
            .join(" OR ");
        let found = select!(
            self,
            [I],
            format!("SELECT count(*) WHERE {any}"),
            queue,
            kinds,
            queue,
            kinds,
            queue,
            kinds
        );
        Ok(first_integer(found) > Some(0))
    }

    async fn peek(&mut self, filter: &ClaimFilter<'_>) -> Result<Vec<Option<String>>> {
        let ClaimFilter { node, queue, kinds, full_lanes, limit, above } = *filter;
        let peek = format!(
            "SELECT d.lane {CLAIMABLE} AND (l.node IS NULL OR l.node = ?) ORDER BY {{by_queue}} d.id LIMIT"
        );
        // A plan that is cached for an unknown limit may start parallel workers for one row.
        let lanes = if limit == 1 {
            select!(self, [T], peek + " 1", queue, kinds, full_lanes, above, node)
        } else {
            select!(self, [T], peek + " ?", queue, kinds, full_lanes, above, node, limit)
        };
        Ok(lanes.map(|mut record| record.optional_text()).collect())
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
                    .map(|mut row| LaneLease { lane: row.text(), token: row.text() }),
            );
        }
        Ok(leases)
    }

    async fn release_lanes(&mut self, queue: &str, lanes: &[String], node: &str) -> Result<()> {
        for lanes in lanes.chunks(LIST_LIMIT) {
            change!(
                self,
                "{delete_lanes_by_key} WHERE queue = ? AND lane IN (?) AND node = ?",
                queue,
                lanes,
                node
            )?;
        }
        Ok(())
    }

    async fn claim(&mut self, filter: &ClaimFilter<'_>, token: &str) -> Result<Vec<Row>> {
        let ClaimFilter { node, queue, kinds, full_lanes, limit, above } = *filter;
        let oldest = format!(
            "SELECT d.id {CLAIMABLE} AND (d.lane IS NULL OR l.node = ?) ORDER BY {{by_queue}} d.id LIMIT ?"
        );
        // `state` stands in a function, so that no planner prefers its index to the ids.
        let claim = |ids: &str| {
            format!(
                "UPDATE wolverine_deliveries SET state = 'claimed', node = ?, token = ? WHERE id {ids} AND lower(state) = 'ready'"
            )
        };
        if let Some([before, after]) = self.dialect().among {
            let claim = format!("{} RETURNING {ROW}", claim(&[before, &oldest, after].concat()));
            let rows = select!(
                self, ROW_TYPES, claim, node, token, queue, kinds, full_lanes, above, node, limit
            );
            return Ok(rows.map(Record::row).collect());
        }
        let ids: Vec<_> = select!(self, [I], oldest, queue, kinds, full_lanes, above, node, limit)
            .map(|mut row| row.integer())
            .collect();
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
                    WHERE state = 'claimed' AND node = ? AND token = ?";
        change!(self, free, node, token).map(drop)
    }

    async fn last_ready(
        &mut self,
        (queue, lane): (&str, &str),
        kinds: &[String],
        ceiling: i64,
    ) -> Result<Option<i64>> {
        let last = "SELECT d.id FROM wolverine_deliveries d {wolverine_lane}
                    WHERE d.state = 'ready' AND d.queue = ? AND d.lane = ? AND d.id <= ? AND {kind} IN (?)
                    ORDER BY d.id DESC LIMIT 1";
        Ok(first_integer(select!(self, [I], last, queue, lane, ceiling, kinds)))
    }

    async fn confirm_lane(
        &mut self,
        queue: &str,
        LaneLease { lane, token }: &LaneLease,
    ) -> Result<bool> {
        let touch = "UPDATE wolverine_lanes SET node = node WHERE queue = ? AND lane = ? AND token = ? AND {fence}";
        change!(self, touch, queue, lane.as_str(), token.as_str())
    }

    async fn exchange(&mut self, claims: &[Claim], rows: &[NewRow]) -> Result<bool> {
        exchange::exchange(self, claims, rows).await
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
        self.exchange(std::slice::from_ref(claim), &[]).await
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
        let reroute = "UPDATE wolverine_deliveries SET queue = ?, keyed_by = ?, name = ?, lane = ? WHERE id = ? AND state <> 'claimed'";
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
