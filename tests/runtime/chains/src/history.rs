//! What the runtime makes of events and checkpoints that another version of the app has left.

use std::time::Duration;

use wolverine::MessageMetadata;

use crate::generated::Profile;
use crate::world::World;
use support::state::accounts::{Account, Record};
use support::state::projections::{Balance, Mirror, Statement};

/// A stopped app whose account 1 has two deposits of one flow, changed by `edit`.
async fn stopped_with(edit: &'static str) -> World {
    let world = World::new(Profile::Default).await;
    for cents in [20, 30] {
        let app = world.app.with(MessageMetadata::new().correlation_id("flow"));
        app.invoke(Record::Cents(1, cents)).await.unwrap();
    }
    world.idle().await;
    world.app.shutdown().await.unwrap();
    world.execute(edit).await;
    world.probe.trace.take();
    world
}

#[tokio::test]
async fn one_event_without_a_correlation_id_means_no_inheritance() {
    for (edit, inherits) in [
        ("delete from wolverine_checkpoints where name like '%statement'", true),
        (
            "delete from wolverine_checkpoints where name like '%statement';
             update wolverine_events set correlation_id = null where version = 1",
            false,
        ),
    ] {
        let world = stopped_with(edit).await;
        world.another(Profile::Default).await.idle().await;
        let log = world.probe.trace.take();
        assert!(log.len() == 1 && log[0].starts_with("statement 1 - "), "{log:?}");
        assert_eq!(log[0].contains("flow"), inherits, "{log:?}");
    }
}

#[tokio::test]
async fn an_event_under_an_alias_is_applied() {
    let world = stopped_with("update wolverine_events set name = 'paid_in'").await;
    let app = world.another(Profile::Default).await;
    assert_eq!(app.aggregate::<Account>(1).await.unwrap().unwrap().0.cents, 50);
}

#[tokio::test]
async fn an_event_of_an_unknown_name_is_an_error_and_is_not_skipped() {
    let world = stopped_with("update wolverine_events set name = 'lost' where version = 1").await;
    let error = world.another(Profile::Default).await.aggregate::<Account>(1).await.err().unwrap();
    assert!(error.to_string().contains("the stored `lost` at version 1"), "{error}");
}

#[tokio::test]
async fn a_projection_that_changes_its_mode_is_built_anew_and_sends_each_message_once() {
    let world = stopped_with(
        "delete from wolverine_documents;
         delete from wolverine_checkpoints where name like '%mirror';
         update wolverine_checkpoints set mode = 'background', reached = 0, sent = 1 where name like '%balance';
         update wolverine_checkpoints set mode = 'inline', reached = 0, sent = 0 where name like '%statement'",
    )
    .await;
    let app = world.another(Profile::Default).await;
    app.idle().await;
    assert_eq!(app.document::<Balance>(1).await.unwrap().unwrap().cents, 50);
    assert_eq!(app.document::<Mirror>("first").await.unwrap().unwrap().0, 50);
    assert_eq!(app.document::<Statement>(1).await.unwrap().unwrap().lines.len(), 2);
    assert_eq!(world.probe.trace.take(), ["balance 1 - flow None"]);
}

#[tokio::test]
async fn a_slow_page_makes_the_next_one_smaller() {
    // A page has 500 events at most, and the statement publishes once for each page.
    for (seconds, pages) in [(0, 2), (16, 3)] {
        let world = stopped_with(
            "with recursive numbers (version) as (select 3 union select version + 1 from numbers where version < 700)
             insert into wolverine_events (aggregate, tenant, stream, version, name, body, recorded_at)
             select aggregate, tenant, stream, numbers.version, name, body, recorded_at
             from wolverine_events, numbers where wolverine_events.version = 1 order by numbers.version",
        )
        .await;
        world.probe.trace.hold("enriching");
        let app = world.another(Profile::Default).await;
        world.probe.trace.until("enriching", 1).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
        world.probe.trace.release("enriching");
        app.idle().await;

        let log = world.probe.trace.take();
        assert_eq!(log.iter().filter(|entry| entry.starts_with("statement 1")).count(), pages);
        assert_eq!(app.document::<Statement>(1).await.unwrap().unwrap().lines.len(), 700);
    }
}
