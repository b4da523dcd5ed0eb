//! Locks, long transactions and failing claims, and what waiting `invoke`s cost.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use sqlx::Executor;
use support::eventually;

use crate::drivers::{Server, count};
use crate::generated::Profile;
use crate::handlers::Step;
use crate::load::Work;
use crate::versions::first;
use crate::world::World;

fn step(key: i64, number: i64) -> Step {
    Step { key: key.to_string(), number }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_queue_resumes_when_a_lock_on_its_lanes_is_gone() {
    let world = World::new(Server::Postgres).await;
    let app = world.start(Profile::Default, 5).await;
    let _peer = world.start(Profile::Default, 5).await;
    let mut lock = world.pool.begin().await.unwrap();
    lock.execute("lock table wolverine_lanes").await.unwrap();
    app.publish(step(1, 0)).await.unwrap();
    // Past the deadline of a claim's statements.
    let stall = Duration::from_secs(6);
    tokio::time::sleep(stall).await;
    lock.rollback().await.unwrap();
    let freed = Instant::now();
    world.until("done 1 0", 1).await;
    println!("resumed after {:?}", freed.elapsed());
    assert!(freed.elapsed() < stall);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_node_that_cannot_claim_gives_its_keys_up() {
    let world = World::new(Server::Postgres).await;
    let url = format!("{}&application_name=broken", world.url);
    let broken = first::start_at(&url, &world.folder, first::Profile::Default).await.unwrap();
    world.hold("start 1 0");
    broken.publish(step(1, 0)).await.unwrap();
    world.until("start 1 0", 1).await;
    let refuse =
        "create function refuse() returns trigger language plpgsql as 'begin raise ''no''; end';
        create trigger refuse before update on wolverine_deliveries for each row
        when (current_setting('application_name') = 'broken') execute function refuse()";
    world.pool.execute(refuse).await.unwrap();
    let healthy = first::start(&world).await.unwrap();
    healthy.publish(step(1, 1)).await.unwrap();
    world.release("start 1 0");
    world.until("done 1 1", 1).await;
    assert_eq!(count(&world.pool, "wolverine_nodes").await.unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_retry_whose_row_is_locked_holds_up_no_claim() {
    let world = World::new(Server::Postgres).await;
    let app = world.start(Profile::Default, 5).await;
    world.hold("failing");
    app.publish(Work { fails: true, padding: "failing".into(), key: 1 }).await.unwrap();
    world.until("failing", 1).await;
    let mut operator = world.pool.begin().await.unwrap();
    operator.execute("delete from wolverine_deliveries").await.unwrap();
    world.release("failing");
    let waiting =
        "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    eventually("the wait for the row", || async { count(&world.pool, waiting).await.unwrap() > 0 })
        .await;
    app.invoke(Work { key: 2, ..Work::default() }).await.unwrap();
    app.publish(step(1, 0)).await.unwrap();
    world.until("done 1 0", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn invokes_that_wait_on_a_key_cost_the_backlog_nothing() {
    let world = World::through(Server::Postgres, true).await;
    let app = world.start(Profile::Default, 5).await;
    let packets = &world.relay.as_ref().unwrap().packets;
    let cost_of_backlog = async || {
        let before = (packets.load(SeqCst), world.count("done"));
        app.publish_all((0..1000).map(|key| step(key, 0)).collect()).await.unwrap();
        world.until("done", before.1 + 1000).await;
        packets.load(SeqCst) - before.0
    };
    let alone = cost_of_backlog().await;
    app.publish(Work { fails: true, ..Work::default() }).await.unwrap();
    let invoke = |app: crate::generated::App| async move { app.invoke(Work::default()).await };
    let mut waiting: tokio::task::JoinSet<_> = (0..250).map(|_| invoke(app.clone())).collect();
    let beside_them = cost_of_backlog().await;
    println!("{alone} packets alone, {beside_them} beside 250 `invoke`s");
    assert!(beside_them < alone * 3 / 2 && waiting.try_join_next().is_none());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn beside_a_long_transaction_a_message_costs_no_more_than_the_dead_rows() {
    const ROUND: i64 = 1500;
    let world = World::new(Server::Postgres).await;
    let mut dump = world.pool.begin_with("begin isolation level repeatable read").await.unwrap();
    dump.execute("select from item").await.unwrap();
    let url = format!("{}&application_name=measured", world.url);
    let mut totals = vec![0];
    for number in 0..3 {
        let app = first::start_at(&url, &world.folder, first::Profile::Default).await.unwrap();
        world.pool.execute("analyze wolverine_deliveries, wolverine_lanes").await.unwrap();
        app.publish_all((0..ROUND).map(|key| step(key, number)).collect()).await.unwrap();
        world.until("done", (ROUND * (number + 1)) as usize).await;
        app.shutdown().await.unwrap();
        // A backend reports its counts when it ends.
        let backends = "pg_stat_activity where application_name = 'measured' and pg_terminate_backend(case when application_name = 'measured' then pid end)";
        eventually("their end", || async { count(&world.pool, backends).await.unwrap() == 0 })
            .await;
        let pages =
            "select sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read)::bigint
            from pg_statio_user_tables where relname like 'wolverine%'";
        totals.push(sqlx::query_scalar(pages).fetch_one(&world.pool).await.unwrap());
    }
    let per_message: Vec<i64> = totals.windows(2).map(|pair| (pair[1] - pair[0]) / ROUND).collect();
    println!("pages for each message: {per_message:?}");
    // Each round adds as many dead rows as the last.
    let [first, second, third] = per_message[..] else { unreachable!() };
    assert!(
        first > 0 && third - second <= 2 * (second - first).max(10) && third < 1000,
        "{per_message:?}"
    );
}
