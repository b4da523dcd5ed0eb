//! Decides about the dependencies from git and registries: which are scanned, because the config
//! includes them or a patch points them at a folder, and which must be searched for handlers that
//! would be ignored.

use cargo_metadata::{Dependency, Metadata, Package};

use super::cargo::Refusal;
use super::lock::{Lock, is_source_of, meets};
use super::manifest::dependency_span;
use super::packages::{Packages, key, library, normal_dependencies};
use super::{RUNTIME, underscored};
use crate::Error;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::source::{Name, Span};

/// A dependency, with the index of the package that has it.
type Edge = (usize, Dependency);

/// The dependencies that the config says nothing of.
#[derive(Default)]
pub(super) struct Unlisted {
    /// Those that use the runtime, each with its place in a manifest.
    pub(super) suspects: Vec<(usize, Span)>,
    pub(super) unchecked: Option<Unchecked>,
}

/// Dependencies of which cargo could not tell whether they use the runtime.
#[derive(Clone)]
pub(crate) struct Unchecked {
    pub(crate) dependencies: Vec<Name>,
    pub(crate) cargo_said: Refusal,
}

/// Cargo's whole resolution, once it has been asked for.
pub(super) struct Resolution {
    metadata: Metadata,
    every_target: bool,
}

impl Packages<'_> {
    /// Loads the dependencies of `dependents` that are included or patched.
    pub(super) fn link_external(&mut self, dependents: &[usize]) -> Result<(), Error> {
        let mut edges = self.external_edges(dependents);
        edges.retain(|edge| self.is_included(edge) || self.patches.may_cover(&edge.1.name));
        if let Err(cargo_said) = self.resolve(&edges) {
            edges = self.link_locked_patches(edges)?;
            if edges.is_empty() {
                return Ok(());
            }
            let Name { text, span } = self.name_of(&edges[0]);
            let error = INVALID_CONFIG.at(&span, format!("cargo cannot tell where `{text}` is"));
            let error = error.label("it has to be scanned, since it is included or patched");
            return Err(cargo_said.into_iter().fold(error, Diagnostic::note).into());
        }
        for edge in &edges {
            let package = self.resolved(edge.0, &edge.1);
            let package = package.filter(|it| it.source.is_none() || self.is_included(edge));
            if let Some(package) = package.cloned() {
                let index = self.add_package(package);
                self.linked_external.insert((edge.0, key(&edge.1).to_owned()), index);
            }
        }
        Ok(())
    }

    /// The crates beside an included one in its repository are its path crates, and come with it.
    fn is_included(&self, (dependent, dependency): &Edge) -> bool {
        let source = self.all[*dependent].source.as_ref().map(|source| source.repr.as_str());
        let is_sibling = source.is_some_and(|it| it.starts_with("git+"))
            && (dependency.source.is_none() || is_source_of(source, dependency));
        is_listed(&self.config.include, dependency)
            || (is_sibling && !is_listed(&self.config.exclude, dependency))
    }

    /// Follows the patches that the lock file decides, and returns the other edges. An offline
    /// build can succeed while cargo cannot resolve, as when a dev-dependency was never fetched.
    fn link_locked_patches(&mut self, edges: Vec<Edge>) -> Result<Vec<Edge>, Error> {
        let lock = Lock::read(&self.lock_file());
        let mut undecided = Vec::new();
        for edge in edges {
            let locked = lock.find(&self.all[edge.0], &edge.1);
            match (locked, self.patches.only_folder(&edge.1.name).cloned()) {
                (Some(locked), Some(folder)) if locked.is_in_a_folder() => {
                    self.load_outsiders(&[folder.clone()].into())?;
                    let link = (edge.0, key(&edge.1).to_owned());
                    self.linked_external.extend(self.in_folder(&folder).map(|index| (link, index)));
                }
                (Some(_), Some(_)) if !self.is_included(&edge) => {}
                _ => undecided.push(edge),
            }
        }
        Ok(undecided)
    }

    /// Finds the other dependencies of `linked` that use the runtime. With a current lock file and
    /// none of those, cargo does not run.
    pub(super) fn unlisted(&mut self, linked: &[usize]) -> Unlisted {
        let mut edges = self.external_edges(linked);
        edges.retain(|(dependent, dependency)| {
            self.locate(*dependent, dependency).is_none()
                && !is_listed(&self.config.exclude, dependency)
        });
        if edges.is_empty() {
            return Unlisted::default();
        }
        let mut lock = Lock::read(&self.lock_file());
        let mut unknown: Vec<_> =
            edges.iter().filter(|it| !self.is_current(&lock, it)).cloned().collect();
        let mut cargo_said = Refusal::new();
        if !unknown.is_empty() {
            match self.cargo().refresh_lock(&self.start) {
                Ok(()) => {
                    lock = Lock::read(&self.lock_file());
                    // Cargo may keep its lock file elsewhere, or in a format that is new.
                    if !lock.is_empty() {
                        unknown.clear();
                    }
                }
                Err(refusal) => cargo_said = refusal,
            }
        }

        edges.retain(|(dependent, dependency)| {
            lock.find(&self.all[*dependent], dependency).is_some_and(|it| it.uses_runtime())
        });
        // What has kept cargo from resolving would keep it from fetching too.
        let resolved =
            if unknown.is_empty() { self.resolve(&edges) } else { Err(cargo_said.clone()) };
        if let Err(refusal) = resolved {
            cargo_said = refusal;
            unknown.append(&mut edges);
        }

        let mut suspects: Vec<(usize, Span)> = Vec::new();
        for edge in &edges {
            let package =
                self.resolved(edge.0, &edge.1).filter(|it| library(it).is_some()).cloned();
            let Some(index) = package.map(|package| self.add_package(package)) else { continue };
            if !linked.contains(&index) && suspects.iter().all(|(known, _)| *known != index) {
                suspects.push((index, self.name_of(edge).span));
            }
        }
        unknown.sort_by(|a, b| a.1.name.cmp(&b.1.name));
        unknown.dedup_by(|a, b| a.1.name == b.1.name);
        let dependencies: Vec<_> = unknown.iter().map(|edge| self.name_of(edge)).collect();
        let unchecked =
            (!dependencies.is_empty()).then_some(Unchecked { dependencies, cargo_said });
        Unlisted { suspects, unchecked }
    }

    /// Reports the names under `include` that are no dependency's, or that are excluded too.
    pub(super) fn check_includes(&self, linked: &[usize]) -> Result<(), Error> {
        let dependencies =
            || linked.iter().flat_map(|&index| normal_dependencies(&self.all[index]));
        let includes = self.config.include.iter();
        let unknown = includes.filter(|name| !dependencies().any(|it| is_called(it, &name.text)));
        let mut errors: Vec<_> = unknown
            .map(|name| {
                let known: Vec<_> = dependencies().map(|it| it.name.as_str()).collect();
                let message = format!("no scanned crate has a dependency `{name}`");
                let error = INVALID_CONFIG.at(&name.span, message).suggest(&name.text, &known);
                error.note("for a dependency of a dependency, include the crate between them too")
            })
            .collect();
        for name in &self.config.exclude {
            let mut includes = self.config.include.iter();
            if let Some(other) =
                includes.find(|it| underscored(&it.text) == underscored(&name.text))
            {
                let message = format!("`{name}` is both included and excluded");
                errors.push(
                    INVALID_CONFIG
                        .at(&name.span, message)
                        .related(&other.span, "it is included here"),
                );
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
    }

    /// The features of a package that some build of the workspace turns on, if cargo has said so.
    pub(super) fn resolved_features(&self, index: usize) -> impl Iterator<Item = &str> {
        let nodes =
            self.resolution.iter().flat_map(|it| &it.metadata.resolve).flat_map(|it| &it.nodes);
        let own = nodes.filter(move |node| node.id == self.all[index].id);
        own.flat_map(|node| &node.features).map(|feature| feature.as_str())
    }

    fn external_edges(&self, dependents: &[usize]) -> Vec<Edge> {
        let edges = dependents.iter().flat_map(|&dependent| {
            let all = normal_dependencies(&self.all[dependent]);
            let external = all.filter(|it| it.path.is_none() && it.name != RUNTIME);
            external.map(move |dependency| (dependent, dependency.clone()))
        });
        edges.collect()
    }

    /// Whether the lock file is up to date about one dependency.
    fn is_current(&self, lock: &Lock, (dependent, dependency): &Edge) -> bool {
        match lock.find(&self.all[*dependent], dependency) {
            Some(locked) => {
                locked.is_from_source_of(dependency) || self.patches.may_move(&dependency.name)
            }
            // Outside the workspace, only the optional dependencies that are in use are locked.
            None => dependency.optional && !self.is_member(*dependent),
        }
    }

    /// Has cargo resolve, unless it has already, so that [`Self::resolved`] can answer for `edges`.
    fn resolve(&mut self, edges: &[Edge]) -> Result<(), Refusal> {
        let every_target = edges.iter().any(|(_, dependency)| dependency.target.is_some());
        let is_known = self.resolution.as_ref().is_some_and(|it| it.every_target || !every_target);
        if !edges.is_empty() && !is_known {
            let metadata = self.cargo().resolve(&self.start, every_target)?;
            self.resolution = Some(Resolution { metadata, every_target });
        }
        Ok(())
    }

    /// `None` for an optional dependency that no feature turns on.
    fn resolved(&self, dependent: usize, dependency: &Dependency) -> Option<&Package> {
        let metadata = &self.resolution.as_ref()?.metadata;
        let own =
            metadata.resolve.as_ref()?.nodes.iter().find(|it| it.id == self.all[dependent].id)?;
        let rename = dependency.rename.as_deref().map(underscored);
        let named =
            own.deps.iter().filter(|it| rename.as_ref().is_none_or(|name| *name == it.name));
        let mut packages = metadata.packages.iter().filter(|package| {
            package.name.as_str() == dependency.name && meets(dependency, &package.version)
        });
        packages.find(|package| named.clone().any(|it| it.pkg == package.id))
    }

    fn name_of(&self, (dependent, dependency): &Edge) -> Name {
        let manifest = self.all[*dependent].manifest_path.as_std_path();
        let span = dependency_span(&self.config.folder, manifest, key(dependency));
        Name { text: dependency.name.clone(), span }
    }
}

fn is_listed(names: &[Name], dependency: &Dependency) -> bool {
    names.iter().any(|name| is_called(dependency, &name.text))
}

/// By its package's name or by its key, with dashes or with underscores.
fn is_called(dependency: &Dependency, name: &str) -> bool {
    [&dependency.name, key(dependency)].iter().any(|own| underscored(own) == underscored(name))
}
