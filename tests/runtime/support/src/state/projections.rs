//! Projections of the accounts: inline and in the background, by stream, across streams and in stages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wolverine::{
    BoxError, Completed, Deleted, Documents, Envelope, MessageMetadata, RecordedEvent, Referenced,
    Slice, Streams, Updated,
};

use super::accounts::{
    Account, Bundled, Closed, Deposited, DepositedDollars, Notebook, Noted, Opened,
};
use crate::Trace;

/// What a projection publishes: who, and about which document.
#[derive(Serialize, Deserialize)]
pub struct Heard(pub String);

pub struct HeardHandler;

impl HeardHandler {
    pub fn handle(heard: &Heard, envelope: &Envelope, streams: &mut Streams, trace: &Trace) {
        let tenant = envelope.tenant().unwrap_or("-");
        let flow = envelope.correlation_id();
        trace.note(format!("{} {tenant} {flow} {:?}", heard.0, envelope.causation_id()));
        if trace.is_held("echo") {
            streams.append::<Notebook>(&heard.0, Noted(envelope.id().into()));
        }
    }
}

#[wolverine::projection(stream = Account)]
#[derive(Default, Serialize, Deserialize)]
pub struct Balance {
    pub cents: i64,
}

impl Balance {
    pub async fn enrich(slice: &mut Slice, trace: &Trace) {
        if slice.id() == "77" {
            trace.note("enriched 77");
            trace.pass("balancing").await;
        }
    }

    pub fn apply_opened(&mut self, _: &Opened) {}

    pub fn apply(&mut self, deposited: &Deposited) -> Result<(), BoxError> {
        self.cents = self.cents.checked_add(deposited.0).ok_or("too rich")?;
        Ok(())
    }

    pub fn publish(&self, slice: &mut Slice) {
        slice.publish_message(Heard(format!("balance {}", slice.id())));
    }
}

/// One document that all the accounts of a tenant write.
#[wolverine::projection(name = "bank")]
#[derive(Default, Serialize, Deserialize)]
pub struct Vault {
    pub deposits: u32,
}

impl Vault {
    pub fn identify(deposited: &Deposited) -> Option<&'static str> {
        (deposited.0 == 1).then_some("pennies")
    }

    pub fn apply(&mut self, _: &Deposited) {
        self.deposits += 1;
    }
}

/// A later stage that is inline.
#[wolverine::projection]
#[derive(Default, Serialize, Deserialize)]
pub struct Mirror(pub i64);

impl Mirror {
    pub fn identify(updated: &Updated<Balance>) -> Option<&'static str> {
        (updated.id == "1").then_some("first")
    }

    pub fn apply(&mut self, updated: &Updated<Balance>) {
        self.0 = updated.document.cents;
    }
}

#[wolverine::projection(stream = Account, background)]
#[derive(Default, Serialize, Deserialize)]
pub struct Statement {
    pub owner: String,
    /// Each deposit, with its flow.
    pub lines: Vec<(i64, String)>,
    pub balance: i64,
}

impl Statement {
    pub async fn enrich(
        slice: &mut Slice,
        documents: &mut Documents<'_>,
        trace: &Trace,
    ) -> Result<(), BoxError> {
        trace.pass("enriching").await;
        if trace.is_held("mending") && slice.events().iter().any(|event| event.json() == "13") {
            panic!("thirteen is unlucky");
        }
        if trace.is_held("statements") {
            return Err("the statements are held".into());
        }
        if let Some(balance) = documents.load::<Balance>(slice.id()).await? {
            slice.reference(&balance)?;
        }
        slice.fan_out(|bundled: Bundled| bundled.0.into_iter().map(Deposited))?;
        Ok(slice.replace(|dollars: DepositedDollars| Deposited(dollars.0 * 100))?)
    }

    pub fn apply_balance(&mut self, balance: &Referenced<Balance>) {
        self.balance = balance.document.cents;
    }

    pub fn apply_opened(&mut self, opened: Opened) {
        self.owner = opened.owner;
    }

    pub fn apply(&mut self, deposited: &Deposited, event: &RecordedEvent) {
        self.lines.push((deposited.0, event.correlation_id().unwrap_or("-").into()));
    }

    pub fn apply_closed(&mut self, _: &Closed) -> Completed {
        Completed
    }

    pub fn publish(_: Option<&Self>, slice: &mut Slice, trace: &Trace) {
        slice.publish_message(Heard(format!("statement {}", slice.id())));
        if trace.is_held("explicit") {
            for event in slice.events().to_vec().iter().filter(|it| it.version() > 0) {
                let heard = Heard(format!("statement line {}", event.version()));
                slice.publish_message_with(heard, MessageMetadata::from(event));
            }
            slice.publish_message_with(
                Heard("statement copy".into()),
                MessageMetadata::new().tenant("audit"),
            );
        }
    }
}

/// A later stage, which sees nothing but stand-ins.
#[wolverine::projection(background)]
#[derive(Default, Serialize, Deserialize)]
pub struct Portfolio {
    pub lines: BTreeMap<String, usize>,
}

impl Portfolio {
    pub fn identify(updated: &Updated<Statement>) -> &str {
        &updated.document.owner
    }

    pub fn identify_deleted(deleted: Deleted<Statement>) -> Vec<String> {
        vec![deleted.document.owner]
    }

    pub fn apply(&mut self, updated: Updated<Statement>) {
        self.lines.insert(updated.id, updated.document.lines.len());
    }

    pub fn apply_deleted(&mut self, deleted: &Deleted<Statement>) -> Option<Completed> {
        self.lines.remove(&deleted.id);
        self.lines.is_empty().then_some(Completed)
    }

    pub fn publish(&self, slice: &mut Slice) {
        slice.publish_message(Heard(format!("portfolio {}", slice.id())));
    }
}
