//! Something that is done to the outside world while the write can still roll back.

use super::{App, Lint};
use crate::chain::frames::{Argument, Call};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{Model, Phase};
use crate::effects::model::OutsideEffect;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("effect-before-commit", EXPLANATION), check };

const EXPLANATION: &str = "\
A chain that has a transaction acts on the outside world before its commit.

If the write then rolls back, the world has been told of something that never happened, and each
retry tells it again. That is so for every step of the chain, even one that takes no session, and for
the functions of aggregates and projections.

Requests other than GET and HEAD, mail, broker messages, started tasks, file writes and child
processes count. So does what `#[wolverine::effect]` or `[effects]` names, and an `after` hook that
takes a service but no session and returns no value.

    // Bad
    pub async fn handle(pay: &Pay, db: &mut PgConnection, gateway: &Gateway) { .. }

    // Good: `Charge` is sent with the commit, and its handler has no transaction
    pub async fn handle(pay: &Pay, db: &mut PgConnection) -> Charge { .. }
    pub async fn handle_charge(charge: &Charge, gateway: &Gateway) { .. }

    // Good, if it need not be retried
    pub fn after_commit(cache: &Cache, order: &PlaceOrder) { cache.insert(order.id) }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut warnings = Vec::new();
    for (frames, effects) in app.plan.chains.iter().zip(&app.effects.chains) {
        if frames.sessions.iter().all(|session| session.is_lazy) {
            continue;
        }
        let early =
            effects.outside.iter().filter(|it| !model.steps[it.trace.step].phase.is_after_commit());
        warnings.extend(early.filter_map(|effect| {
            let help = if model.steps[effect.trace.step].phase == Phase::After {
                "make the hook an `after_commit`, which runs only if the write has committed"
            } else {
                "return a message and do this in its handler, or move it to an `after_commit` hook"
            };
            Some(of_effect(model, code, effect)?.help(help))
        }));
        let unread = frames
            .calls()
            .filter(|call| effects.outside.iter().all(|it| it.trace.step != call.step));
        warnings.extend(unread.filter_map(|call| of_hook(model, code, call)));
    }
    warnings.extend(app.effects.in_folds.iter().filter_map(|effect| {
        Some(
            of_effect(model, code, effect)?
                .help("send a message from a projection's `publish`, and do this in its handler"),
        )
    }));
    warnings
}

fn of_effect(model: &Model, code: &'static Code, effect: &OutsideEffect) -> Option<Diagnostic> {
    let OutsideEffect { trace, does } = effect;
    if code.is_allowed_along(model, trace) {
        return None;
    }
    let step = &model.steps[trace.step];
    let mut warning = code
        .at(trace.in_step(), format!("`{}` {does} before the commit", step.title()))
        .label("this stays done if the write rolls back, and a retry does it again");
    if *trace.in_step() != trace.span {
        warning = warning.related(&trace.span, format!("this {does}"));
    }
    Some(warning.with_calls([trace]))
}

/// An `after` hook that can only act on a service was probably meant to be `after_commit`.
fn of_hook(model: &Model, code: &'static Code, call: &Call) -> Option<Diagnostic> {
    let step = &model.steps[call.step];
    let service =
        call.arguments.iter().position(|argument| matches!(argument, Argument::Service(..)))?;
    let has_other_use =
        call.sessions().next().is_some() || !call.results.is_empty() || call.sends();
    (step.phase == Phase::After && !has_other_use && !code.is_allowed_on([step])).then(|| {
        code.at(&step.span, format!("`{}` acts before the commit", step.title()))
            .label("the write can still roll back after this")
            .related(&step.parameters[service].span, "what it does to this service would stay")
            .help("make it an `after_commit` hook, which runs only if the write has committed")
    })
}
