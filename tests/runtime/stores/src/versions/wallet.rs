//! What the first version has, besides `Step`.

use serde::{Deserialize, Serialize};
use wolverine::{Event, EventsToAppend};

use crate::handlers::Journal;

#[wolverine::aggregate]
#[derive(Default)]
pub struct Wallet(pub i64);

impl Wallet {
    pub fn apply(&mut self, spent: &Spent) {
        self.0 += spent.0;
    }
}

#[derive(Serialize, Deserialize, Event)]
pub struct Spent(pub i64);

#[derive(Serialize, Deserialize)]
pub struct Spend {
    pub key: String,
    pub number: i64,
}

pub struct SpendHandler;

impl SpendHandler {
    #[wolverine::handler(id = "key")]
    pub fn spend(spend: &Spend, _: Option<&Wallet>) -> EventsToAppend {
        Spent(spend.number).into()
    }

    pub fn after_commit(spend: &Spend, journal: &Journal) {
        journal.note(format!("spent {} {}", spend.key, spend.number));
    }
}
