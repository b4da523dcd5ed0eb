//! Finds wolverine's crates for `init`. They are not on crates.io, where the names may be others'.

use std::path::{Path, PathBuf};

use toml_edit::{InlineTable, Item, Value, value};

use super::document::Document;
use crate::Error;
use crate::cli::console::Console;
use crate::source::{normalize, relative};
use crate::workspace::{MANIFEST, RUNTIME};

pub(super) const GENERATOR: &str = "wolverine-codegen";
const MACROS: &str = "wolverine-macros";

/// Where an app's manifest gets the runtime and the generator from.
pub(super) enum Source {
    /// The keys that say so for both, such as `git` and `rev`.
    Remote(InlineTable),
    Folder {
        runtime: PathBuf,
        /// Whether the manifest is to have the whole path.
        is_absolute: bool,
    },
}

impl Source {
    pub(super) fn find(given: Option<&str>, console: &Console) -> Result<Self, Error> {
        match given {
            Some(url) if url.contains("://") => {
                Ok(Self::Remote(InlineTable::from_iter([("git", url)])))
            }
            Some(url) if url.starts_with("git@") => Err(Error::usage(format!(
                "cargo takes this URL only as `ssh://{}`",
                url.replacen(':', "/", 1)
            ))),
            _ => Self::on_disk(given, console),
        }
    }

    /// The source of a dependency on the runtime, in a manifest that lies in `folder`.
    pub(super) fn of(dependency: &Item, folder: &Path) -> Self {
        if let Some(path) = dependency.get("path").and_then(Item::as_str) {
            let is_absolute = Path::new(path).is_absolute();
            return Self::Folder { runtime: normalize(&folder.join(path)), is_absolute };
        }
        let keys = ["git", "branch", "tag", "rev", "registry", "version"].into_iter();
        let keys = keys.filter_map(|key| Some((key, dependency.get(key)?.as_str()?)));
        Self::Remote(keys.chain(dependency.as_str().map(|version| ("version", version))).collect())
    }

    fn on_disk(given: Option<&str>, console: &Console) -> Result<Self, Error> {
        let named = Path::new(given.unwrap_or(env!("CARGO_MANIFEST_DIR")));
        let root = normalize(&crate::cli::current_folder()?.join(named));
        let beside = root.parent().filter(|_| given.is_none()).map(|it| unpacked(it, RUNTIME));
        let folders = [root.clone(), root.join("crates").join(RUNTIME), unpacked(&root, RUNTIME)];
        let found = folders.into_iter().chain(beside).find(|it| manifest_of(RUNTIME, it).is_some());
        let runtime = found.ok_or_else(|| {
            Error::usage(match given {
                Some(path) => {
                    format!("`{path}` is neither the `{RUNTIME}` crate nor a folder that holds it")
                }
                None => {
                    format!("say where the `{RUNTIME}` crate is, with `--runtime PATH_OR_GIT_URL`")
                }
            })
        })?;
        if given.is_none() {
            console.status(
                "Using",
                &format!("the runtime in {}; `--runtime` names another", runtime.display()),
            );
        }
        Ok(Self::Folder { runtime, is_absolute: named.is_absolute() })
    }

    /// The dependency on the runtime, for a manifest in `folder`.
    pub(super) fn runtime(&self, folder: &Path, feature: Option<&str>) -> Item {
        let mut keys = match self {
            Self::Remote(keys) => keys.clone(),
            Self::Folder { runtime, .. } => self.path(folder, runtime),
        };
        keys.extend(feature.map(|feature| ("features", Value::from_iter([feature]))));
        value(keys)
    }

    /// The build dependency on the generator, for a manifest in `folder`.
    pub(super) fn generator(&self, folder: &Path) -> Result<Item, Error> {
        let mut keys = match self {
            Self::Remote(keys) => keys.clone(),
            Self::Folder { runtime, .. } => self.path(folder, &beside(runtime, GENERATOR)?),
        };
        keys.insert("default-features", false.into());
        Ok(value(keys))
    }

    /// A runtime from `cargo package` asks a registry for its macros, so a patch stands in for those.
    /// Cargo reads patches only in the `root` manifest of a workspace.
    pub(super) fn patch(&self, root: &mut Document) -> Result<(), Error> {
        let Self::Folder { runtime, .. } = self else { return Ok(()) };
        let manifest = manifest_of(RUNTIME, runtime);
        let macros = manifest.as_ref().and_then(|it| it.get(&["dependencies", MACROS]));
        if macros.is_some_and(|dependency| dependency.get("path").is_none()) {
            let patch =
                self.path(root.path.parent().unwrap_or(&root.path), &beside(runtime, MACROS)?);
            root.table(&["patch", "crates-io"])?.entry(MACROS).or_insert(value(patch));
        }
        Ok(())
    }

    fn path(&self, from: &Path, to: &Path) -> InlineTable {
        let is_absolute = matches!(self, Self::Folder { is_absolute: true, .. });
        let path = if is_absolute { to.display().to_string() } else { relative(from, to) };
        InlineTable::from_iter([("path", path)])
    }
}

/// Another of wolverine's crates: unpacked beside the runtime, or in the same checkout.
fn beside(runtime: &Path, name: &str) -> Result<PathBuf, Error> {
    let parent = runtime.parent().unwrap_or(runtime);
    let checkout = parent.parent().unwrap_or(parent).to_owned();
    let folders = [unpacked(parent, name), parent.join(name), checkout];
    folders.into_iter().find(|it| manifest_of(name, it).is_some()).ok_or_else(|| {
        Error::usage(format!(
            "unpack the crate `{name}` beside `{}`; the app needs both",
            runtime.display()
        ))
    })
}

/// Where the `.crate` file of this version unpacks to.
fn unpacked(parent: &Path, name: &str) -> PathBuf {
    parent.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")))
}

/// The manifest in `folder`, if it is that of the package `name`.
fn manifest_of(name: &str, folder: &Path) -> Option<Document> {
    let manifest = Document::read(&folder.join(MANIFEST)).ok()?;
    (manifest.get(&["package", "name"])?.as_str() == Some(name)).then_some(manifest)
}
