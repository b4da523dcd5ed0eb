//! Runs cargo, and turns its complaints into diagnostics.

use std::path::Path;
use std::process::Command;

use cargo_metadata::{Metadata, MetadataCommand};

use super::manifest::{MANIFEST, manifest_start};
use crate::Error;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::source::normalize;

/// Why cargo could not resolve or fetch, in its own words.
pub(super) type Refusal = Vec<String>;

#[derive(Clone, Copy)]
pub(crate) struct Cargo<'a> {
    /// Where it runs, and what the paths in diagnostics start from.
    pub(crate) base: &'a Path,
}

impl Cargo<'_> {
    /// The members of a manifest's workspace. This needs no lock file and no network.
    pub(crate) fn members(self, manifest: &Path) -> Result<Metadata, Error> {
        self.metadata(manifest, &["--offline", "--no-deps"]).map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => self.complaint(manifest, &stderr),
            cargo_metadata::Error::Io(error) => {
                Error::io("run", Path::new("cargo metadata"), error)
            }
            other => self.complaint(manifest, &other.to_string()),
        })
    }

    /// All packages, which cargo fetches if it must. Without `every_target` it leaves out those
    /// that only other platforms need, and which a build here has therefore not fetched.
    pub(super) fn resolve(self, manifest: &Path, every_target: bool) -> Result<Metadata, Refusal> {
        let options = ["--all-features", "--filter-platform=host-tuple"];
        let options = if every_target { &options[..1] } else { &options };
        self.metadata(manifest, options).map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => self.prose(&stderr),
            other => vec![other.to_string()],
        })
    }

    /// Makes the lock file fit the manifests, as a build would. No locked version moves needlessly.
    pub(super) fn refresh_lock(self, manifest: &Path) -> Result<(), Refusal> {
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        command.args(["update", "--workspace", "--color=never", "--manifest-path"]).arg(manifest);
        match command.current_dir(self.base).output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(self.prose(&String::from_utf8_lossy(&output.stderr))),
            Err(error) => Err(vec![error.to_string()]),
        }
    }

    fn metadata(self, manifest: &Path, options: &[&str]) -> cargo_metadata::Result<Metadata> {
        let options: Vec<_> =
            options.iter().chain(&["--color=never"]).map(|&it| it.into()).collect();
        let mut command = MetadataCommand::new();
        command.manifest_path(manifest).current_dir(self.base).other_options(options).exec()
    }

    /// Turns what cargo printed into a diagnostic, at the place that cargo names if it names one.
    fn complaint(self, manifest: &Path, stderr: &str) -> Error {
        let base = self.base;
        let pointed = stderr.lines().find_map(|line| {
            let mut parts = line.trim().strip_prefix("--> ")?.rsplitn(3, ':');
            let column = parts.next()?.parse().ok()?;
            let line = parts.next()?.parse().ok()?;
            Some(
                manifest_start(base, &normalize(&base.join(parts.next()?)))
                    .source
                    .span_at(line, column),
            )
        });
        let mut quoted =
            stderr.split('`').map(Path::new).filter(|it| it.ends_with(MANIFEST) && it.is_file());
        let place =
            pointed.unwrap_or_else(|| manifest_start(base, quoted.next_back().unwrap_or(manifest)));

        let error = INVALID_CONFIG.at(&place, "cargo cannot read this manifest");
        self.prose(stderr).into_iter().fold(error, Diagnostic::note).into()
    }

    /// The sentences of cargo's error, without its snippets and its progress.
    fn prose(self, stderr: &str) -> Vec<String> {
        let base = self.base;
        let stderr = stderr.find("error: ").map_or(stderr, |start| &stderr[start..]);
        let prose = stderr.lines().map(str::trim).filter(|line| {
            let is_snippet =
                line.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|');
            !(line.is_empty() || is_snippet || line.starts_with("-->") || *line == "Caused by:")
        });
        let prefix = format!("{}{}", base.display(), std::path::MAIN_SEPARATOR);
        prose
            .map(|line| {
                line.trim_start_matches("error: ")
                    .replace(&prefix, "")
                    .replace(&format!(" ({})", base.display()), "")
            })
            .collect()
    }
}
