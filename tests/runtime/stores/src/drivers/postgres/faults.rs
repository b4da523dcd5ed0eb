//! A rolling deploy of three processes under the default config, with kills, pauses and a restart of
//! the database. Some of the messages are known only to the second version.
//!
//! `FAULT_MESSAGES` and `FAULT_SEED` change the run. The seed decides the faults, and not the timing.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use wolverine::{Delayed, OutgoingMessages};

use crate::drivers::Server;
use crate::handlers::Step;
use crate::versions::added::Leap;
use crate::versions::second;
use crate::world::World;
use support::PATIENCE;

const KEYS: i64 = 400;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers, and restarts its PostgreSQL"]
async fn every_effect_happens_once_and_in_order() {
    let (total, mut rng) = (
        setting("FAULT_MESSAGES", 5000) as i64,
        fastrand::Rng::with_seed(setting("FAULT_SEED", 1)),
    );
    let world = World::new(Server::Postgres).await;
    let publisher = second::start(&world).await.unwrap();
    let mut messages = OutgoingMessages::new();
    for n in 0..total {
        let (key, number) = ((n % KEYS).to_string(), n / KEYS);
        if n >= KEYS && n % 7 == 0 {
            messages.push(Delayed::by(Duration::MAX, Leap { key, number }));
        } else {
            messages.push(Delayed::by(Duration::MAX, Step { key, number }));
        }
    }
    publisher.publish_all(messages).await.unwrap();
    publisher.shutdown().await.unwrap();

    let count = async |query: &'static str| {
        sqlx::query_scalar(query).fetch_one(&world.pool).await.unwrap_or(0_i64)
    };
    let done = async || count("select count(*) from item").await;
    let until = async |rows: i64| {
        let deadline = Instant::now() + PATIENCE;
        while done().await < rows {
            assert!(Instant::now() < deadline, "the work is stuck at {}", done().await);
            sleep(Duration::from_millis(5)).await;
        }
    };
    let mut nodes = [(); 3].map(|()| world.spawn("first"));
    let kinds = ["kill", "short pause", "kill", "long pause"].into_iter().cycle();
    let mut faults: Vec<_> =
        kinds.take((total / 1500).max(4) as usize).chain(["restart"]).collect();
    rng.shuffle(&mut faults);
    // Each of these replaces one process. They come first, in the middle and last.
    for position in [0, faults.len() / 2 + 1, faults.len() + 2] {
        faults.insert(position, "deploy");
    }
    let mut deployed = 0;

    // The messages come due in waves, and each fault strikes a busy node in the midst of one.
    let waves = faults.len() as i64;
    for (fault, wave) in faults.iter().zip(1..) {
        let ahead = done().await;
        let due = total * wave / waves;
        let release = sqlx::query(
            "update wolverine_deliveries set due_at = 0 where state = 'waiting' and id <= $1",
        );
        release.bind(due).execute(&world.pool).await.unwrap();
        until(ahead + rng.i64(20..total / waves / 4)).await;
        let busy = nodes.iter().position(|node| world.is_latest(node));
        let chosen = if *fault == "deploy" { deployed } else { busy.unwrap_or(rng.usize(..3)) };
        let node = &mut nodes[chosen];
        let at = done().await;
        assert!(at < due, "the {fault} comes too late to matter");
        println!("{fault} at {at} of {due}");
        match *fault {
            "kill" => *node = world.spawn(if chosen < deployed { "second" } else { "first" }),
            "deploy" => {
                std::mem::replace(node, world.spawn("second")).stop();
                deployed += 1;
            }
            "restart" => {
                let restart = std::env::var("WOLVERINE_POSTGRES_RESTART").unwrap();
                assert!(Command::new("bash").args(["-c", &restart]).status().unwrap().success());
            }
            pause => {
                node.signal("STOP");
                sleep(Duration::from_secs(if pause == "long pause" { 21 } else { 1 })).await;
                node.signal("CONT");
            }
        }
    }
    until(total).await;
    let last = second::start(&world).await.unwrap();
    crate::world::idle(&last).await;

    let rows = world.rows().await;
    for key in 0..KEYS {
        let numbers: Vec<_> = rows.iter().filter(|row| row.0 == key).map(|row| row.1).collect();
        assert_eq!(
            numbers,
            (key..total).step_by(KEYS as usize).map(|n| n / KEYS).collect::<Vec<_>>(),
            "key {key}"
        );
    }
    let written: BTreeSet<_> =
        rows.iter().map(|(key, number)| format!("done {key} {number}")).collect();
    let hooks: Vec<_> = world.journal().into_iter().filter(|it| it.starts_with("done")).collect();
    assert!(hooks.iter().all(|hook| written.contains(hook)));
    assert_eq!(hooks.iter().collect::<BTreeSet<_>>().len(), hooks.len(), "a hook ran twice");
    assert!(last.dead_letters().list().await.unwrap().is_empty());
    println!(
        "{} writes, {} hooks, {} failed attempts",
        rows.len(),
        hooks.len(),
        world.count("step")
    );
}
