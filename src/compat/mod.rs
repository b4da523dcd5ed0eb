//! Compares all that an app stores or sends with what an earlier version did, in both directions.

pub(crate) mod codes;
mod fit;
mod names;
mod problem;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use self::codes::{ACCEPTED_CHANGE, BREAKING_CHANGE, NOT_CHECKED, ONE_WAY_CHANGE};
use self::fit::{Comparison, Place};
use self::problem::{Finding, Problem};
use crate::config::Config;
use crate::diagnostic::{Diagnostic, list, tidy};
use crate::source::{Name, Source, Span};
use crate::stored::{Item, Kind, Stored};

/// How many other places with the same change a diagnostic names.
const NAMED: usize = 8;

pub(crate) struct Earlier {
    /// The revision or the folder, as the user has named it.
    pub(crate) name: String,
    /// What stands ahead of its files' names.
    pub(crate) prefix: String,
    pub(crate) stored: Stored,
}

struct Versions<'v> {
    config: &'v Config,
    current: &'v Stored,
    earlier: &'v Stored,
    /// The earlier one's name, for a sentence.
    title: String,
    prefix: &'v str,
    /// The earlier one's files under their prefixed names.
    sources: RefCell<HashMap<String, Arc<Source>>>,
}

/// A diagnostic, with the name by which the config can accept it.
struct Change {
    name: String,
    /// Set if other stored types can lead to the same one.
    problem: Option<Problem>,
    diagnostic: Diagnostic,
}

impl Change {
    fn new(name: &str, diagnostic: Diagnostic) -> Self {
        Self { name: name.to_owned(), problem: None, diagnostic }
    }

    fn is_accepted_by(&self, entry: &Name) -> bool {
        !self.diagnostic.is_note() && is_below(&self.name, &entry.text)
    }
}

/// Whether a path into the JSON is `start`, or goes on from it.
fn is_below(path: &str, start: &str) -> bool {
    path.strip_prefix(start)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '(']))
}

pub(crate) fn check(config: &Config, current: &Stored, all_earlier: &[Earlier]) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    let mut used = BTreeSet::new();
    for Earlier { name, prefix, stored } in all_earlier {
        let title = format!("`{name}`");
        let versions = Versions {
            config,
            current,
            earlier: stored,
            title,
            prefix,
            sources: RefCell::default(),
        };
        let mut changes = Vec::new();
        let pairs = versions.match_names(&mut changes);
        versions.compare_json(&pairs, &mut changes);
        changes.retain(|change| {
            let Some(entry) = config.accepted.iter().find(|entry| change.is_accepted_by(entry))
            else {
                return true;
            };
            used.insert(&entry.text);
            diagnostics.push(
                ACCEPTED_CHANGE
                    .at(&entry.span, format!("accepted: {}", change.diagnostic.message())),
            );
            false
        });
        diagnostics.extend(merged(changes));
    }
    let unused = config.accepted.iter().filter(|entry| !used.contains(&entry.text));
    diagnostics.extend(
        unused.map(|entry| ACCEPTED_CHANGE.at(&entry.span, format!("`{entry}` matches no change"))),
    );
    tidy(&mut diagnostics);
    diagnostics
}

impl<'v> Versions<'v> {
    fn compare_json(&self, pairs: &[(&Item, &Item)], changes: &mut Vec<Change>) {
        let mut forward = comparison(self.earlier, self.current);
        let mut backward = comparison(self.current, self.earlier);
        for &(old, new) in pairs {
            let own =
                self.config.accepted.iter().filter_map(|it| it.text.strip_prefix(&old.name.text));
            let accepted: Vec<_> = own.map(String::from).collect();
            let breaking = findings(&mut forward, old, new, &accepted);
            let paths: BTreeSet<_> =
                breaking.iter().filter(|it| !it.problem.is_note()).map(|it| &it.path).collect();
            let spans: BTreeSet<_> = breaking
                .iter()
                .filter(|it| matches!(it.problem, Problem::Renamed { .. }))
                .map(|it| (&it.reader_span, &it.writer_span))
                .collect();
            let one_way = findings(&mut backward, new, old, &accepted).into_iter().filter(|it| {
                let is_reported =
                    paths.contains(&it.path) || spans.contains(&(&it.writer_span, &it.reader_span));
                !is_reported && !it.problem.is_by_design()
            });
            // What only the earlier version hides has drawn its note on the way forward.
            let one_way = one_way.filter(|it| {
                !it.problem.is_note() || !breaking.iter().any(|other| other.path == it.path)
            });
            changes.extend(one_way.map(|finding| self.change(old, new, &finding, false)));
            changes.extend(breaking.iter().map(|finding| self.change(old, new, finding, true)));
        }
    }

    fn change(&self, old: &Item, new: &Item, finding: &Finding, is_forward: bool) -> Change {
        let Finding { path, writer_span, reader_span, problem } = finding;
        let name = format!("{}{path}", old.name);
        let (earlier, this) = (self.title.as_str(), "this version");
        let (code, span, earlier_span, message, fix) = if is_forward {
            (
                &BREAKING_CHANGE,
                reader_span,
                writer_span,
                problem.message(earlier, this),
                problem.fix(),
            )
        } else {
            (
                &ONE_WAY_CHANGE,
                writer_span,
                reader_span,
                problem.message(this, earlier),
                problem.rollback_fix(),
            )
        };
        let message = format!("`{name}` {message}");
        let mut diagnostic = if problem.is_note() {
            NOT_CHECKED.at(span, message).help(problem.fix())
        } else {
            code.at(span, message)
                .related(&self.in_earlier(earlier_span), format!("as it is in {earlier}"))
                .note(format!(
                    "`{}` is the stored name of the {} `{:#}`",
                    old.name,
                    old.kind.name(),
                    new.ty
                ))
                .help(fix)
        };
        if old.kind == Kind::Document && diagnostic.is_error() {
            diagnostic = diagnostic.help("or give the projection a new `name`, so that it is built anew, and retire this one");
        }
        Change { name, problem: Some(problem.clone()), diagnostic }
    }

    /// The same span, in a file whose name says which version it is of.
    fn in_earlier(&self, span: &Span) -> Span {
        let Source { path, name, text } = &*span.source;
        let renamed = || Source {
            path: path.clone(),
            name: format!("{}{name}", self.prefix),
            text: text.clone(),
        };
        let mut sources = self.sources.borrow_mut();
        sources.entry(name.clone()).or_insert_with(|| renamed().into()).span(span.start..span.end)
    }
}

fn comparison<'g>(writer: &'g Stored, reader: &'g Stored) -> Comparison<'g> {
    let own = writer.items.iter().filter_map(|item| {
        let json = item.json?;
        Some((json.read, Place::root(json.written, [&item.name.span; 2], item.cfg.clone())))
    });
    Comparison::new(&writer.graph, &reader.graph, own)
}

fn findings(
    comparison: &mut Comparison<'_>,
    writer: &Item,
    reader: &Item,
    accepted: &[String],
) -> Vec<Finding> {
    let Some((from, to)) = writer.json.zip(reader.json) else { return Vec::new() };
    let place = Place::root(
        from.written,
        [&writer.name.span, &reader.name.span],
        writer.cfg.and(&reader.cfg),
    );
    comparison.findings(to.read, &place, accepted.to_vec())
}

/// One diagnostic for each change in the source, however many stored types lead to it.
fn merged(changes: Vec<Change>) -> impl Iterator<Item = Diagnostic> {
    let mut groups = BTreeMap::<_, (Diagnostic, Vec<String>)>::new();
    for Change { name, problem, diagnostic } in changes {
        let span = diagnostic.spans().next().cloned();
        // Several fields or variants that are gone share the span of their type.
        let last_step = name
            .rsplit(['.', '('])
            .next()
            .filter(|_| problem.as_ref().is_none_or(|it| !it.is_note()));
        let key = (span, diagnostic.code().to_owned(), problem, last_step.map(str::to_owned));
        let (_, names) = groups.entry(key).or_insert((diagnostic, Vec::new()));
        names.push(name);
    }
    groups.into_values().map(|(mut diagnostic, mut names)| {
        let first = names[0].clone();
        names.retain(|name| *name != first);
        names.dedup();
        if !names.is_empty() {
            let more = if names.len() > NAMED {
                format!(", and {} more", names.len() - NAMED)
            } else {
                String::new()
            };
            diagnostic = diagnostic
                .note(format!("the same goes for {}{more}", list(names.iter().take(NAMED), "and")));
        }
        if diagnostic.is_note() {
            return diagnostic;
        }
        diagnostic
            .help(format!("if this is deliberate, add {first:?} to `accept` under `[compat]`"))
    })
}
