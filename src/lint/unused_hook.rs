//! A hook that joins no chain.

use std::collections::BTreeSet;

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{Owner, Phase, Step, named_by};

pub(super) static LINT: Lint = Lint { code: Code::warning("unused-hook", EXPLANATION), check };

const EXPLANATION: &str = "\
A hook joins no chain, so it never runs.

A hook runs with the handlers of its own type or module, or with those that it wraps as middleware.
To take their message is not enough.

    // Bad
    impl OrderHandler { pub fn handle(order: &PlaceOrder) { .. } }
    impl LimitHandler { pub fn validate(order: &PlaceOrder) -> ControlFlow<()> { .. } }

    // Good
    #[wolverine::middleware(LimitHandler)]
    impl OrderHandler { pub fn handle(order: &PlaceOrder) { .. } }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let calls = app.chains().flat_map(|(_, frames)| frames.calls());
    let called: BTreeSet<_> = calls.map(|call| &model.steps[call.step].span).collect();
    // The hooks of a handler that is skipped, or of a fallback that yields, are idle with it.
    let idle: BTreeSet<_> = model.skipped.iter().filter_map(|it| it.path.parent()).collect();
    // Any type whose name ends in `Handler` is an owner, and its `load` may have nothing to do with us.
    let is_meant = |owner: &Owner, hook: &Step| match owner.handlers.is_empty() {
        _ if model.middleware.contains(&hook.owner) => true,
        _ if idle.contains(&owner.path) => false,
        true if hook.is_marked => false,
        true => {
            hook.phase == Phase::AfterCommit
                || hook
                    .parameters
                    .iter()
                    .any(|parameter| model.message_ids.contains_key(&named_by(&parameter.ty)))
        }
        false => !app.has_errors,
    };
    let hooks = model
        .owners
        .iter()
        .flat_map(|owner| owner.hooks.iter().map(move |&hook| (owner, &model.steps[hook])));
    let unused = hooks.filter(|(owner, hook)| {
        !called.contains(&hook.span) && is_meant(owner, hook) && !code.is_allowed_on([*hook])
    });
    let warnings = unused.map(|(_, hook)| {
        let (label, help) = match model.middleware.contains(&hook.owner) {
            true => ("this middleware wraps no chain of the message that the hook takes", "apply the middleware to that message's handler"),
            false => ("its owner has no handler for it to run with", "move it beside the handler, or apply its owner with `#[wolverine::middleware(..)]`"),
        };
        code.at(&hook.span, format!("`{}` never runs", hook.title())).label(label).help(help)
    });
    warnings.collect()
}
