//! Dependencies that could not be searched for handlers.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic, list};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("unchecked-dependency", EXPLANATION), check };

const EXPLANATION: &str = "\
Cargo could not resolve or fetch some dependencies, so their handlers would go unnoticed.

The generator reads `Cargo.lock` to see which dependencies use `wolverine`, and then reads those. If
the lock file is missing or stale, or such a dependency has not been fetched, it has cargo mend that.
Without a network, run `cargo fetch` beforehand, or list the dependencies under `[discovery] exclude`.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let warning = app.index.workspace.unchecked.as_ref().and_then(|unchecked| {
        let names = list(&unchecked.dependencies, "and");
        let message = format!("{names} could not be checked for handlers");
        let warning = code.at(&unchecked.dependencies.first()?.span, message);
        let warning =
            unchecked.cargo_said.iter().fold(warning, |it, line| it.note(format!("cargo: {line}")));
        Some(warning.help("run `cargo fetch` where the sources can be reached"))
    });
    Vec::from_iter(warning)
}
