//! Generates the glue from a build script, and speaks to cargo.

use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::{Error, config, output, pipeline};

/// Generates the glue into `OUT_DIR`, where `wolverine::include_generated!()` finds it.
///
/// The config is the nearest `wolverine.toml` at or above the package. Cargo shows the diagnostics,
/// and runs the script again only when a scanned file, a manifest or the config changes.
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
    let (package, out) = (from_cargo("CARGO_MANIFEST_DIR")?, from_cargo("OUT_DIR")?);
    generate_into(&package, &out.join("wolverine")).inspect_err(|error| {
        let errors = error.diagnostics().iter().filter(|it| it.is_error());
        errors.for_each(|it| tell("error", &headline(it)));
        if error.diagnostics().is_empty() {
            tell("error", &error.to_string());
        }
    })
}

fn generate_into(package: &Path, folder: &Path) -> Result<(), Error> {
    let package =
        crate::workspace::real(package).map_err(|error| Error::io("read", package, error))?;
    pipeline::analyze(&config::find(&package)?, Some(&package), |analysis| {
        let (config, index) = (analysis.app.config, analysis.app.index);
        output::write(config, folder, &analysis.emit()?)?;
        let manifests = index.workspace.manifests.iter().chain([&config.source.path]);
        for input in index.sources().chain(manifests.map(PathBuf::as_path)) {
            // A directive is one line of UTF-8. If a name is not, its folder is watched instead.
            let watched = input.ancestors().filter_map(Path::to_str).find(|it| !it.contains('\n'));
            tell("rerun-if-changed", watched.unwrap_or_default());
        }
        analysis.diagnostics.iter().for_each(|warning| tell("warning", &warning.to_string()));
        Ok(())
    })
}

fn from_cargo(variable: &str) -> Result<PathBuf, Error> {
    let unset = || {
        Error::usage(format!(
            "`{variable}` is not set; `build` is for build scripts, and `generate` for tests"
        ))
    };
    std::env::var_os(variable).map(PathBuf::from).ok_or_else(unset)
}

fn headline(it: &Diagnostic) -> String {
    format!("{}:{}:{}: {} [{}]", it.file(), it.line(), it.column(), it.message(), it.code())
}

/// Each line is a directive of its own, so no text of a user's can become one.
fn tell(directive: &str, text: &str) {
    text.lines().for_each(|line| println!("cargo::{directive}={line}"));
}
