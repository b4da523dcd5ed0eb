//! Finds doc comments, which the signatures of a file leave out.

use std::collections::HashMap;
use std::path::PathBuf;

use super::lexer::{Kind, Lexer};
use super::{Stop, after_shebang};
use crate::source::Span;

/// The doc comments of each file that has been asked about, by where their items' names start.
#[derive(Default)]
pub(crate) struct Docs(HashMap<PathBuf, HashMap<usize, String>>);

impl Docs {
    /// Takes the name of a type, a field, a variant or a function.
    pub(crate) fn of(&mut self, name: &Span) -> Option<String> {
        let source = &name.source;
        let read = || by_name(&source.text).unwrap_or_default();
        self.0.entry(source.path.clone()).or_insert_with(read).get(&name.start).cloned()
    }
}

fn by_name(text: &str) -> Result<HashMap<usize, String>, Stop> {
    let mut lexer = Lexer::new(text, after_shebang(text));
    let mut found = HashMap::new();
    let mut follows_lead = false;
    loop {
        let token = lexer.next()?;
        let is_lead = token.kind == Kind::Punct(b'#')
            || matches!(token.keyword(), "pub" | "async" | "const" | "fn" | "struct" | "enum");
        match token.kind {
            Kind::End => return Ok(found),
            // An attribute, or the rest of `pub(crate)`.
            Kind::Open(_) if follows_lead => lexer.skip_group()?,
            _ if is_lead => {}
            _ => {
                let comments = lexer.docs.drain(..).map(|range| &text[range]);
                let docs = comments.flat_map(lines).collect::<Vec<_>>().join("\n");
                if token.is_name() && !docs.trim().is_empty() {
                    found.insert(token.start, docs.trim().to_owned());
                }
            }
        }
        follows_lead = is_lead;
    }
}

/// The lines of a comment without their marks, if it documents what follows it.
fn lines(comment: &str) -> Vec<&str> {
    let block = comment.strip_prefix("/**").and_then(|rest| rest.strip_suffix("*/"));
    let lines = match (comment.strip_prefix("///"), block) {
        (Some(line), _) if !line.starts_with('/') => vec![line],
        (_, Some(block)) if !block.starts_with('*') => {
            block.lines().map(|line| line.trim_start().trim_start_matches('*')).collect()
        }
        _ => Vec::new(),
    };
    lines.into_iter().map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end()).collect()
}
