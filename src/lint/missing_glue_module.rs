//! An app that does not declare the module of its glue.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::index::ModuleId;
use crate::source::relative;
use crate::workspace::APP;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("missing-glue-module", EXPLANATION), check };

const EXPLANATION: &str = "\
The app does not declare the module of its glue, so no handler can ever run.

Add `mod generated;` to the crate's root, or `wolverine::include_generated!();` if a build script
generates the glue.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let (workspace, (_, source)) = (app.index.workspace, &app.index.glue);
    let Some(root) = app.index.start_of(ModuleId::root_of(APP)).filter(|_| source.is_none()) else {
        return Vec::new();
    };
    let folder = relative(
        workspace.crates[APP].root.parent().unwrap_or(&workspace.output),
        &workspace.output,
    );
    let line = match folder.as_str() {
        _ if app.is_generating_in_script => "wolverine::include_generated!();".to_owned(),
        name if crate::ident::is_valid(name) => format!("mod {};", crate::ident::ident(name)),
        path => format!("#[path = \"{path}/mod.rs\"] mod generated;"),
    };
    vec![
        code.at(&root, "this crate does not include its glue")
            .help(format!("add `{line}` to this file")),
    ]
}
