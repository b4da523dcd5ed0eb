//! An aggregate, its events and its handlers.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use wolverine::{BoxError, Documents, Event, EventsToAppend, Reply, Streams};

use super::projections::Balance;
use crate::Trace;

#[wolverine::aggregate]
#[derive(Default)]
pub struct Account {
    pub cents: i64,
    pub is_closed: bool,
}

impl Account {
    pub fn apply(&mut self, deposited: &Deposited) {
        self.cents += deposited.0;
    }

    pub fn apply_closed(&mut self, _: Closed) {
        self.is_closed = true;
    }
}

/// Its streams have the same ids as the accounts'.
#[wolverine::aggregate(name = "diary")]
#[derive(Default)]
pub struct Notebook;

#[derive(Serialize, Deserialize, Event)]
pub struct Opened {
    pub owner: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Event)]
#[event(name = "money_deposited", aliases = ["paid_in"])]
pub struct Deposited(pub i64);

/// A projection fans it out.
#[derive(Serialize, Deserialize, Event)]
pub struct Bundled(pub Vec<i64>);

/// A projection replaces it.
#[derive(Serialize, Deserialize, Event)]
pub struct DepositedDollars(pub i64);

#[derive(Serialize, Deserialize, Event)]
pub struct Closed;

#[derive(Serialize, Deserialize, Event)]
pub struct Averaged(pub f64);

#[derive(Serialize, Deserialize, Event)]
pub struct Capped(pub Option<f64>);

/// Nothing applies it, and the glue cannot name it.
#[derive(Serialize, Deserialize, Event)]
pub(super) struct Noted(pub String);

#[derive(Serialize, Deserialize)]
pub struct Open {
    pub account_id: u32,
    pub owner: String,
}

#[derive(Serialize, Deserialize)]
pub struct Deposit {
    pub id: u32,
    pub cents: i64,
    pub expected_version: Option<u64>,
}

impl Deposit {
    pub fn of(id: u32, cents: i64) -> Self {
        Self { id, cents, expected_version: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Close {
    pub id: u32,
    pub number: String,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt(pub i64);

pub struct AccountHandler;

impl AccountHandler {
    pub fn handle_open(open: &Open, account: Option<&Account>) -> Option<EventsToAppend> {
        account.is_none().then(|| Opened { owner: open.owner.clone() }.into())
    }

    pub fn validate(_: &Deposit, account: &Account) -> ControlFlow<()> {
        if account.is_closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub async fn handle_deposit(
        deposit: &Deposit,
        account: &Account,
        trace: &Trace,
    ) -> (Vec<Receipt>, EventsToAppend, Reply<i64>) {
        trace.pass("loaded").await;
        let cents = account.cents + deposit.cents;
        (vec![Receipt(cents)], [Deposited(deposit.cents)].into_iter().collect(), Reply(cents))
    }

    #[wolverine::allow_lint(effect_before_commit)]
    pub async fn after(deposit: &Deposit, trace: &Trace) -> Result<(), BoxError> {
        if deposit.cents == 7 {
            trace.pass("appended").await;
        }
        if deposit.cents < 0 { Err("a deposit is positive".into()) } else { Ok(()) }
    }

    pub fn finally(_: &Deposit, account: &Account, trace: &Trace) {
        trace.note(format!("finally had {}", account.cents));
    }

    #[wolverine::handler(id = "number")]
    pub fn close(_: &Close, _: &Account) -> EventsToAppend {
        EventsToAppend::new().with(Noted("closing".into())).with(Closed)
    }

    pub fn handle_receipt(receipt: &Receipt, trace: &Trace) {
        trace.note(format!("receipt {}", receipt.0));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub id: u32,
    pub book: u32,
    pub other: u32,
}

pub struct AuditHandler;

pub struct OtherCents(i64);

impl AuditHandler {
    #[wolverine::before(id = "other")]
    pub fn other(account: &Account) -> OtherCents {
        OtherCents(account.cents)
    }

    #[wolverine::handler(id(Account = "id", Notebook = "book"))]
    pub fn audit(
        _: &Audit,
        account: &Account,
        book: Option<&Notebook>,
        other: &OtherCents,
    ) -> Reply<(i64, bool, i64)> {
        Reply((account.cents, book.is_some(), other.0))
    }
}

/// These append without loading.
#[derive(Serialize, Deserialize)]
pub enum Record {
    Cents(u32, i64),
    Bundle(u32, Vec<i64>),
    Dollars(u32, i64),
    Many(u32, usize),
    Average(f64, f64),
    First(u32),
    Note(String),
    /// Appends once for each version, and expects it.
    Expecting(u32, Vec<u64>),
    Ceiling(String),
    Unscanned,
}

#[derive(Serialize, Deserialize)]
pub struct Import(pub u32, pub i64);

#[derive(Serialize, Deserialize)]
pub struct ReadBalance(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Drain {
    pub id: u32,
}

pub struct RecordHandler;

impl RecordHandler {
    pub fn handle(record: &Record, streams: &mut Streams) {
        #[derive(Serialize, Deserialize, Event)]
        struct Hidden;

        match record {
            Record::Cents(id, cents) => streams.append::<Account>(id, Deposited(*cents)),
            Record::Bundle(id, parts) => streams.append::<Account>(id, Bundled(parts.clone())),
            Record::Dollars(id, dollars) => {
                streams.append::<Account>(id, DepositedDollars(*dollars))
            }
            Record::Many(id, count) => {
                let events: EventsToAppend = (0..*count).map(|_| Deposited(2)).collect();
                streams.append::<Account>(id, events)
            }
            Record::Average(sum, count) => streams.append::<Notebook>(0, Averaged(sum / count)),
            Record::First(id) => streams.append_expecting::<Notebook>(id, 0, Noted("first".into())),
            Record::Note(id) => streams.append::<Notebook>(id, Noted(id.clone())),
            Record::Expecting(id, versions) => versions.iter().for_each(|&version| {
                streams.append_expecting::<Notebook>(id, version, Noted(version.to_string()))
            }),
            Record::Ceiling(text) => streams.append::<Notebook>(0, Capped(text.parse().ok())),
            Record::Unscanned => streams.append::<Notebook>(0, Hidden),
        }
    }

    pub async fn handle_drain(
        drain: &Drain,
        account: &Account,
        streams: &mut Streams,
        trace: &Trace,
    ) {
        trace.pass("draining").await;
        streams.append::<Account>(drain.id, Deposited(-account.cents));
    }

    pub fn handle_imports(imports: &[Import], streams: &mut Streams) {
        imports
            .iter()
            .for_each(|Import(id, cents)| streams.append::<Account>(id, Deposited(*cents)));
    }

    pub async fn handle_read(
        read: &ReadBalance,
        documents: &mut Documents<'_>,
    ) -> Result<Reply<Option<i64>>, wolverine::Error> {
        Ok(Reply(documents.load::<Balance>(read.0).await?.map(|it| it.cents)))
    }
}
