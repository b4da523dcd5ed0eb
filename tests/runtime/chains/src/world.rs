//! A running app on a database of its own.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use tempfile::TempDir;
use wolverine::{AppBuilder, DeadLetter};

use crate::fence::Fence;
use crate::generated::{self, App, Profile, Services};
use crate::probe::{self, Probe};
use crate::providers::Ledger;
use support::PATIENCE;
use support::{Host, Starting, Writers};

/// What holds for queues holds for both kinds.
pub const DURABLE_AND_NOT: [Profile; 2] = [Profile::Default, Profile::Memory];

/// A `child` with no `parent` makes the real COMMIT fail.
const SCHEMA: &str = "
    create table if not exists item (id integer);
    create table if not exists parent (id integer primary key);
    create table if not exists child (parent references parent (id) deferrable initially deferred);";

pub struct World {
    pub app: App,
    pub probe: Arc<Probe>,
    pub pool: SqlitePool,
    pub ledger: Ledger,
    folder: Option<TempDir>,
}

pub async fn database(folder: &Path) -> SqlitePool {
    let options = SqliteConnectOptions::new()
        .filename(folder.join("test.db"))
        .create_if_missing(true)
        .busy_timeout(PATIENCE)
        .synchronous(SqliteSynchronous::Normal)
        .journal_mode(SqliteJournalMode::Wal);
    let pool = SqlitePool::connect_with(options).await.unwrap();
    sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
    pool
}

pub fn builder(pool: &SqlitePool, probe: &Arc<Probe>, ledger: &Ledger) -> AppBuilder<Services> {
    let store = pool.clone();
    let ledger = ledger.clone();
    let billing = probe.clone();
    generated::app(Services {
        store,
        ledger,
        probe: probe.clone(),
        trace: probe.trace.clone(),
        billing,
    })
}

impl World {
    pub async fn new(profile: Profile) -> Self {
        let folder = TempDir::new().unwrap();
        let world = Self::at(folder.path(), profile).await;
        Self { folder: Some(folder), ..world }
    }

    pub async fn at(folder: &Path, profile: Profile) -> Self {
        let pool = database(folder).await;
        let probe = Arc::default();
        let ledger = Ledger::default();
        let app = builder(&pool, &probe, &ledger).profile(profile).start().await.unwrap();
        Self { app, probe, pool, ledger, folder: None }
    }

    /// Another app on the same database and the same probe.
    pub async fn another(&self, profile: Profile) -> App {
        let pool = database(self.folder.as_ref().unwrap().path()).await;
        builder(&pool, &self.probe, &self.ledger).profile(profile).start().await.unwrap()
    }

    pub async fn idle(&self) {
        let is_idle = tokio::time::timeout(PATIENCE, self.app.idle()).await.is_ok();
        assert!(is_idle, "the app is still busy after {:?}", self.probe.take());
    }

    /// Returns once all that has been sent to the queue `keyed` has started, or has to wait.
    pub async fn fence(&self) {
        self.fence_on(&self.app).await;
    }

    pub async fn fence_on(&self, app: &App) {
        self.until_handled(app.publish(Fence { key: "fence".into() })).await;
        // Whichever node has taken that, this makes `app` look at the store too.
        self.until_handled(app.invoke(Fence { key: "fence".into() })).await;
    }

    async fn until_handled(&self, send: impl Future<Output = Result<(), wolverine::Error>>) {
        let mut fences = self.probe.fences.subscribe();
        send.await.unwrap();
        tokio::time::timeout(PATIENCE, fences.changed())
            .await
            .expect("the fence is stuck")
            .unwrap();
    }

    /// The log, once all work is done.
    pub async fn log(&self) -> Vec<String> {
        self.idle().await;
        self.probe.take()
    }

    pub async fn items(&self) -> Vec<i64> {
        probe::items(&self.pool).await
    }

    pub async fn dead_letters(&self) -> Vec<DeadLetter> {
        self.app.dead_letters().list().await.unwrap()
    }

    pub async fn execute(&self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&self.pool).await.unwrap();
    }

    pub async fn count(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&self.pool).await.unwrap()
    }
}

pub async fn hosts() -> Vec<Host<Services>> {
    let world = Rc::new(World::new(Profile::Nodes).await);
    let app = world.app.clone();
    let trace = world.probe.trace.clone();
    let another = move || -> Starting<Services> {
        let world = world.clone();
        Box::pin(async move { world.another(Profile::Nodes).await })
    };
    vec![Host { app, trace, writers: Writers::OneAtATime, another: Some(Box::new(another)) }]
}

pub fn sorted(mut log: Vec<String>) -> Vec<String> {
    log.sort();
    log
}
