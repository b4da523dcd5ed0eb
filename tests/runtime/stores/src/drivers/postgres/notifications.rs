//! Idle nodes wake by LISTEN and NOTIFY.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::time::{sleep, timeout};

use crate::drivers::Server;
use crate::generated::Profile;
use crate::handlers::Follow;
use crate::world::World;
use support::PATIENCE;

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_node_that_writes_notifies_the_others() {
    let world = World::new(Server::Postgres).await;
    let _other = world.start(Profile::Default, 2).await;
    let app = world.start(Profile::Default, 2).await;
    let mut listener = PgListener::connect(&world.url).await.unwrap();
    listener.listen(&channel(&world, "public").await).await.unwrap();
    app.publish(Follow(1)).await.unwrap();
    let heard = timeout(PATIENCE, listener.recv()).await.unwrap().unwrap();
    let nodes: Vec<String> =
        sqlx::query_scalar("select id from wolverine_nodes").fetch_all(&world.pool).await.unwrap();
    assert!(nodes.iter().any(|node| node == heard.payload()));
}

pub(super) async fn channel(world: &World, schema: &str) -> String {
    let name =
        sqlx::query_scalar("select 'wolverine_' || ($1 || '.wolverine_nodes')::regclass::oid");
    name.bind(schema).fetch_one(&world.pool).await.unwrap()
}

/// The node's clock stands still, so it cannot find the message by polling.
#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_notification_wakes_an_idle_node() {
    let world = World::new(Server::Postgres).await;
    let app = world.start(Profile::Default, 2).await;
    // A node that is alone does not listen.
    let _other = world.start(Profile::Default, 2).await;
    let listening = "select 1 from pg_stat_activity where datname = current_database() and query like 'LISTEN%' and state = 'idle'";
    while sqlx::query(listening).fetch_all(&world.pool).await.unwrap().len() < 2 {
        sleep(Duration::from_millis(10)).await;
    }
    // While a blocking task runs, tokio does not move a paused clock on by itself.
    let (tick, ticks) = std::sync::mpsc::channel::<()>();
    let patience = tokio::task::spawn_blocking(move || ticks.recv_timeout(PATIENCE));
    tokio::time::pause();
    until_quiet(&world).await;
    // A node rests after a look that found nothing, and that rest must not last for ever.
    tokio::time::advance(Duration::from_secs(10)).await;
    until_quiet(&world).await;

    let mut transaction = world.pool.begin().await.unwrap();
    app.publish_in(&mut transaction, Follow(1)).await.unwrap();
    transaction.commit().await.unwrap();
    while world.rows().await.is_empty() {
        assert!(!patience.is_finished(), "the node was not woken");
    }
    tick.send(()).unwrap();
}

/// Returns once the node's connections are idle, and have been so for many round trips in a row.
async fn until_quiet(world: &World) {
    let mut own = world.pool.acquire().await.unwrap();
    let activity = "select case when bool_and(state = 'idle') then max(state_change)::text end
        from pg_stat_activity
        where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()";
    let (mut last, mut unchanged) = (None::<String>, 0);
    while unchanged < 200 {
        let now = sqlx::query_scalar(activity).fetch_one(&mut *own).await.unwrap();
        unchanged = if now == last && last.is_some() { unchanged + 1 } else { 0 };
        last = now;
    }
}
