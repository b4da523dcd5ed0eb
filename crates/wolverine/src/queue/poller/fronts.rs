//! Reads the unclaimed deliveries at the fronts of lanes, at a cost that their backlogs do not raise.

use std::collections::HashMap;

use super::selection::Front;
use crate::base::Error;
use crate::store::Tables;

const LANES_AT_ONCE: usize = 256;

/// Reads up to `ceiling`, and for each lane one more delivery than its count, if it has as many.
pub(super) async fn read(
    tables: &mut dyn Tables,
    queue: &str,
    mut unread: Vec<(&String, usize)>,
    ceiling: i64,
) -> Result<HashMap<String, Front>, Error> {
    let mut fronts = HashMap::new();
    while !unread.is_empty() {
        let asked = unread.split_off(unread.len().saturating_sub(LANES_AT_ONCE));
        let lanes: Vec<_> = asked.iter().map(|(lane, _)| (*lane).clone()).collect();
        let limit = asked.iter().map(|(_, count)| *count).max().unwrap_or(0) + 2 * asked.len();
        let mut found = HashMap::<String, Front>::new();
        let mut ready = 0;
        let mut last_lane = None;
        for mut row in tables.on_lanes(queue, &lanes, ceiling, limit).await? {
            let lane = row.lane.take().unwrap_or_default();
            let front = found.entry(lane.clone()).or_default();
            front.has_waiting_retry |= row.is_waiting;
            front.is_held |= row.is_held;
            if !row.is_waiting {
                front.ready.push(row);
                ready += 1;
                last_lane = Some(lane);
            }
        }
        let unread_before = unread.len();
        for &(lane, count) in &asked {
            let front = found.remove(lane).unwrap_or_default();
            // A full page has cut its last lane short, and has not come to those that it lacks.
            let is_cut =
                ready >= limit && (front.ready.is_empty() || last_lane.as_ref() == Some(lane));
            if is_cut && !front.has_waiting_retry && front.ready.len() <= count {
                unread.push((lane, count));
            } else {
                fronts.insert(lane.clone(), front);
            }
        }
        if unread.len() == unread_before + asked.len() {
            return Err(Error::of_store(
                false,
                "it has answered with other lanes than were asked for",
            ));
        }
    }
    Ok(fronts)
}
