//! Reads `Cargo.lock`, which says without running cargo whether a dependency uses the runtime.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cargo_metadata::semver::{Version, VersionReq};
use cargo_metadata::{Dependency, Package};
use serde::Deserialize;

use super::RUNTIME;

#[derive(Default)]
pub(super) struct Lock {
    by_name: HashMap<String, Vec<Locked>>,
}

#[derive(Deserialize)]
pub(super) struct Locked {
    name: String,
    version: Version,
    source: Option<String>,
    /// Each is a name, then a version and a source if the name alone would be ambiguous.
    #[serde(default)]
    dependencies: Vec<String>,
}

impl Lock {
    /// A file that is missing or damaged locks nothing.
    pub(super) fn read(path: &Path) -> Self {
        #[derive(Default, Deserialize)]
        struct File {
            package: Vec<Locked>,
        }

        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut lock = Self::default();
        for locked in
            toml::from_str::<File>(text.trim_start_matches('\u{feff}')).unwrap_or_default().package
        {
            lock.by_name.entry(locked.name.clone()).or_default().push(locked);
        }
        lock
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// What a dependency of `package` is locked to, if that still meets its requirement.
    pub(super) fn find(&self, package: &Package, dependency: &Dependency) -> Option<&Locked> {
        let source = package.source.as_ref().map(|source| decoded(&source.repr));
        let mut namesakes = self.by_name.get(package.name.as_str())?.iter();
        let own = namesakes.find(|it| {
            it.version == package.version && it.source.as_deref().map(decoded) == source
        })?;
        let candidates = self.by_name.get(&dependency.name)?.iter();
        let fitting = candidates.filter(|locked| {
            own.dependencies.iter().any(|entry| locked.is_meant_by(entry))
                && meets(dependency, &locked.version)
        });
        fitting.max_by_key(|locked| locked.is_from_source_of(dependency))
    }
}

impl Locked {
    pub(super) fn uses_runtime(&self) -> bool {
        let mut names = self.dependencies.iter().filter_map(|entry| entry.split(' ').next());
        names.any(|name| name == RUNTIME || name == "wolverine-macros")
    }

    pub(super) fn is_in_a_folder(&self) -> bool {
        self.source.is_none()
    }

    pub(super) fn is_from_source_of(&self, dependency: &Dependency) -> bool {
        is_source_of(self.source.as_deref(), dependency)
    }

    fn is_meant_by(&self, entry: &str) -> bool {
        let mut words = entry.split(' ');
        let source = self.source.as_deref().unwrap_or_default();
        words.next() == Some(&self.name)
            && words.next().is_none_or(|version| version == self.version.to_string())
            && words.next().is_none_or(|named| source.starts_with(named.trim_matches(['(', ')'])))
    }
}

/// Puts a lock file back as it was. Cargo has no way to resolve without writing one that is stale.
pub(super) struct KeptLock {
    path: PathBuf,
    bytes: std::io::Result<Vec<u8>>,
}

impl KeptLock {
    pub(super) fn of(path: PathBuf) -> Self {
        Self { bytes: std::fs::read(&path), path }
    }
}

impl Drop for KeptLock {
    fn drop(&mut self) {
        // If this fails, the file is as the next build would have left it.
        _ = match (&self.bytes, std::fs::read(&self.path)) {
            (Ok(before), Ok(now)) if *before != now => std::fs::write(&self.path, before),
            (Err(error), Ok(_)) if error.kind() == std::io::ErrorKind::NotFound => {
                std::fs::remove_file(&self.path)
            }
            _ => Ok(()),
        };
    }
}

/// A git dependency without a version takes a pre-release too.
pub(super) fn meets(dependency: &Dependency, version: &Version) -> bool {
    dependency.req == VersionReq::STAR || dependency.req.matches(version)
}

/// Whether a package from `source` is from where `dependency` asks for it.
pub(super) fn is_source_of(source: Option<&str>, dependency: &Dependency) -> bool {
    // A package's git source ends with its commit, and so does that of a sibling in its repository.
    let without_commit =
        |source: &str| decoded(source.split_once('#').map_or(source, |(url, _)| url));
    source.map(without_commit) == dependency.source.as_ref().map(|it| without_commit(&it.repr))
}

/// Cargo escapes the `/` of a branch in some places and not in others.
fn decoded(source: &str) -> Vec<u8> {
    percent_encoding::percent_decode_str(source).collect()
}
