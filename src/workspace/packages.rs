//! Runs `cargo metadata`, once for each workspace that the app's path dependencies reach.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cargo_metadata::{
    Dependency, DependencyKind, Metadata, MetadataCommand, Package, Target, TargetKind,
};
use rayon::prelude::*;
use toml::de::DeTable;

use super::{RUNTIME, real};
use crate::Error;
use crate::config::{self, Config};
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::source::{Source, Span, normalize};

const MANIFEST: &str = "Cargo.toml";

pub(super) struct Packages<'a> {
    config: &'a Config,
    /// The members of the app's workspace come first.
    pub(super) all: Vec<Package>,
    members: usize,
    by_folder: HashMap<PathBuf, usize>,
    /// The folders that `[patch]` puts in place of registry and git packages.
    patches: BTreeMap<String, PathBuf>,
    roots: Vec<PathBuf>,
}

impl<'a> Packages<'a> {
    pub(super) fn load(config: &'a Config, start: &Path) -> Result<Self, Error> {
        let mut manifests = start.ancestors().map(|folder| folder.join(MANIFEST));
        let Some(manifest) = manifests.find(|path| path.is_file()) else {
            let message = format!("there is no `{MANIFEST}` beside this file or above it");
            return Err(INVALID_CONFIG.at(&config.source.first_line(), message).into());
        };
        let mut packages = Self {
            config,
            all: Vec::new(),
            members: 0,
            by_folder: HashMap::new(),
            patches: BTreeMap::new(),
            roots: Vec::new(),
        };
        let metadata = packages.ask_cargo(&manifest, false)?;
        packages.patches = patches(metadata.workspace_root.as_std_path());
        packages.add(metadata);
        packages.members = packages.all.len();
        Ok(packages)
    }

    /// `app`, and every package in a folder that it depends on, but not the runtime.
    pub(super) fn closure(&mut self, app: usize) -> Result<Vec<usize>, Error> {
        let (mut linked, mut seen, mut done) = (vec![app], BTreeSet::from([app]), 0);
        while done < linked.len() {
            let dependencies =
                linked[done..].iter().flat_map(|&it| normal_dependencies(&self.all[it]));
            let folders: BTreeSet<_> = dependencies.filter_map(|it| self.folder_of(it)).collect();
            done = linked.len();
            self.load_outsiders(app, &folders)?;
            let found = folders.iter().filter_map(|folder| self.in_folder(folder));
            linked.extend(found.filter(|&it| library(&self.all[it]).is_some() && seen.insert(it)));
        }
        Ok(linked)
    }

    /// The libraries of the workspace that use the runtime and that no package depends on.
    pub(super) fn orphans(&self, linked: &[usize]) -> Vec<usize> {
        let dependencies = self.all.iter().flat_map(|package| &package.dependencies);
        let used: BTreeSet<_> = dependencies.filter_map(|it| self.locate(it)).collect();
        let is_orphan = |&index: &usize| {
            let package = &self.all[index];
            let is_another_app = package.targets.iter().any(Target::is_bin)
                || folder(package).join(config::FILE_NAME).exists();
            !used.contains(&index)
                && !linked.contains(&index)
                && package.dependencies.iter().any(|it| it.name == RUNTIME)
                && !is_another_app
        };
        (0..self.members).filter(is_orphan).collect()
    }

    pub(super) fn locate(&self, dependency: &Dependency) -> Option<usize> {
        self.in_folder(&self.folder_of(dependency)?)
    }

    pub(super) fn in_folder(&self, folder: &Path) -> Option<usize> {
        self.by_folder.get(folder).or_else(|| self.by_folder.get(&real(folder).ok()?)).copied()
    }

    pub(super) fn manifests(&self) -> Vec<PathBuf> {
        let packages = self.all.iter().map(|package| package.manifest_path.clone().into());
        let roots = self.roots.iter().map(|root| root.join(MANIFEST));
        packages.chain(roots).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn manifest_span(&self, path: &Path) -> Span {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        Source::new(&self.config.folder, path, text).first_line()
    }

    fn folder_of(&self, dependency: &Dependency) -> Option<PathBuf> {
        let path = dependency.path.as_ref().map(|path| normalize(path.as_std_path()));
        path.or_else(|| self.patches.get(&dependency.name).cloned())
            .filter(|_| dependency.name != RUNTIME)
    }

    fn load_outsiders(&mut self, app: usize, folders: &BTreeSet<PathBuf>) -> Result<(), Error> {
        let mut missing: Vec<_> =
            folders.iter().filter(|it| self.in_folder(it).is_none()).collect();
        while !missing.is_empty() {
            // One answer often covers the others, so ask only as many as can run at once.
            let asked =
                missing.split_off(missing.len().saturating_sub(rayon::current_num_threads()));
            let ask = |folder: &&PathBuf| self.ask_cargo(&folder.join(MANIFEST), false);
            for answer in asked.par_iter().map(ask).collect::<Vec<_>>() {
                // Cargo builds with a package that lies under a foreign workspace's folder, but
                // describes it only as part of a full resolution.
                let manifest = self.all[app].manifest_path.as_std_path();
                self.add(answer.or_else(|error| self.ask_cargo(manifest, true).or(Err(error)))?);
            }
            missing.retain(|folder| self.in_folder(folder).is_none());
        }
        Ok(())
    }

    fn add(&mut self, metadata: Metadata) {
        self.roots.push(metadata.workspace_root.into());
        for package in metadata.packages.into_iter().filter(|package| package.source.is_none()) {
            if self.in_folder(folder(&package)).is_none() {
                let spellings = [Some(folder(&package).to_owned()), real(folder(&package)).ok()];
                self.by_folder
                    .extend(spellings.into_iter().flatten().map(|it| (it, self.all.len())));
                self.all.push(package);
            }
        }
    }

    fn ask_cargo(&self, manifest: &Path, resolve: bool) -> Result<Metadata, Error> {
        let mut command = MetadataCommand::new();
        let options =
            ["--offline", "--color=never", if resolve { "--all-features" } else { "--no-deps" }];
        command.manifest_path(manifest).current_dir(&self.config.folder);
        command.other_options(options.map(String::from)).exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => self.complaint(manifest, &stderr),
            cargo_metadata::Error::Io(error) => {
                Error::io("run", Path::new("cargo metadata"), error)
            }
            other => self.complaint(manifest, &other.to_string()),
        })
    }

    /// Turns what cargo printed into a diagnostic, at the place that cargo names if it names one.
    fn complaint(&self, manifest: &Path, stderr: &str) -> Error {
        let base = &self.config.folder;
        let pointed = stderr.lines().find_map(|line| {
            let mut parts = line.trim().strip_prefix("--> ")?.rsplitn(3, ':');
            let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(
                self.manifest_span(&normalize(&base.join(parts.next()?)))
                    .source
                    .span_at(line, column),
            )
        });
        let mut quoted =
            stderr.split('`').map(Path::new).filter(|it| it.ends_with(MANIFEST) && it.is_file());
        let place =
            pointed.unwrap_or_else(|| self.manifest_span(quoted.next_back().unwrap_or(manifest)));

        let prose = stderr.lines().map(str::trim).filter(|line| {
            let is_snippet =
                line.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|');
            !(line.is_empty() || is_snippet || line.starts_with("-->") || *line == "Caused by:")
        });
        let prefix = format!("{}{}", base.display(), std::path::MAIN_SEPARATOR);
        let notes = prose.map(|line| line.trim_start_matches("error: ").replace(&prefix, ""));
        notes
            .fold(INVALID_CONFIG.at(&place, "cargo cannot read this manifest"), |it, note| {
                it.note(note)
            })
            .into()
    }
}

/// Whether a package lies under a workspace that does not list it, which cargo refuses.
#[cfg(feature = "cli")]
pub(crate) fn is_stray(manifest: &Path) -> bool {
    let answer = MetadataCommand::new().manifest_path(manifest).no_deps().exec();
    answer.is_err_and(|error| error.to_string().contains("believes it's in a workspace"))
}

/// `cargo metadata --no-deps` does not apply patches, so they are read from the root manifest.
fn patches(root: &Path) -> BTreeMap<String, PathBuf> {
    let text = std::fs::read_to_string(root.join(MANIFEST)).unwrap_or_default();
    let Ok(manifest) = DeTable::parse(text.trim_start_matches('\u{feff}')) else {
        return BTreeMap::new();
    };
    let sources = manifest.get_ref().get("patch").and_then(|patch| patch.get_ref().as_table());
    let entries =
        sources.into_iter().flatten().filter_map(|(_, it)| it.get_ref().as_table()).flatten();
    let patched = entries.filter_map(|(name, patch)| {
        let text = |key: &str| patch.get_ref().get(key)?.get_ref().as_str();
        Some((
            text("package").unwrap_or(name.get_ref()).to_owned(),
            normalize(&root.join(text("path")?)),
        ))
    });
    patched.collect()
}

pub(super) fn normal_dependencies(package: &Package) -> impl Iterator<Item = &Dependency> {
    package.dependencies.iter().filter(|dependency| dependency.kind == DependencyKind::Normal)
}

/// The package's library, unless that is a procedural macro, which can hold no handler.
pub(super) fn library(package: &Package) -> Option<&Target> {
    use TargetKind::{CDyLib, DyLib, Lib, RLib, StaticLib};
    let is_library = |kind: &TargetKind| matches!(kind, Lib | RLib | DyLib | CDyLib | StaticLib);
    package.targets.iter().find(|target| target.kind.iter().any(is_library))
}

pub(super) fn folder(package: &Package) -> &Path {
    let manifest = package.manifest_path.as_std_path();
    manifest.parent().unwrap_or(manifest)
}
