//! A service that looks like a provider's session or pool, and is not bound as one.

use super::{App, Lint};
use crate::chain::frames::Argument;
use crate::config::Provider;
use crate::diagnostic::{Code, Diagnostic};
use crate::index::ty::Ty;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("session-as-service", EXPLANATION), check };

const EXPLANATION: &str = "\
A parameter looks like a provider's session or pool, and is bound as a service.

What the step writes through it is outside the chain's transaction. It may be a wrapper, a trait of
the driver's, or the right type under another crate's re-export, which the generator cannot follow.

    // Bad
    pub async fn handle(order: &PlaceOrder, db: &dyn sea_orm::ConnectionTrait) { .. }

    // Good
    pub async fn handle(order: &PlaceOrder, db: &sea_orm::DatabaseTransaction) { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let resembles = |ty: &Ty, provider: &Provider| {
        let mut unscanned = ty.walk().filter_map(Ty::path).filter(|path| path.krate.is_none());
        unscanned.any(|path| provider.lookalikes.iter().any(|it| it.text == path.name()))
    };
    let mut warnings = Vec::new();
    for call in app.plan.chains.iter().flat_map(|frames| frames.calls()) {
        let step = &app.model.steps[call.step];
        let services = call
            .arguments
            .iter()
            .zip(&step.parameters)
            .filter(|(it, _)| matches!(it, Argument::Service(..)));
        for (_, parameter) in services.filter(|_| !code.is_allowed_on([step])) {
            let provider =
                app.config.providers.iter().find(|provider| resembles(&parameter.ty, provider));
            warnings.extend(provider.map(|Provider { sessions, pools, .. }| {
                code.at(&parameter.span, format!("`{:#}` is bound as a service", parameter.ty))
                    .label("writes through this are not part of the chain's transaction")
                    .help(format!(
                        "for the transaction, take a reference to `{}`; for the pool, to `{}`",
                        sessions[0], pools[0]
                    ))
            }));
        }
    }
    warnings
}
