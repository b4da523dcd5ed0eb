//! A column that is checked without a lock and then added to, beside another writer.

use super::{App, Lint, races};
use crate::diagnostic::{Code, Diagnostic};
use crate::effects::model::{Change, StaleRead};

pub(super) static LINT: Lint = Lint { code: Code::warning("stale-check", EXPLANATION), check };

const EXPLANATION: &str = "\
A chain checks a column without a lock and then adds to it, and another run can do so in between.

No write is lost, but both runs pass the check. That is how stock is sold twice, and how a balance
falls below zero. What prevents a `lost-update` prevents this too.

    -- Bad: the handler compares `cents` with the amount between these
    select cents from account where id = $1
    update account set cents = cents - $2 where id = $1

    -- Good: then see whether a row was changed
    update account set cents = cents - $2 where id = $1 and cents >= $2";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    // A lost update of the same statement has the same fix.
    let is_wanted =
        |change: &Change, _: &StaleRead| change.stale_reads.iter().all(|read| !read.is_overwritten);
    races::check(app, code, is_wanted, |race| {
        let [own, _] = race.titles(app);
        let warning = code
            .at(
                &race.reading.trace.span,
                format!("{own} can act on a value of `{}` that is out of date", race.column()),
            )
            .label("it is read here, without a lock")
            .related(&race.own.statement.trace.span, "and this change depends on what was read");
        race.explain(app, warning).help("or make the check a condition of the write")
    })
}
