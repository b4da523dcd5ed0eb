//! The one model of a diagnostic. Its renderers are in [`render`].

pub(crate) mod errors;
mod render;
mod wording;

use std::fmt;

pub(crate) use self::wording::{closest, list};
use crate::source::Span;

/// One kind of diagnostic, with what `wolverine explain` says about it.
#[derive(Debug)]
pub(crate) struct Code {
    pub(crate) name: &'static str,
    pub(crate) level: Level,
    /// Markdown. The first paragraph stands alone as a summary.
    pub(crate) explanation: &'static str,
}

impl Code {
    pub(crate) const fn warning(name: &'static str, explanation: &'static str) -> Self {
        Self { name, level: Level::Warning, explanation }
    }

    pub(crate) fn at(&'static self, span: &Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(Parts {
            code: self,
            level: self.level,
            message: message.into(),
            primary: Label { span: span.clone(), text: String::new() },
            related: Vec::new(),
            notes: Vec::new(),
            help: Vec::new(),
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Error,
    Warning,
    /// Only `compat` has these.
    Note,
}

#[cfg(feature = "cli")]
impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// An error or a warning about the source or the config. It displays as rustc's do.
#[derive(Clone)]
#[must_use]
pub struct Diagnostic(Box<Parts>);

#[derive(Clone)]
struct Parts {
    code: &'static Code,
    level: Level,
    message: String,
    primary: Label,
    related: Vec<Label>,
    notes: Vec<String>,
    help: Vec<String>,
}

#[derive(Clone)]
struct Label {
    span: Span,
    text: String,
}

impl Diagnostic {
    /// The code, such as `unrouted-message`.
    pub fn code(&self) -> &str {
        self.0.code.name
    }

    /// Whether this is an error, and not a warning.
    pub fn is_error(&self) -> bool {
        self.0.level == Level::Error
    }

    pub(crate) fn is_note(&self) -> bool {
        self.0.level == Level::Note
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file, relative to the config's folder, with forward slashes.
    pub fn file(&self) -> &str {
        &self.0.primary.span.source.name
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.0.primary.span.line()
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        self.0.primary.span.column()
    }

    /// The places that it points at, the primary one first.
    pub(crate) fn spans(&self) -> impl Iterator<Item = &Span> {
        std::iter::once(&self.0.primary).chain(&self.0.related).map(|label| &label.span)
    }

    pub(crate) fn suggestions(&self) -> &[String] {
        &self.0.help
    }

    pub(crate) fn suggests(&self, text: &str) -> bool {
        self.0.help.iter().any(|help| help.contains(text))
    }

    pub(crate) fn label(mut self, text: impl Into<String>) -> Self {
        self.0.primary.text = text.into();
        self
    }

    pub(crate) fn related(mut self, span: &Span, text: impl Into<String>) -> Self {
        self.0.related.push(Label { span: span.clone(), text: text.into() });
        self
    }

    pub(crate) fn note(mut self, text: impl Into<String>) -> Self {
        self.0.notes.push(text.into());
        self
    }

    pub(crate) fn help(mut self, text: impl Into<String>) -> Self {
        self.0.help.push(text.into());
        self
    }

    /// Suggests the closest of `known`, or else lists them if they are few.
    pub(crate) fn suggest<S: AsRef<str>>(self, typed: &str, known: &[S]) -> Self {
        match closest(typed, known) {
            Some(close) => self.help(format!("did you mean `{close}`?")),
            None if (1..=12).contains(&known.len()) => {
                self.help(format!("expected {}", list(known.iter().map(S::as_ref), "or")))
            }
            None => self,
        }
    }

    pub(crate) fn at_level(mut self, level: Level) -> Self {
        self.0.level = level;
        self
    }
}

/// Puts diagnostics in the order of their places, and drops repeats, which arise when several
/// chains or profiles share one mistake.
pub(crate) fn tidy(diagnostics: &mut Vec<Diagnostic>) {
    fn key(Diagnostic(parts): &Diagnostic) -> (&Span, &str, &str, Option<&Span>) {
        (
            &parts.primary.span,
            parts.code.name,
            &parts.message,
            parts.related.first().map(|it| &it.span),
        )
    }
    diagnostics.sort_by(|a, b| key(a).cmp(&key(b)));
    diagnostics.dedup_by(|a, b| key(a) == key(b));
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(&annotate_snippets::Renderer::plain()))
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
