//! A step that says that it only reads, and writes.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic, list};

pub(super) static LINT: Lint = Lint { code: Code::warning("false-read-only", EXPLANATION), check };

const EXPLANATION: &str = "\
A `#[wolverine::read_only]` step writes to a table.

The attribute tells `unsequenced-batch` that the step has no rival, so that check would miss a race.

    // Bad
    #[wolverine::read_only]
    pub async fn handle(view: &View, db: &mut PgConnection) { /* insert into visit .. */ }

    // Good
    pub async fn handle(view: &View, db: &mut PgConnection) { /* insert into visit .. */ }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for effects in &app.effects.chains {
        let writes = effects.statements.iter().filter(|statement| {
            !statement.writes.is_empty()
                && app.model.steps[statement.trace.step].is_read_only
                && !code.is_allowed_along(app.model, &statement.trace)
        });
        let writes: Vec<_> = writes.collect();
        for of_step in writes.chunk_by(|a, b| a.trace.step == b.trace.step) {
            let (trace, step) = (&of_step[0].trace, &app.model.steps[of_step[0].trace.step]);
            let mut tables: Vec<_> =
                of_step.iter().flat_map(|statement| &statement.writes).collect();
            tables.sort();
            tables.dedup();
            warnings.push(
                code.at(
                    &step.span,
                    format!(
                        "`{}` is marked `read_only`, and writes {}",
                        step.title(),
                        list(tables, "and")
                    ),
                )
                .label("the sequencing check passes this over")
                .related(&trace.span, "this writes")
                .with_calls([trace])
                .help("remove `#[wolverine::read_only]`, or move the write to another handler"),
            );
        }
    }
    warnings
}
