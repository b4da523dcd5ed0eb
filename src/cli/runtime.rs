//! Finds the runtime crate for `init`. It is not on crates.io, where the name may be another crate's.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, InlineTable, Table, value};

use super::console::Console;
use crate::Error;
use crate::source::{normalize, relative};
use crate::workspace::RUNTIME;

const MACROS: &str = "wolverine-macros";

/// Where an app's manifest gets the runtime from.
pub(super) struct Runtime {
    source: (&'static str, String),
    /// A runtime from `cargo package` asks a registry for its macros, and these stand in for those.
    macros: Option<String>,
}

impl Runtime {
    pub(super) fn find(given: Option<&str>, app: &Path, console: &Console) -> Result<Self, Error> {
        match given {
            Some(url) if url.contains("://") => {
                Ok(Self { source: ("git", url.into()), macros: None })
            }
            Some(url) if url.starts_with("git@") => Err(Error::usage(format!(
                "cargo takes this URL only as `ssh://{}`",
                url.replacen(':', "/", 1)
            ))),
            _ => Self::on_disk(given, app, console),
        }
    }

    fn on_disk(given: Option<&str>, app: &Path, console: &Console) -> Result<Self, Error> {
        let named = Path::new(given.unwrap_or(env!("CARGO_MANIFEST_DIR")));
        let root = normalize(&super::current_folder()?.join(named));
        let beside = root.parent().filter(|_| given.is_none()).map(|it| unpacked(it, RUNTIME));
        let places = [root.clone(), root.join("crates").join(RUNTIME), unpacked(&root, RUNTIME)];
        let found =
            places.into_iter().chain(beside).find_map(|it| Some((manifest_of(RUNTIME, &it)?, it)));
        let (manifest, folder) = found.ok_or_else(|| {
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
                &format!("the runtime in {}; `--runtime` names another", folder.display()),
            );
        }

        let spelled = |it: &Path| {
            if named.is_absolute() { it.display().to_string() } else { relative(app, it) }
        };
        let dependency = manifest.get("dependencies").and_then(|it| it.get(MACROS));
        let macros = match dependency.is_some_and(|it| it.get("path").is_none()) {
            true => Some(spelled(&macros_beside(&folder)?)),
            false => None,
        };
        Ok(Self { source: ("path", spelled(&folder)), macros })
    }

    pub(super) fn add_to(self, manifest: &mut DocumentMut) {
        manifest["dependencies"][RUNTIME] = value(InlineTable::from_iter([self.source]));
        let Some(macros) = self.macros else { return };
        let patches =
            ["patch", "crates-io"].into_iter().try_fold(manifest.as_item_mut(), |item, key| {
                let mut table = Table::new();
                table.set_implicit(true);
                Some(item.as_table_like_mut()?.entry(key).or_insert(table.into()))
            });
        if let Some(patches) = patches.and_then(|it| it.as_table_like_mut()) {
            patches.insert(MACROS, value(InlineTable::from_iter([("path", macros)])));
        }
    }
}

fn macros_beside(runtime: &Path) -> Result<PathBuf, Error> {
    let parent = runtime.parent().unwrap_or(runtime);
    let places = [unpacked(parent, MACROS), parent.join(MACROS)];
    places.into_iter().find(|it| manifest_of(MACROS, it).is_some()).ok_or_else(|| {
        Error::usage(format!(
            "unpack the crate `{MACROS}` beside `{}`, which needs it",
            runtime.display()
        ))
    })
}

/// Where the `.crate` file of this version unpacks to.
fn unpacked(parent: &Path, name: &str) -> PathBuf {
    parent.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")))
}

/// The manifest in `folder`, if it is that of the package `name`.
fn manifest_of(name: &str, folder: &Path) -> Option<DocumentMut> {
    let manifest: DocumentMut = fs::read_to_string(folder.join("Cargo.toml")).ok()?.parse().ok()?;
    (manifest.get("package")?.get("name")?.as_str() == Some(name)).then_some(manifest)
}
