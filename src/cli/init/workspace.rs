//! Finds the workspace around a package, and lists a package in it.

use std::path::Path;

use toml_edit::{Array, Item, value};

use super::document::Document;
use crate::Error;
use crate::source::relative;
use crate::workspace::MANIFEST;

/// The root manifest of the workspace above `folder`, as cargo would find it.
pub(super) fn root_above(folder: &Path) -> Result<Option<Document>, Error> {
    for parent in folder.ancestors().skip(1).filter(|it| it.join(MANIFEST).is_file()) {
        let manifest = Document::read(&parent.join(MANIFEST))?;
        let is_excluded = paths(&manifest, "exclude").any(|it| folder.starts_with(parent.join(it)));
        if manifest.get(&["workspace"]).is_some() && !is_excluded {
            return Ok(Some(manifest));
        }
    }
    Ok(None)
}

/// Adds `folder` to the members, unless a pattern covers it.
pub(super) fn add_member(root: &mut Document, folder: &Path) -> Result<(), Error> {
    let member = relative(root.path.parent().unwrap_or(&root.path), folder);
    let literal_separator =
        glob::MatchOptions { require_literal_separator: true, ..Default::default() };
    let covers = |pattern: &str| {
        let pattern = glob::Pattern::new(pattern.trim_start_matches("./").trim_end_matches('/'));
        pattern.is_ok_and(|pattern| pattern.matches_with(&member, literal_separator))
    };
    if paths(root, "members").any(covers) {
        return Ok(());
    }
    let members = root.table(&["workspace"])?.entry("members").or_insert(value(Array::new()));
    if let Some(members) = members.as_array_mut() {
        // A list with one member a line stays so.
        let last = members.iter().last().and_then(|last| last.decor().prefix()?.as_str());
        let indent = last.and_then(|prefix| Some(prefix[prefix.rfind('\n')?..].to_owned()));
        members.push(&member);
        // A comment after the last member stays on that member's line.
        let trailing = members.trailing().as_str().unwrap_or_default().to_owned();
        let (comment, rest) = trailing.split_at(trailing.rfind('\n').unwrap_or(0));
        if let Some((indent, added)) = indent.zip(members.iter_mut().last()) {
            added.decor_mut().set_prefix(format!("{}{indent}", comment.trim_end()));
            members.set_trailing(rest);
        }
    }
    Ok(())
}

fn paths<'d>(manifest: &'d Document, key: &str) -> impl Iterator<Item = &'d str> + use<'d> {
    let list = manifest.get(&["workspace", key]).and_then(Item::as_array);
    list.into_iter().flatten().filter_map(|path| path.as_str())
}
