//! Finds the attributes that have no effect where they stand, and the arguments of `allow_lint`.

use std::collections::BTreeSet;

use super::convention::ROUTE_MARKERS;
use super::functions::roles::MARKERS;
use super::markers::Markers;
use super::model::{OwnerId, UnusedMarker};
use super::{Functions, Scan};
use crate::index::syntax::ItemKind;
use crate::index::{Entry, Position};
use crate::source::Name;
use crate::workspace::Reach;

/// The markers that say something about handlers, and nothing where there is none.
const DECLARATIONS: [&str; 3] = ["middleware", "read_only", "writes"];

pub(super) fn find<'a>(
    scan: Scan<'_, 'a>,
    functions: &Functions<'_, '_>,
    middleware: &BTreeSet<OwnerId>,
) -> (Vec<UnusedMarker>, Vec<Name>) {
    let meaningful: Vec<_> =
        MARKERS.iter().map(|(name, _)| *name).chain(ROUTE_MARKERS).chain(DECLARATIONS).collect();
    let owners = functions.owners.iter_enumerated();
    let in_use = owners.filter(|(id, owner)| middleware.contains(id) || !owner.handlers.is_empty());
    let hooks: BTreeSet<_> = in_use
        .flat_map(|(_, owner)| &owner.hooks)
        .map(|&hook| &functions.steps[hook].span)
        .collect();

    let mut unused = Vec::new();
    let mut lint_names = Vec::new();
    // Returns the entry's own markers, after those around it.
    let mut visit = |entry: &Entry<'a>, around: &Markers<'a>| {
        let own = Markers::on(scan.resolver, entry);
        let all = around.clone().and(&own);
        let is_hook = matches!(&entry.item.kind, ItemKind::Function(function) if hooks.contains(&function.name.span));
        for marker in &own.0 {
            let name = marker.name.as_str();
            let span = &marker.attribute.path.span;
            let is_used =
                functions.used_markers.contains(span) || (is_hook && !DECLARATIONS.contains(&name));
            if name == "allow_lint" {
                let lints = marker.attribute.paths.iter();
                lint_names.extend(
                    lints.map(|lint| Name { text: lint.last().into(), span: lint.span.clone() }),
                );
            } else if meaningful.contains(&name) && !is_used && all.when("skip").is_never() {
                let marker = Name { text: name.into(), span: span.clone() };
                unused.push(UnusedMarker { marker, allowed: all.allowed() });
            }
        }
        all
    };

    let index = scan.resolver.index;
    let names = meaningful.iter().chain(&["allow_lint"]);
    let modules = scan
        .discoverable(names.flat_map(|name| index.modules_mentioning(Position::Attribute, name)));
    for module in
        modules.into_iter().filter(|&module| index.crate_of(module).reach == Reach::Linked)
    {
        let around = Markers::around(scan.resolver, module);
        for entry in scan.resolver.entries(module) {
            let outer = visit(entry, &around);
            if let ItemKind::Impl(block) = &entry.item.kind {
                for child in entry.children(index, &block.items) {
                    visit(&child, &outer);
                }
            }
        }
    }
    (unused, lint_names)
}
