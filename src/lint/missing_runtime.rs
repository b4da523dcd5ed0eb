//! An app that does not depend on the runtime.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("missing-runtime", EXPLANATION), check };

const EXPLANATION: &str = "\
The app does not depend on the `wolverine` crate, so its glue cannot compile.

`wolverine init --runtime PATH_OR_GIT_URL` adds the dependency to an existing package.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let workspace = app.index.workspace;
    if workspace.runtime().is_some() {
        return Vec::new();
    }
    let warning = code.at(
        &workspace.manifest,
        "this package does not depend on `wolverine`, which its glue calls",
    );
    vec![
        warning
            .help("add it to `[dependencies]`, or run `wolverine init --runtime PATH_OR_GIT_URL`"),
    ]
}
