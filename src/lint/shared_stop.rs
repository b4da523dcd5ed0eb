//! A `Break` that reaches further than its owner.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("shared-stop", EXPLANATION), check };

const EXPLANATION: &str = "\
One owner's `Break` would also cancel another owner's handler.

All handlers of a message form one chain, and `Break` stops all of it. The other owner's author may
not know that their handler can be left out.

    // Bad, if `Audit` has a handler of `PlaceOrder` too
    pub fn validate(order: &PlaceOrder) -> ControlFlow<()> { .. }

    // Good: only this owner does nothing
    pub fn handle(order: &PlaceOrder) { if order.lines.is_empty() { return; } .. }

If the stop is meant for the whole chain, make the hook middleware and apply it in the config.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut warnings = Vec::new();
    for (chain, frames) in app.chains() {
        for call in frames.calls().filter(|call| !model.steps[call.step].output.stops().is_empty())
        {
            let hook = &model.steps[call.step];
            let is_meant = |owner| match chain.middleware.iter().find(|it| it.owner == hook.owner) {
                _ if owner == hook.owner => true,
                Some(middleware) => {
                    middleware.asked_by.as_ref().is_none_or(|owners| owners.contains(&owner))
                }
                None => false,
            };
            let handlers = chain.handlers.iter().filter(|(_, cfg)| cfg.overlaps(&call.cfg));
            let mut others =
                handlers.map(|(step, _)| &model.steps[*step]).filter(|it| !is_meant(it.owner));
            if let Some(other) = others.find(|other| !code.is_allowed_on([hook, *other])) {
                warnings.push(
                    code.at(&hook.output_span, format!("`{}` can also stop `{}`", hook.title(), other.title()))
                        .label(format!("`Break` stops the whole chain of {}", model.title_of(chain)))
                        .related(&other.span, "so this handler of another owner would not run")
                        .help("return early from the handler; or, to stop them all, apply the hook as `[middleware]` in the config"),
                );
            }
        }
    }
    warnings
}
