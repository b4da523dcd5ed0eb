//! Aggregates and their streams.

use tokio::task::JoinSet;
use wolverine::StateError;

use super::accounts::{
    Account, Audit, Close, Deposit, Deposited, Drain, Import, Notebook, Open, Record,
};
use crate::{Host, SuiteApp, Writers};

pub(super) fn open(account_id: u32, owner: &str) -> Open {
    Open { account_id, owner: owner.into() }
}

pub async fn the_events_are_appended_and_the_other_collection_is_sent<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        let app = host.flow("acme", "first");
        app.invoke(open(1, "ada")).await.unwrap();
        app.invoke(open(1, "again")).await.unwrap();
        assert_eq!(app.invoke(Deposit::of(1, 5)).await.unwrap(), 5);
        assert_eq!(host.log("receipt").await, ["receipt 5"]);
        assert_eq!(host.flow("acme", "second").invoke(Deposit::of(1, 6)).await.unwrap(), 11);
        assert_eq!(host.log("finally").await, ["finally had 5"]);

        let events = app.events::<Account>(1).await.unwrap();
        let seen: Vec<_> = events
            .iter()
            .map(|event| (event.version(), event.name(), event.correlation_id().unwrap()))
            .collect();
        assert_eq!(
            seen,
            [
                (1, "opened", "first"),
                (2, "money_deposited", "first"),
                (3, "money_deposited", "second")
            ]
        );
        assert_eq!(
            (events[2].get().unwrap(), events[2].tenant()),
            (Some(Deposited(6)), Some("acme"))
        );
        assert_ne!(events[1].causation_id(), events[2].causation_id());

        app.invoke(Close { id: 404, number: "1".into() }).await.unwrap();
        assert!(app.invoke(Deposit::of(1, 1)).await.unwrap_err().is_stopped());
        let (account, version) = app.aggregate::<Account>("1").await.unwrap().unwrap();
        assert_eq!((account.cents, account.is_closed, version), (11, true, 5));
    }
}

pub async fn a_stream_is_one_tenants_and_one_aggregates<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        host.flow("acme", "a").invoke(open(1, "ada")).await.unwrap();
        for app in [host.flow("Acme", "b"), host.flow("acme ", "b"), host.app.clone()] {
            let error = app.invoke(Deposit::of(1, 5)).await.unwrap_err();
            assert!(
                matches!(error.downcast_ref(), Some(StateError::StreamNotFound { id, .. }) if id == "1")
            );
            assert!(app.aggregate::<Account>(1).await.unwrap().is_none());
        }
        assert!(host.flow("acme", "a").events::<Notebook>(1).await.unwrap().is_empty());
    }
}

pub async fn an_id_stays_text_and_has_a_limit<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        let longest = "é".repeat(100);
        for id in
            ["'; drop table wolverine_events; -- ? {now} $1", "a", "a ", "A", "", "🔥\\", &longest]
        {
            host.app.invoke(Record::Note(id.into())).await.unwrap();
            let events = host.app.events::<Notebook>(id).await.unwrap();
            assert_eq!(events.iter().map(|event| event.stream_id()).collect::<Vec<_>>(), [id]);
        }
        for id in [longest + "!", "\0".into()] {
            let error = host.app.invoke(Record::Note(id)).await.unwrap_err();
            assert!(
                matches!(error.downcast_ref(), Some(StateError::InvalidId { .. })),
                "{error:?}"
            );
        }
        let error = host.app.invoke(Record::Average(0.0, 0.0)).await.unwrap_err();
        assert!(format!("{error:?}").contains("a number is NaN"), "{error:?}");
        assert!(host.app.events::<Notebook>(0).await.unwrap().is_empty());
        let error = host.app.invoke(Record::Unscanned).await.unwrap_err();
        assert!(format!("{error:?}").contains("has not seen the event"), "{error:?}");
    }
}

pub async fn an_expected_version_is_honoured_and_a_failure_leaves_nothing<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        host.app.invoke(open(1, "ada")).await.unwrap();
        let deposit = || Deposit { expected_version: Some(1), ..Deposit::of(1, 5) };
        host.app.invoke(deposit()).await.unwrap();
        host.app.invoke(Record::First(1)).await.unwrap();
        host.log("").await;

        let stale = host.app.invoke(deposit()).await.unwrap_err();
        assert!(matches!(
            stale.downcast_ref(),
            Some(StateError::UnexpectedVersion { expected: 1, found: 2, .. })
        ));
        let second = host.app.invoke(Record::First(1)).await.unwrap_err();
        assert!(matches!(
            second.downcast_ref(),
            Some(StateError::UnexpectedVersion { expected: 0, found: 1, .. })
        ));
        assert!(host.app.invoke(Deposit::of(1, -1)).await.is_err());
        assert!(host.app.invoke(Record::Cents(1, i64::MAX)).await.is_err());
        assert_eq!(host.log("").await, ["finally had 5"; 2]);
        assert_eq!(host.app.aggregate::<Account>(1).await.unwrap().unwrap().1, 2);
    }
}

pub async fn callers_on_one_aggregate_take_turns_and_none_runs_twice<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        host.app.invoke(open(1, "ada")).await.unwrap();
        let callers = host.callers().await.into_iter().map(|app| async move {
            let mut balances = Vec::new();
            for _ in 0..5 {
                balances.push(app.invoke(Deposit::of(1, 2)).await.unwrap());
            }
            balances
        });
        let mut balances = callers.collect::<JoinSet<_>>().join_all().await.concat();
        balances.sort_unstable();
        assert_eq!(balances, Vec::from_iter((1..=40).map(|count| 2 * count)));
        assert_eq!(host.log("finally").await.len(), 40);
    }
}

pub async fn callers_that_append_without_loading_all_succeed<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        let callers = host.callers().await.into_iter().map(|app| async move {
            for _ in 0..5 {
                app.invoke(Record::Cents(1, 2)).await.unwrap();
            }
        });
        callers.collect::<JoinSet<_>>().join_all().await;
        assert_eq!(host.app.aggregate::<Account>(1).await.unwrap().unwrap().1, 40);
    }
}

pub async fn a_queue_reloads_until_every_racing_message_has_landed<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        host.app.invoke(open(1, "ada")).await.unwrap();
        host.app.publish_all((0..12).map(|_| Deposit::of(1, 2)).collect()).await.unwrap();
        let mut receipts = host.log("receipt").await;
        receipts.sort_by_key(|it| (it.len(), it.clone()));
        assert_eq!(receipts, (1..=12).map(|n| format!("receipt {}", 2 * n)).collect::<Vec<_>>());
    }
}

pub async fn a_batch_appends_to_any_streams<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        host.app.publish_all([Import(1, 10), Import(2, 20)].into_iter().collect()).await.unwrap();
        host.log("").await;
        for (id, cents) in [(1, 10), (2, 20)] {
            assert_eq!(host.app.aggregate::<Account>(id).await.unwrap().unwrap().0.cents, cents);
        }
    }
}

pub async fn an_append_through_streams_is_checked_against_what_the_chain_loaded<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        host.app.invoke(Record::Cents(1, 10)).await.unwrap();
        host.trace.hold("draining");
        let meanwhile = async {
            host.trace.until("draining", 1).await;
            let withdraw = host.app.invoke(Record::Cents(1, -3));
            if host.writers == Writers::Optimistic {
                withdraw.await.unwrap();
                return host.trace.release("draining");
            }
            tokio::join!(withdraw, async { host.trace.release("draining") }).0.unwrap();
        };
        tokio::join!(host.app.invoke(Drain { id: 1 }), meanwhile).0.unwrap();
        // In memory the drain has run again, and with a store the other call has waited for it.
        let left = if host.writers == Writers::Optimistic { 0 } else { -3 };
        assert_eq!(host.app.aggregate::<Account>(1).await.unwrap().unwrap().0.cents, left);
    }
}

pub async fn an_expected_version_counts_the_transactions_own_appends<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        let twice = host.app.invoke(Record::Expecting(1, vec![0, 0])).await.unwrap_err();
        assert!(matches!(
            twice.downcast_ref(),
            Some(StateError::UnexpectedVersion { expected: 0, found: 1, .. })
        ));
        host.app.invoke(Record::Expecting(1, vec![0, 1])).await.unwrap();
        host.app.invoke(Record::Expecting(1, vec![2, 3, 4])).await.unwrap();
        assert_eq!(host.app.events::<Notebook>(1).await.unwrap().len(), 5);
    }
}

pub async fn an_event_that_would_come_back_changed_is_not_appended<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        for (ceiling, is_kept) in [("inf", false), ("NaN", false), ("1e300", true)] {
            assert_eq!(host.app.invoke(Record::Ceiling(ceiling.into())).await.is_ok(), is_kept);
        }
        assert_eq!(host.app.events::<Notebook>(0).await.unwrap().len(), 1);
    }
}

pub async fn each_aggregate_of_a_chain_can_have_an_id_of_its_own<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        for record in [Record::Cents(1, 10), Record::Cents(3, 30), Record::First(2)] {
            host.app.invoke(record).await.unwrap();
        }
        assert_eq!(
            host.app.invoke(Audit { id: 1, book: 2, other: 3 }).await.unwrap(),
            (10, true, 30)
        );
        assert_eq!(
            host.app.invoke(Audit { id: 3, book: 1, other: 1 }).await.unwrap(),
            (30, false, 10)
        );
    }
}
