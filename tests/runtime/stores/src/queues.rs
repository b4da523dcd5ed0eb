//! Each store holds the outbox, delays, batches, partitions and dead letters.

use std::time::{Duration, Instant};

use wolverine::{Delayed, OutgoingMessages};

use crate::drivers::SERVERS;
use crate::generated::Profile;
use crate::handlers::{Follow, Member, Sample, Step};
use crate::world::{World, idle};

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_delayed_message_survives_a_restart_and_is_not_early() {
    for &server in SERVERS {
        let (world, delay) = (World::new(server).await, Duration::from_millis(700));
        let app = world.start(Profile::Default, 5).await;
        let sent = Instant::now();
        app.publish(Delayed::by(delay, Step { key: "1".into(), number: 1 })).await.unwrap();
        app.publish(Delayed::by(Duration::MAX, Follow(1))).await.unwrap();
        app.shutdown().await.unwrap();

        let app = world.start(Profile::Default, 5).await;
        world.until("start 1 1", 1).await;
        assert!(sent.elapsed() >= delay);
        idle(&app).await;
        assert_eq!(world.rows().await, [(1, 1)]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn what_came_due_while_the_app_was_down_runs_in_the_order_of_its_times() {
    // More than one transaction wakes.
    const FILLERS: i64 = 600;
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        let step = |number| Step { key: "1".into(), number };
        let after = |seconds, number| Delayed::by(Duration::from_secs(seconds), step(number));
        let mut messages = OutgoingMessages::new().with(after(8, FILLERS + 2));
        messages.extend((2..FILLERS + 2).map(|number| after(5, number)));
        app.publish_all(messages.with(after(3, 1))).await.unwrap();
        app.shutdown().await.unwrap();
        tokio::time::sleep(Duration::from_millis(8100)).await;

        let app = world.start(Profile::Default, 5).await;
        app.invoke(step(FILLERS + 3)).await.unwrap();
        let numbers: Vec<_> = world.rows().await.into_iter().map(|(_, number)| number).collect();
        assert_eq!(numbers, Vec::from_iter(1..=FILLERS + 3));
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_bad_member_is_dead_lettered_alone_and_can_be_replayed() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        world.hold("strict");
        app.publish_all([1, -2, 3].map(Member).into_iter().collect()).await.unwrap();
        idle(&app).await;
        assert_eq!(
            world.journal(),
            ["members 3", "members 3", "members 1", "members 1", "members 1"]
        );
        let [letter] = &app.dead_letters().list().await.unwrap()[..] else {
            panic!("expected one dead letter")
        };
        assert_eq!(
            (letter.json.as_deref(), letter.attempts, letter.queue.as_str()),
            (Some("-2"), 3, "members")
        );
        assert!(
            letter.error.contains("'-2'; ") && letter.error.ends_with("is \"bad\" 🔥"),
            "{}",
            letter.error
        );
        assert!(letter.failed_at.elapsed().unwrap_or_default() < Duration::from_secs(600));

        world.release("strict");
        let letters = app.dead_letters();
        assert_eq!(
            [letters.replay(letter.id).await.unwrap(), letters.replay(letter.id).await.unwrap()],
            [true, false]
        );
        // It waits for a batch, which the shutdown flushes.
        app.shutdown().await.unwrap();
        let mut rows = world.rows().await;
        rows.sort_unstable();
        assert_eq!(rows, [(-2, 0), (1, 0), (3, 0)]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn invoke_takes_its_turn_behind_a_stored_batch() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        app.publish_all((0..5).map(|_| Sample { key: "7".into() }).collect()).await.unwrap();
        app.invoke(Step { key: "7".into(), number: 1 }).await.unwrap();
        assert_eq!(world.journal(), ["samples 5", "start 7 1", "done 7 1"]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn any_text_can_be_a_key() {
    let keys = [
        "k".repeat(10_000),
        "'); drop table item; --".into(),
        "$where {now} ? \0 🔥 ".into(),
        "long enough".into(),
        "LONG ENOUGH".into(),
    ];
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        app.publish_all(keys.iter().map(|key| Step { key: key.clone(), number: 1 }).collect())
            .await
            .unwrap();
        idle(&app).await;
        for key in &keys {
            assert_eq!(world.count(&format!("done {} 1", key.escape_default())), 1);
        }
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn publish_in_shares_the_fate_of_the_callers_transaction() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        for (id, commits) in [(1, false), (2, true)] {
            let mut transaction = crate::drivers::begin(&world.pool).await.unwrap();
            app.publish_in(&mut transaction, Follow(id)).await.unwrap();
            crate::drivers::end(transaction, commits).await.unwrap();
        }
        idle(&app).await;
        assert_eq!(world.rows().await, [(2, 1)]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn rows_that_nothing_takes_are_kept_and_rows_follow_their_message_to_another_queue() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        app.publish(Delayed::by(Duration::from_secs(4), Follow(1))).await.unwrap();
        app.shutdown().await.unwrap();

        let app = world.start(Profile::Memory, 5).await;
        let [unknown] = &app.unknown_messages().await.unwrap()[..] else {
            panic!("expected one name")
        };
        assert_eq!((unknown.name.as_str(), unknown.count), ("follow", 1));
        app.shutdown().await.unwrap();

        let app = world.start(Profile::Moved, 5).await;
        support::eventually("the moved message", || async { !world.rows().await.is_empty() }).await;
        idle(&app).await;
        assert_eq!(world.rows().await, [(1, 1)]);
    }
}
