//! Why the generator gave no glue.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::diagnostic::{Diagnostic, tidy};

/// Why the generator gave no glue: mistakes in the source or the config, or a file that it cannot
/// read or write.
pub struct Error(Kind);

enum Kind {
    Diagnostics(Vec<Diagnostic>),
    Io { action: &'static str, path: PathBuf, source: io::Error },
    Usage(String),
}

impl Error {
    /// All errors and warnings. It is empty if the cause is not in the source or the config.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match &self.0 {
            Kind::Diagnostics(diagnostics) => diagnostics,
            Kind::Io { .. } | Kind::Usage(_) => &[],
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path, source: io::Error) -> Self {
        Self(Kind::Io { action, path: path.to_owned(), source })
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self(Kind::Usage(message.into()))
    }

    pub(crate) fn of(mut diagnostics: Vec<Diagnostic>) -> Self {
        tidy(&mut diagnostics);
        Self(Kind::Diagnostics(diagnostics))
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self::of(diagnostics)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::of(vec![diagnostic])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Diagnostics(diagnostics) => {
                let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
                let plural = if errors == 1 { "" } else { "s" };
                write!(formatter, "wolverine found {errors} error{plural}")?;
                diagnostics.iter().try_for_each(|it| write!(formatter, "\n\n{it}"))
            }
            Kind::Io { action, path, source } => {
                write!(formatter, "cannot {action} `{}`: {source}", path.display())
            }
            Kind::Usage(message) => formatter.write_str(message),
        }
    }
}

/// The same as `Display`, because a build script's `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
