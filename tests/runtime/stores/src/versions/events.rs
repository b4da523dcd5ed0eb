//! Streams and projections stay whole between versions that have other events and projections.

use super::added::{Audit, ReadTotal};
use super::frozen::Freeze;
use super::wallet::Spend;
use super::{first, fourth, second, third};
use crate::drivers::{SERVERS, count};
use crate::world::{World, idle};

fn spend(key: &str, number: i64) -> Spend {
    Spend { key: key.into(), number }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn commands_on_a_stream_with_an_unknown_event_wait_for_a_version_that_knows_it() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let new = second::start(&world).await.unwrap();
        new.invoke(Audit("a".into())).await.unwrap();
        new.shutdown().await.unwrap();

        let old = first::start(&world).await.unwrap();
        let spends = [spend("a", 1), spend("a", 2), spend("a", 3), spend("b", 1)];
        old.publish_all(spends.into_iter().collect()).await.unwrap();
        idle(&old).await;
        assert_eq!(world.journal(), ["spent b 1"], "{server:?}");
        let [waiting] = &old.unknown_messages().await.unwrap()[..] else {
            panic!("expected one name")
        };
        assert_eq!(waiting.name, "spend");

        let new = second::start(&world).await.unwrap();
        world.until("spent a", 3).await;
        assert_eq!(new.invoke(ReadTotal("a".into())).await.unwrap(), [1, 2, 3], "{server:?}");
        assert!(new.dead_letters().list().await.unwrap().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn an_inline_projection_gets_what_a_version_without_it_appends() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let old = first::start(&world).await.unwrap();
        // The new version starts in the midst of the old one's appends.
        let appending = async {
            for number in 0..40 {
                old.invoke(spend("a", number)).await.unwrap();
            }
        };
        let ((), new) = tokio::join!(appending, second::start(&world));
        let new = new.unwrap();
        for number in [40, 42, 44] {
            old.invoke(spend("a", number)).await.unwrap();
            new.invoke(spend("a", number + 1)).await.unwrap();
        }
        let total = async |app: &second::App| app.invoke(ReadTotal("a".into())).await.unwrap();
        assert_eq!(total(&new).await, Vec::from_iter(0..46), "{server:?}");

        old.invoke(spend("a", 46)).await.unwrap();
        support::eventually("the missed event", || async { total(&new).await.len() == 47 }).await;

        // A rollback, and the deploy once more.
        new.shutdown().await.unwrap();
        old.shutdown().await.unwrap();
        let old = first::start(&world).await.unwrap();
        old.invoke(spend("a", 47)).await.unwrap();
        old.shutdown().await.unwrap();
        let new = second::start(&world).await.unwrap();
        assert_eq!(total(&new).await, Vec::from_iter(0..48), "{server:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_rollback_starts_although_its_projection_has_missed_an_event_that_it_does_not_know() {
    for &server in SERVERS {
        let world = World::new(server).await;
        second::start(&world).await.unwrap().shutdown().await.unwrap();
        let app = third::start(&world).await.unwrap();
        app.invoke(Freeze("a".into())).await.unwrap();
        app.publish_all((0..120).map(|number| spend("b", number)).collect()).await.unwrap();
        idle(&app).await;

        let back = second::start(&world).await.unwrap();
        assert_eq!(back.invoke(ReadTotal("b".into())).await.unwrap(), Vec::from_iter(0..120));
        back.invoke(spend("b", 120)).await.unwrap();
        back.shutdown().await.and(app.shutdown().await).unwrap();
        assert_eq!(count(&world.pool, "wolverine_missed").await.unwrap(), 1, "{server:?}");

        let both = fourth::start(&world).await.unwrap();
        assert_eq!(both.invoke(ReadTotal("b".into())).await.unwrap(), Vec::from_iter(0..=120));
        assert_eq!(count(&world.pool, "wolverine_missed").await.unwrap(), 0, "{server:?}");
    }
}
