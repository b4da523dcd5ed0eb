//! Through PgBouncer in transaction mode, with fewer server connections than the app has.

use crate::drivers::Server;
use crate::handlers::Step;
use crate::versions::first;
use crate::world::{World, idle};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn two_nodes_run_without_a_statement_cache_and_with_one_the_error_says_so() {
    let world = World::new(Server::Postgres).await;
    let port = std::env::var("WOLVERINE_PGBOUNCER_PORT").unwrap();
    let url = world.url.replace(&format!(":{}/", Server::Postgres.port()), &format!(":{port}/"));
    let uncached = format!("{url}&statement-cache-capacity=0");
    let start =
        async |url: &str| first::start_at(url, &world.folder, first::Profile::Default).await;
    let apps = [start(&uncached).await.unwrap(), start(&uncached).await.unwrap()];
    for (number, app) in (0..20).zip(apps.iter().cycle()) {
        let step = |key: i32| Step { key: key.to_string(), number };
        app.publish_all((1..10).map(step).collect()).await.unwrap();
        app.invoke(step(0)).await.unwrap();
    }
    for app in apps {
        idle(&app).await;
        app.shutdown().await.unwrap();
    }
    assert_eq!(world.numbers().await, vec![Vec::from_iter(0..20); 10]);
    assert_eq!(world.count("step"), 0);

    // The first start may be lucky. The second meets the statements that the first has left on the server.
    let error = start(&url).await.and(start(&url).await).unwrap_err();
    assert!(format!("{error:?}").contains("add `statement-cache-capacity=0`"), "{error:?}");
}
