//! The packages that make up the app. Cargo is asked once for each workspace that they lie in.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cargo_metadata::{Dependency, DependencyKind, Metadata, Package, Target, TargetKind};
use rayon::prelude::*;

use super::RUNTIME;
use super::cargo::Cargo;
use super::external::Resolution;
use super::manifest::{MANIFEST, Patches};
use crate::Error;
use crate::config::{self, Config};
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::disk::real;
use crate::source::normalize;

pub(super) struct Packages<'a> {
    pub(super) config: &'a Config,
    /// The members of the app's workspace come first.
    pub(super) all: Vec<Package>,
    /// A manifest of the app's workspace.
    pub(super) start: PathBuf,
    pub(super) patches: Patches,
    pub(super) resolution: Option<Resolution>,
    /// The included and the patched packages, by a dependent and its key for them.
    pub(super) linked_external: HashMap<(usize, String), usize>,
    members: usize,
    by_folder: HashMap<PathBuf, usize>,
    /// The root of each workspace, the app's first.
    roots: Vec<PathBuf>,
}

impl<'a> Packages<'a> {
    pub(super) fn load(config: &'a Config, folder: &Path) -> Result<Self, Error> {
        let mut manifests = folder.ancestors().map(|folder| folder.join(MANIFEST));
        let Some(start) = manifests.find(|path| path.is_file()) else {
            let message = format!("there is no `{MANIFEST}` beside this file or above it");
            return Err(INVALID_CONFIG.at(&config.source.first_line(), message).into());
        };
        let metadata = Cargo { base: &config.folder }.members(&start)?;
        let root_manifest = metadata.workspace_root.join(MANIFEST);
        let mut packages = Self {
            config,
            all: Vec::new(),
            start,
            patches: Patches::read(root_manifest.as_std_path(), &config.folder),
            resolution: None,
            linked_external: HashMap::new(),
            members: 0,
            by_folder: HashMap::new(),
            roots: Vec::new(),
        };
        packages.add(metadata);
        packages.members = packages.all.len();
        Ok(packages)
    }

    /// `app`, and every package to scan that it depends on, directly or not.
    pub(super) fn closure(&mut self, app: usize) -> Result<Vec<usize>, Error> {
        let mut linked = vec![app];
        let mut seen = BTreeSet::from([app]);
        let mut done = 0;
        while done < linked.len() {
            let new = linked[done..].to_vec();
            done = linked.len();
            let dependencies = new.iter().flat_map(|&index| normal_dependencies(&self.all[index]));
            let folders: BTreeSet<_> = dependencies.filter_map(folder_of).collect();
            self.load_outsiders(&folders)?;
            self.link_external(&new)?;

            let found = new.iter().flat_map(|&index| {
                let dependencies = normal_dependencies(&self.all[index]);
                dependencies.filter_map(|it| self.locate(index, it)).collect::<Vec<_>>()
            });
            let mut found: Vec<_> = found.filter(|&it| library(&self.all[it]).is_some()).collect();
            // Not by folder, which differs between machines for a package that cargo has fetched.
            found.sort_by_key(|&index| (&self.all[index].name, &self.all[index].version));
            linked.extend(found.into_iter().filter(|&index| seen.insert(index)));
        }
        Ok(linked)
    }

    /// The libraries of the workspace that use the runtime and that no package depends on.
    pub(super) fn orphans(&self, linked: &[usize]) -> Vec<usize> {
        let used = self.all.iter().enumerate().flat_map(|(index, package)| {
            package.dependencies.iter().filter_map(move |it| self.locate(index, it))
        });
        let used: BTreeSet<_> = used.collect();
        let is_orphan = |&index: &usize| {
            let package = &self.all[index];
            let is_another_app = package.targets.iter().any(Target::is_bin)
                || package.dependencies.iter().any(|dependency| {
                    dependency.kind == DependencyKind::Build
                        && dependency.name == env!("CARGO_PKG_NAME")
                })
                || folder(package).join(config::FILE_NAME).exists();
            !used.contains(&index)
                && !linked.contains(&index)
                && package.dependencies.iter().any(|dependency| dependency.name == RUNTIME)
                && !is_another_app
        };
        (0..self.members).filter(is_orphan).collect()
    }

    /// The package that a dependency of `dependent` is, if that is one to scan.
    pub(super) fn locate(&self, dependent: usize, dependency: &Dependency) -> Option<usize> {
        match folder_of(dependency) {
            Some(folder) => self.in_folder(&folder),
            None if self.linked_external.is_empty() => None,
            None => self.linked_external.get(&(dependent, key(dependency).to_owned())).copied(),
        }
    }

    pub(super) fn members(&self) -> std::ops::Range<usize> {
        0..self.members
    }

    pub(super) fn is_member(&self, index: usize) -> bool {
        index < self.members
    }

    pub(super) fn cargo(&self) -> Cargo<'a> {
        Cargo { base: &self.config.folder }
    }

    pub(super) fn lock_file(&self) -> PathBuf {
        self.roots[0].join("Cargo.lock")
    }

    pub(super) fn in_folder(&self, folder: &Path) -> Option<usize> {
        self.by_folder.get(folder).or_else(|| self.by_folder.get(&real(folder).ok()?)).copied()
    }

    /// Every file of cargo's that had a say.
    pub(super) fn inputs(&self) -> Vec<PathBuf> {
        let packages = self.all.iter().map(|package| package.manifest_path.clone().into());
        let roots = self.roots.iter().map(|root| root.join(MANIFEST));
        let lock = Some(self.lock_file()).filter(|file| file.exists());
        let all = packages.chain(roots).chain(lock).chain(self.patches.files.iter().cloned());
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns its index, which it may have had already.
    pub(super) fn add_package(&mut self, package: Package) -> usize {
        self.in_folder(folder(&package)).unwrap_or_else(|| {
            let spellings = [Some(folder(&package).to_owned()), real(folder(&package)).ok()];
            self.by_folder.extend(spellings.into_iter().flatten().map(|it| (it, self.all.len())));
            self.all.push(package);
            self.all.len() - 1
        })
    }

    pub(super) fn load_outsiders(&mut self, folders: &BTreeSet<PathBuf>) -> Result<(), Error> {
        let cargo = self.cargo();
        let mut missing: Vec<_> =
            folders.iter().filter(|it| self.in_folder(it).is_none()).collect();
        while !missing.is_empty() {
            // One answer often covers the others, so ask only as many as can run at once.
            let asked =
                missing.split_off(missing.len().saturating_sub(rayon::current_num_threads()));
            let ask = |folder: &&PathBuf| cargo.members(&folder.join(MANIFEST));
            for answer in asked.par_iter().map(ask).collect::<Vec<_>>() {
                // Cargo builds with a package that lies under a foreign workspace's folder, but
                // describes it only as part of a full resolution.
                self.add(answer.or_else(|error| cargo.resolve(&self.start, true).or(Err(error)))?);
            }
            missing.retain(|folder| self.in_folder(folder).is_none());
        }
        Ok(())
    }

    fn add(&mut self, metadata: Metadata) {
        self.roots.push(metadata.workspace_root.into());
        for package in metadata.packages.into_iter().filter(|package| package.source.is_none()) {
            self.add_package(package);
        }
    }
}

/// The folder of a path dependency, unless that is the runtime.
fn folder_of(dependency: &Dependency) -> Option<PathBuf> {
    let path = dependency.path.as_ref().filter(|_| dependency.name != RUNTIME)?;
    Some(normalize(path.as_std_path()))
}

/// What a manifest calls a dependency.
pub(super) fn key(dependency: &Dependency) -> &str {
    dependency.rename.as_ref().unwrap_or(&dependency.name)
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
