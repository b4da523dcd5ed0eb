//! The settings of queues and batches. The glue gives them, and the generator owns their defaults.

use std::time::Duration;

/// One queue's settings in one profile.
#[derive(Clone, Copy, Debug)]
pub struct QueueSettings {
    /// What it is called in the config and in the store.
    pub name: &'static str,
    /// Whether its messages are kept in the store.
    pub durable: bool,
    /// Whether it runs one message at a time.
    pub sequential: bool,
    /// How many chains it runs at once.
    pub concurrency: usize,
    /// How many messages `publish` can put on it, if it is in memory.
    pub capacity: usize,
    /// How a failed message is tried again.
    pub retry: RetryPolicy,
    /// Whether a dead letter holds its key.
    pub holds_keys: bool,
    /// How long the `dedupe_by` value of a message is remembered.
    pub dedupe_for_ms: u64,
    /// The time that an attempt has to reach its commit.
    pub timeout_ms: u64,
}

impl QueueSettings {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}

/// How a failed message is tried again.
#[derive(Clone, Copy, Debug)]
pub enum RetryPolicy {
    /// The wait before each retry, in milliseconds.
    Waits(&'static [u64]),
    /// Each wait is twice the one before.
    Doubling {
        /// The first wait.
        first_ms: u64,
        /// The longest wait.
        max_ms: u64,
        /// How long a message may keep failing. `None` is for ever.
        give_up_after_ms: Option<u64>,
    },
}

/// When a batch closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchSettings {
    /// At this many members.
    pub size: usize,
    /// This long after its first member.
    pub wait_ms: u64,
}

impl BatchSettings {
    pub(crate) fn wait(&self) -> Duration {
        Duration::from_millis(self.wait_ms)
    }
}
