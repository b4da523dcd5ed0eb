//! What the second version adds: an ordered message, an event and an inline projection.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wolverine::{Documents, Event, Reply, Streams};

use super::wallet::{Spent, Wallet};
use crate::Session;
use crate::drivers::insert;
use crate::handlers::Journal;

#[derive(Serialize, Deserialize)]
pub struct Leap {
    pub key: String,
    pub number: i64,
}

pub struct LeapHandler;

impl LeapHandler {
    pub async fn handle(leap: &Leap, db: Session<'_>) -> Result<()> {
        insert(db, leap.key.parse()?, leap.number, "").await
    }

    pub fn after_commit(leap: &Leap, journal: &Journal) {
        journal.note(format!("done {} {}", leap.key, leap.number));
    }
}

#[derive(Serialize, Deserialize, Event)]
pub struct Audited;

#[derive(Serialize, Deserialize)]
pub struct Audit(pub String);

#[wolverine::projection(stream = Wallet)]
#[derive(Default, Serialize, Deserialize)]
pub struct Total(pub Vec<i64>);

impl Total {
    pub fn apply(&mut self, spent: &Spent) {
        self.0.push(spent.0);
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadTotal(pub String);

pub struct AuditHandler;

impl AuditHandler {
    pub fn handle(audit: &Audit, streams: &mut Streams) {
        streams.append::<Wallet>(&audit.0, Audited);
    }

    pub async fn handle_read(
        read: &ReadTotal,
        documents: &mut Documents<'_>,
    ) -> Result<Reply<Vec<i64>>> {
        Ok(Reply(documents.load::<Total>(&read.0).await?.unwrap_or_default().0))
    }
}
