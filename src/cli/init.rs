//! `wolverine init`: a starter app, or the set-up for an existing package.

use std::fs;
use std::path::{Path, PathBuf};

use heck::ToKebabCase;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::codegen;
use super::console::{Console, Status};
use super::runtime::Runtime;
use crate::source::normalize;
use crate::workspace::{self, RUNTIME};
use crate::{Error, config, ident};

const MANIFEST: &str = "Cargo.toml";
const STARTER_MANIFEST: &str = include_str!("../../templates/starter/manifest.toml");
const STARTER: [(&str, &str); 3] = [
    (config::FILE_NAME, include_str!("../../templates/starter/wolverine.toml")),
    ("src/main.rs", include_str!("../../templates/starter/main.rs")),
    ("src/accounts.rs", include_str!("../../templates/starter/accounts.rs")),
];
const STARTER_IGNORE: &str = "/target\n/app.db*\n";
const BARE_CONFIG: &str = include_str!("../../templates/wolverine.toml");

#[derive(clap::Args)]
pub(super) struct Options {
    /// The folder of the app. If it has no Cargo.toml, it gets a starter that runs on SQLite
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
    /// Where the `wolverine` crate comes from [default: beside the source that this was built from]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    runtime: Option<String>,
}

pub(super) fn run(options: &Options, console: &mut Console) -> Result<Status, Error> {
    let folder = normalize(&super::current_folder()?.join(&options.folder));
    let (manifest, is_new) = (folder.join(MANIFEST), !folder.join(MANIFEST).exists());
    let files = if is_new {
        starter(&folder, options, console)?
    } else {
        set_up(&folder, options, console)?
    };
    for (name, text) in &files {
        let path = folder.join(name);
        let verb = if path.exists() { "Updated" } else { "Created" };
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| Error::io("write", &path, error))?;
        console.status(verb, name);
    }
    if is_new && workspace::is_stray(&manifest) {
        let text = format!("{}\n[workspace]\n", files[0].1);
        fs::write(&manifest, text).map_err(|error| Error::io("write", &manifest, error))?;
        console.status(
            "Added",
            "an empty `[workspace]`, since the workspace above does not list this package",
        );
    }
    let status =
        codegen::run(&folder.join(config::FILE_NAME), &codegen::Options::default(), console)?;
    console.status(
        "Next",
        if is_new {
            "`cargo run`; after you change a handler's signature, `wolverine codegen`"
        } else {
            "write a handler, then run `wolverine codegen`"
        },
    );
    Ok(status)
}

/// The files to write, the manifest first.
fn starter(
    folder: &Path,
    options: &Options,
    console: &Console,
) -> Result<Vec<(&'static str, String)>, Error> {
    if let Some(path) =
        STARTER.iter().map(|(name, _)| folder.join(name)).find(|it| it.symlink_metadata().is_ok())
    {
        return Err(Error::usage(format!(
            "`{}` is in the way of the starter; nothing was written",
            path.display()
        )));
    }
    let mut manifest = parse(STARTER_MANIFEST, Path::new(MANIFEST))?;
    Runtime::find(options.runtime.as_deref(), folder, console)?.add_to(&mut manifest);
    manifest["dependencies"][RUNTIME]["features"] = value(Array::from_iter(["sqlite"]));
    manifest["dependencies"][RUNTIME].as_inline_table_mut().map(InlineTable::fmt);
    manifest["package"]["name"] = value(package_name(folder, &manifest));

    let ignore =
        Some((".gitignore", STARTER_IGNORE)).filter(|(name, _)| !folder.join(name).exists());
    let others = STARTER.into_iter().chain(ignore).map(|(name, text)| (name, text.to_owned()));
    Ok(std::iter::once((MANIFEST, manifest.to_string())).chain(others).collect())
}

/// The files to write: only what the package lacks.
fn set_up(
    folder: &Path,
    options: &Options,
    console: &Console,
) -> Result<Vec<(&'static str, String)>, Error> {
    let path = folder.join(MANIFEST);
    let text = fs::read_to_string(&path).map_err(|error| Error::io("read", &path, error))?;
    let plain = text.trim_start_matches('\u{feff}');
    let (mut manifest, mut files) = (parse(plain, &path)?, Vec::new());
    if !manifest.contains_key("package") {
        return Err(Error::usage(format!(
            "`{}` has no package; name the folder of the app's own",
            path.display()
        )));
    }
    let Some(dependencies) =
        manifest.entry("dependencies").or_insert(Table::new().into()).as_table_like_mut()
    else {
        return Err(Error::usage(format!("`dependencies` in `{}` is not a table", path.display())));
    };
    let is_runtime = |(name, it): (&str, &Item)| {
        it.get("package").and_then(Item::as_str).unwrap_or(name) == RUNTIME
    };
    if !dependencies.iter().any(is_runtime) {
        Runtime::find(options.runtime.as_deref(), folder, console)?.add_to(&mut manifest);
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let edited = manifest.to_string().replace("\r\n", "\n").replace('\n', line_end);
        files.push((MANIFEST, format!("{}{edited}", &text[..text.len() - plain.len()])));
    }
    if !folder.join(config::FILE_NAME).exists() {
        files.push((config::FILE_NAME, BARE_CONFIG.to_owned()));
    }
    Ok(files)
}

fn parse(text: &str, path: &Path) -> Result<DocumentMut, Error> {
    text.parse().map_err(|error| Error::usage(format!("cannot read `{}`: {error}", path.display())))
}

/// The folder's name, changed as little as it takes for cargo to accept it.
fn package_name(folder: &Path, manifest: &DocumentMut) -> String {
    const TAKEN: [&str; 8] =
        ["alloc", "build", "core", "deps", "examples", "incremental", "std", "test"];
    let mut name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-') {
        name = name.replace(|c: char| !c.is_ascii(), " ").to_kebab_case();
    }
    let is_dependency =
        ["dependencies", "dev-dependencies"].iter().any(|it| manifest[it].get(&name).is_some());
    let is_taken = is_dependency || TAKEN.contains(&name.as_str()) || ident::is_keyword(&name);
    match name.starts_with(|c: char| c.is_ascii_lowercase()) && !is_taken {
        true => name,
        false => format!("app-{name}").trim_end_matches('-').to_owned(),
    }
}
