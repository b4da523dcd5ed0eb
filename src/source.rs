//! Files that were read, and places in them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// A text file, without its byte order mark.
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// The path from the config's folder, with forward slashes on every platform.
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn new(base: &Path, path: &Path, mut text: String) -> Arc<Self> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Arc::new(Self { path: path.to_owned(), name: relative(base, path), text })
    }

    /// Decodes a file. If it is not UTF-8, the error is the place where it stops being so.
    pub(crate) fn decode(base: &Path, path: &Path, bytes: Vec<u8>) -> Result<Arc<Self>, Span> {
        String::from_utf8(bytes).map(|text| Self::new(base, path, text)).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let source =
                Self::new(base, path, format!("{}\u{fffd}", String::from_utf8_lossy(valid)));
            source.span(source.text.len() - '\u{fffd}'.len_utf8()..source.text.len())
        })
    }

    /// The span of `range`, shrunk to fit the text.
    pub(crate) fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        Span {
            source: self.clone(),
            start,
            end: self.text.floor_char_boundary(range.end).max(start),
        }
    }

    /// The span of the first line, for what concerns the file as a whole.
    pub(crate) fn first_line(self: &Arc<Self>) -> Span {
        self.span(0..self.text.find(['\r', '\n']).unwrap_or(self.text.len()))
    }

    /// The span of one character, by its line and column from 1.
    pub(crate) fn span_at(self: &Arc<Self>, line: usize, column: usize) -> Span {
        let lines = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        let line_start: usize = lines.map(str::len).sum();
        let before = self.text[line_start..].chars().take(column.saturating_sub(1));
        let start = line_start + before.map(char::len_utf8).sum::<usize>();
        self.span(start..start + 1)
    }
}

/// A range of bytes in a source.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) source: Arc<Source>,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.start..self.end]
    }

    pub(crate) fn line(&self) -> usize {
        memchr::memchr_iter(b'\n', &self.source.text.as_bytes()[..self.start]).count() + 1
    }

    pub(crate) fn column(&self) -> usize {
        self.source.text[self.line_start()..self.start].chars().count() + 1
    }

    pub(crate) fn line_start(&self) -> usize {
        self.source.text[..self.start].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn key(&self) -> (&str, usize, usize) {
        (&self.source.name, self.start, self.end)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.source.name, self.line(), self.column())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Span {}

impl PartialOrd for Span {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Span {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

/// A name, and where it is written.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub(crate) text: String,
    pub(crate) span: Span,
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Removes `.` and `..` from a path, without asking the disk.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// The way from `base` to `path`, with forward slashes.
pub(crate) fn relative(base: &Path, path: &Path) -> String {
    let base = normalize(base);
    let path = normalize(path);
    let shared = base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return path.display().to_string();
    }
    let up = base.components().skip(shared).map(|_| "..".into());
    let down = path.components().skip(shared).map(|part| part.as_os_str().to_string_lossy());
    up.chain(down).collect::<Vec<_>>().join("/")
}
