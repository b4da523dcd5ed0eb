//! Sagas.

use std::time::Duration;

use tokio::task::JoinSet;
use wolverine::StateError;

use super::checkouts::{AddItem, Ask, Begin, Checkout, Expire, Pay, SetAlarm};
use super::loans::{Cover, Finish, Lend, Loan, Race};
use crate::{Host, SuiteApp};

pub async fn a_saga_starts_continues_and_completes_for_one_tenant<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        let app = host.flow("acme", "a");
        let other = host.flow("other", "b");
        assert_eq!(app.invoke(AddItem { id: 1, cents: 5 }).await.unwrap(), 5);
        assert_eq!(app.invoke(AddItem { id: 1, cents: 4 }).await.unwrap(), 9);
        assert_eq!(host.log("").await, ["saga added 5, due 5", "saga added 4, due 9"]);
        assert_eq!(other.invoke(Ask { id: 1 }).await.unwrap(), None);

        assert!(app.invoke(Pay::of(1, 10)).await.unwrap_err().is_stopped());
        assert!(app.invoke(Pay::of(1, -1)).await.is_err());
        app.invoke(Pay::of(1, 3)).await.unwrap();
        assert_eq!(app.invoke(Ask { id: 1 }).await.unwrap(), Some(6));
        app.invoke(Pay::of(1, 6)).await.unwrap();
        assert_eq!(app.invoke(Ask { id: 1 }).await.unwrap(), None);

        app.invoke(Begin::of(2, 0)).await.unwrap();
        assert_eq!(app.invoke(Ask { id: 2 }).await.unwrap(), None);
    }
}

pub async fn a_missing_saga_and_a_second_start_are_typed_errors<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        for missing in
            [host.app.invoke(Pay::of(1, 5)).await, host.app.invoke(Expire { checkout_id: 1 }).await]
        {
            assert!(matches!(
                missing.unwrap_err().downcast_ref(),
                Some(StateError::SagaNotFound { .. })
            ));
        }
        host.app.invoke(Begin::of(1, 5)).await.unwrap();
        let second = host.app.invoke(Begin::of(1, 6)).await.unwrap_err();
        assert!(
            matches!(second.downcast_ref(), Some(StateError::DuplicateStart { name, .. }) if name == "checkout")
        );
        assert_eq!(host.app.invoke(Ask { id: 1 }).await.unwrap(), Some(5));
    }
}

pub async fn callers_on_one_saga_take_turns<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        let callers = host.callers().await.into_iter().map(|app| async move {
            let started = app.invoke(Begin::of(1, 5)).await;
            for _ in 0..3 {
                app.invoke(AddItem { id: 1, cents: 1 }).await.unwrap();
                app.publish(AddItem { id: 1, cents: 1 }).await.unwrap();
            }
            started.err()
        });
        let errors: Vec<_> =
            callers.collect::<JoinSet<_>>().join_all().await.into_iter().flatten().collect();
        let is_duplicate = |error: &wolverine::Error| {
            matches!(error.downcast_ref(), Some(StateError::DuplicateStart { .. }))
        };
        assert!(errors.len() == 7 && errors.iter().all(is_duplicate), "{errors:?}");
        host.log("").await;
        assert_eq!(host.app.invoke(Ask { id: 1 }).await.unwrap(), Some(5 + 48));
    }
}

pub async fn a_timeout_survives_a_restart_and_is_dropped_once_its_saga_has_completed<
    S: SuiteApp,
>(
    hosts: Vec<Host<S>>,
) {
    for host in hosts {
        let mut host = host;
        let patience = Duration::from_secs(5);
        let begin = |id| Begin { patience_ms: patience.as_millis() as u64, ..Begin::of(id, 5) };
        for id in [1, 2] {
            host.app.invoke(begin(id)).await.unwrap();
            host.app.invoke(Pay::of(id, 5)).await.unwrap();
        }
        host.app.invoke(Begin::of(2, 9)).await.unwrap();
        host.app.invoke(begin(3)).await.unwrap();
        if let Some(start) = &host.another {
            host.app.shutdown().await.unwrap();
            host.app = start().await;
        }
        host.trace.until("saga finally", 1).await;
        assert_eq!(host.log("").await, ["saga before", "saga expired 3", "saga finally Succeeded"]);
        assert_eq!(host.app.invoke(Ask { id: 2 }).await.unwrap(), Some(9));
        assert!(host.app.dead_letters().list().await.unwrap().is_empty());
    }
}

pub async fn a_dropped_timeout_still_reaches_the_other_handlers<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        host.app.invoke(SetAlarm { id: 1, is_over: true }).await.unwrap();
        host.trace.until("ring", 1).await;
        assert_eq!(host.log("").await, ["ring 1 beside it"]);
        host.app.invoke(SetAlarm { id: 2, is_over: false }).await.unwrap();
        host.trace.until("ring", 1).await;
        assert_eq!(
            host.log("").await,
            ["ring 2 in the saga", "ring 2 beside it", "ring 2 in its hook"]
        );
    }
}

pub async fn a_saga_can_be_read_from_outside_while_it_runs<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        let app = host.flow("acme", "a");
        app.invoke(Begin::of(1, 5)).await.unwrap();
        assert_eq!(app.saga::<Checkout>(1).await.unwrap().unwrap().due, 5);
        assert!(host.app.saga::<Checkout>(1).await.unwrap().is_none());
        app.invoke(Pay::of(1, 5)).await.unwrap();
        assert!(app.saga::<Checkout>(1).await.unwrap().is_none());

        let error = app.saga::<String>(1).await.unwrap_err();
        assert!(error.to_string().contains("is no saga of this app"), "{error}");
    }
}

pub async fn a_timeout_goes_only_to_the_saga_that_set_it<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        host.app.invoke(Lend { id: 1, rate: None }).await.unwrap();
        host.trace.until("lapse", 1).await;
        assert_eq!(host.log("").await, ["lapse of the loan"]);
        assert!(host.app.saga::<Cover>(1).await.unwrap().is_some());

        host.app.invoke(Race { id: 1 }).await.unwrap();
        host.trace.until("finish", 1).await;
        assert_eq!(host.log("").await, ["finish of the hare"]);
        host.app.invoke(Finish { id: 1 }).await.unwrap();
        assert_eq!(host.log("").await, ["finish of the hare", "finish of the tortoise"]);
        assert!(host.app.dead_letters().list().await.unwrap().is_empty());
    }
}

pub async fn a_saga_that_would_come_back_changed_is_not_stored<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host in hosts {
        let error = host.app.invoke(Lend { id: 1, rate: Some("inf".into()) }).await.unwrap_err();
        assert!(format!("{error:?}").contains("in `rate`, a number is inf"), "{error:?}");
        assert!(host.app.saga::<Loan>(1).await.unwrap().is_none());
        assert!(host.app.saga::<Cover>(1).await.unwrap().is_none());
    }
}
