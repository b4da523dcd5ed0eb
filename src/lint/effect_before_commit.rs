//! An `after` hook that was probably meant to be `after_commit`.

use super::{App, Lint};
use crate::chain::frames::Argument;
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::Phase;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("effect-before-commit", EXPLANATION), check };

const EXPLANATION: &str = "\
In a transactional chain, an `after` hook takes a service but no session, and returns no value.

`after` runs before the commit, when the write can still roll back. A hook that can only act on a
service would then have told the world of something that never happened.

    // Bad
    pub fn after(cache: &Cache, order: &PlaceOrder) { cache.insert(order.id) }

    // Good
    pub fn after_commit(cache: &Cache, order: &PlaceOrder) { cache.insert(order.id) }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (_, frames) in
        app.chains().filter(|(_, frames)| frames.sessions.iter().any(|it| !it.is_lazy))
    {
        for call in frames.calls().filter(|call| {
            call.sessions().next().is_none() && call.results.is_empty() && !call.sends()
        }) {
            let step = &app.model.steps[call.step];
            let service = call.arguments.iter().position(|it| matches!(it, Argument::Service(..)));
            if let Some(service) =
                service.filter(|_| step.phase == Phase::After && !code.is_allowed_on([step]))
            {
                warnings.push(
                    code.at(&step.span, format!("`{}` acts before the commit", step.title()))
                        .label("the write can still roll back after this")
                        .related(&step.parameters[service].span, "what it does to this service would stay")
                        .help("make it an `after_commit` hook, which runs only if the write has committed"),
                );
            }
        }
    }
    warnings
}
