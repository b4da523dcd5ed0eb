//! `wolverine describe`.

use std::path::Path;

use super::console::{Console, Status};
use crate::describe::{Model, mermaid, openapi, query};
use crate::diagnostic::Diagnostic;
use crate::{Error, pipeline};

#[derive(clap::Args)]
pub(super) struct Options {
    /// A chain, or the end of the path of a type, a module or a function
    name: Option<String>,
    /// How to print the model
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// For people
    #[default]
    Human,
    /// One object
    Json,
    /// The flow of messages, as a Mermaid flowchart
    Mermaid,
    /// The endpoints, as OpenAPI 3.1
    Openapi,
}

/// It answers despite errors in the handlers, since that is when it is most wanted.
pub(super) fn run(
    config: &Path,
    options: &Options,
    console: &mut Console,
) -> Result<Status, Error> {
    pipeline::analyze(config, pipeline::Caller::Cli, |analysis| {
        let (app, name) = (analysis.app, options.name.as_deref());
        let errors: Vec<_> =
            analysis.diagnostics.into_iter().filter(Diagnostic::is_error).collect();
        let status = console.report(&errors);
        let model = name.map_or_else(
            || Ok(Model::of(app, analysis.resolver)),
            |name| Model::about(app, analysis.resolver, name),
        )?;
        let all = || app.model.chains.keys().collect();
        let chains: Vec<_> = name.map_or_else(all, |name| query::chains_named(app, name));
        console.print(&match options.format {
            Format::Human => model.to_string(),
            Format::Json => serde_json::to_string_pretty(&model).unwrap_or_default() + "\n",
            Format::Mermaid => mermaid::flowchart(app, &chains),
            Format::Openapi => {
                format!("{:#}\n", openapi::document(app, analysis.resolver, &chains))
            }
        });
        Ok(status)
    })
}
