//! PostgreSQL's plans keep up with a backlog that grows.

use std::time::Duration;

use sqlx::Executor;
use wolverine::Delayed;

use crate::drivers::Server;
use crate::generated::Profile;
use crate::handlers::Follow;
use crate::world::World;
use support::PATIENCE;

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_sudden_backlog_is_analyzed_without_autovacuum() {
    let world = World::new(Server::Postgres).await;
    let app = world.start(Profile::Default, 5).await;
    world
        .pool
        .execute("alter table wolverine_deliveries set (autovacuum_enabled = false)")
        .await
        .unwrap();
    let backlog = (0..3000).map(|id| Delayed::by(Duration::from_secs(3600), Follow(id)));
    app.publish_all(backlog.collect()).await.unwrap();

    let analyzed = async {
        let knows = "select reltuples = 3000 from pg_class where relname = 'wolverine_deliveries'";
        while !sqlx::query_scalar::<_, bool>(knows).fetch_one(&world.pool).await.unwrap() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, analyzed).await.expect("the planner still sees no backlog");
}
