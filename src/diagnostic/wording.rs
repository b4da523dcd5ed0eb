//! Lists and suggestions, worded alike in all diagnostics.

use std::fmt::Display;

/// "`a`, `b` or `c`".
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| format!("`{item}`")).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) }
}

/// The one of `known` that `typed` is most likely a slip for.
pub(crate) fn closest<'a, S: AsRef<str>>(typed: &str, known: &'a [S]) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let typed = fold(typed);
    let distances = known.iter().map(S::as_ref).filter_map(|name| {
        let folded = fold(name);
        let tolerance = (folded.len() / 3).max(1);
        if folded.len().abs_diff(typed.len()) > tolerance {
            return None;
        }
        Some((strsim::osa_distance(&typed, &folded), name)).filter(|(far, _)| *far <= tolerance)
    });
    distances.min().map(|(_, name)| name)
}
