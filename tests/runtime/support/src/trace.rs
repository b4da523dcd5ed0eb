//! The service through which tests watch the steps, and hold them up.

use std::collections::BTreeSet;

use tokio::sync::watch;

use crate::PATIENCE;

#[derive(Default)]
pub struct Trace {
    log: watch::Sender<Vec<String>>,
    held: watch::Sender<BTreeSet<&'static str>>,
}

impl Trace {
    pub fn note(&self, entry: impl Into<String>) {
        self.log.send_modify(|log| log.push(entry.into()));
    }

    /// If the test holds `point`, notes that and waits.
    pub async fn pass(&self, point: &str) {
        if self.is_held(point) {
            self.note(point);
            self.held.subscribe().wait_for(|held| !held.contains(point)).await.unwrap();
        }
    }

    pub fn hold(&self, point: &'static str) {
        self.held.send_modify(|held| _ = held.insert(point));
    }

    pub fn release(&self, point: &str) {
        self.held.send_modify(|held| _ = held.remove(point));
    }

    pub fn is_held(&self, point: &str) -> bool {
        self.held.borrow().contains(point)
    }

    pub fn take(&self) -> Vec<String> {
        self.log.send_replace(Vec::new())
    }

    pub async fn until(&self, prefix: &str, count: usize) {
        let mut log = self.log.subscribe();
        let seen = log
            .wait_for(|log| log.iter().filter(|entry| entry.starts_with(prefix)).count() >= count);
        let is_seen = tokio::time::timeout(PATIENCE, seen).await.is_ok();
        assert!(is_seen, "no `{prefix}` in {:?}", self.log.borrow());
    }
}
