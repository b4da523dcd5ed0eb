//! Order holds between versions that have other messages, or other keys.

use std::time::Duration;

use wolverine::{Delayed, OutgoingMessages};

use super::added::Leap;
use super::{first, retiring, second};
use crate::drivers::SERVERS;
use crate::handlers::Step;
use crate::world::{World, idle};

fn step(key: i64, number: i64) -> Step {
    Step { key: key.to_string(), number }
}

/// Leaves these in the store, in their order: a step, a leap and a step of key 1, and a step of key 2.
async fn leave_a_leap(world: &World) {
    let app = second::start(world).await.unwrap();
    let soon = Duration::from_secs(3);
    let messages = OutgoingMessages::new()
        .with(Delayed::by(soon, step(1, 0)))
        .with(Delayed::by(soon, Leap { key: "1".into(), number: 1 }))
        .with(Delayed::by(soon, step(1, 2)))
        .with(Delayed::by(soon, step(2, 0)));
    app.publish_all(messages).await.unwrap();
    app.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_key_waits_at_an_unknown_message_for_a_version_that_knows_it() {
    for &server in SERVERS {
        let world = World::new(server).await;
        leave_a_leap(&world).await;
        let old = first::start(&world).await.unwrap();
        world.until("done", 2).await;
        old.publish(step(1, 3)).await.unwrap();
        old.invoke(step(2, 1)).await.unwrap();
        idle(&old).await;
        assert_eq!(world.numbers().await, [vec![0], vec![0, 1]], "{server:?}");
        let [unknown] = &old.unknown_messages().await.unwrap()[..] else {
            panic!("expected one name")
        };
        assert_eq!((unknown.name.as_str(), unknown.count), ("leap", 1));

        let (invoked, new) = tokio::join!(old.invoke(step(1, 4)), second::start(&world));
        invoked.unwrap();
        idle(&new.unwrap()).await;
        assert_eq!(world.numbers().await, [vec![0, 1, 2, 3, 4], vec![0, 1]], "{server:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_retired_message_is_dead_lettered_and_frees_its_key() {
    for &server in SERVERS {
        let world = World::new(server).await;
        leave_a_leap(&world).await;
        let app = retiring::start(&world).await.unwrap();
        world.until("done", 3).await;
        assert_eq!(world.numbers().await, [vec![0, 2], vec![0]], "{server:?}");
        let [letter] = &app.dead_letters().list().await.unwrap()[..] else {
            panic!("expected one dead letter")
        };
        assert_eq!(letter.json.as_deref(), Some(r#"{"key":"1","number":1}"#));
        assert!(letter.error.contains("`retired`"), "{}", letter.error);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn another_partition_key_is_refused_until_the_old_version_has_stopped() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let old = first::start(&world).await.unwrap();
        let rekeyed = || first::start_at(&world.url, &world.folder, first::Profile::Rekeyed);
        let error = rekeyed().await.unwrap_err().to_string();
        assert!(["`key", "`number", "stop it"].iter().all(|part| error.contains(part)), "{error}");

        // Under the new key these are one lane.
        let later = |key| Delayed::by(Duration::from_secs(3), step(key, 7));
        old.publish_all((1..=5).map(later).collect()).await.unwrap();
        old.shutdown().await.unwrap();
        let _new = rekeyed().await.unwrap();
        world.until("done", 5).await;
        let expected = (1..=5).flat_map(|key| [format!("start {key} 7"), format!("done {key} 7")]);
        assert_eq!(world.journal(), Vec::from_iter(expected), "{server:?}");
    }
}

#[cfg(not(feature = "mongodb"))]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_node_that_was_taken_for_dead_does_not_return_beside_another_partition_key() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let old = first::start(&world).await.unwrap();
        // The old node's heartbeat may bring its row back before the new node has one.
        let new = loop {
            crate::drivers::execute(&world.pool, "delete from wolverine_nodes").await.unwrap();
            if let Ok(new) =
                first::start_at(&world.url, &world.folder, first::Profile::Rekeyed).await
            {
                break new;
            }
        };
        let error = old.invoke(step(1, 0)).await.unwrap_err();
        assert!(
            format!("{error:?}").contains("another version of the app is running"),
            "{error:?}"
        );
        new.shutdown().await.unwrap();
        support::eventually("the old node's return", || async {
            old.invoke(step(1, 1)).await.is_ok()
        })
        .await;
        assert_eq!(world.rows().await, [(1, 1)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_retired_message_is_left_to_a_running_version_that_takes_it() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let old = second::start(&world).await.unwrap();
        old.publish(Delayed::by(Duration::from_secs(3), Leap { key: "1".into(), number: 1 }))
            .await
            .unwrap();
        let new = retiring::start(&world).await.unwrap();
        world.until("done 1 1", 1).await;
        assert!(new.dead_letters().list().await.unwrap().is_empty());
    }
}
