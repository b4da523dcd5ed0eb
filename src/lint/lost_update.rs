//! A column that is read without a lock and then overwritten, beside another writer.

use super::{App, Lint, races};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("lost-update", EXPLANATION), check };

const EXPLANATION: &str = "\
A chain reads a column without a lock and overwrites it, and another run can write it in between.

The new value, or the decision to write it, depends on the value that was read. So the other run's
write is lost, and nothing fails. A transaction does not prevent that on PostgreSQL or MariaDB.

It is safe under a lock that keeps every other writer out, with a compare-and-set, where all writers
take turns on one queue, and in a session of SQLite or MongoDB. Every profile is checked.

    -- Bad
    select cents from account where id = $1
    update account set cents = $2 where id = $1

    -- Good: any one of these
    select cents from account where id = $1 for update
    update account set cents = cents - $2 where id = $1
    update account set cents = $2, version = version + 1 where id = $1 and version = $3";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    races::check(
        app,
        code,
        |_, read| read.is_overwritten,
        |race| {
            let ([own, rival], column) = (race.titles(app), race.column());
            let message = if race.is_alone() {
                format!("two runs of {own} can overwrite each other's `{column}`")
            } else {
                format!("{own} can overwrite what {rival} writes to `{column}`")
            };
            let write = if race.read.is_decision {
                "which decides whether it is overwritten here"
            } else {
                "and overwritten here"
            };
            let warning = code
                .at(&race.reading.trace.span, message)
                .label("it is read here, without a lock")
                .related(&race.own.statement.trace.span, write);
            race.explain(app, warning)
        },
    )
}
