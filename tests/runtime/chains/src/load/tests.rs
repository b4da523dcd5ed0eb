use std::sync::{Arc, Mutex};
use std::time::Duration;

use support::eventually;
use wolverine::MessageMetadata;

use super::{Chore, Loiter, Usage};
use crate::generated::Profile;
use crate::world::{DURABLE_AND_NOT, World};

const STORED: &str = "select count(*) from wolverine_deliveries";

/// What the runtime logs on this thread.
#[derive(Clone, Default)]
struct Logged(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Logged {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Logged {
    fn start() -> (Self, tracing::subscriber::DefaultGuard) {
        let logged = Self::default();
        let writer = logged.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
        (logged, tracing::subscriber::set_default(subscriber))
    }

    async fn until(&self, text: &str, count: usize) {
        let seen = || String::from_utf8_lossy(&self.0.lock().unwrap()).matches(text).count();
        eventually(text, || async { seen() >= count }).await;
    }
}

#[tokio::test]
async fn the_batches_of_a_thousand_tenants_fill_up() {
    let world = World::new(Profile::Default).await;
    let mut transaction = world.pool.begin_with("begin immediate").await.unwrap();
    for number in 0..10_000 {
        let app = world.app.with(MessageMetadata::new().tenant((number % 1000).to_string()));
        app.publish_in(&mut transaction, Usage).await.unwrap();
    }
    transaction.commit().await.unwrap();
    let sizes = world.log().await.iter().map(|size| size.parse().unwrap()).collect::<Vec<usize>>();
    assert_eq!(sizes.iter().sum::<usize>(), 10_000);
    assert!(sizes.len() <= 2000, "{} batches", sizes.len());
}

#[tokio::test]
async fn a_message_past_the_limit_is_refused_and_a_larger_one_that_is_stored_runs() {
    let world = World::new(Profile::Default).await;
    let large = Chore { key: 1, error: Some("x".repeat(4 << 20)) };
    let error = world.app.publish(large).await.unwrap_err().to_string();
    assert!(
        error.starts_with("`chore` has 4194") && error.contains("`max_message_size`"),
        "{error}"
    );
    assert_eq!(world.count(STORED).await, 0);

    world.app.publish(wolverine::Delayed::by(Duration::MAX, Chore::on(1))).await.unwrap();
    let enlarge = "update wolverine_deliveries set due_at = 0,
        body = json_object('key', 1, 'error', 'first ' || hex(zeroblob(3000000)) || ' last')";
    world.execute(enlarge).await;
    let failed = "select count(*) from wolverine_deliveries where attempts = 1";
    eventually("its failure", || async { world.count(failed).await == 1 }).await;
    let error = sqlx::query_scalar("select error from wolverine_deliveries").fetch_one(&world.pool);
    let error: String = error.await.unwrap();
    assert!(error.len() <= 8 << 10 && error.contains("first 00") && error.ends_with("00 last"));
}

#[tokio::test]
async fn deleting_the_row_that_blocks_a_key_frees_the_key_and_its_invokes() {
    let world = World::new(Profile::Default).await;
    let chores = [Chore { key: 1, error: Some("down".into()) }, Chore::on(1)];
    world.app.publish_all(chores.into_iter().collect()).await.unwrap();
    let mend = async {
        let waiting = "select count(*) from wolverine_deliveries where state = 'waiting'";
        eventually("the retry", || async { world.count(waiting).await == 1 }).await;
        world.fence().await;
        assert_eq!(world.probe.take(), ["chore"]);
        world.execute("delete from wolverine_deliveries where attempts > 0").await;
    };
    tokio::join!(world.app.invoke(Chore::on(1)), mend).0.unwrap();
    assert_eq!(world.log().await, ["chore"; 2]);
}

#[tokio::test]
async fn invokes_that_wait_behind_other_invokes_take_no_room_from_stored_messages() {
    let world = World::new(Profile::Default).await;
    world.probe.hold("chore");
    let invoke =
        |(app, key): (crate::generated::App, u32)| async move { app.invoke(Chore::on(key)).await };
    let calls = (0..600).map(|number| invoke((world.app.clone(), number % 30)));
    let calls: tokio::task::JoinSet<_> = calls.collect();
    world.probe.until_count("chore", 30).await;
    world.app.publish(Chore::on(u32::MAX)).await.unwrap();
    world.probe.until("last chore").await;
    world.probe.release("chore");
    calls.join_all().await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn a_shutdown_lets_the_running_chains_end_and_starts_no_stored_one() {
    for keys in [1000, 20] {
        let world = World::new(Profile::Default).await;
        world.probe.hold("chore");
        world
            .app
            .publish_all((0..1000).map(|number| Chore::on(number % keys)).collect())
            .await
            .unwrap();
        world.probe.until_count("chore", 16).await;
        let (ended, ()) =
            tokio::join!(world.app.shutdown(), async { world.probe.release("chore") });
        ended.unwrap();
        assert_eq!((world.probe.take().len(), world.count(STORED).await), (16, 984));
    }
}

#[tokio::test]
async fn a_hook_that_hangs_is_logged_and_a_shutdown_can_give_up_on_it() {
    for profile in DURABLE_AND_NOT {
        let (logged, _guard) = Logged::start();
        let world = World::new(profile).await;
        world.probe.hold("loitering");
        world.probe.hold("chore");
        world.app.publish(Chore::on(1)).await.unwrap();
        world.app.publish_all((0..20).map(|_| Loiter).collect()).await.unwrap();
        world.probe.until("chore").await;
        logged.until("the hook `LoadHandler::after_commit` of `loiter`", 16).await;

        let (plain, limited) = tokio::join!(
            world.app.shutdown(),
            world.app.shutdown_within(Duration::from_millis(10))
        );
        let lost = if profile == Profile::Memory {
            "; the messages that wait in memory (4), which are lost"
        } else {
            ""
        };
        let expected = format!(
            "the shutdown gave up on an attempt of `chore`; the hook `LoadHandler::after_commit` of `loiter` (16 times){lost}"
        );
        assert_eq!(
            [plain, limited].map(|ended| ended.unwrap_err().to_string()),
            [expected.as_str(); 2]
        );
        let held = "select (select count(*) from wolverine_nodes) + (select count(*) from wolverine_lanes)";
        assert_eq!(world.count(held).await, 0);
        let unharmed = "select count(*) from wolverine_deliveries where state = 'ready' and attempts + crashes = 0";
        assert_eq!(world.count(unharmed).await, if profile == Profile::Memory { 1 } else { 5 });
    }
}

#[tokio::test]
async fn a_shutdown_that_ends_in_time_gives_up_on_nothing() {
    let world = World::new(Profile::Memory).await;
    world.app.publish(Loiter).await.unwrap();
    world.app.shutdown_within(Duration::MAX).await.unwrap();
    assert_eq!(world.count(STORED).await, 1);
}

#[tokio::test]
async fn a_hooks_message_outlasts_a_long_outage_of_the_store() {
    let (logged, _guard) = Logged::start();
    let world = World::new(Profile::Memory).await;
    let outage = "create trigger outage before insert on wolverine_deliveries begin select raise(fail, 'down'); end";
    world.execute(outage).await;
    world.app.publish(Loiter).await.unwrap();
    // That takes more than 15 s.
    logged.until("cannot store a hook's message", 19).await;
    world.execute("drop trigger outage").await;
    assert_eq!(world.log().await, ["loitering", "chore"]);
}
