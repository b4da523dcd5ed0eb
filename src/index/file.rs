//! One source file: skimmed at once, and parsed when a question first needs it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::skim::{self, Excerpt, NESTING_LIMIT, Skim, Stop};
use super::syntax::Parsed;
use super::{Watchlist, lower};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INPUT_TOO_LARGE, SYNTAX_ERROR};
use crate::disk::Files;
use crate::source::Source;
use crate::workspace::{Crate, CrateId};

const SIZE_LIMIT: u64 = 16 << 20;

pub(super) struct File {
    pub(super) krate: CrateId,
    pub(super) source: Arc<Source>,
    /// `None` if the skimmer did not know its way around. Then the file counts as mentioning all.
    pub(super) skim: Option<Skim>,
    pub(super) outline: Arc<Parsed>,
    signatures: OnceLock<Result<Arc<Parsed>, Diagnostic>>,
}

pub(super) enum Unreadable {
    Io(std::io::Error),
    Invalid(Diagnostic),
}

impl File {
    pub(super) fn load(
        files: &dyn Files,
        base: &Path,
        path: &Path,
        (id, krate): (CrateId, &Crate),
        watchlist: &Watchlist,
    ) -> Result<Self, Unreadable> {
        let Some(bytes) = files.read(path, SIZE_LIMIT).map_err(Unreadable::Io)? else {
            let position = Source::new(base, path, String::new()).first_line();
            return Err(Unreadable::Invalid(
                INPUT_TOO_LARGE.at(&position, "this file is larger than 16 MiB"),
            ));
        };
        let source = Source::decode(base, path, bytes).map_err(|position| {
            Unreadable::Invalid(
                SYNTAX_ERROR.at(&position, "this file is not UTF-8").help("save it as UTF-8"),
            )
        })?;
        Self::new(source, id, krate, watchlist).map_err(Unreadable::Invalid)
    }

    fn new(
        source: Arc<Source>,
        id: CrateId,
        krate: &Crate,
        watchlist: &Watchlist,
    ) -> Result<Self, Diagnostic> {
        let text = &source.text;
        let parse = |excerpt: Excerpt| lower::parse(&source, &excerpt, krate).map(Arc::new);
        let (skim, outline, signatures) = match skim::skim(text, watchlist) {
            Ok(skim) if skim.outline.is_empty() => (Some(skim), Arc::default(), OnceLock::new()),
            Ok(skim) => {
                let outline = parse(Excerpt::of(text, skim.outline.iter().cloned()))?;
                (Some(skim), outline, OnceLock::new())
            }
            Err(stop) => {
                diagnose(&source, &stop).map_or(Ok(()), Err)?;
                let whole = parse(Excerpt::of(text, Some(skim::after_shebang(text)..text.len())))?;
                (None, whole.clone(), OnceLock::from(Ok(whole)))
            }
        };
        Ok(Self { krate: id, source, skim, outline, signatures })
    }

    /// All the file's items, or `None` if they do not parse.
    pub(super) fn signatures(&self, krate: &Crate) -> Option<&Parsed> {
        let parse = || {
            let cuts = self.skim.as_ref().map_or(&[][..], |skim| &skim.cuts);
            lower::parse(&self.source, &Excerpt::without(&self.source.text, cuts), krate)
                .map(Arc::new)
        };
        self.signatures.get_or_init(parse).as_deref().ok()
    }

    /// The mistake that parsing found, if the file has been parsed.
    pub(super) fn error(&self) -> Option<&Diagnostic> {
        self.signatures.get()?.as_ref().err()
    }
}

fn diagnose(source: &Arc<Source>, stop: &Stop) -> Option<Diagnostic> {
    let one = |at: usize| source.span(at..at + 1);
    Some(match *stop {
        Stop::Unclosed(at) => {
            SYNTAX_ERROR.at(&one(at), format!("this `{}` is never closed", one(at).text()))
        }
        Stop::Unterminated(at, what) => {
            SYNTAX_ERROR.at(&one(at), format!("this {what} never ends"))
        }
        Stop::Mismatched { at, opener } => {
            let unused = SYNTAX_ERROR.at(&one(at), format!("unexpected `{}`", one(at).text()));
            match opener {
                Some(opener) => unused.related(&one(opener), "this is still open"),
                None => unused,
            }
        }
        Stop::TooDeep(at) => INPUT_TOO_LARGE
            .at(&one(at), "this is nested too deeply")
            .note(format!("the limit is {NESTING_LIMIT} open delimiters")),
        Stop::Unrecognized => return None,
    })
}
