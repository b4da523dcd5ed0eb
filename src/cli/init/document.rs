//! Edits a TOML file, and keeps its layout, its byte order mark and its line ends.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::Error;

pub(super) struct Document {
    pub(super) path: PathBuf,
    pub(super) toml: DocumentMut,
    /// What it was parsed from.
    pub(super) original: String,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(path, fs::read_to_string(path).map_err(|error| Error::io("read", path, error))?)
    }

    pub(super) fn parse(path: &Path, original: String) -> Result<Self, Error> {
        let toml = original
            .trim_start_matches('\u{feff}')
            .parse()
            .map_err(|error| Error::usage(format!("cannot read `{}`: {error}", path.display())))?;
        Ok(Self { path: path.to_owned(), toml, original })
    }

    pub(super) fn get(&self, keys: &[&str]) -> Option<&Item> {
        keys.iter().try_fold(self.toml.as_item(), |item, key| item.get(key))
    }

    /// The table under `keys`, which is added if it is missing.
    pub(super) fn table(&mut self, keys: &[&str]) -> Result<&mut dyn TableLike, Error> {
        let found = keys.iter().try_fold(self.toml.as_item_mut(), |item, key| {
            let mut table = Table::new();
            table.set_implicit(true);
            Some(item.as_table_like_mut()?.entry(key).or_insert(table.into()))
        });
        found.and_then(Item::as_table_like_mut).ok_or_else(|| {
            Error::usage(format!(
                "`{}` in `{}` is not a table",
                keys.join("."),
                self.path.display()
            ))
        })
    }

    pub(super) fn text(&self) -> String {
        let mark = if self.original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let line_end = if self.original.contains("\r\n") { "\r\n" } else { "\n" };
        mark.to_owned() + &self.toml.to_string().replace("\r\n", "\n").replace('\n', line_end)
    }
}
