//! A message that is sent from after the commit.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::Phase;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("cascade-after-commit", EXPLANATION), check };

const EXPLANATION: &str = "\
An `after_commit` or `finally` hook sends a message, which is not atomic with the write.

The message is really sent, but in a transaction of its own. If the process dies between the commit
and the hook, the write stays and the message is lost.

    // Bad
    pub fn after_commit(order: &PlaceOrder) -> OrderPlaced { .. }

    // Good: stored with the write, and released after the commit
    pub fn handle(order: &PlaceOrder, db: &mut SqliteConnection) -> OrderPlaced { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let calls = app.chains().flat_map(|(_, frames)| frames.calls()).filter(|call| call.sends());
    let steps = calls.map(|call| &app.model.steps[call.step]);
    let late = steps.filter(|step| {
        matches!(step.phase, Phase::AfterCommit | Phase::Finally) && !code.is_allowed_on([*step])
    });
    let warnings = late.map(|step| {
        code.at(&step.span, format!("`{}` sends a message outside the transaction", step.title()))
            .label("a crash just before this hook keeps the write and loses the message")
            .help("send it from the handler or from an `after` hook, and it leaves only once the write has committed")
    });
    warnings.collect()
}
