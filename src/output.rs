//! Compares the glue with what is on disk, and writes the difference.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{fs, process};

use crate::Error;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{FOREIGN_FILE, STALE_GLUE};
use crate::emit::{File, MARK, include_file};
use crate::index::Index;
use crate::source::{Source, relative};
use crate::workspace::APP;

/// What the name of a file starts with while it is being written.
const DRAFT: &str = ".wolverine-draft-";

/// A file that is not as it should be.
pub(crate) struct Change<'f> {
    pub(crate) path: PathBuf,
    /// What is on disk, with plain line ends. `None` if the file is missing.
    pub(crate) old: Option<String>,
    /// `None` if the file is left over.
    pub(crate) new: Option<&'f str>,
}

impl Change<'_> {
    /// The error for a check that finds this change yet to be made.
    pub(crate) fn as_error(&self, config: &Config) -> Diagnostic {
        let Self { path, old, new } = self;
        let name = relative(&config.folder, path);
        let error = match (old, new) {
            (None, _) => STALE_GLUE.at(&config.source.first_line(), format!("`{name}` is missing")),
            (Some(old), _) => {
                let source = Source::new(&config.folder, path, old.clone());
                let same = old
                    .lines()
                    .zip(new.unwrap_or_default().lines())
                    .take_while(|(a, b)| a == b)
                    .count();
                let state = if new.is_some() { "out of date" } else { "left over" };
                STALE_GLUE.at(&source.span_at(same + 1, 1), format!("`{name}` is {state}"))
            }
        };
        error.help("run `wolverine codegen`")
    }
}

/// Glue that the app declares in place of the glue in the output folder, which it does not declare.
pub(crate) fn misplaced(config: &Config, index: &Index<'_>) -> Option<Diagnostic> {
    if index.glue.1.is_some() {
        return None;
    }
    let own = index.modules.keys().filter(|&module| index.modules[module].krate == APP);
    let mut starts = own.filter_map(|module| index.start_of(module));
    let start = starts.find(|line| line.text().starts_with(MARK))?;
    let output = relative(&config.folder, &index.workspace.output);
    let error = STALE_GLUE.at(&start, "the app compiles this glue, which is no longer updated");
    Some(error.help(format!("declare the module in `{output}` instead, and delete this folder")))
}

enum Found {
    Nothing,
    Own(String),
    Foreign,
}

/// The files to write, in their order, and then those to remove.
pub(crate) fn compare<'f>(
    config: &Config,
    folder: &Path,
    files: &'f [File],
) -> Result<Vec<Change<'f>>, Error> {
    let mut changes = Vec::new();
    let mut in_the_way = Vec::new();
    let mut others: BTreeSet<_> = names_in(folder)?;
    for File { name, text } in files {
        others.remove(&OsString::from(name));
        let path = folder.join(name);
        let new = Some(text.as_str());
        match look(&path)? {
            Found::Own(old) if old == *text => {}
            Found::Own(old) => changes.push(Change { path, old: Some(old), new }),
            Found::Nothing => changes.push(Change { path, old: None, new }),
            Found::Foreign => {
                let message = format!(
                    "wolverine did not generate `{}`, and will not overwrite it",
                    relative(&config.folder, &path)
                );
                let error = FOREIGN_FILE
                    .at(&Source::new(&config.folder, &path, String::new()).first_line(), message);
                in_the_way
                    .push(error.help("move it, or set `output` under `[app]` to another folder"));
            }
        }
    }
    for path in others
        .iter()
        .map(|name| folder.join(name))
        .filter(|it| it.extension().is_some_and(|it| it == "rs"))
    {
        if let Found::Own(old) = look(&path)? {
            changes.push(Change { path, old: Some(old), new: None });
        }
    }
    if in_the_way.is_empty() { Ok(changes) } else { Err(Error::of(in_the_way)) }
}

/// Brings the folder up to date. No reader ever sees a part of a file.
pub(crate) fn write<'f>(
    config: &Config,
    folder: &Path,
    files: &'f [File],
) -> Result<Vec<Change<'f>>, Error> {
    fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
    // Where a folder cannot be locked, two runs still write whole files, under drafts of their own.
    let lock = fs::File::open(folder).and_then(|it| it.lock().map(|()| it));
    let changes = compare(config, folder, files)?;
    let own_drafts = format!("{DRAFT}{}-", process::id());
    let written = apply(&changes, |position| folder.join(format!("{own_drafts}{position}")));

    // Under the lock, any other draft is from a run that was killed.
    let drafts = if lock.is_ok() { DRAFT } else { &own_drafts };
    for name in names_in(folder)?.iter().filter(|name| name.to_string_lossy().starts_with(drafts)) {
        remove(&folder.join(name))?;
    }
    written.map(|()| changes)
}

/// Writes the glue where `include_generated!` looks for it.
pub(crate) fn write_included(config: &Config, out_dir: &Path, files: &[File]) -> Result<(), Error> {
    const FOLDER: &str = "wolverine";
    write(config, &out_dir.join(FOLDER), files)?;
    let path = out_dir.join("wolverine.rs");
    fs::write(&path, include_file(FOLDER)).map_err(|error| Error::io("write", &path, error))
}

/// All drafts are written before the first takes its place, so a full disk changes nothing.
fn apply(changes: &[Change<'_>], draft: impl Fn(usize) -> PathBuf) -> Result<(), Error> {
    for (position, Change { path, new, .. }) in changes.iter().enumerate() {
        new.map_or(Ok(()), |text| fs::write(draft(position), text))
            .map_err(|error| Error::io("write", path, error))?;
    }
    changes.iter().enumerate().try_for_each(|(position, Change { path, new, .. })| match new {
        Some(_) => {
            fs::rename(draft(position), path).map_err(|error| Error::io("write", path, error))
        }
        None => remove(path),
    })
}

fn remove(path: &Path) -> Result<(), Error> {
    or_if_missing(fs::remove_file(path), ()).map_err(|error| Error::io("remove", path, error))
}

fn names_in(folder: &Path) -> Result<BTreeSet<OsString>, Error> {
    let names = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    or_if_missing(names, BTreeSet::new()).map_err(|error| Error::io("read", folder, error))
}

fn look(path: &Path) -> Result<Found, Error> {
    let read = || {
        if !fs::symlink_metadata(path)?.is_file() {
            return Ok(Found::Foreign);
        }
        let mut file = fs::File::open(path)?;
        let mut bytes = Vec::new();
        file.by_ref().take(64).read_to_end(&mut bytes)?;
        if !String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').starts_with(MARK) {
            return Ok(Found::Foreign);
        }
        file.read_to_end(&mut bytes)?;
        Ok(Found::Own(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        ))
    };
    or_if_missing(read(), Found::Nothing).map_err(|error| Error::io("read", path, error))
}

fn or_if_missing<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::NotFound { Ok(instead) } else { Err(error) },
    )
}
