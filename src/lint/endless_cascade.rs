//! A message that always leads back to itself.

use std::collections::BTreeSet;

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{MessageId, Phase, Step};
use crate::discover::shape::{Count, Wrapper};
use crate::id::IdVec;

pub(super) static LINT: Lint = Lint { code: Code::warning("endless-cascade", EXPLANATION), check };

const EXPLANATION: &str = "\
A message always leads straight back to itself.

Each run sends the next at once, so the queue never empties and `idle` never returns.

    // Bad
    pub fn handle(poll: &Poll) -> Poll { .. }

    // Good: it can end, or it waits
    pub fn handle(poll: &Poll) -> Option<Poll> { .. }
    pub fn handle(poll: &Poll) -> Delayed<Poll> { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let cascades = sure_cascades(app, code);
    let mut warnings = Vec::new();
    let mut seen = BTreeSet::new();
    for start in cascades.keys() {
        // The messages on the way from `start`, each with how many of its cascades have been tried.
        let mut trail = if seen.insert(start) { vec![(start, 0)] } else { Vec::new() };
        while let Some((message, tried)) = trail.last_mut() {
            let Some(&(next, _)) = cascades[*message].get(*tried) else {
                trail.pop();
                continue;
            };
            *tried += 1;
            if seen.insert(next) {
                trail.push((next, 0));
            } else if let Some(at) = trail.iter().position(|(message, _)| *message == next) {
                let circle: Vec<_> = trail[at..]
                    .iter()
                    .map(|&(message, tried)| cascades[message][tried - 1])
                    .collect();
                warnings.push(warning(app, code, next, &circle));
            }
        }
    }
    warnings
}

/// For each message, those that its chains send on every run that succeeds.
fn sure_cascades<'a>(app: &App<'a>, code: &Code) -> IdVec<MessageId, Vec<(MessageId, &'a Step)>> {
    let model = app.model;
    let mut cascades = IdVec::from(vec![Vec::new(); model.messages.len()]);
    for (id, _, message) in model.queued() {
        let frames = &app.plan.chains[id];
        // A saga's state can end the circle.
        if !frames.sagas.is_empty()
            || frames.calls().any(|call| !model.steps[call.step].output.stops().is_empty())
        {
            continue;
        }
        // A `Batcher` may make no batch at all.
        for call in frames
            .calls()
            .filter(|call| !call.is_per_batch && model.steps[call.step].phase != Phase::DeadLetter)
        {
            let step = &model.steps[call.step];
            let leaves = step.output.leaves().into_iter().zip(&call.results);
            let sure = leaves.filter(|(leaf, usage)| {
                usage.is_sent()
                    && matches!(leaf.wrapper, Wrapper::None | Wrapper::WithMetadata)
                    && leaf.count == Count::One
            });
            let sent = sure.filter_map(|(leaf, _)| model.message_ids.get(leaf.ty));
            cascades[message]
                .extend(sent.map(|&next| (next, step)).filter(|_| !code.is_allowed_on([step])));
        }
    }
    cascades
}

/// `circle` starts with what `message` sends, and ends with `message`.
fn warning(
    app: &App<'_>,
    code: &'static Code,
    message: MessageId,
    circle: &[(MessageId, &Step)],
) -> Diagnostic {
    let ty = |message: MessageId| &app.model.messages[message].ty;
    let label = |next| format!("this always sends `{:#}`", ty(next));
    let (next, step) = circle[0];
    let first = code
        .at(&step.output_span, format!("`{:#}` always leads back to itself", ty(message)))
        .label(label(next));
    let all = circle
        .iter()
        .skip(1)
        .take(8)
        .fold(first, |it, (next, step)| it.related(&step.output_span, label(*next)));
    all.help("return an `Option`, so that it can end, or a `Delayed`, so that it waits")
}
