//! A cascade that has a handler in some builds only.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("sometimes-unrouted", EXPLANATION), check };

const EXPLANATION: &str = "\
A step sends a message whose handlers are all behind a `cfg` that the step is not behind.

In the other builds the chain fails whenever it sends the message. Put the same `cfg` on the step, or
give the message a `#[wolverine::fallback]`.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut warnings = Vec::new();
    for call in app.plan.chains.iter().flat_map(|frames| frames.calls()) {
        let step = &model.steps[call.step];
        let messages = call
            .sent(step)
            .filter_map(|leaf| Some(&model.messages[*model.message_ids.get(leaf.ty)?]));
        let gaps = messages.filter(|it| {
            call.cfg.overlaps(&it.taken)
                && !call.cfg.implies(&it.taken)
                && !code.is_allowed_on([step])
        });
        warnings.extend(gaps.map(|message| {
            code.at(
                &step.output_span,
                format!("in some builds, nothing handles or routes `{:#}`", message.ty),
            )
            .related(
                &message.span,
                format!("it is taken only under `cfg({})`", message.taken.given(&call.cfg)),
            )
            .help("put the same `cfg` on this step, or give the message a `#[wolverine::fallback]`")
        }));
    }
    warnings
}
