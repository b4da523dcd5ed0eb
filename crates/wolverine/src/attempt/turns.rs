//! Makes this process's chains take turns on each stream and saga.
//!
//! They wait here before they have a connection, so a busy aggregate cannot use up the pool. The store's
//! own locks then keep the other processes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::store::Address;

type Line = Arc<tokio::sync::Mutex<()>>;

/// It has an entry for each address that a chain has or waits for.
#[derive(Clone, Default)]
pub(super) struct Turns(Arc<Mutex<BTreeMap<Address, Line>>>);

/// One chain's turn on one address, or its place in the line for that.
pub(super) struct Turn {
    turns: Turns,
    address: Address,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Turns {
    /// Callers take their addresses in sorted order, so no two can wait for each other.
    pub(super) async fn take(&self, address: Address) -> Turn {
        let line = self.0.lock().entry(address.clone()).or_default().clone();
        let mut turn = Turn { turns: self.clone(), address, guard: None };
        turn.guard = Some(line.lock_owned().await);
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lines = self.turns.0.lock();
        self.guard = None;
        if lines.get(&self.address).is_some_and(|line| Arc::strong_count(line) == 1) {
            lines.remove(&self.address);
        }
    }
}
