//! To show that something does not happen, a test sends one of these after it, and waits for that.

use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use crate::probe::Probe;

/// Goes through the queue `keyed` and a transaction, after all that can start before it.
#[derive(Serialize, Deserialize)]
pub struct Fence {
    pub key: String,
}

/// Goes through a queue in memory, and needs no store.
pub struct MemoryFence;

#[wolverine::read_only]
pub struct FenceHandler;

impl FenceHandler {
    pub fn handle(_: &Fence, _: &mut SqliteConnection, probe: &Probe) {
        probe.fences.send_modify(|count| *count += 1);
    }

    pub fn handle_in_memory(_: &MemoryFence, probe: &Probe) {
        probe.fences.send_modify(|count| *count += 1);
    }
}
