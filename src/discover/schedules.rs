//! Gives the schedules their messages.

use super::model::MessageId;
use super::{Lookup, Scan, missing_bounds};
use crate::config::Timetable;
use crate::diagnostic::Diagnostic;
use crate::index::Bound;
use crate::source::Name;

pub(crate) struct Schedule {
    pub(crate) name: Name,
    pub(crate) message: MessageId,
    pub(crate) timetable: Timetable,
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
