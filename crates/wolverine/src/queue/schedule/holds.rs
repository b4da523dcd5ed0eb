//! How a dead letter holds its lane on a queue in memory. On a durable queue, its row does that.

use super::{Entry, Job, Schedule};
use crate::base::error::Kind;
use crate::message::Lane;
use crate::queue::Delivery;

impl Schedule {
    /// Keeps the lane of each of a job's deliveries busy, until `release` has been called for each.
    pub(in crate::queue) fn hold(&mut self, job: &Job) {
        self.end(job);
        for lane in job.deliveries.iter().filter_map(|delivery| delivery.lane.as_ref()) {
            self.withdraw_from_batch(lane);
            let Some(state) = self.lanes.get_mut(lane) else { continue };
            state.holds += 1;
            self.held_lanes += usize::from(state.holds == 1);
            for entry in std::mem::take(&mut state.waiting) {
                match entry {
                    Entry::Turn(turn) => turn.refuse(Kind::KeyHeld),
                    delivery @ Entry::Delivery(_) => state.waiting.push_back(delivery),
                }
            }
        }
    }

    /// Ends one hold. A replayed delivery is first in line.
    pub(in crate::queue) fn release(&mut self, lane: &Lane, replayed: Option<Delivery>) {
        self.put_back(replayed.into_iter());
        let Some(state) = self.lanes.get_mut(lane).filter(|state| state.holds > 0) else { return };
        state.holds -= 1;
        if state.holds == 0 {
            self.held_lanes -= 1;
            self.free(std::slice::from_ref(lane));
        }
    }

    /// Forgets the messages on held lanes, and says how many there were.
    pub(in crate::queue) fn drop_held(&mut self) -> usize {
        let held = self.lanes.values_mut().filter(|state| state.holds > 0);
        held.map(|state| state.waiting.drain(..).count()).sum()
    }
}
