use wolverine::{MessageMetadata, OutgoingMessages};

use super::*;
use crate::generated::{self, Profile};
use crate::world::{DURABLE_AND_NOT, World, sorted};

fn samples(keys_and_ids: &[(u32, i64)]) -> OutgoingMessages {
    keys_and_ids.iter().map(|&(key, id)| Sample { key, id }).collect()
}

#[tokio::test]
async fn a_batch_closes_at_its_size_and_has_one_hook() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish_all(samples(&[(1, 1), (2, 2)])).await.unwrap();
        world.fence().await;
        assert_eq!(world.probe.take(), [""; 0]);
        world.app.publish_all(samples(&[(1, 3)])).await.unwrap();
        assert_eq!(world.log().await, ["samples [1, 2, 3]", "committed [1, 2, 3]"]);
        assert_eq!(world.count("select count(*) from wolverine_deliveries").await, 0);
    }
}

#[tokio::test]
async fn a_batch_closes_at_its_wait() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish(Tick(1)).await.unwrap();
        assert_eq!(world.log().await[0], "ticks [1]");
    }
}

#[tokio::test]
async fn a_running_batch_holds_all_its_keys_and_no_others() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.probe.hold("samples [1, 2, 3]");
        world.app.publish_all(samples(&[(1, 1), (2, 2), (2, 3)])).await.unwrap();
        world.probe.until("samples [1, 2, 3]").await;
        world
            .app
            .publish_all([1, 2, 3].map(|key| Retire { key }).into_iter().collect())
            .await
            .unwrap();
        world.probe.until("retire 3").await;
        world.fence().await;
        assert_eq!(world.probe.take_only("retire"), ["retire 3"]);

        world.probe.release("samples [1, 2, 3]");
        let log = world.log().await;
        assert_eq!(log[0], "committed [1, 2, 3]");
        assert_eq!(sorted(log[1..].to_vec()), ["retire 1", "retire 2"]);
    }
}

#[tokio::test]
async fn another_message_on_the_key_ends_the_wait_and_runs_behind_the_batch() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish_all(samples(&[(1, 1), (2, 2)]).with(Retire { key: 1 })).await.unwrap();
        assert_eq!(world.log().await, ["samples [1, 2]", "committed [1, 2]", "retire 1"]);

        world.app.publish_all(samples(&[(1, 3)])).await.unwrap();
        world.app.invoke(Retire { key: 1 }).await.unwrap();
        assert_eq!(world.probe.take(), ["samples [3]", "committed [3]", "retire 1"]);
    }
}

#[tokio::test]
async fn the_elements_own_handler_neither_waits_for_the_batch_nor_ends_its_wait() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish(Reading { key: 1, id: 1 }).await.unwrap();
        world.app.invoke(Reading { key: 1, id: 2 }).await.unwrap();
        world.fence().await;
        assert_eq!(world.probe.take(), ["reading 1", "reading 2"]);
        world.app.publish(Reading { key: 1, id: 3 }).await.unwrap();
        assert_eq!(world.log().await, ["reading 3", "batch [1, 2, 3] of nobody"]);
    }
}

#[tokio::test]
async fn a_batch_never_mixes_tenants_and_shutdown_flushes_it() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        for (key, tenant) in (1..).zip(["a", "b", "a", "b"]) {
            let app = world.app.with(MessageMetadata::new().tenant(tenant));
            app.publish(Reading { key, id: key.into() }).await.unwrap();
            world.probe.until(&format!("reading {key}")).await;
        }
        world.app.shutdown().await.unwrap();
        assert_eq!(
            sorted(world.probe.take_only("batch")),
            ["batch [1, 3] of a", "batch [2, 4] of b"]
        );
    }
}

#[tokio::test]
async fn shutdown_flushes_members_that_it_has_not_claimed_yet() {
    let world = World::new(Profile::Default).await;
    world.app.publish_all(samples(&[(1, 1), (1, 2)])).await.unwrap();
    world.app.shutdown().await.unwrap();
    assert_eq!(world.items().await, [1, 2]);
}

#[tokio::test]
async fn the_two_chains_of_a_message_are_retried_each_on_its_own() {
    for profile in DURABLE_AND_NOT {
        for (failing, plain, batches) in [("plain fails once", 6, 1), ("batch fails once", 3, 2)] {
            let world = World::new(profile).await;
            world.probe.hold(failing);
            world
                .app
                .publish_all((1..=3).map(|id| Reading { key: 1, id }).collect())
                .await
                .unwrap();
            world.probe.until("reading 3").await;
            // It flushes what a retry has parted from its batch.
            world.app.invoke(Retire { key: 1 }).await.unwrap();
            let log = world.log().await;
            let seen = |prefix: &str, id: char| {
                log.iter().filter(|entry| entry.starts_with(prefix) && entry.contains(id)).count()
            };
            assert_eq!(
                ['1', '2', '3'].map(|id| (seen("reading", id), seen("batch", id))),
                [(plain / 3, batches); 3],
                "{log:?}"
            );
        }
    }
}

#[tokio::test]
async fn one_bad_member_is_dead_lettered_alone() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world
            .app
            .publish_all(samples(&[(1, 1), (1, -2), (1, 3)]).with(Retire { key: 1 }))
            .await
            .unwrap();
        let whole = ["samples [1, -2, 3]"; 3];
        let singly = [
            "samples [1]",
            "committed [1]",
            "samples [-2]",
            "samples [3]",
            "committed [3]",
            "retire 1",
        ];
        assert_eq!(world.log().await, [&whole[..], &singly].concat());

        world.app.publish_all([4, -5, 6, 7].map(Tick).into_iter().collect()).await.unwrap();
        world.idle().await;
        assert_eq!(world.items().await, [1, 3, 4, 6, 7]);
        let letters = world.dead_letters().await.into_iter().map(|it| it.json.unwrap());
        assert_eq!(letters.collect::<Vec<_>>(), [r#"{"key":1,"id":-2}"#, "-5"]);
    }
}

#[tokio::test]
async fn a_member_that_has_failed_before_does_not_join_fresh_ones() {
    let world = World::new(Profile::Default).await;
    let mut tx = world.pool.begin().await.unwrap();
    for id in 1..=3 {
        world.app.publish_in(&mut tx, Tick(id)).await.unwrap();
    }
    sqlx::query("update wolverine_deliveries set attempts = 1 where body = '2'")
        .execute(&mut *tx)
        .await
        .unwrap();
    tx.commit().await.unwrap();
    world.idle().await;
    assert_eq!(sorted(world.probe.take_only("ticks")), ["ticks [1, 3]", "ticks [2]"]);
}

#[tokio::test]
async fn a_batchs_cascade_has_a_correlation_id_only_if_all_members_agree() {
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        let ticks = || (1..=4).map(Tick).collect();
        world
            .app
            .with(MessageMetadata::new().correlation_id("one"))
            .publish_all(ticks())
            .await
            .unwrap();
        assert_eq!(world.log().await, ["ticks [1, 2, 3, 4]", "flow one"]);
    }
    let world = World::new(Profile::Default).await;
    let mut tx = world.pool.begin().await.unwrap();
    for (id, flow) in (1..).zip(["one", "one", "two", "one"]) {
        world
            .app
            .with(MessageMetadata::new().correlation_id(flow))
            .publish_in(&mut tx, Tick(id))
            .await
            .unwrap();
    }
    tx.commit().await.unwrap();
    let log = world.log().await;
    assert_eq!((log.len(), log[0].as_str()), (2, "ticks [1, 2, 3, 4]"));
    assert!(!["flow one", "flow two"].contains(&log[1].as_str()), "{log:?}");
}

#[tokio::test]
async fn a_batchers_batches_have_values_of_their_own_and_commit_together() {
    let lines = |all: [(char, i64); 3]| {
        all.into_iter().map(|(customer, cents)| Line { customer, cents }).collect()
    };
    for profile in DURABLE_AND_NOT {
        let world = World::new(profile).await;
        world.app.publish_all(lines([('a', 100), ('b', 50), ('a', 200)])).await.unwrap();
        assert_eq!(
            world.log().await,
            ["a pays 330", "b pays 55", "Succeeded a true", "Succeeded b true"]
        );

        world.app.publish_all(lines([('a', 10), ('b', -10), ('a', 20)])).await.unwrap();
        assert_eq!(world.log().await[..2], ["Failed a true", "Failed b false"]);
        // There is no 33: it rolled back with `b`, and then the members ran singly.
        assert_eq!(world.items().await, [11, 22, 55, 330]);
    }
}

#[test]
fn the_glue_answers_from_the_model() {
    assert!(
        generated::handles::<Sample>()
            && generated::handles::<Line>()
            && generated::handles::<Retire>()
    );
    assert!(
        !generated::handles::<Invoice>() && !generated::handles::<crate::delivery::InvoiceDue>()
    );
    assert_eq!(generated::batch_type_of::<Line>(), Some("runtime_chains::batches::Invoice"));
    assert_eq!(generated::batch_type_of::<Tick>(), Some("[runtime_chains::batches::Tick]"));
    assert_eq!(generated::batch_type_of::<Retire>(), None);
    assert!(
        generated::BATCH_MAPPINGS
            .contains(&("runtime_chains::batches::Line", "runtime_chains::batches::Invoice"))
    );
}
