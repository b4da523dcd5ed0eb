//! An attribute that stands where it has no effect.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::convention::makes_steps;

pub(super) static LINT: Lint = Lint { code: Code::warning("unused-marker", EXPLANATION), check };

const EXPLANATION: &str = "\
A `#[wolverine::..]` attribute stands where it has no effect.

A hook's attribute needs an owner with a handler, or middleware that is applied. `middleware`,
`writes` and `read_only` belong on a handler, or on the impl block, type or module around one.

    // Bad: `Cache` is no owner, so nothing calls this
    impl Cache { #[wolverine::after_commit] pub fn refresh(&self) { .. } }

    // Good
    #[wolverine::middleware(Cache)]
    impl PlaceOrderHandler { .. }";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let unused_markers =
        app.model.unused_markers.iter().filter(|unused| !unused.allowed.contains(code.name));
    let warnings = unused_markers.map(|unused| {
        let (label, help) = match unused.marker.text.as_str() {
            marker if makes_steps(marker) => ("the glue cannot call this function", "put it in a module, or in an inherent impl block of a scanned type"),
            "middleware" | "read_only" | "writes" => ("there is no handler here", "put it on a handler, or on the impl block, type or module of one"),
            _ => ("this hook joins no chain", "move it to an owner that has a handler, or apply its type or module with `#[wolverine::middleware(..)]`"),
        };
        code.at(&unused.marker.span, format!("`#[wolverine::{}]` has no effect here", unused.marker)).label(label).help(help)
    });
    warnings.collect()
}
