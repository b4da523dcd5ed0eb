//! Prints a diagnostic for people, as JSON, or as a GitHub annotation.

use annotate_snippets::{Annotation, AnnotationKind, Renderer, Snippet};

use super::{Diagnostic, Label, Level};

/// How much of a long line is shown around a span.
const MARGIN: usize = 400;

impl Diagnostic {
    pub(crate) fn render(&self, renderer: &Renderer) -> String {
        use annotate_snippets::Level as Style;

        let parts = &self.0;
        let style = match parts.level {
            Level::Error => Style::ERROR,
            Level::Warning => Style::WARNING,
            Level::Note => Style::NOTE,
        };
        let mut files: Vec<Vec<&Label>> = vec![vec![&parts.primary]];
        for label in &parts.related {
            match files.iter_mut().find(|file| file[0].span.source.name == label.span.source.name) {
                Some(file) => file.push(label),
                None => files.push(vec![label]),
            }
        }
        let group = style
            .primary_title(&parts.message)
            .id(parts.code.name)
            .elements(files.iter().map(|labels| self.snippet(labels)))
            .elements(parts.notes.iter().map(|note| Style::NOTE.message(note)))
            .elements(parts.help.iter().map(|help| Style::HELP.message(help)));
        renderer.render(&[group])
    }

    /// The lines from the first of `labels` to the last, which are all in one file.
    fn snippet<'a>(&self, labels: &[&'a Label]) -> Snippet<'a, Annotation<'a>> {
        let first = labels.iter().map(|label| &label.span).min().unwrap_or(&labels[0].span);
        let source = &first.source;
        let start = first.line_start();
        let last = labels.iter().map(|label| label.span.end).max().unwrap_or(start);
        let line_end = source.text[last..].find('\n').map_or(source.text.len(), |end| last + end);
        let end = source.text.floor_char_boundary(line_end.min(last + MARGIN));
        let annotations = labels.iter().map(|label| {
            let primary = std::ptr::eq(*label, &self.0.primary);
            let kind = if primary { AnnotationKind::Primary } else { AnnotationKind::Context };
            let text = Some(label.text.as_str()).filter(|text| !text.is_empty());
            kind.span(label.span.start - start..label.span.end - start).label(text)
        });
        let text = &source.text[start..end];
        let text = if end > last { text.strip_suffix('\r').unwrap_or(text) } else { text };
        Snippet::source(text).path(&source.name).line_start(first.line()).annotations(annotations)
    }
}

#[cfg(feature = "cli")]
impl Diagnostic {
    pub(crate) fn to_json(&self) -> String {
        #[derive(serde::Serialize)]
        struct Json<'a> {
            code: &'a str,
            level: &'a str,
            message: &'a str,
            file: &'a str,
            line: usize,
            column: usize,
            notes: Vec<String>,
            help: &'a [String],
        }
        let json = Json {
            code: self.code(),
            level: self.0.level.name(),
            message: self.message(),
            file: self.file(),
            line: self.line(),
            column: self.column(),
            notes: self.labels_and_notes(),
            help: &self.0.help,
        };
        serde_json::to_string(&json).unwrap_or_default()
    }

    /// A workflow command. `checkout_of` gives the folder that a file is named from.
    pub(crate) fn to_github(
        &self,
        checkout_of: fn(&std::path::Path) -> std::path::PathBuf,
    ) -> String {
        // Unescaped, a line end in a user's text would start a command of the user's choosing.
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");

        let notes = self.labels_and_notes().into_iter().map(|note| format!("\nnote: {note}"));
        let help = self.0.help.iter().map(|help| format!("\nhelp: {help}"));
        let body: String =
            std::iter::once(self.0.message.clone()).chain(notes).chain(help).collect();
        let path = &self.0.primary.span.source.path;
        let file = crate::source::relative(&checkout_of(path), path);
        let level = if self.is_note() { "notice" } else { self.0.level.name() };
        let line = self.line();
        let column = self.column();
        let file = property(&file);
        let title = property(self.code());
        let body = data(&body);
        format!("::{level} file={file},line={line},col={column},title={title}::{body}")
    }

    /// Formats without snippets lose nothing: labels become notes.
    fn labels_and_notes(&self) -> Vec<String> {
        let parts = &self.0;
        let primary = Some(parts.primary.text.clone()).filter(|text| !text.is_empty());
        let related = parts.related.iter().map(|label| format!("{}: {}", label.span, label.text));
        primary.into_iter().chain(related).chain(parts.notes.iter().cloned()).collect()
    }
}
