//! Proves the death of a node whose database is a file.
//!
//! Each node locks a file of its own beside the database, and the system frees that lock when the
//! process ends. A file that is missing or cannot be locked proves nothing, and then the lease decides.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(super) struct LockFile {
    database: PathBuf,
    _locked: File,
}

impl LockFile {
    pub(super) fn create(database: PathBuf, node: &str) -> io::Result<Self> {
        let path = path_of(&database, node).ok_or(io::ErrorKind::InvalidInput)?;
        let file = File::create_new(&path)?;
        // An unlocked file would tell the others that this node is dead.
        file.lock().inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(Self { database, _locked: file })
    }

    pub(super) fn proves_death_of(&self, node: &str) -> bool {
        let file = path_of(&self.database, node).and_then(|path| File::open(path).ok());
        file.is_some_and(|file| file.try_lock_shared().is_ok())
    }

    pub(super) fn remove(&self, node: &str) {
        if let Some(path) = path_of(&self.database, node) {
            fs::remove_file(path).ok();
        }
    }
}

/// `None` unless `node` is an id, so that no text from the database becomes a path.
fn path_of(database: &Path, node: &str) -> Option<PathBuf> {
    let id = uuid::Uuid::try_parse(node).ok()?;
    let mut path = database.as_os_str().to_owned();
    path.push(format!("-wolverine-{id}"));
    Some(path.into())
}
