//! The dead letters of the queues in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::SystemTime;

use super::delivery::Delivery;
use super::{Engine, Role};
use crate::dead_letters::Place;
use crate::{DeadLetter, DeadLetterId};

const LIMIT: usize = 10_000;

#[derive(Default)]
pub(crate) struct Graveyard {
    letters: BTreeMap<u64, (DeadLetter, Delivery)>,
    last_id: u64,
}

impl Graveyard {
    pub(crate) fn list(&self, after: u64, limit: usize) -> Vec<DeadLetter> {
        let letters = self.letters.range((Bound::Excluded(after), Bound::Unbounded));
        letters.take(limit).map(|(_, (letter, _))| letter.clone()).collect()
    }

    pub(crate) fn take(&mut self, id: u64) -> Option<Delivery> {
        self.letters.remove(&id).map(|(_, delivery)| delivery)
    }
}

impl Engine {
    pub(super) fn bury(&self, mut delivery: Delivery, error: &str) {
        delivery.room = None;
        let chain = &delivery.chain;
        let json = match chain.role {
            Role::Route => delivery.message.downcast_ref().cloned(),
            _ => self.registry.messages[chain.message].to_json(&delivery.message).ok(),
        };
        let mut graveyard = self.graveyard.lock();
        // Ids follow the clock, so that one from an earlier process names no letter of this one.
        let micros = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_micros());
        graveyard.last_id = u64::try_from(micros).unwrap_or(0).max(graveyard.last_id + 1);
        let id = graveyard.last_id;
        let letter = DeadLetter {
            id: DeadLetterId(Place::Memory(id)),
            name: chain.filing.name.clone(),
            queue: chain.filing.queue.clone(),
            json,
            envelope: Some(delivery.envelope.clone().at_attempt(delivery.failures)),
            attempts: delivery.failures,
            error: error.to_owned(),
            failed_at: SystemTime::now(),
        };
        graveyard.letters.insert(id, (letter, delivery));
        if graveyard.letters.len() > LIMIT
            && let Some((_, (oldest, _))) = graveyard.letters.pop_first()
        {
            tracing::error!(?oldest, "the oldest dead letter in memory is dropped to make room");
        }
    }
}
