//! The service through which tests watch the steps, and hold them up.

use std::collections::BTreeSet;

use sqlx::SqliteConnection;
use support::PATIENCE;
use tokio::sync::watch;
use wolverine::{RoutedMessage, Sender, Sending};

#[derive(Default)]
pub struct Probe {
    log: watch::Sender<Vec<String>>,
    held: watch::Sender<BTreeSet<String>>,
    /// How many fences have been handled.
    pub fences: watch::Sender<usize>,
    /// What the steps of `state` write to.
    pub trace: std::sync::Arc<support::Trace>,
}

impl Probe {
    pub fn note(&self, entry: impl Into<String>) {
        self.log.send_modify(|log| log.push(entry.into()));
    }

    /// Notes `entry`, and then waits for as long as the test holds it.
    pub async fn pass(&self, entry: impl Into<String>) {
        let entry = entry.into();
        self.note(&entry);
        self.held.subscribe().wait_for(|held| !held.contains(&entry)).await.unwrap();
    }

    pub fn hold(&self, entry: &str) {
        self.held.send_modify(|held| _ = held.insert(entry.into()));
    }

    pub fn release(&self, entry: &str) {
        self.held.send_modify(|held| _ = held.remove(entry));
    }

    pub fn is_held(&self, entry: &str) -> bool {
        self.held.borrow().contains(entry)
    }

    pub async fn until(&self, entry: &str) {
        let mut log = self.log.subscribe();
        let noted = log.wait_for(|log| log.iter().any(|it| it == entry));
        let is_noted = tokio::time::timeout(PATIENCE, noted).await.is_ok();
        assert!(is_noted, "`{entry}` is not in {:?}", self.take());
    }

    pub async fn until_count(&self, entry: &str, count: usize) {
        let has_enough =
            || async { self.log.borrow().iter().filter(|it| *it == entry).count() >= count };
        support::eventually(entry, has_enough).await;
    }

    pub fn take(&self) -> Vec<String> {
        self.log.send_replace(Vec::new())
    }

    /// Takes the log, and keeps the entries that start with `prefix`.
    pub fn take_only(&self, prefix: &str) -> Vec<String> {
        self.take().into_iter().filter(|entry| entry.starts_with(prefix)).collect()
    }
}

impl Sender for Probe {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        Box::pin(async move {
            if self.is_held("billing") {
                return Err("billing is down".into());
            }
            if self.is_held("refusing") {
                return Err(wolverine::Permanent::new("no such customer").into());
            }
            if self.is_held("throttling") {
                self.note(format!("throttled at attempt {}", message.envelope().attempt()));
                return Err(
                    wolverine::RetryAfter::new(std::time::Duration::ZERO, "slow down").into()
                );
            }
            let tenant = message.envelope().tenant().unwrap_or("nobody");
            self.note(format!("routed {} {} for {tenant}", message.name(), message.json()));
            Ok(())
        })
    }
}

pub async fn insert(db: &mut SqliteConnection, id: i64) -> sqlx::Result<()> {
    sqlx::query("insert into item values (?)").bind(id).execute(db).await.map(drop)
}

/// The rows that have been committed.
pub async fn items(pool: &sqlx::SqlitePool) -> Vec<i64> {
    sqlx::query_scalar("select id from item order by id").fetch_all(pool).await.unwrap()
}
