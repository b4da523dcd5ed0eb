//! The keys of a `[schedule.NAME]`.

use std::time::Duration;

use croner::parser::CronParser;
use jiff::civil::date;
use jiff::tz::TimeZone;

use super::reader::{Table, Value};
use super::sections::plain_name;
use crate::diagnostic::closest;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::source::Name;

/// Longer than any real expression.
const CRON_LIMIT: usize = 1000;

pub(crate) struct Schedule {
    pub(crate) name: Name,
    pub(crate) message: Name,
    pub(crate) timetable: Timetable,
}

#[derive(Clone)]
pub(crate) enum Timetable {
    Every(Duration),
    Cron { expression: String, timezone: String },
}

pub(super) fn schedule(name: Name, table: &mut Table<'_>) -> Option<Schedule> {
    let name = plain_name(name, table);
    let message = table.require("message", &name).and_then(Value::name);
    let timetable = match (table.get("cron"), table.get("timezone"), table.get("every")) {
        (Some(cron), zone, None) => {
            let timezone = zone.map_or_else(|| Some("UTC".into()), timezone);
            Timetable::Cron { expression: expression(cron)?, timezone: timezone? }
        }
        (None, None, Some(every)) => Timetable::Every(every.positive_duration()?),
        (None, Some(zone), Some(_)) => {
            let wrong = INVALID_CONFIG.at(&zone.span(), "an interval has no `timezone`");
            return zone.refuse(wrong.help("for a time of the day, use `cron`"));
        }
        (Some(_), _, Some(_)) | (None, _, None) => {
            let wrong =
                INVALID_CONFIG.at(&name.span, format!("`{name}` needs either `cron` or `every`"));
            table.report(wrong.help(r#"write `cron = "0 3 * * *"`, or `every = "15m"`"#));
            return None;
        }
    };
    Some(Schedule { name, message: message?, timetable })
}

fn expression(value: Value<'_>) -> Option<String> {
    let Name { text, span } = value.name()?;
    // Not today, so that the same config is always valid.
    let start = date(2020, 1, 1).at(0, 0, 0, 0);
    let problem = match (text.len() <= CRON_LIMIT).then(|| CronParser::new().parse(&text)) {
        Some(Ok(cron)) if cron.find_next_occurrence(&start, true).is_ok() => return Some(text),
        Some(Ok(_)) => "no time matches it".into(),
        Some(Err(error)) => error.to_string(),
        None => "it is too long".into(),
    };
    let wrong = INVALID_CONFIG.at(&span, "this is not a valid cron expression").label(problem);
    value.refuse(wrong.help(
        r#"its fields are the minute, hour, day, month and weekday, as in `"30 2 * * MON-FRI"`"#,
    ))
}

fn timezone(value: Value<'_>) -> Option<String> {
    let Name { text, span } = value.name()?;
    if TimeZone::get(&text).is_ok_and(|zone| !zone.is_unknown()) {
        return Some(text);
    }
    let all: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
    let all: Vec<_> = all.iter().map(String::as_str).collect();
    let by_city = all.iter().copied().find(|name| name.ends_with(&format!("/{text}")));
    let help = match by_city.or_else(|| closest(&text, &all)) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "use a name such as `Europe/Berlin`".into(),
    };
    value.refuse(INVALID_CONFIG.at(&span, format!("unknown time zone `{text}`")).help(help))
}
