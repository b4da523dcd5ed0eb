//! Several nodes on one store.

use crate::drivers::{SERVERS, Server};
use crate::generated::Profile;
use crate::handlers::{Follow, Step};
use crate::versions::first;
use crate::world::{World, idle, serve_if_spawned};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn nodes_that_start_at_once_share_the_work_and_keep_each_keys_order() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let start = || world.start(Profile::Default, 4);
        let apps: [_; 3] = tokio::join!(start(), start(), start()).into();
        for (number, app) in (0..30).zip(apps.iter().cycle()) {
            let steps = (1..=5).map(|key| Step { key: key.to_string(), number });
            app.publish_all(steps.collect::<wolverine::OutgoingMessages>().with(Follow(0)))
                .await
                .unwrap();
            if number % 10 == 9 {
                // The lanes are freed, so that they change hands.
                idle(app).await;
                let lanes = || crate::drivers::count(&world.pool, "wolverine_lanes");
                support::eventually("the release of all lanes", || async {
                    lanes().await.unwrap() == 0
                })
                .await;
            }
        }
        apps[1].invoke(Step { key: "1".into(), number: 30 }).await.unwrap();
        for app in &apps {
            idle(app).await;
            app.shutdown().await.unwrap();
        }
        let journal = world.journal();
        let rows = world.rows().await;
        assert_eq!(rows.iter().filter(|row| row.0 == 0).count(), 30);
        for key in 1..=5 {
            let own = journal.iter().filter(|it| it.split(' ').nth(1) == Some(&key.to_string()));
            let expected = (0..30 + i64::from(key == 1))
                .flat_map(|it| [format!("start {key} {it}"), format!("done {key} {it}")]);
            assert_eq!(
                own.cloned().collect::<Vec<_>>(),
                expected.collect::<Vec<_>>(),
                "{server:?}"
            );
        }
    }
}

/// Its name is also the way into the processes that [`World::spawn`] starts.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_dead_or_paused_nodes_work_is_taken_over() {
    serve_if_spawned().await;
    let cases = SERVERS.iter().flat_map(|&server| [(server, "KILL"), (server, "STOP")]);
    let all: tokio::task::JoinSet<_> =
        cases.map(|(server, signal)| take_over(server, signal)).collect();
    all.join_all().await;
}

async fn take_over(server: Server, signal: &str) {
    let world = World::new(server).await;
    let publisher = first::start(&world).await.unwrap();
    let later = |number| {
        wolverine::Delayed::by(std::time::Duration::from_secs(4), Step { key: "1".into(), number })
    };
    publisher.publish_all([0, 1, 2].map(later).into_iter().collect()).await.unwrap();
    publisher.shutdown().await.unwrap();

    world.hold("start 1 0");
    let mut victim = world.spawn("first");
    world.until("start 1 0", 1).await;
    // On SQLite, a process that is paused in its heartbeat keeps the one lock. So try again.
    let survivor = loop {
        victim.signal(signal);
        if signal == "KILL" {
            victim.wait();
        }
        match tokio::time::timeout(
            std::time::Duration::from_secs(3),
            crate::drivers::begin(&world.pool),
        )
        .await
        {
            Ok(Ok(transaction)) => {
                crate::drivers::end(transaction, false).await.unwrap();
                break first::start(&world).await.unwrap();
            }
            _ => victim.signal("CONT"),
        }
    };
    if (server, signal) == (Server::Sqlite, "KILL") {
        // The lock file has proved the death, so the start has not waited for a lease.
        assert_eq!(crate::drivers::count(&world.pool, "wolverine_nodes").await.unwrap(), 1);
    }
    world.release("start 1 0");
    world.until("done 1 2", 1).await;
    if signal == "STOP" {
        victim.signal("CONT");
        world.until("step Failed", 1).await;
    }
    idle(&survivor).await;
    assert_eq!(world.rows().await, [(1, 0), (1, 1), (1, 2)], "{server:?} {signal}");
    assert_eq!(world.count("done"), 3, "{server:?} {signal}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_node_that_starts_leaves_a_live_ones_work_and_its_invoke_waits_its_turn() {
    // With many `invoke`s ahead, the first node holds the whole queue when the second comes.
    for (&server, ahead) in SERVERS.iter().flat_map(|server| [(server, 0), (server, 150)]) {
        let world = World::new(server).await;
        let step = |key: &str, number| Step { key: key.into(), number };
        let old = world.start(Profile::Default, 8).await;
        let warming = (0..ahead).map(|number| {
            let app = old.clone();
            async move { app.invoke(Step { key: (10 + number).to_string(), number }).await.unwrap() }
        });
        warming.collect::<tokio::task::JoinSet<_>>().join_all().await;
        world.hold("start 1 0");
        world.hold("start 2 0");
        old.publish(step("1", 0)).await.unwrap();
        let (held, ()) = tokio::join!(old.invoke(step("2", 0)), async {
            world.until("start 1 0", 1).await;
            world.until("start 2 0", 1).await;
            let new = world.start(Profile::Default, 5).await;
            let (one, two, ()) =
                tokio::join!(new.invoke(step("1", 1)), new.invoke(step("2", 1)), async {
                    // It asks last, so the others have been tried by the time it has run.
                    new.invoke(step("3", 0)).await.unwrap();
                    assert_eq!(
                        [world.count("start 1 "), world.count("start 2 ")],
                        [1, 1],
                        "{server:?}"
                    );
                    world.release("start 1 0");
                    world.release("start 2 0");
                });
            one.and(two).unwrap();
        });
        held.unwrap();
        assert_eq!(world.numbers().await[..3], [vec![0, 1], vec![0, 1], vec![0]], "{server:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn an_invoke_gets_its_turn_on_a_key_that_another_node_keeps_busy() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let (busy, other) =
            (world.start(Profile::Default, 5).await, world.start(Profile::Default, 5).await);
        let step = |number| Step { key: "1".into(), number };
        let keep_busy = async || loop {
            busy.publish(step(0)).await.unwrap();
            busy.invoke(step(0)).await.unwrap();
        };
        tokio::select! {
            _ = async { tokio::join!(keep_busy(), keep_busy(), keep_busy(), keep_busy()) } => {}
            () = async {
                for number in 1..=3 {
                    world.until("done 1 0", world.count("done 1 0") + 10).await;
                    other.invoke(step(number)).await.unwrap();
                }
            } => {}
        }
        idle(&busy).await;
        let journal = world.journal();
        let is_one_run = |pair: &[String]| pair[0].replace("start", "done") == pair[1];
        assert!(journal.chunks(2).all(is_one_run), "{server:?}: {journal:?}");
    }
}
