//! Notes what looks meant for the generator and that discovery cannot take up, so that nothing is
//! passed over in silence.

use std::collections::BTreeSet;

use super::Discovery;
use super::markers::Markers;
use super::model::{Skip, Skipped, Stray};
use super::roles::MARKERS;
use crate::index::convention::{ROUTE_MARKERS, is_handler, is_hook};
use crate::index::syntax::{Impl, Import, ItemKind, MacroCall, Visibility};
use crate::index::ty::Path;
use crate::index::{ANY_OWNER, Entry, Place};
use crate::source::{Name, Span};
use crate::workspace::Reach;

/// The markers that say something about handlers, and nothing where there is none.
const DECLARATIONS: [&str; 3] = ["middleware", "read_only", "writes"];

impl<'a> Discovery<'_, 'a> {
    pub(super) fn find_hidden_handlers(&mut self) {
        let (resolver, index) = (self.resolver, self.resolver.index);
        let names = index.macros_with_handlers().chain(["handler", "fallback", "Batcher"]);
        let mut modules = index.modules_mentioning(Place::TypeName, ANY_OWNER);
        modules.extend(names.flat_map(|name| index.modules_mentioning(Place::Macro, name)));
        for entry in
            self.discoverable(modules).into_iter().flat_map(|module| resolver.entries(module))
        {
            if let ItemKind::MacroCall(call) = &entry.item.kind {
                let markers =
                    Markers::around(resolver, entry.module).and(&Markers::on(resolver, entry));
                self.skip_macro(entry, call, None, &markers);
            }
        }
        for (module, span, is_marked) in index.buried_handlers() {
            let path = index.modules[module].path.child(span.text());
            let why = "it is declared inside a function, where no path leads";
            if !self.is_excluded(module) && (is_marked || !self.config.marked_only) {
                self.skip(
                    path,
                    &span,
                    why.into(),
                    "move it to a module",
                    &Markers::around(resolver, module),
                );
            }
        }
    }

    /// Notes a call of a macro that seems to make a handler. `owner` is the one that it stands in.
    pub(super) fn skip_macro(
        &mut self,
        entry: &Entry<'a>,
        call: &MacroCall,
        owner: Option<&Path>,
        markers: &Markers<'a>,
    ) {
        let module = &self.resolver.index.modules[entry.module];
        let definitions = self.resolver.index.macros_named(module.krate, &call.name.text);
        // Input that reads as items has been looked at, function by function.
        let unread = Some(&call.clues).filter(|_| call.items.is_empty());
        let clues: Vec<_> = definitions.iter().map(|rules| &rules.clues).chain(unread).collect();
        let has_owner = owner.is_some()
            || call.clues.has_owner_name
            || clues.iter().any(|it| it.has_owner_name);
        let names_count = has_owner && !self.config.marked_only;
        if clues
            .iter()
            .any(|it| it.has_marker || ((it.has_handler_name || it.has_hook) && names_count))
        {
            let path = owner.unwrap_or(&module.path).child(&format!("{}!", call.name));
            let why = "the generator does not expand macros, and this one seems to make a step or a `Batcher`";
            self.skip(path, &call.name.span, why.into(), "write it outside the macro", markers);
        }
    }

    /// Notes the handlers in `impl FooHandler`, where that names no owner. `ty` is what it does name.
    pub(super) fn skip_block(&mut self, entry: &Entry<'a>, block: &'a Impl, ty: Option<&Path>) {
        let around =
            Markers::around(self.resolver, entry.module).and(&Markers::on(self.resolver, entry));
        let (why, help) = match ty {
            Some(ty) => (
                format!("its type's own name is `{ty:#}`, which does not end in `Handler`"),
                "rename the type, or mark the function `#[wolverine::handler]`",
            ),
            None => (
                "the generator cannot tell where its type is defined".into(),
                "define the type outside a macro, or write its path from `self` or `crate`",
            ),
        };
        let written = self.resolver.index.modules[entry.module]
            .path
            .child(block.self_ty.path().map_or("", |it| it.last()));
        for child in entry.children(self.resolver.index, &block.items) {
            if let ItemKind::Function(function) = &child.item.kind
                && is_handler(&function.name.text)
            {
                let markers = around.clone().and(&Markers::on(self.resolver, &child));
                self.skip(
                    ty.unwrap_or(&written).child(&function.name.text),
                    &function.name.span,
                    why.clone(),
                    help,
                    &markers,
                );
            }
        }
    }

    /// Notes the handlers and hooks that an owner only re-exports.
    pub(super) fn skip_imports(
        &mut self,
        entry: &Entry<'a>,
        imports: &[Import],
        owner: &Path,
        markers: &Markers<'a>,
    ) {
        let named =
            imports.iter().filter_map(|import| Some((import.name.as_deref()?, &import.path.span)));
        for (name, span) in named.filter(|(name, _)| is_handler(name) || is_hook(name)) {
            if !matches!(entry.item.visibility, Visibility::Private) {
                let why = "it is only re-exported here".into();
                self.skip(
                    owner.child(name),
                    span,
                    why,
                    "define a function here that calls it",
                    markers,
                );
            }
        }
    }

    fn skip(&mut self, path: Path, span: &Span, why: String, help: &str, markers: &Markers<'a>) {
        let is_known = || self.model.skipped.iter().any(|it| it.span == *span);
        if markers.when("skip").is_never() && !is_known() {
            let (span, help, allowed) = (span.clone(), Some(help.to_owned()), markers.allowed());
            self.model.skipped.push(Skipped {
                kind: Skip::Handler,
                path,
                span,
                takes: Vec::new(),
                why,
                help,
                allowed,
            });
        }
    }

    /// Goes through all markers, once every owner has taken those that concern it.
    pub(super) fn find_strays(&mut self) {
        let (resolver, index) = (self.resolver, self.resolver.index);
        let meaningful: Vec<_> = MARKERS
            .iter()
            .map(|(name, _)| *name)
            .chain(ROUTE_MARKERS)
            .chain(DECLARATIONS)
            .collect();
        let in_use =
            self.model.owners.iter().filter(|it| it.is_middleware || !it.handlers.is_empty());
        let hooks: BTreeSet<_> =
            in_use.flat_map(|it| &it.hooks).map(|&it| self.model.steps[it].span.clone()).collect();
        let names = meaningful.iter().chain(&["allow_lint"]);
        let modules = self
            .discoverable(names.flat_map(|name| index.modules_mentioning(Place::Attribute, name)));
        for module in modules.into_iter().filter(|&it| index.crate_of(it).reach == Reach::Linked) {
            let around = Markers::around(resolver, module);
            for entry in resolver.entries(module) {
                let own = Markers::on(resolver, entry);
                let outer = around.clone().and(&own);
                self.note_strays(entry, &own, &outer, &meaningful, &hooks);
                let ItemKind::Impl(block) = &entry.item.kind else { continue };
                for child in entry.children(index, &block.items) {
                    let own = Markers::on(resolver, &child);
                    self.note_strays(&child, &own, &outer.clone().and(&own), &meaningful, &hooks);
                }
            }
        }
    }

    /// `hooks` are the places of the hooks that have an owner to run with.
    fn note_strays(
        &mut self,
        entry: &Entry<'a>,
        own: &Markers<'a>,
        all: &Markers<'a>,
        meaningful: &[&str],
        hooks: &BTreeSet<Span>,
    ) {
        let is_hook =
            matches!(&entry.item.kind, ItemKind::Function(it) if hooks.contains(&it.name.span));
        for marker in &own.0 {
            let (text, span) = (marker.name.clone(), marker.attribute.path.span.clone());
            let is_used = self.used_markers.contains(&span)
                || (is_hook && !DECLARATIONS.contains(&text.as_str()));
            if text == "allow_lint" {
                let names = marker.attribute.paths.iter();
                self.model
                    .lint_names
                    .extend(names.map(|it| Name { text: it.last().into(), span: it.span.clone() }));
            } else if meaningful.contains(&text.as_str()) && !is_used && all.when("skip").is_never()
            {
                self.model
                    .strays
                    .push(Stray { marker: Name { text, span }, allowed: all.allowed() });
            }
        }
    }
}
