//! Finds the features of scanned crates that something other than the app turns on.
//!
//! Cargo builds a crate once, with all the features that anything in the build asks for. The glue
//! cannot test for those, so what stands behind them is compiled and not called.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::{Dependency, DependencyKind};

use super::features::Features;
use super::lock::meets;
use super::packages::{Packages, key, normal_dependencies};

/// A feature that the app does not always turn on, and that something else does.
pub(super) struct Foreign {
    pub(super) package: usize,
    pub(super) feature: String,
    /// Finishes the sentence "it is turned on by ..".
    pub(super) by: String,
}

struct Search<'p> {
    packages: &'p Packages<'p>,
    linked: BTreeSet<usize>,
    /// The features of packages outside the app that have been followed.
    followed: BTreeSet<(usize, &'p str)>,
    found: BTreeMap<(usize, &'p str), String>,
}

/// `linked` starts with the app, and `own` is what the app alone turns on.
pub(super) fn foreign_features(
    packages: &Packages<'_>,
    linked: &[usize],
    own: &Features,
) -> Vec<Foreign> {
    let mut search = Search {
        packages,
        linked: linked.iter().copied().collect(),
        followed: BTreeSet::new(),
        found: BTreeMap::new(),
    };
    for member in packages.members() {
        let package = &packages.all[member];
        for dependency in package
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind == DependencyKind::Development)
        {
            search.depend(member, dependency, &format!("a dev-dependency of `{}`", package.name));
        }
        if !search.linked.contains(&member) {
            let by = format!("the workspace member `{}`", package.name);
            for dependency in normal_dependencies(package).filter(|it| !it.optional) {
                search.depend(member, dependency, &by);
            }
            search.turn_on(member, "default", &by);
        }
    }

    let mut foreign = Vec::new();
    for &package in &linked[1..] {
        let is_fetched = packages.all[package].source.is_some();
        for (feature, when) in own.of(package, &packages.all[package]) {
            let by_other_dependency = is_fetched
                && when.is_never()
                && packages.resolved_features(package).any(|name| name == feature);
            let by = match search.found.get(&(package, feature.as_str())) {
                _ if when.is_always() => continue,
                Some(by) => by.clone(),
                None if by_other_dependency => "another crate".to_owned(),
                None => continue,
            };
            foreign.push(Foreign { package, feature, by });
        }
    }
    foreign
}

impl<'p> Search<'p> {
    /// Also finds what is patched or included, which only the app's own crates have been linked to.
    fn locate(&self, dependent: usize, dependency: &Dependency) -> Option<usize> {
        self.packages.locate(dependent, dependency).or_else(|| {
            let fitting = self.packages.linked_external.values().copied().filter(|&index| {
                let package = &self.packages.all[index];
                package.name.as_str() == dependency.name && meets(dependency, &package.version)
            });
            fitting.min()
        })
    }

    fn depend(&mut self, dependent: usize, dependency: &'p Dependency, by: &str) {
        let Some(package) = self.locate(dependent, dependency) else { return };
        let default = dependency.uses_default_features.then_some("default");
        for feature in dependency.features.iter().map(String::as_str).chain(default) {
            self.turn_on(package, feature, by);
        }
    }

    fn turn_on(&mut self, index: usize, feature: &'p str, by: &str) {
        if self.linked.contains(&index) {
            self.found.entry((index, feature)).or_insert_with(|| by.to_owned());
            return;
        }
        if !self.followed.insert((index, feature)) {
            return;
        }
        let package = &self.packages.all[index];
        let named = |name: &'p str| normal_dependencies(package).filter(move |it| key(it) == name);
        for entry in package.features.get(feature).into_iter().flatten() {
            if let Some(optional) = entry.strip_prefix("dep:") {
                named(optional).for_each(|dependency| self.depend(index, dependency, by));
            } else if let Some((name, feature)) = entry.split_once('/') {
                for dependency in named(name.trim_end_matches('?')) {
                    self.depend(index, dependency, by);
                    if let Some(other) = self.locate(index, dependency) {
                        self.turn_on(other, feature, by);
                    }
                }
            } else {
                self.turn_on(index, entry, by);
            }
        }
    }
}
