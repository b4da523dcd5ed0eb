//! The keys of a `[route.NAME]`, which feeds a `Sender` or is a hub.

use std::time::Duration;

use super::reader::{Table, Value};
use super::sections::plain_name;
use super::{Hub, QueueSettings, Retry, Route};
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::source::Name;

const COALESCE_SIZE: usize = 200;
const COALESCE_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn route(name: Name, table: &mut Table<'_>, has_store: bool) -> Option<Route> {
    let messages = table.require("messages", &name).and_then(Value::names);
    let defaults = QueueSettings::defaults(has_store);
    let (settings, hub) = match table.get("hub") {
        Some(path) => {
            refuse(
                table,
                &["dead_letter", "durable", "retry", "timeout"],
                "a hub",
                "its connections end with the process, so its messages are neither stored nor retried",
            );
            (
                QueueSettings { durable: false, retry: Some(Retry::Waits(Vec::new())), ..defaults },
                hub(path, table),
            )
        }
        None => {
            refuse(
                table,
                &["incoming", "coalesce"],
                "a route without `hub`",
                r#"to make it a hub, add `hub = "/messages"`"#,
            );
            (defaults.with_route(table, has_store), None)
        }
    };
    Some(Route { name: plain_name(name, table), messages: messages?, settings, hub })
}

/// A `[profile.NAME.route.NAME]`, which can only change the retries.
pub(super) fn in_profile(
    name: Name,
    table: &mut Table<'_>,
    routes: &[Route],
) -> Option<(Name, QueueSettings)> {
    let retry = table.get("retry").and_then(Retry::read);
    let senders = routes.iter().filter(|route| route.hub.is_none());
    let Some(route) = senders.clone().find(|route| route.name.text == name.text) else {
        let names: Vec<_> = senders.map(|route| route.name.text.as_str()).collect();
        let unknown = INVALID_CONFIG.at(&name.span, format!("no route `{name}` has a `Sender`"));
        table.report(unknown.suggest(&name.text, &names));
        return None;
    };
    Some((name, QueueSettings { retry: Some(retry?), ..route.settings.clone() }))
}

fn refuse(table: &mut Table<'_>, keys: &[&'static str], owner: &str, help: &str) {
    for key in keys {
        if let Some(value) = table.get(key) {
            table.report(
                INVALID_CONFIG.at(&value.span(), format!("{owner} takes no `{key}`")).help(help),
            );
        }
    }
}

fn hub(path: Value<'_>, table: &mut Table<'_>) -> Option<Hub> {
    let incoming = table.get("incoming").and_then(Value::names).unwrap_or_default();
    let coalesce = table.get("coalesce").and_then(coalesce);
    let name = path.name()?;
    if name.text.ends_with('/') || name.text.contains(['{', '}']) {
        let wrong = INVALID_CONFIG
            .at(&name.span, "a hub's path has no parameters, and does not end with `/`");
        return path.refuse(wrong.help("write it like `/messages`"));
    }
    Some(Hub { path: name, incoming, coalesce })
}

fn coalesce(value: Value<'_>) -> Option<(usize, Duration)> {
    match value.raw().as_bool() {
        Some(is_on) => is_on.then_some((COALESCE_SIZE, COALESCE_INTERVAL)),
        None if value.raw().is_table() => value.table(|table| {
            let size = table.get("size").and_then(|size| size.count(100_000));
            let interval = table.get("interval").and_then(Value::duration);
            (size.unwrap_or(COALESCE_SIZE), interval.unwrap_or(COALESCE_INTERVAL))
        }),
        None => value.expected(
            r#"`true`, `false`, or a table such as `{ interval = "100ms", size = 200 }`"#,
        ),
    }
}
