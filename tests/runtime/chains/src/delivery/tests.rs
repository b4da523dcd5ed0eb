use std::io::Read;
use std::time::Instant;

use wolverine::MessageMetadata;

use super::*;
use crate::generated::Profile;
use crate::world::{DURABLE_AND_NOT, World};

#[tokio::test]
async fn a_retry_starts_from_a_clean_transaction() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish(FlakyWork { failures: 2 }).await.unwrap();
        assert_eq!(world.log().await, ["attempt 1", "attempt 2", "attempt 3"]);
        assert_eq!(world.items().await, [1]);
    }
}

#[tokio::test]
async fn invoke_never_retries() {
    let world = World::new(Profile::Default).await;
    assert!(world.app.invoke(FlakyWork { failures: 1 }).await.is_err());
    assert_eq!(world.log().await, ["attempt 1"]);
    assert!(world.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_dead_letter_can_be_listed_and_is_replayed_once() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.probe.hold("flaky");
        world
            .app
            .with(MessageMetadata::new().tenant("acme"))
            .publish(FlakyWork { failures: 0 })
            .await
            .unwrap();
        assert_eq!(world.log().await.len(), 3);
        let [letter] = &world.dead_letters().await[..] else { panic!("expected one dead letter") };
        assert_eq!(
            (letter.name.as_str(), letter.queue.as_str(), letter.attempts),
            ("flaky", "default", 3)
        );
        assert_eq!(
            (letter.error.as_str(), letter.json.as_deref()),
            ("`flaky` failed: not yet", Some(r#"{"failures":0}"#))
        );
        assert_eq!(letter.envelope.as_ref().unwrap().tenant(), Some("acme"));

        world.probe.release("flaky");
        let id = letter.id.to_string().parse().unwrap();
        let letters = world.app.dead_letters();
        assert_eq!(
            [letters.replay(id).await.unwrap(), letters.replay(id).await.unwrap()],
            [true, false]
        );
        assert_eq!(world.log().await, ["attempt 1"]);
        assert!(world.dead_letters().await.is_empty());
    }
}

#[tokio::test]
async fn dead_letters_can_be_paged_and_discarded() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish_all((0..3).map(|_| FlakyWork { failures: 9 }).collect()).await.unwrap();
        world.idle().await;
        let all = world.dead_letters().await;
        let letters = world.app.dead_letters();
        assert!(letters.discard(all[1].id).await.unwrap());
        let rest = letters.list_after(all[0].id).await.unwrap();
        assert_eq!(rest.iter().map(|it| it.id).collect::<Vec<_>>(), [all[2].id]);
    }
}

#[tokio::test]
async fn an_attempt_that_hangs_is_timed_out_and_rolled_back() {
    let endings = [(false, "timed out after 50ms"), (true, "panicked: in a destructor")];
    for (profile, (panics_when_dropped, ending)) in
        DURABLE_AND_NOT.into_iter().flat_map(|profile| endings.map(|ending| (profile, ending)))
    {
        let world = World::new(profile).await;
        world.app.publish(Dawdle { panics_when_dropped }).await.unwrap();
        world.idle().await;
        let letters = world.dead_letters().await;
        assert_eq!(
            (letters[0].attempts, letters[0].error.as_str()),
            (2, &*format!("`dawdle` failed: {ending}"))
        );
        assert_eq!(world.items().await, [0; 0]);
    }
}

#[tokio::test]
async fn a_full_queue_holds_publishers_up_and_not_cascades() {
    let world = World::new(Profile::Default).await;
    world.probe.hold("squeeze");
    for _ in 0..2 {
        world.app.publish(Squeeze(50)).await.unwrap();
    }
    let app = world.app.clone();
    let third = tokio::spawn(async move { app.publish(Squeeze(0)).await });
    world.fence().await;
    assert!(!third.is_finished());

    world.probe.release("squeeze");
    third.await.unwrap().unwrap();
    assert_eq!(world.log().await.len(), 103);
}

#[tokio::test]
async fn delayed_messages_keep_no_others_out_and_hold_no_shutdown_up() {
    let world = World::new(Profile::Default).await;
    let later = || world.app.publish(Delayed::by(Duration::from_secs(3600), Squeeze(0)));
    tokio::try_join!(later(), later(), world.app.publish(Squeeze(0))).unwrap();
    let (third, ()) = tokio::join!(biased; later(), async {
        assert_eq!(world.log().await, ["squeeze"]);
        world.app.shutdown().await.unwrap();
    });
    assert_eq!(third.unwrap_err().to_string(), "the app has been shut down");
}

#[tokio::test]
async fn an_error_that_cannot_be_printed_is_still_dead_lettered() {
    let world = World::new(Profile::Default).await;
    world.app.publish(Unprintable).await.unwrap();
    world.idle().await;
    assert_eq!(world.dead_letters().await[0].error, "an error that panics when it is printed");
}

#[tokio::test]
async fn a_delayed_message_is_not_early() {
    for profile in DURABLE_AND_NOT {
        let (world, delay) = (World::new(profile).await, Duration::from_millis(200));
        let sent = Instant::now();
        world.app.invoke(Snooze(delay)).await.unwrap();
        world.probe.until("awake").await;
        assert!(
            sent.elapsed() >= delay - Duration::from_millis(1),
            "the store counts in milliseconds"
        );
    }
}

#[tokio::test]
async fn idle_does_not_wait_for_a_delayed_message_and_a_restart_keeps_it() {
    let world = World::new(Profile::Default).await;
    world.app.publish(Delayed::by(Duration::MAX, Wake)).await.unwrap();
    assert_eq!(world.log().await, [""; 0]);
    world.app.shutdown().await.unwrap();

    world.execute("update wolverine_deliveries set due_at = 0").await;
    world.another(Profile::Default).await.idle().await;
    assert_eq!(world.probe.take(), ["awake"]);
}

#[tokio::test]
async fn publish_in_shares_the_fate_of_the_callers_transaction() {
    let world = World::new(Profile::Default).await;
    for (commits, expected) in [(false, &[][..]), (true, &["awake"])] {
        let mut tx = world.pool.begin().await.unwrap();
        world.app.publish_in(&mut tx, Wake).await.unwrap();
        // No fence can pass while the transaction has SQLite's lock, so this waits for two polls.
        tokio::time::sleep(Duration::from_millis(250)).await;
        assert_eq!(world.probe.take(), [""; 0]);
        if commits {
            tx.commit().await.unwrap()
        } else {
            tx.rollback().await.unwrap()
        }
        assert_eq!(world.log().await, expected);
    }
    let in_memory = world.app.publish_in(&mut world.pool.begin().await.unwrap(), Squeeze(0)).await;
    assert!(in_memory.unwrap_err().to_string().contains("on a queue in memory"));
}

#[tokio::test]
async fn publish_all_sends_all_or_none() {
    let world = World::new(Profile::Default).await;
    let error =
        world.app.publish_all(OutgoingMessages::new().with(Wake).with(7_u8)).await.unwrap_err();
    assert_eq!(error.to_string(), "nothing handles or routes `u8`");
    assert_eq!(world.log().await, [""; 0]);
}

#[tokio::test]
async fn a_route_gets_what_committed_and_its_failures_are_dead_lettered() {
    let world = World::new(Profile::Default).await;
    let app = world.app.with(MessageMetadata::new().tenant("acme"));
    assert!(app.invoke(Bill { is_valid: false }).await.is_err());
    world.probe.hold("billing");
    app.invoke(Bill { is_valid: true }).await.unwrap();
    assert_eq!(world.log().await, [""; 0]);

    world.probe.release("billing");
    let [letter] = &world.dead_letters().await[..] else { panic!("expected one dead letter") };
    app.dead_letters().replay(letter.id).await.unwrap();
    assert_eq!(world.log().await, [r#"routed invoice_due {"cents":250} for acme"#]);
    assert_eq!(world.items().await, [1]);
}

#[tokio::test]
async fn a_cascade_inherits_the_tenant_and_the_correlation_id() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        let metadata =
            MessageMetadata::new().tenant("acme").correlation_id("flow").header("via", "web");
        let first = world.app.with(metadata).invoke(Trace).await.unwrap();
        assert_eq!((first.header("via"), first.causation_id()), (Some("web"), None));
        assert_eq!(
            world.log().await,
            [format!(r#"Some("acme") flow Some("{}") None"#, first.id())]
        );

        let [a, b] =
            [world.app.invoke(Trace).await.unwrap(), world.app.invoke(Trace).await.unwrap()];
        assert_ne!(a.correlation_id(), b.correlation_id());
    }
}

#[tokio::test]
async fn what_a_step_logs_is_in_a_span_with_the_ids() {
    let file = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).init();
    let world = World::new(Profile::Default).await;
    let metadata = MessageMetadata::new().tenant("acme").correlation_id("logged-flow");
    let first = world.app.with(metadata).invoke(Trace).await.unwrap();
    world.idle().await;

    let mut log = String::new();
    file.as_file().read_to_string(&mut log).unwrap();
    let line = log
        .lines()
        .find(|line| line.contains("logged-flow") && line.contains("in the cascade"))
        .unwrap();
    let cause = format!(r#"causation_id="{}""#, first.id());
    for part in [r#"chain{name="traced""#, "message_id=", &cause, r#"tenant="acme""#, "attempt=1"] {
        assert!(line.contains(part), "{part} is not in {line}");
    }
}

#[tokio::test]
async fn a_call_that_would_deadlock_inside_a_chain_is_refused() {
    let world = World::new(Profile::Default).await;
    REENTERED.set(world.app.clone()).unwrap();
    let [invoke, publish, shutdown] = world.app.invoke(Reenter).await.unwrap();
    assert!(invoke.starts_with("`invoke` cannot be called from inside a chain"), "{invoke}");
    assert!(publish.starts_with("the store cannot be used while this chain holds"), "{publish}");
    assert!(shutdown.starts_with("`shutdown` cannot be called from inside a chain"), "{shutdown}");
}

#[tokio::test]
async fn shutdown_drains_a_queue_in_memory() {
    let world = World::new(Profile::Default).await;
    world.app.publish(Squeeze(20)).await.unwrap();
    world.app.shutdown().await.unwrap();
    assert_eq!(world.probe.take().len(), 21);
    assert_eq!(world.app.invoke(Wake).await.unwrap_err().to_string(), "the app has been shut down");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_of_one_connection_serves_a_hundred_messages() {
    let world = World::new(Profile::Default).await;
    world.app.shutdown().await.unwrap();
    let options = (*world.pool.connect_options()).clone();
    let pool = sqlx::sqlite::SqlitePoolOptions::new()
        .max_connections(1)
        .connect_with(options)
        .await
        .unwrap();
    let app = crate::world::builder(&pool, &world.probe, &world.ledger).start().await.unwrap();
    app.publish_all((0..100).map(|_| FlakyWork { failures: 1 }).collect()).await.unwrap();
    app.idle().await;
    assert_eq!(world.items().await.len(), 100);
}

#[tokio::test]
async fn a_lost_claim_in_a_shared_commit_fails_only_its_own_chain() {
    let world = World::new(Profile::Default).await;
    world.probe.trace.hold("lingering");
    let (_, activity) = world
        .app
        .track(async {
            world.app.publish_all((0..4).map(super::Linger).collect()).await.unwrap();
            world.probe.trace.until("lingering", 4).await;
            world.execute("delete from wolverine_deliveries where body = '2'").await;
            world.probe.trace.release("lingering");
        })
        .await
        .unwrap();
    let mut handled: Vec<_> =
        activity.handled::<super::Linger>().map(|(it, at)| (it.0, at.attempt())).collect();
    handled.sort_unstable();
    assert_eq!(handled, [(0, 1), (1, 1), (3, 1)]);
    assert_eq!(activity.handled::<Wake>().count(), 3);
}

#[tokio::test]
async fn a_sender_can_give_up_at_once_or_ask_for_time() {
    let world = World::new(Profile::Default).await;
    world.probe.hold("refusing");
    world.app.invoke(Bill { is_valid: true }).await.unwrap();
    world.idle().await;
    world.probe.release("refusing");
    world.probe.hold("throttling");
    world.app.invoke(Bill { is_valid: true }).await.unwrap();
    world.probe.until_count("throttled at attempt 1", 5).await;
    world.probe.release("throttling");
    world.idle().await;
    assert_eq!(world.probe.take_only("routed").len(), 1);
    assert_eq!(world.dead_letters().await.iter().map(|it| it.attempts).collect::<Vec<_>>(), [1]);
}

#[tokio::test]
async fn a_profile_changes_the_retries_of_a_route() {
    for (profile, attempts) in [(Profile::Default, 2), (Profile::Memory, 3)] {
        let world = World::new(profile).await;
        world.probe.hold("billing");
        world.app.invoke(Bill { is_valid: true }).await.unwrap();
        world.idle().await;
        assert_eq!(world.dead_letters().await[0].attempts, attempts);
    }
}
