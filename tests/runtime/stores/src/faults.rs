//! A rolling deploy of three processes under the default config, with kills, pauses and a silent connection.
//! Some of the messages are known only to the second version.
//!
//! `FAULT_MESSAGES` and `FAULT_SEED` change the run. The seed decides the faults, and not the timing. If
//! `FAULT_RESTART` has a command that restarts the database, that is one more fault.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use support::PATIENCE;
use tokio::time::sleep;
use wolverine::{Delayed, OutgoingMessages};

use crate::drivers::{SERVERS, Server, count, make_due};
use crate::handlers::Step;
use crate::versions::added::Leap;
use crate::versions::second;
use crate::world::{World, idle};

const KEYS: i64 = 400;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// When each key last moved or got work, and the longest that one has then waited.
struct Waits {
    since: Vec<Instant>,
    longest: Duration,
}

/// Follows the hooks in the journal. It has a thread, so that it goes on through the faults.
fn watch(world: &World) -> Arc<Mutex<Waits>> {
    let waits = Arc::new(Mutex::new(Waits {
        since: vec![Instant::now(); KEYS as usize],
        longest: Duration::ZERO,
    }));
    world.hold("journal");
    let mut journal = File::open(world.folder.join("journal")).unwrap();
    let weak = Arc::downgrade(&waits);
    std::thread::spawn(move || {
        let mut text = String::new();
        while let Some(waits) = weak.upgrade() {
            journal.read_to_string(&mut text).unwrap();
            let whole = text.rfind('\n').map_or(0, |end| end + 1);
            for entry in text.drain(..whole).as_str().lines() {
                if let Some((key, _)) =
                    entry.strip_prefix("done ").and_then(|rest| rest.split_once(' '))
                {
                    let mut waits = waits.lock().unwrap();
                    let since = std::mem::replace(
                        &mut waits.since[key.parse::<usize>().unwrap()],
                        Instant::now(),
                    );
                    waits.longest = waits.longest.max(since.elapsed());
                }
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    waits
}

/// Stores the messages, none of them due. Those of the first wave are all known to the first version.
async fn store_messages(world: &World, total: i64, first_wave: i64) {
    let publisher = second::start(world).await.unwrap();
    for start in (0..total).step_by(10_000) {
        let mut messages = OutgoingMessages::new();
        for n in start..total.min(start + 10_000) {
            let (key, number) = ((n % KEYS).to_string(), n / KEYS);
            if n >= first_wave && n % 7 == 0 {
                messages.push(Delayed::by(Duration::MAX, Leap { key, number }));
            } else {
                messages.push(Delayed::by(Duration::MAX, Step { key, number }));
            }
        }
        publisher.publish_all(messages).await.unwrap();
    }
    publisher.shutdown().await.unwrap();
}

/// Waits for so many writes, for as long as there are more and more.
async fn until(world: &World, rows: i64) -> i64 {
    let mut progress = (0, Instant::now());
    loop {
        let asked = Instant::now();
        let done = count(&world.pool, "item").await.unwrap_or(0);
        if done >= rows {
            return done;
        } else if done > progress.0 {
            progress = (done, asked);
        }
        assert!(progress.1.elapsed() < PATIENCE, "{:?}: the work is stuck at {done}", world.server);
        sleep(Duration::from_millis(5).max(asked.elapsed() * 20)).await;
    }
}

fn faults(world: &World, total: i64, rng: &mut fastrand::Rng) -> Vec<&'static str> {
    let kinds = ["kill", "short pause", "long pause"].into_iter().cycle();
    let mut faults: Vec<_> = kinds.take((total / 2000).clamp(3, 9) as usize).collect();
    faults.extend(world.relay.as_ref().map(|_| "silence"));
    faults.extend(std::env::var_os("FAULT_RESTART").map(|_| "restart"));
    rng.shuffle(&mut faults);
    // Each of these replaces one process. They come first, in the middle and last.
    for position in [0, faults.len() / 2 + 1, faults.len() + 2] {
        faults.insert(position, "deploy");
    }
    faults
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn every_effect_happens_once_and_in_order_and_no_key_waits_for_long() {
    let runs: tokio::task::JoinSet<_> = SERVERS.iter().map(|&server| run(server)).collect();
    runs.join_all().await;
}

async fn run(server: Server) {
    let total = setting("FAULT_MESSAGES", 4000) as i64;
    let mut rng = fastrand::Rng::with_seed(setting("FAULT_SEED", 1));
    let world = World::through(server, true).await;
    let faults = faults(&world, total, &mut rng);
    let waves = faults.len() as i64;
    store_messages(&world, total, total / waves).await;
    let waits = watch(&world);
    let mut nodes = [(); 3].map(|()| world.spawn("first"));
    let mut deployed = 0;

    // The messages come due in waves, and each fault strikes a busy node in the midst of one.
    for (fault, wave) in faults.into_iter().zip(1..) {
        let due = total * wave / waves;
        let strike = async {
            until(&world, total * (wave - 1) / waves + rng.i64(1..total / waves / 4)).await;
            let busy = nodes.iter().position(|node| world.is_latest(node));
            let chosen = if fault == "deploy" { deployed } else { busy.unwrap_or(rng.usize(..3)) };
            let node = &mut nodes[chosen];
            match fault {
                "kill" => *node = world.spawn(if chosen < deployed { "second" } else { "first" }),
                "deploy" => {
                    let old = std::mem::replace(node, world.spawn("second"));
                    tokio::task::spawn_blocking(|| old.stop()).await.unwrap();
                    deployed += 1;
                }
                "restart" => {
                    let restart = std::env::var("FAULT_RESTART").unwrap();
                    assert!(
                        Command::new("bash").args(["-c", &restart]).status().unwrap().success()
                    );
                }
                "silence" => {
                    world.relay.as_ref().unwrap().silence_one(commit_of_a_claim(server)).await
                }
                pause => {
                    node.signal("STOP");
                    sleep(Duration::from_secs(if pause == "long pause" { 21 } else { 1 })).await;
                    node.signal("CONT");
                }
            }
        };
        // On SQLite and MongoDB, this can meet the nodes' own transactions.
        support::eventually("the next wave", || async { make_due(&world.pool, due).await.is_ok() })
            .await;
        waits.lock().unwrap().since.fill(Instant::now());
        strike.await;
        until(&world, due).await;
        let longest = std::mem::take(&mut waits.lock().unwrap().longest);
        println!("{server:?}, {fault}: a key has waited for {longest:?}");
        assert!(longest <= LONGEST_WAIT);
    }

    let last = second::start(&world).await.unwrap();
    idle(&last).await;
    assert!(last.dead_letters().list().await.unwrap().is_empty());
    check_effects(&world, total).await;
}

/// Claims and heartbeats are the transactions that have a deadline of 4 s.
fn commit_of_a_claim(server: Server) -> &'static [&'static str] {
    match server {
        Server::MySql => &["wait_timeout = 4;", "keyed", "COMMIT"],
        Server::MongoDb => &["delete\0\u{10}\0\0\0wolverine_lanes", "commitTransaction"],
        _ => &["statement_timeout = 4000", "keyed", "COMMIT"],
    }
}

async fn check_effects(world: &World, total: i64) {
    for (key, numbers) in (0..).zip(world.numbers().await) {
        let expected: Vec<_> = (key..total).step_by(KEYS as usize).map(|n| n / KEYS).collect();
        assert_eq!(numbers, expected, "key {key}");
    }
    let rows = world.rows().await;
    assert_eq!(rows.len() as i64, total);
    let written: BTreeSet<_> =
        rows.iter().map(|(key, number)| format!("done {key} {number}")).collect();
    let hooks: Vec<_> = world.journal().into_iter().filter(|it| it.starts_with("done")).collect();
    assert!(hooks.iter().all(|hook| written.contains(hook)));
    assert_eq!(hooks.iter().collect::<BTreeSet<_>>().len(), hooks.len(), "a hook ran twice");
    println!(
        "{} writes, {} hooks, {} failed attempts",
        rows.len(),
        hooks.len(),
        world.count("step")
    );
}
