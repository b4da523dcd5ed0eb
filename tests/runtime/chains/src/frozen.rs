//! What a release has stored opens in every later one.
//!
//! `format-1.sqlite` is a copy of a running app's database, and never changes. For a new format,
//! `FREEZE=format-2.sqlite cargo test -p runtime-chains frozen` makes another.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use wolverine::Delayed;

use crate::delivery::{Bill, FlakyWork};
use crate::generated::Profile;
use crate::keys::Job;
use crate::world::{World, sorted};
use support::state::frozen::{self as state, acme};

async fn freeze(file: &Path) {
    let world = World::new(Profile::Default).await;
    let app = world.app.with(acme());
    let hour = Duration::from_secs(3600);
    app.publish(Delayed::by(hour, Job::new(7, 1))).await.unwrap();
    app.publish(Delayed::by(hour, Bill { is_valid: true })).await.unwrap();
    world.probe.hold("flaky");
    app.publish(FlakyWork { failures: 0 }).await.unwrap();
    state::fill(&app, &world.probe.trace).await;
    sqlx::query("vacuum into ?").bind(file.to_str()).execute(&world.pool).await.unwrap();
}

async fn check(file: &Path) {
    let folder = TempDir::new().unwrap();
    std::fs::copy(file, folder.path().join("test.db")).unwrap();
    let world = World::at(folder.path(), Profile::Default).await;
    world.execute("update wolverine_deliveries set due_at = 0").await;
    let app = world.app.with(acme());
    let log = sorted(world.log().await);
    for entry in ["job 7.1", r#"routed invoice_due {"cents":250} for acme"#] {
        assert!(log.contains(&entry.into()), "{log:?}");
    }
    state::check(&app, &world.probe.trace).await;

    let [letter] = &world.dead_letters().await[..] else { panic!("expected one dead letter") };
    assert_eq!(letter.envelope.as_ref().unwrap().header("via"), Some("web"));
    app.dead_letters().replay(letter.id).await.unwrap();
    assert_eq!(world.log().await, ["attempt 1"]);
}

#[tokio::test]
async fn a_database_of_format_1_opens_whole() {
    check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("format-1.sqlite")).await;
}

#[tokio::test]
async fn a_database_of_this_version_opens_whole() {
    let folder = TempDir::new().unwrap();
    let file = std::env::var_os("FREEZE").map_or(folder.path().join("copy.db"), Into::into);
    freeze(&file).await;
    check(&file).await;
}
