//! A hook that joins no chain.

use std::collections::BTreeSet;

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("unused-hook", EXPLANATION), check };

const EXPLANATION: &str = "\
A hook of middleware joins no chain, so it never runs.

A hook that names a message joins only that message's chain, and the middleware does not wrap it.

    // Bad, if `Audit` wraps only the handlers of `CancelOrder`
    impl Audit { pub fn after_commit(order: &PlaceOrder) { .. } }

    // Good
    impl Audit { pub fn after_commit(envelope: &Envelope) { .. } }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let calls = app.chains().flat_map(|(_, frames)| frames.calls());
    let called: BTreeSet<_> = calls.map(|call| &model.steps[call.step].span).collect();
    let hooks =
        model.owners.iter().filter(|owner| owner.is_middleware).flat_map(|owner| &owner.hooks);
    let unused = hooks
        .map(|&hook| &model.steps[hook])
        .filter(|hook| !called.contains(&hook.span) && !code.is_allowed_on([*hook]));
    let warnings = unused.map(|hook| {
        code.at(&hook.span, format!("`{}` never runs", hook.title()))
            .label("this middleware wraps no chain of the message that the hook takes")
            .help("apply the middleware to that message's handler")
    });
    warnings.collect()
}
