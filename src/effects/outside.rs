//! The table of the calls that act outside the database: `templates/effects.toml`, and the config's.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::index::body::Word;
use crate::index::ty::Path;
use crate::workspace::{APP, Workspace};

const BUILT_IN: &str = include_str!("../../templates/effects.toml");
const REQUEST: &str = "sends a request";
/// The effect whose arguments run outside the chain.
pub(super) const TASK: &str = "starts a task";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    by_method: Vec<String>,
    known_crates: BTreeSet<String>,
    closed_crates: BTreeSet<String>,
    calls: BTreeMap<String, Vec<String>>,
}

pub(super) struct Effect {
    segments: Vec<String>,
    /// Finishes the sentence "this ..".
    pub(super) does: Word,
    /// Whether its first argument is an HTTP method, which decides if it is an effect.
    pub(super) is_by_method: bool,
}

pub(super) struct Outside {
    /// By the last segment of their paths.
    effects: HashMap<String, Vec<Effect>>,
    known_crates: BTreeSet<String>,
    closed_crates: BTreeSet<String>,
}

impl Outside {
    /// The errors are for the config's paths that start with no crate's name.
    pub(super) fn new(config: &Config, workspace: &Workspace) -> (Self, Vec<Diagnostic>) {
        let file: File = toml::from_str(BUILT_IN).unwrap_or_default();
        let mut outside = Self {
            effects: HashMap::new(),
            known_crates: file.known_crates,
            closed_crates: file.closed_crates,
        };
        for (does, paths) in &file.calls {
            paths.iter().for_each(|path| outside.add(path, does, false));
        }
        file.by_method.iter().for_each(|path| outside.add(path, REQUEST, true));

        let mut errors = Vec::new();
        for (path, does) in &config.effects {
            let (first, rest) = path.text.split_once("::").unwrap_or((&path.text, ""));
            match crate_named(workspace, first) {
                Some(krate) => outside.add(&format!("{krate}::{rest}"), does, false),
                None => {
                    let known: Vec<_> = workspace.crates[APP]
                        .dependencies
                        .iter()
                        .map(|dependency| &dependency.name)
                        .collect();
                    let error =
                        INVALID_CONFIG.at(&path.span, format!("the app has no crate `{first}`"));
                    errors.push(error.suggest(first, &known));
                }
            }
        }
        (outside, errors)
    }

    fn add(&mut self, path: &str, does: &str, is_by_method: bool) {
        let segments: Vec<_> = path.split("::").map(str::to_owned).collect();
        self.known_crates.extend(segments.first().cloned());
        let last = segments.last().cloned().unwrap_or_default();
        self.effects.entry(last).or_default().push(Effect {
            segments,
            does: does.into(),
            is_by_method,
        });
    }

    /// The entry that says most of a call of `path`.
    pub(super) fn effect(&self, path: &Path) -> Option<&Effect> {
        let matching = self.effects.get(path.name())?.iter().filter(|effect| {
            let mut rest = path.segments.iter();
            effect.segments[0] == path.segments[0]
                && effect.segments.iter().all(|segment| rest.any(|own| own == segment))
        });
        matching.max_by_key(|effect| effect.segments.len())
    }

    /// Whether the table is taken to have all that a crate does outside the process.
    pub(super) fn knows(&self, path: &Path) -> bool {
        self.known_crates.contains(&path.segments[0])
    }

    /// Whether what comes out of `path` has none of the app's methods.
    pub(super) fn is_closed(&self, path: &Path) -> bool {
        self.closed_crates.contains(&path.segments[0])
    }
}

/// The name that the paths of a crate's items start with.
fn crate_named<'w>(workspace: &'w Workspace, name: &str) -> Option<&'w str> {
    let crates = &workspace.crates;
    let mut dependencies = crates.iter().flat_map(|krate| &krate.dependencies);
    match name {
        "std" => Some("std"),
        "crate" => Some(&crates[APP].name),
        _ if name == crates[APP].name => Some(&crates[APP].name),
        _ => {
            let found = dependencies.find(|it| it.name == name || it.package == name)?;
            Some(found.scanned.map_or(&found.package, |id| &crates[id].name))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_table_is_valid() {
        let file: super::File = toml::from_str(super::BUILT_IN).unwrap();
        assert!(file.calls.contains_key(super::TASK) && file.calls.contains_key(super::REQUEST));
    }
}
