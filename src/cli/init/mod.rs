//! `wolverine init`: a starter app, or the set-up for an existing package.

mod document;
mod existing;
mod source;
mod starter;
mod workspace;

use std::fs;
use std::path::PathBuf;

use self::document::Document;
use self::source::Source;
use super::codegen;
use super::console::{Console, Status};
use crate::Error;
use crate::source::{normalize, relative};
use crate::workspace::MANIFEST;

const BUILD_SCRIPT: (&str, &str) = ("build.rs", include_str!("../../../templates/build.rs"));

#[derive(clap::Args)]
pub(super) struct Options {
    /// The folder of the app. If it has no Cargo.toml, it gets a starter
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
    /// Where wolverine's crates come from [default: the source that this was built from]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    runtime: Option<String>,
    /// The database of the queues [default: sqlite for a starter, and none for an existing package]
    #[arg(long, value_enum)]
    store: Option<Store>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    fn name(self) -> &'static str {
        self.pick("sqlite", "postgres")
    }

    fn pick<T>(self, sqlite: T, postgres: T) -> T {
        match self {
            Self::Sqlite => sqlite,
            Self::Postgres => postgres,
        }
    }
}

/// All that `init` changes. Nothing is written until all of it is known.
#[derive(Default)]
struct Edits {
    files: Vec<(PathBuf, String)>,
    /// What the user has to do, or else stale glue would build.
    to_do: Option<String>,
}

impl Edits {
    fn add(&mut self, path: PathBuf, text: String) {
        self.files.push((path, text));
    }

    fn add_if_changed(&mut self, document: &Document) {
        let plain = |text: &str| text.replace("\r\n", "\n").trim_end().to_owned();
        let text = document.text();
        if plain(&text) != plain(&document.original) {
            self.add(document.path.clone(), text);
        }
    }
}

pub(super) fn run(options: &Options, console: &mut Console) -> Result<Status, Error> {
    let folder = normalize(&super::current_folder()?.join(&options.folder));
    let root = workspace::root_above(&folder)?;
    let is_new = !folder.join(MANIFEST).exists();
    let store = options.store.unwrap_or(Store::Sqlite);
    let edits = if is_new {
        starter::starter(&folder, store, &Source::find(options.runtime.as_deref(), console)?, root)?
    } else {
        existing::set_up(&folder, options, root, console)?
    };
    for (path, text) in &edits.files {
        let verb = if path.exists() { "Updated" } else { "Created" };
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent
            .and_then(|()| fs::write(path, text))
            .map_err(|error| Error::io("write", path, error))?;
        console.status(verb, &relative(&folder, path));
    }

    let generated =
        codegen::run(&existing::config_of(&folder)?, &codegen::Options::default(), console);
    if let Some(to_do) = edits.to_do {
        console.status("To do:", &format!("{to_do}. Until then, stale glue builds"));
    }
    let status = generated?;
    let first = if is_new {
        store.pick("`cargo run`", "set `DATABASE_URL`, and `cargo run`")
    } else {
        "write a handler"
    };
    console.status(
        "Next",
        &format!("{first}; run `wolverine codegen` when a handler, a hook, an attribute or the config changes"),
    );
    Ok(status)
}
