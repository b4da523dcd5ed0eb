//! The settings of a queue: their types, their defaults and their keys.

use std::time::Duration;

use super::reader::{Table, Value};
use crate::diagnostic::errors::INVALID_CONFIG;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub(crate) durable: bool,
    pub(crate) concurrency: usize,
    pub(crate) capacity: usize,
    pub(crate) retry: Vec<Duration>,
    pub(crate) timeout: Duration,
}

impl QueueSettings {
    pub(super) fn defaults(has_store: bool) -> Self {
        Self {
            durable: has_store,
            concurrency: 16,
            capacity: 10_000,
            retry: vec![Duration::from_millis(50), Duration::from_secs(1)],
            timeout: Duration::from_secs(60),
        }
    }

    /// These settings, with those of a `[queue]` on top.
    pub(super) fn with_queue(self, table: &mut Table<'_>, has_store: bool) -> Self {
        let mut count = |key, limit| table.get(key).and_then(|value| value.count(limit));
        Self {
            concurrency: count("concurrency", 10_000).unwrap_or(self.concurrency),
            capacity: count("capacity", 100_000_000).unwrap_or(self.capacity),
            ..self.with_route(table, has_store)
        }
    }

    /// These settings, with those of a `[route]` on top.
    pub(super) fn with_route(self, table: &mut Table<'_>, has_store: bool) -> Self {
        Self {
            durable: table
                .get("durable")
                .and_then(|it| durable(it, has_store))
                .unwrap_or(self.durable),
            retry: table.get("retry").and_then(|it| it.list(Value::duration)).unwrap_or(self.retry),
            timeout: table.get("timeout").and_then(timeout).unwrap_or(self.timeout),
            ..self
        }
    }
}

fn durable(value: Value<'_>, has_store: bool) -> Option<bool> {
    let durable = value.flag()?;
    if durable && !has_store {
        let wrong = INVALID_CONFIG.at(&value.span(), "nothing can be durable without a store");
        return value.refuse(wrong.help(r#"set `store = "sqlite"` under `[app]`"#));
    }
    Some(durable)
}

fn timeout(value: Value<'_>) -> Option<Duration> {
    let timeout = value.duration()?;
    if timeout.is_zero() {
        return value.refuse(INVALID_CONFIG.at(&value.span(), "a timeout must be above zero"));
    }
    Some(timeout)
}
