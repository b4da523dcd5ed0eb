//! `dedupe_by`, and what a cascade inherits.

use std::time::{Duration, SystemTime};

use wolverine::MessageMetadata;

use super::webhooks::{Click, Heartbeat, Identify, Webhook};
use crate::{Host, SuiteApp, eventually};

fn sorted(mut log: Vec<String>) -> Vec<String> {
    log.sort();
    log
}

pub async fn each_chain_commits_once_for_a_value_and_a_tenant<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host @ Host { app, .. } in &hosts {
        let long = "é\0'".repeat(1000);
        for id in ["a", "A", "a ", "", &long] {
            app.publish_all([id, id].map(Webhook::of).into_iter().collect()).await.unwrap();
            assert_eq!(sorted(host.log("").await), ["archived", "booked"], "{id}");
        }
        host.flow("acme", "1").invoke(Webhook::of("a")).await.unwrap();
        assert_eq!(host.log("booked").await.len(), 1);
        for _ in 0..2 {
            app.invoke(Webhook { event_id: None }).await.unwrap();
        }
        assert_eq!(host.log("booked").await.len(), 2);

        let app = &host.restarted().await;
        assert!(app.invoke(Webhook::of("a")).await.unwrap_err().is_duplicate());
        assert!(host.log_of(app, "").await.is_empty());
        assert!(app.dead_letters().list().await.unwrap().is_empty());
    }
}

pub async fn a_failure_does_not_use_the_value_up<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host @ Host { app, trace, .. } in &hosts {
        trace.hold("declined");
        assert!(!app.invoke(Webhook::of("a")).await.unwrap_err().is_duplicate());
        app.publish(Webhook::of("a")).await.unwrap();
        assert_eq!(host.log("").await, ["archived"]);
        trace.release("declined");
        app.publish(Webhook::of("a")).await.unwrap();
        assert_eq!(host.log("").await, ["booked"]);
    }
}

pub async fn a_race_of_duplicates_has_one_winner<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host @ Host { trace, .. } in &hosts {
        let callers = host.callers().await;
        trace.hold("booking");
        let calls: tokio::task::JoinSet<_> = (callers.iter().cloned())
            .map(|app| async move { app.invoke(Webhook::of("a")).await })
            .collect();
        // One call of each node has found no key.
        trace.until("booking", 1 + usize::from(host.another.is_some())).await;
        trace.release("booking");
        let errors: Vec<_> = calls.join_all().await.into_iter().filter_map(Result::err).collect();
        assert!(errors.len() == 7 && errors.iter().all(|it| it.is_duplicate()), "{errors:?}");
        callers[1].idle().await;
        assert_eq!(host.log("booked").await, ["booked"]);
    }
}

pub async fn a_batch_leaves_its_duplicates_out<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for host @ Host { app, .. } in &hosts {
        for (ids, new) in [([1, 2, 1, 3], 3), ([3, 2, 4, 4], 1), ([1, 2, 3, 4], 0)] {
            app.publish_all(ids.map(|id| Click { id }).into_iter().collect()).await.unwrap();
            assert_eq!(host.log("click").await.len(), new);
        }
    }
}

pub async fn a_value_is_new_again_after_dedupe_for<S: SuiteApp>(hosts: Vec<Host<S>>) {
    for Host { app, .. } in &hosts {
        let start = SystemTime::now();
        app.invoke(Heartbeat { id: 1 }).await.unwrap();
        eventually("the end of the key", || async {
            let repeated = app.invoke(Heartbeat { id: 1 }).await;
            repeated.map_err(|error| assert!(error.is_duplicate(), "{error:?}")).is_ok()
        })
        .await;
        assert!(start.elapsed().unwrap() >= Duration::from_millis(990));
    }
}

pub async fn a_cascade_has_its_own_metadata_and_the_listed_headers<S: SuiteApp>(
    hosts: Vec<Host<S>>,
) {
    for host @ Host { app, trace, .. } in &hosts {
        let metadata = MessageMetadata::new().correlation_id("flow").header("locale", "de");
        let app = app.with(metadata.header("authorization", "secret"));
        let now = SystemTime::now();
        let soon = now + Duration::from_millis(200);
        for due in [now + Duration::from_secs(3600), SystemTime::UNIX_EPOCH, soon] {
            app.invoke(Identify { due }).await.unwrap();
        }
        trace.until("identified", 2).await;
        assert!(SystemTime::now() + Duration::from_millis(5) >= soon);
        let line = r#"identified Some("acme") flow [Some("de"), Some("gold"), None]"#;
        assert_eq!(host.log("identified").await, [line, line]);
    }
}
