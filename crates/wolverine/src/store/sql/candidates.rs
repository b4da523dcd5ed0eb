//! The queries by which the poller finds deliveries, without reading their bodies.
//!
//! None joins two tables, and each follows one index, so its cost does not depend on the statistics.

use super::{Argument, Driver, I, LIST_LIMIT, Record, T, Value, select};
use crate::store::{Candidate, HELD, Result, size};

const COLUMNS: &str = "id, lane, {kind}, needs, {bytes}";
const TYPES: [Value; 6] = [I, T, T, T, I, I];
/// Its arguments are the queue and the lanes.
const RETRIES: &str = "FROM wolverine_deliveries {wolverine_retrying}
    WHERE state {is} 'waiting' AND attempts > 0 AND queue = ? AND lane IN (?)";
/// Ends the columns, as a `bigint` in every dialect. A delivery that waits has one more than its `due_at` there.
const READY: &str = "id - id";

pub(super) async fn scan(
    driver: &mut impl Driver,
    queue: &str,
    above: i64,
    limit: usize,
) -> Result<Vec<Candidate>> {
    // With a plan that is cached for an unknown limit, PostgreSQL may start parallel workers.
    let page = format!(
        "SELECT {COLUMNS}, {READY} FROM wolverine_deliveries d {{wolverine_ready}}
        WHERE state = 'ready' AND queue = {{before_queue}}?{{after_queue}} AND id > ?
        ORDER BY {{by_queue}} id LIMIT {limit}"
    );
    Ok(select!(driver, TYPES, page, queue, above).map(candidate).collect())
}

pub(super) async fn on_lanes(
    driver: &mut impl Driver,
    queue: &str,
    lanes: &[String],
    ceiling: i64,
    limit: usize,
) -> Result<Vec<Candidate>> {
    // One statement, so that a retry which is being woken is in one part or in the other.
    let both = |ready: String| {
        format!(
            "SELECT {COLUMNS}, due_at + 1 {RETRIES} UNION ALL SELECT * FROM ({ready} LIMIT ?) ready"
        )
    };
    let rows = if driver.dialect().joins_lanes {
        let both = both(format!(
            "SELECT d.* FROM (SELECT DISTINCT unnest(ARRAY[?])) l (name), LATERAL (
                SELECT {COLUMNS}, {READY} FROM wolverine_deliveries
                WHERE state LIKE 'ready' AND queue = ANY (ARRAY[?]) AND lane = l.name AND id <= ?
                ORDER BY queue, id LIMIT ?) d"
        ));
        select!(driver, TYPES, both, queue, lanes, lanes, queue, ceiling, limit, limit)
    } else {
        let both = both(format!(
            "SELECT {COLUMNS}, {READY} FROM wolverine_deliveries {{wolverine_lane}}
            WHERE state = 'ready' AND queue = ? AND lane IN (?) AND lane IS NOT NULL AND id <= ?
            ORDER BY lane, id"
        ));
        select!(driver, TYPES, both, queue, lanes, queue, lanes, ceiling, limit)
    };
    Ok(rows.map(candidate).collect())
}

pub(super) async fn closed_lanes(
    driver: &mut impl Driver,
    queue: &str,
    lanes: &[String],
    node: &str,
) -> Result<Vec<String>> {
    let both = format!(
        "SELECT lane {RETRIES}
        UNION ALL SELECT lane FROM wolverine_lanes WHERE queue = ? AND lane IN (?) AND node <> ?"
    );
    let mut closed = Vec::new();
    for lanes in lanes.chunks(LIST_LIMIT) {
        let rows = select!(driver, [T], both, queue, lanes, queue, lanes, node);
        closed.extend(rows.map(|mut row| row.text()));
    }
    Ok(closed)
}

fn candidate(mut row: Record) -> Candidate {
    let (id, lane, kind, needs) =
        (row.integer(), row.optional_text(), row.text(), row.optional_text());
    let bytes = size(row.integer());
    let waits = row.integer();
    Candidate { id, lane, kind, needs, bytes, is_waiting: waits > 0, is_held: waits > HELD }
}
