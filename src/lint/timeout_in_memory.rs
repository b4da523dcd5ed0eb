//! A stored saga whose timeout waits in memory.

use std::collections::BTreeSet;

use super::turns::table_prefix;
use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::ChainId;
use crate::discover::shape::Wrapper;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("timeout-in-memory", EXPLANATION), check };

const EXPLANATION: &str = "\
A saga is kept in the store, and its timeout on a queue in memory.

A restart loses the timeout and keeps the saga, which then waits for ever. Every profile is checked.

    # Bad
    [queue.checkouts]
    messages = [\"Expire\"]
    durable = false

    # Good
    [queue.checkouts]
    messages = [\"Expire\"]
    durable = true";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut warnings = Vec::new();
    if app.config.store.is_none() {
        return warnings;
    }
    let mut reported = BTreeSet::new();
    for (frames, effects) in app.plan.chains.iter().zip(&app.effects.chains) {
        for call in frames.calls() {
            let step = &model.steps[call.step];
            let Some(saga) = call.sets_timeouts_of.filter(|_| !code.is_allowed_on([step])) else {
                continue;
            };
            let returned = call.sent(step).filter(|leaf| leaf.wrapper == Wrapper::Delayed);
            let returned = returned.map(|leaf| (leaf.ty, &step.output_span));
            let pushed = effects.delayed.iter().filter(|(trace, _)| trace.step == call.step);
            for (ty, span) in returned.chain(pushed.map(|(trace, ty)| (ty, &trace.span))) {
                let chains =
                    model.message_ids.get(ty).map_or(&[][..], |&id| &model.messages[id].chains);
                let takes_it = |&&id: &&ChainId| {
                    app.plan.chains[id].sagas.iter().any(|it| it.saga == saga && it.can_time_out())
                };
                let Some(&chain) = chains.iter().find(takes_it) else { continue };
                let mut profiles: Vec<_> = model.profiles.iter().collect();
                profiles.retain(|profile| {
                    !profile.queues[&profile.placements[chain].queue].settings.durable
                });
                let Some(first) = profiles.first().filter(|_| reported.insert((saga, chain)))
                else {
                    continue;
                };
                let queue = &first.placements[chain].queue;
                warnings.push(
                    code.at(
                        span,
                        format!("a restart loses this timeout of `{:#}`", model.sagas[saga].ty),
                    )
                    .label(format!("`{ty:#}` waits on the queue `{queue}`, which is in memory"))
                    .in_profiles(model, profiles.iter().copied())
                    .help(format!(
                        "set `durable = true` in `[{}queue.{queue}]`",
                        table_prefix(first)
                    )),
                );
            }
        }
    }
    warnings
}
