//! Makes identifiers. Keywords are escaped here and nowhere else.

use heck::{ToSnakeCase, ToUpperCamelCase};
use proc_macro2::{Ident, Span};

/// Every word that some edition reserves.
const KEYWORDS: &[&str] = &[
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let",
    "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return",
    "static", "struct", "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use",
    "virtual", "where", "while", "yield",
];

/// The keywords that have no raw form.
const PATH_KEYWORDS: &[&str] = &["_", "crate", "self", "Self", "super"];

/// The identifier for `name`, raw if it is a keyword.
pub(crate) fn ident(name: &str) -> Ident {
    if KEYWORDS.contains(&name) {
        Ident::new_raw(name, Span::call_site())
    } else {
        Ident::new(name, Span::call_site())
    }
}

pub(crate) fn is_keyword(name: &str) -> bool {
    KEYWORDS.contains(&name) || PATH_KEYWORDS.contains(&name)
}

/// Whether [`ident`] can make an item's or a field's name of `name`.
pub(crate) fn is_valid(name: &str) -> bool {
    let mut chars = name.chars();
    chars.next().is_some_and(|first| first == '_' || unicode_ident::is_xid_start(first))
        && chars.all(unicode_ident::is_xid_continue)
        && !PATH_KEYWORDS.contains(&name)
}

/// `text` in snake_case, changed as little as it takes to be a valid name.
pub(crate) fn snake(text: &str) -> String {
    let mut name = text.to_snake_case();
    name.retain(unicode_ident::is_xid_continue);
    let candidates = [format!("{name}_"), format!("_{name}")];
    std::iter::once(name)
        .chain(candidates)
        .find(|it| is_valid(it))
        .unwrap_or_else(|| "unnamed".into())
}

/// A name from the config in UpperCamelCase.
pub(crate) fn upper_camel(text: &str) -> String {
    let name = text.to_upper_camel_case();
    if is_valid(&name) { name } else { name + "_" }
}

/// `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is free.
pub(crate) fn unique(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{}_{number}", wanted.trim_end_matches('_')));
    std::iter::once(wanted.to_owned()).chain(numbered).find(|it| !is_taken(it)).unwrap_or_default()
}
