//! Works out when each dependency and each of its features is on, in terms of the app's own
//! features and the target. The glue can test only those.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::cargo_platform::{self, CfgExpr, Platform};
use cargo_metadata::{Dependency, Package};

use super::foreign::Foreign;
use super::packages::{Packages, key, normal_dependencies};
use crate::cfg::Cfg;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Switch {
    Package(usize),
    Feature(usize, String),
    /// An optional dependency, by its key in the manifest.
    Optional(usize, String),
}

/// The ways to turn a switch on. Each is a set of conditions, and none contains another.
#[derive(Clone, Default)]
struct Ways(BTreeSet<BTreeSet<Cfg>>);

impl Ways {
    fn when(cfg: Cfg) -> Self {
        Self(BTreeSet::from([Some(cfg).into_iter().filter(|cfg| !cfg.is_always()).collect()]))
    }

    /// Returns whether that is news.
    fn add(&mut self, other: Self) -> bool {
        let mut grew = false;
        for way in other.0 {
            if !self.0.iter().any(|known| known.is_subset(&way)) {
                self.0.retain(|known| !way.is_subset(known));
                grew |= self.0.insert(way);
            }
        }
        grew
    }

    fn and(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| a | b));
        let mut both = Self::default();
        both.add(Self(pairs.collect()));
        both
    }

    fn to_cfg(&self) -> Cfg {
        Cfg::any(self.0.iter().map(|way| Cfg::all(way.iter().cloned())))
    }
}

pub(super) struct Features {
    switches: BTreeMap<Switch, Ways>,
}

impl Features {
    /// `linked` starts with the app. The features in `forced` are on in every build.
    pub(super) fn resolve(packages: &Packages<'_>, linked: &[usize], forced: &[Foreign]) -> Self {
        let mut features = Self { switches: BTreeMap::new() };
        let app = linked[0];
        features.turn_on(Switch::Package(app), Ways::when(Cfg::ALWAYS));
        for name in packages.all[app].features.keys() {
            features.turn_on(Switch::Feature(app, name.clone()), Ways::when(Cfg::feature(name)));
        }
        for Foreign { package, feature, .. } in forced {
            features.turn_on(Switch::Feature(*package, feature.clone()), Ways::when(Cfg::ALWAYS));
        }
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for &index in linked {
                for (switch, ways) in features.consequences(packages, index) {
                    // The glue tests the app's features directly, whatever turns them on.
                    if !matches!(switch, Switch::Feature(owner, _) if owner == app) {
                        grew |= features.turn_on(switch, ways);
                    }
                }
            }
        }
        features
    }

    pub(super) fn present(&self, index: usize) -> Cfg {
        self.ways(&Switch::Package(index)).to_cfg()
    }

    pub(super) fn of(&self, index: usize, package: &Package) -> BTreeMap<String, Cfg> {
        let present = self.present(index);
        let when = |name: &String| self.ways(&Switch::Feature(index, name.clone())).to_cfg();
        package.features.keys().map(|name| (name.clone(), when(name).given(&present))).collect()
    }

    /// When a package that is present has `dependency`.
    pub(super) fn edge(&self, index: usize, dependency: &Dependency) -> Cfg {
        self.edge_ways(index, dependency).to_cfg()
    }

    fn edge_ways(&self, index: usize, dependency: &Dependency) -> Ways {
        let target = Ways::when(dependency.target.as_ref().map_or(Cfg::ALWAYS, platform));
        if dependency.optional {
            target.and(&self.ways(&Switch::Optional(index, key(dependency).to_owned())))
        } else {
            target
        }
    }

    /// What one package's manifest turns on, given what is on so far.
    fn consequences(&self, packages: &Packages<'_>, index: usize) -> Vec<(Switch, Ways)> {
        let package = &packages.all[index];
        let present = self.ways(&Switch::Package(index));
        let local = normal_dependencies(package).filter_map(|dependency| {
            Some((
                dependency,
                packages.locate(index, dependency)?,
                present.and(&self.edge_ways(index, dependency)),
            ))
        });
        let local: Vec<_> = local.collect();

        let mut found = Vec::new();
        for (dependency, other, ways) in &local {
            let default = dependency.uses_default_features.then(|| "default".to_owned());
            let features = dependency.features.iter().cloned().chain(default);
            found.extend(features.map(|name| (Switch::Feature(*other, name), ways.clone())));
            found.push((Switch::Package(*other), ways.clone()));
        }
        for (name, entries) in &package.features {
            let on = self.ways(&Switch::Feature(index, name.clone()));
            for entry in entries {
                if let Some(optional) = entry.strip_prefix("dep:") {
                    found.push((Switch::Optional(index, optional.to_owned()), on.clone()));
                } else if let Some((name, feature)) = entry.split_once('/') {
                    let weak = name.strip_suffix('?');
                    if weak.is_none() {
                        found.push((Switch::Optional(index, name.to_owned()), on.clone()));
                        let optional =
                            normal_dependencies(package).any(|it| it.optional && key(it) == name);
                        found.extend(
                            optional.then(|| (Switch::Feature(index, name.to_owned()), on.clone())),
                        );
                    }
                    for (_, other, edge) in
                        local.iter().filter(|(it, ..)| key(it) == weak.unwrap_or(name))
                    {
                        found.push((Switch::Feature(*other, feature.to_owned()), on.and(edge)));
                    }
                } else {
                    found.push((Switch::Feature(index, entry.clone()), on.clone()));
                }
            }
        }
        found
    }

    fn turn_on(&mut self, switch: Switch, ways: Ways) -> bool {
        self.switches.entry(switch).or_default().add(ways)
    }

    fn ways(&self, switch: &Switch) -> Ways {
        self.switches.get(switch).cloned().unwrap_or_default()
    }
}

fn platform(platform: &Platform) -> Cfg {
    match platform {
        Platform::Cfg(expression) => predicate(expression),
        Platform::Name(triple) => self::triple(triple),
    }
}

fn predicate(expression: &CfgExpr) -> Cfg {
    match expression {
        CfgExpr::Not(inner) => predicate(inner).negated(),
        CfgExpr::All(parts) => Cfg::all(parts.iter().map(predicate)),
        CfgExpr::Any(parts) => Cfg::any(parts.iter().map(predicate)),
        CfgExpr::Value(cargo_platform::Cfg::Name(key)) => Cfg::Atom(key.as_str().into(), None),
        CfgExpr::Value(cargo_platform::Cfg::KeyPair(key, value)) => {
            Cfg::Atom(key.as_str().into(), Some(value.as_str().into()))
        }
        CfgExpr::True => Cfg::ALWAYS,
        CfgExpr::False => Cfg::NEVER,
    }
}

/// No `cfg` names a target triple, so rustc is asked for the values that make one up.
fn triple(triple: &str) -> Cfg {
    const KEYS: [&str; 5] =
        ["target_abi", "target_arch", "target_env", "target_os", "target_vendor"];
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let printed =
        std::process::Command::new(rustc).args(["--print=cfg", "--target", triple]).output();
    let printed =
        printed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    // If rustc does not answer, the dependency counts as always there, which cannot hide a handler.
    let pairs = printed
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| KEYS.contains(key));
    Cfg::all(pairs.map(|(key, value)| Cfg::Atom(key.into(), Some(value.trim_matches('"').into()))))
}
