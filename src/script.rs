//! Generates or checks the glue from a build script, and speaks to cargo.

use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Level};
use crate::index::GlueSource;
use crate::pipeline::{self, Analysis, Script};
use crate::{Error, config, output};

/// Generates the glue into `OUT_DIR`, where `wolverine::include_generated!()` finds it.
///
/// The config is the nearest `wolverine.toml` at or above the package. Cargo shows the diagnostics,
/// and runs the script again only when a scanned file, a manifest or the config changes. If the app
/// declares committed glue instead, this does what [`check`] does.
///
/// ```no_run
/// // build.rs
/// fn main() -> Result<(), wolverine_codegen::Error> {
///     wolverine_codegen::build()
/// }
/// ```
///
/// # Errors
/// If the source or the config has an error, or a file cannot be read or written. The build then
/// fails even if the error is ignored, so that it never goes on with older glue.
#[allow(clippy::needless_doctest_main, reason = "the example is a whole build script")]
pub fn build() -> Result<(), Error> {
    BuildScript::new().build()
}

/// Fails the build unless the committed glue is what `wolverine codegen` would write now.
///
/// ```no_run
/// // build.rs
/// fn main() -> Result<(), wolverine_codegen::Error> {
///     wolverine_codegen::check()
/// }
/// ```
///
/// # Errors
/// If the glue is stale, and as for [`build`]. The build fails even if the error is ignored.
#[allow(clippy::needless_doctest_main, reason = "the example is a whole build script")]
pub fn check() -> Result<(), Error> {
    BuildScript::new().check()
}

/// [`build`] and [`check`], with options.
///
/// ```no_run
/// // build.rs
/// fn main() -> Result<(), wolverine_codegen::Error> {
///     wolverine_codegen::BuildScript::new().deny_warnings(true).check()
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[allow(clippy::needless_doctest_main, reason = "the example is a whole build script")]
pub struct BuildScript {
    deny_warnings: bool,
    config_text: Option<String>,
}

impl BuildScript {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a warning fails the build, as under `codegen --deny-warnings`.
    pub fn deny_warnings(mut self, deny: bool) -> Self {
        self.deny_warnings = deny;
        self
    }

    /// Takes `text` for the package's `wolverine.toml`. It lets wolverine's own tests share one.
    #[doc(hidden)]
    pub fn config_text(mut self, text: String) -> Self {
        self.config_text = Some(text);
        self
    }

    /// Generates the glue.
    ///
    /// # Errors
    /// As for [`build`].
    pub fn build(&self) -> Result<(), Error> {
        self.run(true).inspect_err(fail_the_build)
    }

    /// Checks the committed glue.
    ///
    /// # Errors
    /// As for [`check`].
    pub fn check(&self) -> Result<(), Error> {
        self.run(false).inspect_err(fail_the_build)
    }

    fn run(&self, generates: bool) -> Result<(), Error> {
        let package = from_cargo("CARGO_MANIFEST_DIR")?;
        let out = from_cargo("OUT_DIR")?;
        let package =
            crate::disk::real(&package).map_err(|error| Error::io("read", &package, error))?;
        let own_config = package.join(config::FILE_NAME);
        if !generates && package.join("Cargo.toml.orig").exists() && !own_config.exists() {
            tell(
                "warning",
                "the glue is not checked, since `cargo package` has left the config behind",
            );
            return Ok(());
        }
        let script =
            Script { package: &package, generates, config_text: self.config_text.as_deref() };
        let config =
            if script.config_text.is_some() { own_config } else { config::find(&package)? };
        pipeline::analyze(&config, pipeline::Caller::Script(script), |mut analysis| {
            if self.deny_warnings {
                let all = analysis.diagnostics.into_iter();
                analysis.diagnostics = all.map(|it| it.at_level(Level::Error)).collect();
            }
            let files = analysis.emit()?;
            let config = analysis.app.config;
            let index = analysis.app.index;
            if generates {
                output::write_included(config, &out, &files)?;
            } else if index.glue.1 == Some(GlueSource::BuildScript) {
                return Err(Error::usage(
                    "this app has `include_generated!`, so its build script must call `build`, not `check`",
                ));
            }
            if !generates || index.glue.1 == Some(GlueSource::Committed) {
                let changes = output::compare(config, &index.workspace.output, &files)?;
                if !changes.is_empty() {
                    return Err(Error::of(
                        changes.iter().map(|change| change.as_error(config)).collect(),
                    ));
                }
                watch(&index.workspace.output);
            }
            report(&analysis);
            Ok(())
        })
    }
}

fn report(analysis: &Analysis<'_>) {
    let config = analysis.app.config;
    let index = analysis.app.index;
    // Cargo would run the script on every build for a file that is missing.
    let others =
        analysis.app.effects.files.iter().chain([&config.source.path]).filter(|file| file.exists());
    let others = index.workspace.inputs.iter().chain(others);
    index.sources().chain(others.map(PathBuf::as_path)).for_each(watch);
    analysis.diagnostics.iter().for_each(|warning| tell("warning", &warning.to_string()));
}

fn watch(input: &Path) {
    // A directive is one line of UTF-8. If a name is not, its folder is watched instead.
    let watched = input.ancestors().filter_map(Path::to_str).find(|it| !it.contains('\n'));
    tell("rerun-if-changed", watched.unwrap_or_default());
}

fn fail_the_build(error: &Error) {
    let errors = error.diagnostics().iter().filter(|diagnostic| diagnostic.is_error());
    errors.for_each(|it| tell("error", &headline(it)));
    if error.diagnostics().is_empty() {
        tell("error", &error.to_string());
    }
}

fn from_cargo(variable: &str) -> Result<PathBuf, Error> {
    let unset = || {
        Error::usage(format!(
            "`{variable}` is not set; `build` is for build scripts, as is `check`, and `generate` for tests"
        ))
    };
    std::env::var_os(variable).map(PathBuf::from).ok_or_else(unset)
}

fn headline(it: &Diagnostic) -> String {
    let fix = it.suggestions().first().map(|fix| format!("; {fix}")).unwrap_or_default();
    format!("{}:{}:{}: {} [{}]{fix}", it.file(), it.line(), it.column(), it.message(), it.code())
}

/// Each line is a directive of its own, so no text of a user's can become one.
fn tell(directive: &str, text: &str) {
    text.lines().for_each(|line| println!("cargo::{directive}={line}"));
}
