//! A step that goes around its own transaction.

use super::{App, Lint};
use crate::chain::frames::{Argument, Frame};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("pool-in-transaction", EXPLANATION), check };

const EXPLANATION: &str = "\
A step takes the pool while its chain holds a transaction on the same provider.

What it writes through the pool is not rolled back with the chain, and it does not see the chain's
own writes. On SQLite, such a write waits for the chain's lock until it times out.

    // Bad
    pub async fn handle(order: &PlaceOrder, db: &mut SqliteConnection, pool: &SqlitePool) { .. }

    // Good
    pub async fn handle(order: &PlaceOrder, db: &mut SqliteConnection) { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (chain, frames) in app.chains() {
        let (mut open, keeper) = (Vec::new(), app.config.keeper());
        for (_, frame) in frames.iter().filter(|(phase, _)| !phase.is_past_commit()) {
            if let Frame::LoadStream(_) | Frame::LoadSaga(_) | Frame::AppendEvents = frame {
                open.push((Argument::Session(keeper), app.model.span_of(chain), &chain.cfg));
            }
            let Frame::Call(call) = frame else { continue };
            let step = &app.model.steps[call.step];
            let arguments = || call.arguments.iter().zip(&step.parameters);
            open.extend(
                arguments().map(|(argument, parameter)| (*argument, &parameter.span, &call.cfg)),
            );
            for (argument, parameter) in arguments().filter(|_| !code.is_allowed_on([step])) {
                let Argument::Pool(provider, _) = *argument else { continue };
                let session = open.iter().find(|(it, _, cfg)| {
                    [Argument::Session(provider), Argument::Documents(provider)].contains(it)
                        && cfg.overlaps(&call.cfg)
                });
                warnings.extend(session.map(|(_, session, _)| {
                    code.at(
                        &parameter.span,
                        format!("`{}` takes the pool inside a transaction", step.title()),
                    )
                    .label("writes through this are not part of the transaction")
                    .related(session, "the transaction is open from here on")
                    .help("take the session, or move this work to an `after_commit` hook")
                }));
            }
        }
    }
    warnings
}
