//! The files of a new app.

use std::path::Path;

use heck::ToKebabCase;
use toml_edit::{Item, value};

use super::document::Document;
use super::source::{GENERATOR, Source};
use super::{BUILD_SCRIPT, Edits, Store, workspace};
use crate::workspace::{Cargo, MANIFEST, RUNTIME};
use crate::{Error, config, ident};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../templates/starter/", $name))
    };
}

/// `root` is the manifest of the workspace that the app is to join.
pub(super) fn starter(
    folder: &Path,
    store: Store,
    source: &Source,
    mut root: Option<Document>,
) -> Result<Edits, Error> {
    let sources = [
        (config::FILE_NAME, template!("wolverine.toml")),
        BUILD_SCRIPT,
        ("src/main.rs", store.pick(template!("main_sqlite.rs"), template!("main_postgres.rs"))),
        ("src/accounts.rs", template!("accounts.rs")),
    ];
    let mut paths = sources.iter().map(|(name, _)| folder.join(name));
    if let Some(path) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::usage(format!(
            "`{}` is in the way of the starter; nothing was written",
            path.display()
        )));
    }

    let mut manifest =
        Document::parse(&folder.join(MANIFEST), for_store(template!("manifest.toml"), store))?;
    manifest.table(&["dependencies"])?.insert(RUNTIME, source.runtime(folder, Some(store.name())));
    manifest.table(&["build-dependencies"])?.insert(GENERATOR, source.generator(folder)?);
    if store == Store::Postgres {
        manifest.toml.remove("dev-dependencies");
    }
    let name = package_name(folder, &manifest);
    manifest.toml["package"]["name"] = value(&name);
    source.patch(root.as_mut().unwrap_or(&mut manifest))?;
    if let Some(root) = &mut root {
        check_name_is_free(root, &name)?;
        workspace::add_member(root, folder)?;
    }

    let mut edits = Edits::default();
    edits.add(manifest.path.clone(), manifest.text());
    for (name, text) in sources {
        edits.add(folder.join(name), for_store(text, store));
    }
    if !folder.join(".gitignore").exists() {
        edits.add(
            folder.join(".gitignore"),
            store.pick("/target\n/app.db*\n", "/target\n").to_owned(),
        );
    }
    root.inspect(|root| edits.add_if_changed(root));
    Ok(edits)
}

/// The templates that both stores share are written for SQLite.
fn for_store(template: &str, store: Store) -> String {
    const FOR_POSTGRES: [(&str, &str); 4] = [
        ("SqliteConnection", "PgConnection"),
        ("values (?)", "values ($1)"),
        ("\"sqlite-bundled\"", "\"postgres\""),
        ("\"sqlite\"", "\"postgres\""),
    ];
    let changes = store.pick(&[][..], &FOR_POSTGRES[..]);
    changes.iter().fold(template.to_owned(), |text, (old, new)| text.replace(old, new))
}

/// A second package of one name would break the whole workspace.
fn check_name_is_free(root: &Document, name: &str) -> Result<(), Error> {
    let base = root.path.parent().unwrap_or(&root.path);
    // Cargo refuses a workspace that has no member yet, or that lists the new folder already.
    let members = Cargo { base }.members(&root.path).map(|it| it.packages).unwrap_or_default();
    let own_name = root.get(&["package", "name"]).and_then(Item::as_str);
    if members.iter().map(|member| member.name.as_str()).chain(own_name).any(|it| it == name) {
        return Err(Error::usage(format!(
            "the workspace in `{}` has a package `{name}` already; choose another folder",
            base.display()
        )));
    }
    Ok(())
}

/// The folder's name, changed as little as it takes for cargo to accept it.
fn package_name(folder: &Path, manifest: &Document) -> String {
    const TAKEN: [&str; 8] =
        ["alloc", "build", "core", "deps", "examples", "incremental", "std", "test"];
    let mut name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-') {
        name = name.replace(|c: char| !c.is_ascii(), " ").to_kebab_case();
    }
    let is_dependency = ["dependencies", "dev-dependencies", "build-dependencies"]
        .iter()
        .any(|list| manifest.get(&[list, &name]).is_some());
    let is_taken = is_dependency || TAKEN.contains(&name.as_str()) || ident::is_keyword(&name);
    match name.starts_with(|c: char| c.is_ascii_lowercase()) && !is_taken {
        true => name,
        false => format!("app-{name}").trim_end_matches('-').to_owned(),
    }
}
