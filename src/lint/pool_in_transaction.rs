//! A step that goes around its own transaction.

use super::{App, Lint};
use crate::cfg::Cfg;
use crate::chain::frames::{Argument, Frame};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{ProviderId, Step};
use crate::effects::model::{ConnectionKind, Executed};
use crate::source::Span;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("pool-in-transaction", EXPLANATION), check };

const EXPLANATION: &str = "\
A step takes the pool, or runs a statement on a service's pool, while its chain holds a transaction.

What it writes through the pool is not rolled back with the chain, and it does not see the chain's
own writes. On SQLite, such a write waits for the chain's lock until it times out. Elsewhere, chains
that each hold one connection and wait for a second can use the pool up. On a service's pool of
another provider, only writes count.

    // Bad
    pub async fn handle(order: &PlaceOrder, db: &mut SqliteConnection, pool: &SqlitePool) { .. }

    // Good
    pub async fn handle(order: &PlaceOrder, db: &mut SqliteConnection) { .. }";

const OPEN: &str = "the transaction is open from here on";
const HELP: &str = "take the session, or move this work to an `after_commit` hook";

struct Transaction<'m> {
    provider: ProviderId,
    opened: &'m Span,
    cfg: &'m Cfg,
}

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for ((chain, frames), effects) in app.chains().zip(&app.effects.chains) {
        let mut open = Vec::new();
        for (_, frame) in frames.iter().filter(|(phase, _)| !phase.is_after_commit()) {
            if let Frame::LoadStream(_) | Frame::LoadSaga(_) | Frame::AppendEvents = frame {
                let opened = app.model.span_of(chain);
                open.push(Transaction {
                    provider: app.config.state_provider(),
                    opened,
                    cfg: &chain.cfg,
                });
            }
            let Frame::Call(call) = frame else { continue };
            let step = &app.model.steps[call.step];
            let arguments = || call.arguments.iter().zip(&step.parameters);
            for (argument, parameter) in arguments() {
                if let Argument::Session(provider) | Argument::Documents(provider) = *argument {
                    open.push(Transaction { provider, opened: &parameter.span, cfg: &call.cfg });
                }
            }
            let held = || open.iter().filter(|it| it.cfg.overlaps(&call.cfg));
            let held_on = |provider| held().find(|it| it.provider == provider);

            let earlier = warnings.len();
            for (argument, parameter) in arguments().filter(|_| !code.is_allowed_on([step])) {
                let Argument::Pool(provider, _) = *argument else { continue };
                warnings.extend(held_on(provider).map(|transaction| {
                    code.at(
                        &parameter.span,
                        format!("`{}` takes the pool inside a transaction", step.title()),
                    )
                    .label("writes through this are not part of the transaction")
                    .related(transaction.opened, OPEN)
                    .help(HELP)
                }));
            }
            if warnings.len() > earlier {
                continue;
            }
            for statement in effects
                .statements
                .iter()
                .filter(|statement| statement.trace.step == call.step && is_on_pool(statement))
            {
                let provider = statement.connection.provider;
                // A step that takes another provider's pool says plainly what it does.
                let is_taken = call.arguments.iter().any(
                    |argument| matches!(argument, Argument::Pool(id, _) if Some(*id) == provider),
                );
                let other = held().next().filter(|_| !statement.writes.is_empty() && !is_taken);
                if let Some(transaction) = provider.and_then(held_on).or(other)
                    && !code.is_allowed_along(app.model, &statement.trace)
                {
                    warnings.push(of_statement(code, step, statement, transaction));
                }
            }
        }
    }
    warnings
}

/// A started task is an outside effect, and has its own warning.
fn is_on_pool(statement: &Executed) -> bool {
    matches!(statement.connection.kind, ConnectionKind::Pool | ConnectionKind::OwnTransaction)
        && !statement.is_detached
}

fn of_statement(
    code: &'static Code,
    step: &Step,
    statement: &Executed,
    transaction: &Transaction<'_>,
) -> Diagnostic {
    let trace = &statement.trace;
    let harm = if statement.writes.is_empty() {
        "this needs a second connection, and does not see the chain's writes"
    } else {
        "this write is not rolled back with the chain"
    };
    let mut warning = code
        .at(trace.in_step(), format!("`{}` uses a pool inside a transaction", step.title()))
        .label(harm)
        .related(transaction.opened, OPEN);
    if *trace.in_step() != trace.span {
        warning = warning.related(&trace.span, "this runs on the pool");
    }
    warning.with_calls([trace]).help(HELP)
}
