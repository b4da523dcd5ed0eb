//! Gives the schedules their messages.

use super::model::{MessageId, Model};
use super::{Lookup, Scan, missing_bounds};
use crate::config::Timetable;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INVALID_ATTRIBUTE;
use crate::index::Bound;
use crate::source::Name;

pub(crate) struct Schedule {
    pub(crate) name: Name,
    pub(crate) message: MessageId,
    pub(crate) timetable: Timetable,
}

/// Finds the schedules whose ticks would all be duplicates of the first.
pub(super) fn check(model: &Model) -> impl Iterator<Item = Diagnostic> {
    model.schedules.iter().filter_map(|Schedule { name, message, .. }| {
        let field = model.messages[*message].dedupe_by.as_ref()?;
        let error = INVALID_ATTRIBUTE
            .at(&field.span, format!("each tick of `{name}` would have the same `{field}`"));
        Some(
            error
                .related(&name.span, "this publishes the message's default")
                .help("remove `dedupe_by`: a tick is published once"),
        )
    })
}

pub(super) fn find(
    scan: Scan<'_, '_>,
    lookup: &Lookup<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Schedule> {
    let mut schedules = Vec::new();
    for schedule in &scan.config.schedules {
        for (message, named) in lookup.find_messages([&schedule.message], errors) {
            let ty = &lookup.messages[message].ty;
            errors.extend(missing_bounds(
                scan.resolver,
                ty,
                &[Bound::Default],
                &named.span,
                "each tick publishes its default",
            ));
            schedules.push(Schedule {
                name: schedule.name.clone(),
                message,
                timetable: schedule.timetable.clone(),
            });
        }
    }
    schedules
}
