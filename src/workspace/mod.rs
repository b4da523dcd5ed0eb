//! Asks cargo which crates make up the app, how they name each other, and which features they have.

mod cargo;

mod external;
mod features;
mod foreign;
mod lock;
mod manifest;
mod packages;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_metadata::{Edition, Package, Target, TargetKind};

use self::external::{Unchecked, Unlisted};
use self::features::Features;
use self::foreign::foreign_features;
use self::lock::KeptLock;
use self::manifest::manifest_start;
use self::packages::{Packages, library};
#[cfg(feature = "cli")]
pub(crate) use self::{cargo::Cargo, manifest::MANIFEST};
use crate::Error;
use crate::cfg::Cfg;
use crate::config::{self, Config};
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::id::{IdVec, id_type};
use crate::source::{Span, normalize};

/// The package name of the runtime, which is never scanned.
pub(crate) const RUNTIME: &str = "wolverine";

id_type!(pub(crate) CrateId);
/// The crate that holds the glue.
pub(crate) const APP: CrateId = CrateId(0);

#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) crates: IdVec<CrateId, Crate>,
    /// The folder of the glue.
    pub(crate) output: PathBuf,
    /// Every file of cargo's that had a say.
    pub(crate) inputs: Vec<PathBuf>,
    /// The start of the app's manifest.
    pub(crate) manifest: Span,
    /// The features of the runtime that some build of the app turns on.
    pub(crate) runtime_features: BTreeSet<String>,
    /// The crates of [`Reach::Unlisted`], each with its place in a manifest.
    pub(crate) unlisted: Vec<(CrateId, Span)>,
    pub(crate) unchecked: Option<Unchecked>,
    pub(crate) widened: Option<Box<Widened>>,
}

/// The same crates, with the features that other workspace members and dev-dependencies turn on.
#[derive(Clone)]
pub(crate) struct Widened {
    pub(crate) workspace: Workspace,
    pub(crate) features: Vec<ForeignFeature>,
}

#[derive(Clone)]
pub(crate) struct ForeignFeature {
    pub(crate) krate: CrateId,
    pub(crate) name: String,
    /// Finishes the sentence "it is turned on by ..".
    pub(crate) by: String,
}

#[derive(Clone)]
pub(crate) struct Crate {
    /// The name that its paths start with.
    pub(crate) name: String,
    pub(crate) package: String,
    pub(crate) version: String,
    pub(crate) root: PathBuf,
    /// The folder of its manifest.
    pub(crate) folder: PathBuf,
    pub(crate) reach: Reach,
    /// When it is part of the app, in terms of the app's features and the target.
    pub(crate) present: Cfg,
    /// When each of its features is on, in the same terms. `None` if they are the app's own.
    pub(crate) features: Option<BTreeMap<String, Cfg>>,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) has_build_script: bool,
    pub(crate) is_2015: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The app, or something that it depends on.
    Linked,
    /// A library that uses the runtime and that nothing depends on.
    Orphan,
    /// A binary of the app's package, while the glue is in the library.
    Binary,
    /// A dependency from git or a registry that uses the runtime, and that the config does not list.
    /// It is only searched for what would be ignored, and its dependents do not see into it.
    Unlisted,
}

#[derive(Clone)]
pub(crate) struct Dependency {
    /// The name that the dependent's source uses.
    pub(crate) name: String,
    /// The package's name, with underscores.
    pub(crate) package: String,
    pub(crate) scanned: Option<CrateId>,
    pub(crate) cfg: Cfg,
    /// Those that its entry in the manifest asks for.
    pub(crate) features: Vec<String>,
}

impl Dependency {
    /// Whether `name` could be its library's. Cargo tells that of a registry's package only if it is
    /// downloaded, but such names as `md-5` and `rust-s3` follow a habit.
    pub(crate) fn may_be_called(&self, name: &str) -> bool {
        let words = self.name.split('_').filter(|word| !matches!(*word, "rust" | "rs"));
        self.scanned.is_none()
            && self.name == self.package
            && self.name != name
            && words.collect::<String>() == name.replace('_', "")
    }
}

impl Workspace {
    /// The name by which the app knows the runtime.
    pub(crate) fn runtime(&self) -> Option<&str> {
        let runtime =
            self.crates[APP].dependencies.iter().find(|dependency| dependency.package == RUNTIME);
        runtime.map(|it| it.name.as_str())
    }

    /// The crates that could re-export something of a scanned crate, or else of `package`.
    pub(crate) fn dependents_of(
        &self,
        scanned: Option<CrateId>,
        package: &str,
    ) -> BTreeSet<CrateId> {
        let mut found = BTreeSet::from_iter(scanned);
        loop {
            let leads_there = |it: &Dependency| {
                it.scanned
                    .map_or(scanned.is_none() && it.package == package, |id| found.contains(&id))
            };
            let more = self.crates.keys().filter(|id| {
                !found.contains(id) && self.crates[*id].dependencies.iter().any(leads_there)
            });
            match more.collect::<Vec<_>>() {
                none if none.is_empty() => return found,
                more => found.extend(more),
            }
        }
    }
}

/// Loads the workspace of the config's app. A build script passes its own package's folder.
pub(crate) fn load(config: &Config, building: Option<&Path>) -> Result<Workspace, Error> {
    assemble(config, Packages::load(config, building.unwrap_or(&config.folder))?, building, true)
}

/// Loads it without the dependencies that the config does not list, and leaves `Cargo.lock` as it was.
pub(crate) fn load_listed(config: &Config) -> Result<Workspace, Error> {
    let packages = Packages::load(config, &config.folder)?;
    let _kept = KeptLock::of(packages.lock_file());
    assemble(config, packages, None, false)
}

fn assemble(
    config: &Config,
    mut packages: Packages<'_>,
    building: Option<&Path>,
    finds_unlisted: bool,
) -> Result<Workspace, Error> {
    let app = choose_package(config, &packages, building)?;
    let linked = packages.closure(app)?;
    packages.check_includes(&linked)?;
    let orphans = packages.orphans(&linked);
    let unlisted = if finds_unlisted { packages.unlisted(&linked) } else { Unlisted::default() };
    let package = &packages.all[app];
    let manifest = manifest_start(&config.folder, package.manifest_path.as_std_path());

    let target = choose_target(config, package, &manifest)?;
    let mut targets = vec![(app, target, Reach::Linked)];
    for &index in &linked {
        let own = library(&packages.all[index]).filter(|lib| !std::ptr::eq(*lib, target));
        targets.extend(own.map(|lib| (index, lib, Reach::Linked)));
    }
    if !target.is_bin() {
        targets.extend(binaries(package).map(|binary| (app, binary, Reach::Binary)));
    }
    let suspects = unlisted.suspects.iter().map(|(index, _)| (*index, Reach::Unlisted));
    for (index, reach) in orphans.into_iter().map(|it| (it, Reach::Orphan)).chain(suspects) {
        targets.extend(library(&packages.all[index]).map(|lib| (index, lib, reach)));
    }
    let id_of = |package: usize| targets.iter().position(|(index, ..)| *index == package);

    let features = Features::resolve(&packages, &linked, &[]);
    let output = config.output.as_ref().map_or("src/generated", |output| &output.text);
    let mut workspace = Workspace {
        crates: crates(&packages, &features, &targets),
        output: normalize(&packages::folder(package).join(output)),
        inputs: packages.inputs(),
        manifest,
        runtime_features: linked
            .iter()
            .flat_map(|&it| runtime_features(&packages.all[it]))
            .collect(),
        unlisted: unlisted
            .suspects
            .into_iter()
            .filter_map(|(index, span)| Some((id_of(index)?.into(), span)))
            .collect(),
        unchecked: unlisted.unchecked,
        widened: None,
    };

    let foreign = foreign_features(&packages, &linked, &features);
    if !foreign.is_empty() {
        let features = Features::resolve(&packages, &linked, &foreign);
        let wide =
            Workspace { crates: crates(&packages, &features, &targets), ..workspace.clone() };
        let features = foreign.into_iter().filter_map(|it| {
            Some(ForeignFeature { krate: id_of(it.package)?.into(), name: it.feature, by: it.by })
        });
        workspace.widened = Some(Widened { workspace: wide, features: features.collect() }.into());
    }
    Ok(workspace)
}

/// One crate for each of `targets`, which come with the index of their package, the app's first.
fn crates(
    packages: &Packages<'_>,
    features: &Features,
    targets: &[(usize, &Target, Reach)],
) -> IdVec<CrateId, Crate> {
    let (app, ..) = targets[usize::from(APP)];
    let libraries = targets.iter().enumerate().filter(|(_, (_, target, _))| !target.is_bin());
    let libraries: BTreeMap<usize, CrateId> =
        libraries.map(|(id, (index, ..))| (*index, id.into())).collect();
    let crates = targets.iter().map(|&(index, target, reach)| {
        let package = &packages.all[index];
        let mut dependencies = dependencies(packages, features, index, &libraries);
        if let (true, Some(lib)) = (target.is_bin(), library(package)) {
            let (name, package) = (underscored(&lib.name), underscored(&package.name));
            let scanned = libraries.get(&index).copied();
            dependencies.push(Dependency {
                name,
                package,
                scanned,
                cfg: Cfg::ALWAYS,
                features: Vec::new(),
            });
        }
        let (present, own_features) = match reach {
            Reach::Unlisted => {
                dependencies.iter_mut().for_each(|dependency| dependency.cfg = Cfg::ALWAYS);
                let on = packages.resolved_features(index).map(|name| (name.into(), Cfg::ALWAYS));
                (Cfg::ALWAYS, Some(on.collect()))
            }
            _ if index == app || reach == Reach::Orphan => (Cfg::ALWAYS, None),
            _ => (features.present(index), Some(features.of(index, package))),
        };
        Crate {
            name: underscored(&target.name),
            package: package.name.to_string(),
            version: package.version.to_string(),
            folder: packages::folder(package).to_owned(),
            root: normalize(target.src_path.as_std_path()),
            reach,
            present,
            features: own_features,
            dependencies,
            has_build_script: index != app && package.targets.iter().any(Target::is_custom_build),
            is_2015: target.edition == Edition::E2015,
        }
    });
    crates.collect()
}

fn runtime_features(package: &Package) -> impl Iterator<Item = String> {
    packages::normal_dependencies(package).filter(|it| it.name == RUNTIME).flat_map(|runtime| {
        let key = runtime.rename.as_ref().unwrap_or(&runtime.name);
        let forwarded = package.features.values().flatten().filter_map(|it| it.split_once('/'));
        let forwarded = forwarded.filter(move |(name, _)| name.trim_end_matches('?') == key);
        runtime.features.iter().cloned().chain(forwarded.map(|(_, feature)| feature.to_owned()))
    })
}

fn dependencies(
    packages: &Packages<'_>,
    features: &Features,
    index: usize,
    libraries: &BTreeMap<usize, CrateId>,
) -> Vec<Dependency> {
    let mut found: Vec<Dependency> = Vec::new();
    for dependency in packages::normal_dependencies(&packages.all[index]) {
        let local = packages.locate(index, dependency);
        let lib_name = local.and_then(|local| library(&packages.all[local])).map(|lib| &lib.name);
        let name = underscored(dependency.rename.as_ref().or(lib_name).unwrap_or(&dependency.name));
        let cfg = features.edge(index, dependency);
        // Two versions of one package are two crates, which only their keys tell apart.
        let is_twin = |it: &&cargo_metadata::Dependency| {
            it.name == dependency.name && it.req != dependency.req && it.rename != dependency.rename
        };
        let has_twin = packages::normal_dependencies(&packages.all[index]).any(|it| is_twin(&it));
        let package = if has_twin { name.clone() } else { underscored(&dependency.name) };
        // One dependency can be listed for several targets.
        match found.iter_mut().find(|known| known.name == name && known.package == package) {
            Some(known) => known.cfg = Cfg::any([known.cfg.clone(), cfg]),
            None => {
                let scanned = local.and_then(|local| libraries.get(&local).copied());
                found.push(Dependency {
                    name,
                    package,
                    scanned,
                    cfg,
                    features: dependency.features.clone(),
                });
            }
        }
    }
    found
}

fn choose_package(
    config: &Config,
    packages: &Packages<'_>,
    building: Option<&Path>,
) -> Result<usize, Error> {
    let names: Vec<_> = packages.all.iter().map(|package| package.name.as_str()).collect();
    let beside = packages.in_folder(building.unwrap_or(&config.folder));
    let Some(wanted) = &config.package else {
        return beside.ok_or_else(|| {
            let message = format!("there is no package beside this `{}`", config::FILE_NAME);
            let wrong = INVALID_CONFIG.at(&config.source.first_line(), message);
            wrong.help("name the app with `package` under `[app]`").suggest("", &names).into()
        });
    };
    let Some(named) = names.iter().position(|name| *name == wanted.text) else {
        let unknown =
            INVALID_CONFIG.at(&wanted.span, format!("the workspace has no package `{wanted}`"));
        return Err(unknown.suggest(&wanted.text, &names).into());
    };
    match beside {
        Some(built) if building.is_some() && built != named => {
            let message =
                format!("this config is for `{wanted}`, and `{}` is being built", names[built]);
            let help = format!("put a `{}` beside the build script", config::FILE_NAME);
            Err(INVALID_CONFIG.at(&wanted.span, message).help(help).into())
        }
        _ => Ok(named),
    }
}

fn choose_target<'a>(
    config: &Config,
    package: &'a Package,
    manifest: &Span,
) -> Result<&'a Target, Error> {
    let binaries: Vec<_> = binaries(package).collect();
    let names: Vec<_> = binaries.iter().map(|binary| binary.name.as_str()).collect();
    let name = &package.name;
    match (&config.binary, library(package), &binaries[..]) {
        (Some(wanted), ..) => {
            binaries.iter().copied().find(|it| it.name == wanted.text).ok_or_else(|| {
                let unknown =
                    INVALID_CONFIG.at(&wanted.span, format!("`{name}` has no binary `{wanted}`"));
                unknown.suggest(&wanted.text, &names).into()
            })
        }
        (None, Some(only), _) | (None, None, &[only]) => Ok(only),
        (None, None, _) => {
            let message = format!("`{name}` has no library and {} binaries", binaries.len());
            let help = "name the one that holds the glue with `binary` under `[app]`";
            Err(INVALID_CONFIG.at(manifest, message).help(help).suggest("", &names).into())
        }
    }
}

fn binaries(package: &Package) -> impl Iterator<Item = &Target> {
    package.targets.iter().filter(|target| target.is_kind(TargetKind::Bin))
}

fn underscored(name: &str) -> String {
    name.replace('-', "_")
}
