//! `wolverine codegen`: writes the glue, checks it, or prints it.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::console::{BAD, Console, Format, GOOD, Status, counted};
use crate::config::Config;
use crate::describe::query;
use crate::diagnostic::Diagnostic;
use crate::emit::{self, File};
use crate::index::GlueSource;
use crate::lint::App;
use crate::output::{self, Change};
use crate::source::relative;
use crate::{Error, pipeline};

/// Past this many changed files, they are counted and not named.
const NAMED: usize = 20;

#[derive(clap::Args, Default)]
pub(super) struct Options {
    /// Write nothing, and fail with a diff if the glue on disk is stale
    #[arg(long)]
    check: bool,
    /// Write nothing, and print the glue: all of it, or that of one chain, message or owner
    #[arg(long, value_name = "NAME", num_args = 0..=1, conflicts_with = "check")]
    preview: Option<Option<String>>,
    /// Fail, and write nothing, if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    /// How to print diagnostics
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(
    config: &Path,
    options: &Options,
    console: &mut Console,
) -> Result<Status, Error> {
    console.format = options.format;
    pipeline::analyze(config, pipeline::Caller::Cli, |analysis| {
        let app = analysis.app;
        let files = analysis.emit()?;
        let mut diagnostics = analysis.diagnostics;
        let is_denied = options.deny_warnings && !diagnostics.is_empty();
        let done = match &options.preview {
            Some(name) => preview(app, &files, name.as_deref(), console).map(|()| Vec::new()),
            None if app.index.glue.1 == Some(GlueSource::BuildScript) => {
                let chains = counted(app.model.chains.len(), "chain");
                console
                    .status("Checked", &format!("{chains}; the build script generates the glue"));
                Ok(Vec::new())
            }
            None if options.check => check(app, &files, console),
            None if is_denied => Ok(Vec::new()),
            None => write(app, &files, console).map(|()| Vec::new()),
        };
        // Warnings are shown whatever became of the files.
        diagnostics.extend_from_slice(done.as_ref().map_or_else(Error::diagnostics, Vec::as_slice));
        let status = console.report(&diagnostics);
        match done {
            Err(error) if error.diagnostics().is_empty() => Err(error),
            _ if is_denied => Ok(console.deny_warnings()),
            _ => Ok(status),
        }
    })
}

fn preview(
    app: App<'_>,
    files: &[File],
    name: Option<&str>,
    console: &mut Console,
) -> Result<(), Error> {
    let Some(name) = name else {
        console.print(&emit::listing(files));
        return Ok(());
    };
    let chains = query::chains_named(app, name);
    let is_named = |id, file: &File| {
        chains.contains(&id) || file.name.trim_end_matches(".rs") == name.trim_end_matches(".rs")
    };
    let chosen: Vec<_> = files
        .iter()
        .enumerate()
        .filter(|(id, file)| is_named((*id).into(), file))
        .map(|it| it.1.clone())
        .collect();
    match &chosen[..] {
        [] => return Err(query::unknown(app, "chain of", name)),
        [only] => console.print(&only.text),
        _ => console.print(&emit::listing(&chosen)),
    }
    Ok(())
}

fn write(app: App<'_>, files: &[File], console: &Console) -> Result<(), Error> {
    let changes = output::write(app.config, &app.index.workspace.output, files)?;
    if changes.len() <= NAMED {
        for Change { path, new, .. } in &changes {
            console.status(
                if new.is_some() { "Wrote" } else { "Removed" },
                &relative(&app.config.folder, path),
            );
        }
    }
    summarize(app, changes.len(), console);
    Ok(())
}

fn check(app: App<'_>, files: &[File], console: &mut Console) -> Result<Vec<Diagnostic>, Error> {
    let changes = output::compare(app.config, &app.index.workspace.output, files)?;
    if changes.is_empty() {
        summarize(app, 0, console);
    }
    let errors = changes.iter().map(|change| {
        let error = change.as_error(app.config);
        let diff = diff(app.config, change);
        if console.format != Format::Human {
            return error.note(diff);
        }
        let styled = diff.lines().map(|line| match line.as_bytes().first() {
            Some(b'+') => format!("{GOOD}{line}{GOOD:#}\n"),
            Some(b'-') => format!("{BAD}{line}{BAD:#}\n"),
            _ => format!("{line}\n"),
        });
        console.print_styled(&styled.collect::<String>());
        error
    });
    Ok(errors.collect())
}

fn summarize(app: App<'_>, changed: usize, console: &Console) {
    let chains = counted(app.model.chains.len(), "chain");
    let folder = relative(&app.config.folder, &app.index.workspace.output);
    match changed {
        0 => console.status("Fresh", &format!("{chains} in {folder}")),
        _ => console.status(
            "Generated",
            &format!("{chains} in {folder}; {} changed", counted(changed, "file")),
        ),
    }
}

fn diff(config: &Config, Change { path, old, new }: &Change<'_>) -> String {
    let name = relative(&config.folder, path);
    let heading = |side: &str, text: Option<&str>| {
        text.map_or("/dev/null".into(), |_| format!("{side}/{name}"))
    };
    let old = old.as_deref();
    let new = *new;
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old.unwrap_or_default(), new.unwrap_or_default());
    diff.unified_diff().header(&heading("a", old), &heading("b", new)).to_string()
}
