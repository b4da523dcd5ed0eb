//! The sagas, events and documents that every store's frozen database holds.

use wolverine::{App, MessageMetadata};

use super::accounts::{Account, Deposit, Open};
use super::checkouts::{AddItem, Ask, Begin};
use super::projections::{Balance, Statement};
use crate::SuiteApp;
use crate::Trace;

pub fn acme() -> MessageMetadata {
    MessageMetadata::new().tenant("acme").correlation_id("flow").header("via", "web")
}

/// It leaves one message claimed and running, so it comes last before the copy is made.
pub async fn fill(app: &App<impl SuiteApp>, trace: &Trace) {
    app.invoke(Open { account_id: 1, owner: "Ada".into() }).await.unwrap();
    app.invoke(Deposit::of(1, 30)).await.unwrap();
    app.invoke(AddItem { id: 1, cents: 5 }).await.unwrap();
    app.invoke(Begin::of(2, 10)).await.unwrap();
    app.idle().await;

    trace.hold("loaded");
    app.publish(Deposit::of(1, 12)).await.unwrap();
    trace.until("loaded", 1).await;
}

/// For an app that has run all the stored messages, the delayed ones too.
pub async fn check(app: &App<impl SuiteApp>, trace: &Trace) {
    assert!(trace.take().contains(&"saga expired 2".into()));
    assert_eq!(app.invoke(Ask { id: 1 }).await.unwrap(), Some(5));

    let (account, version) = app.aggregate::<Account>(1).await.unwrap().unwrap();
    assert_eq!((account.cents, version), (42, 3));
    assert_eq!(app.document::<Balance>(1).await.unwrap().unwrap().cents, 42);
    let statement = app.document::<Statement>(1).await.unwrap().unwrap();
    assert_eq!(statement.lines, [(30, "flow".into()), (12, "flow".into())]);
}
