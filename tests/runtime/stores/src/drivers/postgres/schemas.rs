//! Apps in two schemas of one database, and a role that may not change tables.

use sqlx::postgres::PgListener;
use sqlx::{AssertSqlSafe, Executor};
use support::PATIENCE;
use wolverine::schema::{POSTGRES, POSTGRES_1_TO_2};

use super::notifications::channel;
use crate::drivers::{Server, sql};
use crate::handlers::Step;
use crate::versions::{first, stranger};
use crate::world::World;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn two_apps_in_two_schemas_share_no_message_lane_lock_or_notification() {
    let world = World::new(Server::Postgres).await;
    let schema = format!("create schema shop; set local search_path = shop; {}", sql::POSTGRES);
    world.pool.execute(AssertSqlSafe(schema)).await.unwrap();
    let bank = first::start(&world).await.unwrap();

    // This is the lock of a migration in the bank's schema.
    let mut migration = world.pool.begin().await.unwrap();
    migration.execute("select pg_advisory_xact_lock(hashtext('wolverine public'))").await.unwrap();
    let url = format!("{}&options=-c%20search_path%3Dshop", world.url);
    let start = || stranger::start_at(&url, &world.folder, stranger::Profile::Default);
    let _other = tokio::time::timeout(PATIENCE, start()).await.unwrap().unwrap();
    let shop = start().await.unwrap();
    migration.rollback().await.unwrap();

    let channels = [channel(&world, "public").await, channel(&world, "shop").await];
    assert_ne!(channels[0], channels[1]);
    let mut listener = PgListener::connect(&world.url).await.unwrap();
    listener.listen_all(channels.iter().map(String::as_str)).await.unwrap();

    world.hold("start 1 0");
    bank.publish(Step { key: "1".into(), number: 0 }).await.unwrap();
    world.until("start 1 0", 1).await;
    shop.publish(Step { key: "1".into(), number: 1 }).await.unwrap();
    world.until("done 1 1", 1).await;
    assert_eq!(listener.recv().await.unwrap().channel(), channels[1]);
    world.release("start 1 0");
    world.until("done 1 0", 1).await;
    assert_eq!(world.rows().await, [(1, 0)]);
    assert_eq!(crate::drivers::count(&world.pool, "shop.item").await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_role_that_cannot_change_tables_is_told_the_script_and_runs_after_it() {
    let world = World::new(Server::Postgres).await;
    let run = async |sql: String| world.pool.execute(AssertSqlSafe(sql)).await.map(drop).unwrap();
    let role = format!("role_{}", fastrand::u64(..));
    let grant = format!(
        "grant select, insert, update, delete on all tables in schema public to {role};
         grant usage on all sequences in schema public to {role};"
    );
    let format_1 = POSTGRES.strip_suffix(POSTGRES_1_TO_2).unwrap();
    run(format!("{format_1} create role {role} login; {grant}")).await;

    let url = world.url.replace("postgres@", &format!("{role}@"));
    let start = || first::start_at(&url, &world.folder, first::Profile::Default);
    let error = start().await.unwrap_err().to_string();
    assert!(error.contains("`wolverine::schema::POSTGRES_1_TO_2`"), "{error}");

    run(format!("{POSTGRES_1_TO_2} {grant}")).await;
    start().await.unwrap().invoke(Step { key: "1".into(), number: 0 }).await.unwrap();
    assert_eq!(world.rows().await, [(1, 0)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn an_upgrade_keeps_the_tables_together_if_they_are_further_down_the_path() {
    let world = World::new(Server::Postgres).await;
    let format_1 = POSTGRES.strip_suffix(POSTGRES_1_TO_2).unwrap();
    world.pool.execute(AssertSqlSafe(format!("{format_1} create schema front"))).await.unwrap();
    let url = format!("{}&options=-c%20search_path%3Dfront,public", world.url);
    first::start_at(&url, &world.folder, first::Profile::Default).await.unwrap();
    let in_front = "pg_tables where schemaname = 'front'";
    assert_eq!(crate::drivers::count(&world.pool, in_front).await.unwrap(), 0);
}
