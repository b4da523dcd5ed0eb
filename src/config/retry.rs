//! The key `retry` of a queue or a route.

use std::time::Duration;

use super::reader::{Table, Value};
use crate::diagnostic::errors::INVALID_CONFIG;

const FIRST: Duration = Duration::from_millis(50);
const MAX: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Retry {
    Waits(Vec<Duration>),
    /// Without `give_up_after`, it goes on for ever.
    Doubling {
        first: Duration,
        max: Duration,
        give_up_after: Option<Duration>,
    },
}

impl Retry {
    /// A shutdown waits for the retries of a message in memory, so those are few.
    pub(super) fn default_for(is_durable: bool) -> Self {
        match is_durable {
            true => Self::Doubling { first: FIRST, max: MAX, give_up_after: Some(GIVE_UP_AFTER) },
            false => Self::Waits(vec![FIRST, Duration::from_secs(1)]),
        }
    }

    pub(super) fn read(value: Value<'_>) -> Option<Self> {
        match value.raw() {
            raw if raw.is_array() => value.list(Value::duration).map(Self::Waits),
            raw if raw.is_table() => value.table(doubling),
            _ => value.expected(r#"a list of waits, or a table such as `{ first = "50ms", max = "1m", give_up_after = "10m" }`"#),
        }
    }
}

fn doubling(table: &mut Table<'_>) -> Retry {
    let first = table.get("first").and_then(Value::positive_duration);
    let max = table.get("max").and_then(|value| match value.positive_duration()? {
        max if first.is_some_and(|first| max < first) => {
            value.refuse(INVALID_CONFIG.at(&value.span(), "`max` is shorter than `first`"))
        }
        max => Some(max),
    });
    let give_up_after = match table.get("give_up_after") {
        Some(value) if value.raw().as_str() == Some("never") => None,
        value => value.and_then(Value::duration).or(Some(GIVE_UP_AFTER)),
    };
    let first = first.unwrap_or(FIRST.min(max.unwrap_or(MAX)));
    Retry::Doubling { first, max: max.unwrap_or(MAX.max(first)), give_up_after }
}
