//! Chooses which deliveries to claim, from what the store has shown. It does no IO.

use std::collections::{HashMap, HashSet};

use super::cursors::Scanned;
use crate::store::{Candidate, Known};

/// So many deliveries of one lane are enough to keep its worker busy. More do not count as work that can start.
pub(super) const LANE_PREFETCH: usize = 16;

/// What a queue or a lane can still take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Room {
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

impl Room {
    pub(super) fn is_empty(self) -> bool {
        self.rows == 0 || self.bytes == 0
    }

    /// The last delivery may be larger than what is left, so that one of any size can run.
    pub(super) fn take(&mut self, rows: usize, bytes: usize) {
        self.rows = self.rows.saturating_sub(rows);
        self.bytes = self.bytes.saturating_sub(bytes);
    }
}

/// What a delivery takes of the memory, with the runtime's own data on it.
pub(super) fn weight(bytes: usize) -> usize {
    bytes + 512
}

/// What one page of a scan has to offer.
#[derive(Default)]
pub(super) struct Offer {
    /// The deliveries that have no lane.
    pub(super) ids: Vec<i64>,
    /// Their weight.
    pub(super) bytes: usize,
    /// The lanes to take, each with how many of its deliveries were on the page.
    pub(super) lanes: Vec<(String, usize)>,
    /// The lanes that had no room for theirs.
    pub(super) full_lanes: Vec<String>,
    pub(super) has_unknown: bool,
    pub(super) scanned: Scanned,
}

/// Goes through a page for as long as there is room. It passes over the `closed` lanes.
pub(super) fn offer_of(
    page: &[Candidate],
    known: Known<'_>,
    mut closed: HashSet<String>,
    mut room: Room,
    room_of_lane: impl Fn(&str) -> Room,
) -> Offer {
    let mut offer = Offer::default();
    // Each lane's position in the offer, and what is left of its room.
    let mut lanes = HashMap::new();
    for row in page {
        if room.is_empty() {
            break;
        }
        offer.scanned.reached = row.id;
        let is_known = known.has(row);
        offer.has_unknown |= !is_known;
        let is_taken = match &row.lane {
            Some(lane) if closed.contains(lane) => false,
            // Nothing may run past an unknown delivery.
            lane if !is_known => {
                closed.extend(lane.clone());
                false
            }
            None => {
                offer.ids.push(row.id);
                offer.bytes += weight(row.bytes);
                room.take(1, weight(row.bytes));
                true
            }
            Some(lane) => {
                let (position, left) =
                    lanes.entry(lane).or_insert_with(|| (None, room_of_lane(lane)));
                let has_room = !left.is_empty();
                if has_room {
                    let position = *position.get_or_insert(offer.lanes.len());
                    if position == offer.lanes.len() {
                        offer.lanes.push((lane.clone(), 0));
                    }
                    let count = &mut offer.lanes[position].1;
                    *count += 1;
                    left.take(1, weight(row.bytes));
                    room.take(usize::from(*count <= LANE_PREFETCH), weight(row.bytes));
                } else {
                    offer.full_lanes.push(lane.clone());
                    closed.insert(lane.clone());
                }
                has_room
            }
        };
        if is_taken {
            offer.scanned.first_found.get_or_insert(row.id);
        } else {
            offer.scanned.skipped += 1;
        }
    }
    offer
}

/// The unclaimed deliveries at the front of one lane: all, or at least one more than there is room for.
#[derive(Default)]
pub(super) struct Front {
    pub(super) has_waiting_retry: bool,
    /// Whether that retry waits for its dead letter to be replayed.
    pub(super) is_held: bool,
    pub(super) ready: Vec<Candidate>,
}

/// What is left on a lane after a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rest {
    Nothing,
    /// From this id on, for which there was no room.
    More(i64),
    /// From this id on, which only another version of the app can run.
    Unknown(i64),
    /// All, since a retry waits.
    Retry,
    /// All, since a dead letter holds the lane.
    Held,
    /// All, since another node has the lane.
    Elsewhere,
}

impl Front {
    /// Adds to `ids` what fits both into the lane's `room` and into the claim's `bytes`.
    pub(super) fn take(
        &self,
        known: Known<'_>,
        mut room: Room,
        bytes: &mut usize,
        ids: &mut Vec<i64>,
    ) -> Rest {
        if self.has_waiting_retry {
            return if self.is_held { Rest::Held } else { Rest::Retry };
        }
        for row in &self.ready {
            if !known.has(row) {
                return Rest::Unknown(row.id);
            }
            if room.is_empty() || *bytes == 0 {
                return Rest::More(row.id);
            }
            room.take(1, weight(row.bytes));
            *bytes = bytes.saturating_sub(weight(row.bytes));
            ids.push(row.id);
        }
        Rest::Nothing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMPLE: Room = Room { rows: 100, bytes: 1 << 20 };

    /// Each letter is a lane, and `-` is none. A capital letter is a delivery of an unknown kind.
    fn rows(lanes: &str, bytes: usize) -> Vec<Candidate> {
        let row = |(lane, id): (char, i64)| Candidate {
            id,
            lane: (lane != '-').then(|| lane.to_lowercase().to_string()),
            kind: if lane.is_uppercase() { "new" } else { "" }.into(),
            needs: None,
            bytes,
            is_waiting: false,
            is_held: false,
        };
        lanes.chars().zip(1..).map(row).collect()
    }

    #[test]
    fn a_page_is_taken_in_order_past_closed_full_and_unknown_lanes_until_the_room_is_gone() {
        let known = Known { kinds: &[String::new()], events: &[] };
        let room_of = |lane: &str| Room { rows: if lane == "f" { 1 } else { 9 }, ..AMPLE };
        let room = Room { rows: 4, ..AMPLE };
        let offer = offer_of(&rows("cfUuff-aaa", 0), known, ["c".into()].into(), room, room_of);
        assert_eq!((offer.ids, offer.lanes), (vec![7], vec![("f".into(), 1), ("a".into(), 2)]));
        assert_eq!((offer.full_lanes, offer.has_unknown), (vec!["f".into()], true));
        assert_eq!((offer.scanned.reached, offer.scanned.skipped), (9, 5));
    }

    #[test]
    fn a_delivery_of_any_size_is_taken_and_then_no_more() {
        let known = Known { kinds: &[String::new()], events: &[] };
        let offer = offer_of(&rows("--", 1 << 30), known, HashSet::new(), AMPLE, |_| AMPLE);
        assert_eq!(offer.ids, [1]);

        let mut ids = Vec::new();
        let front = Front { ready: rows("aa", 1 << 30), ..Front::default() };
        assert_eq!(front.take(known, AMPLE, &mut 1, &mut ids), Rest::More(2));
        assert_eq!(ids, [1]);
    }
}
