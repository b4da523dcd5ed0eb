//! All that the CLI prints goes through here, so colour and a closed pipe are dealt with once.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use annotate_snippets::Renderer;
use annotate_snippets::renderer::{AnsiColor, Style};
use clap::ValueEnum;

use crate::Error;
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// Like rustc's, on stderr
    #[default]
    Human,
    /// One object a line, on stdout
    Json,
    /// GitHub Actions annotations, on stdout
    Github,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Fine = 0,
    Refused = 1,
    Unable = 2,
}

#[derive(Default)]
pub(super) struct Console {
    /// How diagnostics are printed.
    pub(super) format: Format,
    /// Why stdout took no more, unless its reader just left.
    failure: Option<io::Error>,
}

pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

impl Console {
    /// Prints on stdout, byte for byte.
    pub(super) fn print(&mut self, text: &str) {
        self.write(io::stdout().lock(), text);
    }

    /// Prints on stdout, in colour if that is wanted.
    pub(super) fn print_styled(&mut self, text: &str) {
        self.write(anstream::stdout().lock(), text);
    }

    /// Says on stderr what was done. Formats for programs leave it out.
    pub(super) fn status(&self, verb: &str, text: &str) {
        if self.format == Format::Human {
            let style = GOOD.bold();
            say(&format!("{style}{verb:>12}{style:#} {text}\n"));
        }
    }

    pub(super) fn error(&self, text: &str) {
        let style = BAD.bold();
        say(&format!("{style}error{style:#}: {text}\n"));
    }

    /// Prints diagnostics, and says whether they refuse the app.
    pub(super) fn report(&mut self, diagnostics: &[Diagnostic]) -> Status {
        for diagnostic in diagnostics {
            match self.format {
                Format::Human if diagnostic.is_note() => {
                    let (file, line) = (diagnostic.file(), diagnostic.line());
                    self.status(
                        "Note",
                        &format!(
                            "{file}:{line}: {}",
                            diagnostic.message().replace(char::is_control, " ")
                        ),
                    );
                }
                Format::Human => say(&(diagnostic.render(&Renderer::styled()) + "\n\n")),
                Format::Json => self.print(&(diagnostic.to_json() + "\n")),
                Format::Github => self.print(&(diagnostic.to_github(checkout_of) + "\n")),
            }
        }
        let diagnostics: Vec<_> = diagnostics.iter().filter(|it| !it.is_note()).collect();
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        let first = diagnostics.iter().min_by_key(|it| !it.is_error());
        if let Some(first) = first.filter(|_| self.format == Format::Human) {
            let counts = [(errors, "error"), (diagnostics.len() - errors, "warning")];
            let counts: Vec<_> = counts
                .iter()
                .filter(|it| it.0 > 0)
                .map(|&(count, what)| counted(count, what))
                .collect();
            say(&format!(
                "{}. For more, run `wolverine explain {}`.\n",
                counts.join(" and "),
                first.code()
            ));
        }
        if errors == 0 { Status::Fine } else { Status::Refused }
    }

    /// Fails a run that has warnings under `--deny-warnings`.
    pub(super) fn deny_warnings(&self) -> Status {
        self.error("`--deny-warnings` allows no warning");
        Status::Refused
    }

    pub(super) fn finish(mut self, result: Result<Status, Error>) -> ExitCode {
        let mut status = match result {
            Ok(status) => status,
            Err(error) if error.diagnostics().is_empty() => {
                self.error(&error.to_string());
                Status::Unable
            }
            Err(error) => self.report(error.diagnostics()),
        };
        if let Some(error) = &self.failure {
            self.error(&format!("cannot write to stdout: {error}"));
            status = Status::Unable;
        }
        ExitCode::from(status as u8)
    }

    fn write(&mut self, mut stream: impl Write, text: &str) {
        let written = stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
        if let Some(error) = written.err().filter(|it| it.kind() != io::ErrorKind::BrokenPipe) {
            self.failure = Some(error);
        }
    }
}

/// The top of the repository that holds `file`, from which GitHub looks for an annotation's file.
fn checkout_of(file: &Path) -> PathBuf {
    let workspace = std::env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
    let is_bounded = workspace.is_some();
    let outer = workspace.unwrap_or_else(|| ".".into());
    let outer = crate::disk::real(&outer).unwrap_or(outer);
    let folders =
        || file.ancestors().take_while(|folder| !is_bounded || folder.starts_with(&outer));
    // In a submodule `.git` is a file, and so it is in a linked work tree.
    let top = folders().find(|folder| folder.join(".git").is_dir());
    let top = top.or_else(|| folders().filter(|folder| folder.join(".git").exists()).last());
    top.unwrap_or(&outer).to_owned()
}

/// "1 file" or "2 files".
pub(super) fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

fn say(text: &str) {
    // There is nowhere left to say that stderr is closed.
    drop(anstream::stderr().lock().write_all(text.as_bytes()));
}
