//! The lanes that have ready deliveries below the scan's cursor, in the order in which they are refilled.

use std::collections::{HashSet, VecDeque};

/// Beyond this many, the sweeps find them.
const LIMIT: usize = 10_000;

#[derive(Default)]
pub(super) struct Behind {
    /// Each says whether its front is a retry that has come due.
    order: VecDeque<(String, bool)>,
    lanes: HashSet<String>,
}

impl Behind {
    pub(super) fn push(&mut self, lane: String, is_retry: bool) {
        if self.lanes.len() < LIMIT && self.lanes.insert(lane.clone()) {
            self.order.push_back((lane, is_retry));
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(String, bool)> {
        self.order.iter()
    }

    pub(super) fn contains(&self, lane: &str) -> bool {
        self.lanes.contains(lane)
    }

    pub(super) fn remove_all<'a>(&mut self, lanes: impl Iterator<Item = &'a String>) {
        let Self { order, lanes: own } = self;
        if lanes.filter(|lane| own.remove(*lane)).count() > 0 {
            order.retain(|(lane, _)| own.contains(lane));
        }
    }
}
