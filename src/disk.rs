//! Reads files, with a bound on their size.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Where the index gets its source files, so that it does no IO of its own.
pub(crate) trait Files: Sync {
    /// The file's bytes, or `None` if there are more than `limit`.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>>;
    fn exists(&self, path: &Path) -> bool;
}

pub(crate) struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        read_up_to(path, limit)
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }
}

/// The file's bytes, or `None` if there are more than `limit`.
pub(crate) fn read_up_to(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe or a device could block for good.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0) + 1);
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The path with its links followed, in the form that cargo prints.
pub(crate) fn real(path: &Path) -> io::Result<PathBuf> {
    let real = fs::canonicalize(path)?;
    let plain = real
        .to_str()
        .and_then(|text| text.strip_prefix(r"\\?\"))
        .filter(|it| !it.starts_with("UNC"));
    Ok(plain.map(PathBuf::from).unwrap_or(real))
}
