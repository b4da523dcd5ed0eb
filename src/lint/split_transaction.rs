//! A chain with two commits.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic, list};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("split-transaction", EXPLANATION), check };

const EXPLANATION: &str = "\
A chain commits to two providers.

The commits follow one another, with the store's last. If a later one fails, the earlier one stays:
no hook runs, no message leaves, and the outcome is `CommitUnknown`. The store counts even if no step
takes its session, when it holds the chain's queue or the messages that the chain sends.

    // Bad
    pub async fn handle(copy: &Copy, from: &mut SqliteConnection, to: &mut OtherSession) { .. }

    // Good: a message carries the work over
    pub async fn handle(copy: &Copy, from: &mut SqliteConnection) -> Paste { .. }

Where the first write is safe to repeat, allow the lint on the handler.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut warnings = Vec::new();
    for (id, chain) in model.chains.iter_enumerated() {
        let frames = &app.plan.chains[id];
        let has_outbox =
            model.durable_queue_of(id).is_some() || frames.calls().any(|call| call.sends());
        let sessions: Vec<_> =
            frames.sessions.iter().filter(|session| !session.is_lazy || has_outbox).collect();
        let is_split = sessions
            .iter()
            .enumerate()
            .any(|(at, a)| sessions[..at].iter().any(|b| a.cfg.overlaps(&b.cfg)));
        if is_split && !code.is_allowed_on(frames.calls().map(|call| &model.steps[call.step])) {
            let names = list(
                sessions.iter().map(|session| &app.config.providers[session.provider].name),
                "and then",
            );
            warnings.push(
                code.at(model.span_of(chain), format!("the chain of {} commits to more than one provider", model.title_of(chain)))
                    .label(format!("it commits to {names}"))
                    .note("if a later commit fails, the earlier write stays, and a retry repeats it")
                    .help("write to one provider, and cascade a message to a handler that writes to the other"),
            );
        }
    }
    warnings
}
