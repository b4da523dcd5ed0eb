//! Something that looks like a handler and is not one.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("skipped-handler", EXPLANATION), check };

const EXPLANATION: &str = "\
A function looks like a handler or a hook, and the glue will not call it.

It may be generic, stand inside a macro, take a message of a crate that is not scanned, be in a
library that uses `wolverine` and that nothing depends on, or need a feature that only another
workspace member or a dev-dependency turns on. A fallback would take its place, and the other checks
would pass without it.

    // Bad
    pub fn handle<M: Mailer>(order: &PlaceOrder, mailer: &M) { .. }

    // Good
    pub fn handle(order: &PlaceOrder, mailer: &dyn Mailer) { .. }

If it is no handler, say so with `#[wolverine::skip]`, or list its module under `[discovery] exclude`.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let skipped = app.model.skipped.iter().filter(|it| !it.allowed.contains(code.name));
    let warnings = skipped.filter_map(|skipped| {
        let message =
            format!("`{}` looks like a step, and will not be called", skipped.path.tail());
        Some(code.at(&skipped.span, message).label(&skipped.why).help(skipped.help.as_ref()?))
    });
    warnings.collect()
}
