//! Reads what `cargo metadata` does not tell of manifests: places in them, and their patches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use crate::source::{Source, Span, normalize};

pub(crate) const MANIFEST: &str = "Cargo.toml";

/// The first line of a manifest. `base` is the folder that its name starts from.
pub(super) fn manifest_start(base: &Path, path: &Path) -> Span {
    Source::new(base, path, read(path)).first_line()
}

/// The key of a dependency in a manifest.
pub(super) fn dependency_span(base: &Path, path: &Path, key: &str) -> Span {
    let source = Source::new(base, path, read(path));
    let manifest =
        DeTable::parse(&source.text).unwrap_or_else(|_| toml::Spanned::new(0..0, DeTable::new()));
    let targets = tables(manifest.get_ref(), "target").flat_map(values);
    let lists = std::iter::once(manifest.get_ref()).chain(targets);
    let mut keys = lists.flat_map(|list| tables(list, "dependencies")).flat_map(DeTable::keys);
    let found = keys.find(|name| name.get_ref() == key);
    found.map_or_else(|| source.first_line(), |name| source.span(name.span()))
}

/// The packages that cargo may take from a folder, though their dependents name a registry or git.
/// Whether it does depends on sources and versions, so cargo is asked about these.
#[derive(Default)]
pub(super) struct Patches {
    folders: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The packages that are patched in any way, also to git.
    all_names: BTreeSet<String>,
    /// Whether cargo's config has something that could replace any package.
    covers_all: bool,
    /// The files of cargo's config that were read.
    pub(super) files: Vec<PathBuf>,
}

impl Patches {
    /// Those of the workspace's root manifest, and of each config that cargo reads in `folder`.
    pub(super) fn read(root_manifest: &Path, folder: &Path) -> Self {
        let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let folders = folder.ancestors().map(|folder| folder.join(".cargo")).chain(home);
        let files = folders.flat_map(|folder| [folder.join("config.toml"), folder.join("config")]);
        let files: Vec<_> = files.filter(|file| file.is_file()).collect();

        let mut patches = Self::default();
        for file in files.iter().map(PathBuf::as_path).chain([root_manifest]) {
            let text = read(file);
            if let Ok(table) = DeTable::parse(text.trim_start_matches('\u{feff}')) {
                // A config's paths start from the folder that holds `.cargo`.
                let base = file.ancestors().nth(if file == root_manifest { 1 } else { 2 });
                patches.add(table.get_ref(), base.unwrap_or(folder));
            }
        }
        Self { files, ..patches }
    }

    pub(super) fn may_cover(&self, package: &str) -> bool {
        self.covers_all || self.folders.contains_key(package)
    }

    /// The folder that the package is in if it is in any, unless only cargo can tell.
    pub(super) fn only_folder(&self, package: &str) -> Option<&PathBuf> {
        let folders = self.folders.get(package)?;
        if folders.len() == 1 && !self.covers_all { folders.first() } else { None }
    }

    /// Whether the package may come from another source than its dependents name.
    pub(super) fn may_move(&self, package: &str) -> bool {
        self.covers_all || self.all_names.contains(package)
    }

    fn add(&mut self, file: &DeTable<'_>, base: &Path) {
        self.covers_all |=
            ["paths", "include", "replace"].iter().any(|key| file.contains_key(*key));
        for (name, patch) in tables(file, "patch").flat_map(values).flatten() {
            let text = |key: &str| patch.get_ref().get(key)?.get_ref().as_str();
            let package = text("package").unwrap_or(name.get_ref());
            self.all_names.insert(package.to_owned());
            if let Some(path) = text("path") {
                self.folders
                    .entry(package.to_owned())
                    .or_default()
                    .insert(normalize(&base.join(path)));
            }
        }
    }
}

/// The table under `key`, if there is one.
fn tables<'t, 'i>(
    table: &'t DeTable<'i>,
    key: &str,
) -> impl Iterator<Item = &'t DeTable<'i>> + use<'t, 'i> {
    table.get(key).and_then(|value| value.get_ref().as_table()).into_iter()
}

fn values<'t, 'i>(table: &'t DeTable<'i>) -> impl Iterator<Item = &'t DeTable<'i>> {
    table.values().map(toml::Spanned::get_ref).filter_map(DeValue::as_table)
}

/// Cargo has read the file already, and has reported what is wrong with it.
fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}
