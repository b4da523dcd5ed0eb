//! Works out which deliveries a node may have started before it died.
//!
//! To record each start would cost every message a write. But a queue starts its deliveries in order,
//! and deletes those that end, so the running ones are the oldest that are left. If that misses one, it
//! is among the oldest at the next crash.

use std::collections::{BTreeMap, HashSet};

use super::{Claim, ClaimedRow};

/// `rows` are oldest first. Those that have counted a crash before record their own starts.
pub(super) fn may_have_started(
    rows: &[ClaimedRow],
    concurrency: &BTreeMap<String, usize>,
) -> Vec<Claim> {
    let mut workers = concurrency.clone();
    let mut seen_lanes = HashSet::new();
    let mut started = Vec::new();
    for row in rows {
        // Batches form out of order, so any member may have started.
        if !row.is_batched {
            let is_behind =
                row.lane.as_ref().is_some_and(|lane| !seen_lanes.insert((&row.queue, lane)));
            match workers.get_mut(&row.queue) {
                _ if is_behind || row.crashes > 0 => continue,
                Some(0) => continue,
                Some(left) => *left -= 1,
                // A node of format 1 has not said how many workers it had.
                None => {}
            }
        }
        if row.crashes == 0 {
            started.push(row.claim.clone());
        }
    }
    started
}

#[cfg(test)]
mod tests {
    use super::{Claim, ClaimedRow, may_have_started};

    #[test]
    fn only_the_first_of_each_lane_and_one_for_each_worker_may_have_started() {
        let rows = [
            (Some("a"), false, 1),
            (Some("a"), false, 0),
            (Some("b"), true, 0),
            (Some("b"), false, 0),
            (Some("b"), false, 0),
            (None, false, 0),
            (Some("c"), false, 0),
        ];
        let rows = rows.into_iter().zip(1..).map(|((lane, is_batched, crashes), id)| ClaimedRow {
            claim: Claim { id, token: "token".into() },
            queue: "default".into(),
            lane: lane.map(String::from),
            is_batched,
            crashes,
        });
        let started = may_have_started(&rows.collect::<Vec<_>>(), &[("default".into(), 2)].into());
        assert_eq!(started.iter().map(|claim| claim.id).collect::<Vec<_>>(), [3, 4, 6]);
    }
}
