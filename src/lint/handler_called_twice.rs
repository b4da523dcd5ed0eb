//! A handler that the glue calls, and a step of the same chain too.

use super::{App, Lint};
use crate::chain::frames::Call;
use crate::chain::state::When;
use crate::diagnostic::{Code, Diagnostic, Level};

pub(super) static LINT: Lint = Lint {
    code: Code { name: "handler-called-twice", level: Level::Error, explanation: EXPLANATION },
    check,
};

const EXPLANATION: &str = "\
A handler is also called by a step of its own chain, so it runs twice for each message.

The usual cause is a helper whose name, such as `handle_inner`, makes it a handler.

    // Bad
    pub async fn handle(ship: &Ship) { Self::handle_inner(ship).await }
    pub async fn handle_inner(ship: &Ship) { .. }

    // Good
    pub async fn handle(ship: &Ship) { Self::handle_inner(ship).await }
    #[wolverine::skip]
    pub async fn handle_inner(ship: &Ship) { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut errors = Vec::new();
    for ((chain, frames), effects) in app.chains().zip(&app.effects.chains) {
        for (trace, name) in &effects.handler_calls {
            let caller = &model.steps[trace.step];
            let Some(calling) = frames.calls().find(|call| call.step == trace.step) else {
                continue;
            };
            let called = frames.calls().find(|call| {
                model.steps[call.step].span == *name
                    && caller.span != *name
                    && can_both_run(calling, call)
            });
            let Some(handler) = called.map(|call| &model.steps[call.step]) else { continue };
            if code.is_allowed_along(model, trace) || code.is_allowed_on([handler]) {
                continue;
            }
            let fix = if handler.is_marked {
                "remove this call, or the attribute that makes the function a handler"
            } else {
                "if it is only a helper, mark it `#[wolverine::skip]` or rename it"
            };
            errors.push(
                code.at(
                    &trace.span,
                    format!("`{}` would run twice for {}", handler.title(), model.title_of(chain)),
                )
                .label(format!("`{}` calls it", caller.title()))
                .related(name, "and the glue calls it too, since it is a handler")
                .with_calls([trace])
                .help(fix),
            );
        }
    }
    errors
}

/// A saga's `start` may call its `handle`, since the glue runs only one of the two.
fn can_both_run(first: &Call, second: &Call) -> bool {
    let are_exclusive = match (first.when, second.when) {
        (Some((a, When::Found)), Some((b, When::Missing)))
        | (Some((a, When::Missing)), Some((b, When::Found))) => a == b,
        _ => false,
    };
    !are_exclusive && first.cfg.overlaps(&second.cfg)
}
