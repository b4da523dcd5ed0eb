//! What a restart makes of a process that was killed.
//!
//! Each test runs itself a second time, as the process that dies.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sqlx::SqlitePool;
use tempfile::TempDir;

use crate::batches::Sample;
use crate::commit::{Plan, Write};
use crate::generated::Profile;
use crate::load::Chore;
use crate::probe::{insert, items};
use crate::world::{World, database};
use support::PATIENCE;

const FOLDER: &str = "VICTIM_FOLDER";

/// The folder of the database, if this process is the one to die.
fn victims_folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

struct Victim(Child);

impl Victim {
    fn start(test: &str, folder: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", &format!("crashes::{test}")])
            .env(FOLDER, folder)
            .current_dir(folder);
        Self(command.stdout(Stdio::null()).spawn().unwrap())
    }

    /// Sends SIGKILL once the table has this many rows.
    async fn kill_at(self, pool: &SqlitePool, rows: usize) {
        support::eventually("the victim's rows", || async { items(pool).await.len() >= rows })
            .await;
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

async fn wait_to_be_killed() -> ! {
    tokio::time::sleep(PATIENCE).await;
    panic!("nobody killed this process");
}

#[tokio::test]
async fn a_kill_between_commit_and_flush_loses_and_repeats_nothing() {
    if let Some(folder) = victims_folder() {
        let world = World::at(&folder, Profile::Default).await;
        world.app.publish(Write(1, Plan::Freeze)).await.unwrap();
        wait_to_be_killed().await;
    }
    let folder = TempDir::new().unwrap();
    let pool = database(folder.path()).await;
    let victim =
        Victim::start("a_kill_between_commit_and_flush_loses_and_repeats_nothing", folder.path());
    victim.kill_at(&pool, 1).await;
    let stored =
        sqlx::query_scalar::<_, String>("select name || ' ' || state from wolverine_deliveries");
    assert_eq!(stored.fetch_all(&pool).await.unwrap(), ["written ready"]);
    assert_eq!(items(&pool).await, [1]);

    let world = World::at(folder.path(), Profile::Default).await;
    // The handler does not run again, and so neither does its hook: that is at most once.
    assert_eq!(world.log().await, [""; 0]);
    assert_eq!(world.items().await, [-1, 1]);
}

#[tokio::test]
async fn kills_in_the_midst_of_work_leave_each_effect_once() {
    if let Some(folder) = victims_folder() {
        let world = World::at(&folder, Profile::Default).await;
        if world.items().await.is_empty() {
            world
                .app
                .publish_all((1..=200).map(|id| Write(id, Plan::Fine)).collect())
                .await
                .unwrap();
        }
        wait_to_be_killed().await;
    }
    let folder = TempDir::new().unwrap();
    let pool = database(folder.path()).await;
    for rows in [30, 170] {
        Victim::start("kills_in_the_midst_of_work_leave_each_effect_once", folder.path())
            .kill_at(&pool, rows)
            .await;
    }
    let world = World::at(folder.path(), Profile::Default).await;
    world.idle().await;
    assert_eq!(world.items().await, (-200..=200).filter(|id| *id != 0).collect::<Vec<_>>());
    assert!(world.dead_letters().await.is_empty());
}

#[tokio::test]
async fn the_members_of_a_waiting_batch_come_back() {
    if let Some(folder) = victims_folder() {
        let world = World::at(&folder, Profile::Default).await;
        world
            .app
            .publish_all([1, 2].map(|id| Sample { key: 1, id }).into_iter().collect())
            .await
            .unwrap();
        let claimed = "select count(*) from wolverine_deliveries where state = 'claimed'";
        support::eventually("the claim of both", || async { world.count(claimed).await == 2 })
            .await;
        insert(&mut world.pool.acquire().await.unwrap(), 0).await.unwrap();
        wait_to_be_killed().await;
    }
    let folder = TempDir::new().unwrap();
    let pool = database(folder.path()).await;
    Victim::start("the_members_of_a_waiting_batch_come_back", folder.path())
        .kill_at(&pool, 1)
        .await;

    let world = World::at(folder.path(), Profile::Default).await;
    world.app.publish(Sample { key: 1, id: 3 }).await.unwrap();
    assert_eq!(world.log().await, ["samples [1, 2, 3]", "committed [1, 2, 3]"]);
}

#[tokio::test]
async fn a_message_that_keeps_killing_the_process_is_dead_lettered_alone() {
    if let Some(folder) = victims_folder() {
        let world = World::at(&folder, Profile::Default).await;
        if world.count("select count(*) from parent").await == 0 {
            world.execute("insert into parent values (1)").await;
            let writes = [Write(1, Plan::Abort), Write(2, Plan::Fine)];
            world.app.publish_all(writes.into_iter().collect()).await.unwrap();
        }
        return world.idle().await;
    }
    let folder = TempDir::new().unwrap();
    let run = || {
        Victim::start(
            "a_message_that_keeps_killing_the_process_is_dead_lettered_alone",
            folder.path(),
        )
        .0
        .wait()
    };
    let deaths = (0..10).take_while(|_| !run().unwrap().success()).count();

    let world = World::at(folder.path(), Profile::Default).await;
    let letters = world.dead_letters().await;
    assert_eq!((deaths, letters.len()), (5, 1));
    assert_eq!(letters[0].error, "the process died 5 times while handling it");
    assert_eq!(world.items().await, [-2, 2]);
}

/// Starts the 16 workers of the queue `chores`, and holds them until the process is killed.
async fn start_chores(folder: &Path) -> ! {
    let pool = database(folder).await;
    let probe = std::sync::Arc::<crate::probe::Probe>::default();
    probe.hold("chore");
    let app = crate::world::builder(&pool, &probe, &Default::default()).start().await.unwrap();
    if items(&pool).await.is_empty() {
        app.publish_all((0..500).map(Chore::on).collect()).await.unwrap();
    }
    probe.until_count("chore", 16).await;
    insert(&mut pool.acquire().await.unwrap(), 0).await.unwrap();
    wait_to_be_killed().await
}

#[tokio::test]
async fn kills_blame_only_what_ran_leave_the_queue_its_workers_and_dead_letter_nothing_healthy() {
    if let Some(folder) = victims_folder() {
        start_chores(&folder).await;
    }
    let folder = TempDir::new().unwrap();
    let pool = database(folder.path()).await;
    let test =
        "kills_blame_only_what_ran_leave_the_queue_its_workers_and_dead_letter_nothing_healthy";
    Victim::start(test, folder.path()).kill_at(&pool, 1).await;
    // Each of these is killed only once all of its 16 workers run.
    for starts in 2..=6 {
        Victim::start(test, folder.path()).kill_at(&pool, starts).await;
        if starts == 2 {
            let blamed = "select count(*) from wolverine_deliveries where crashes > 0";
            assert_eq!(sqlx::query_scalar::<_, i64>(blamed).fetch_one(&pool).await.unwrap(), 16);
        }
    }

    let world = World::at(folder.path(), Profile::Default).await;
    assert_eq!(world.log().await.iter().filter(|entry| *entry == "chore").count(), 500);
    assert!(world.dead_letters().await.is_empty());
}
