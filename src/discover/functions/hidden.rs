//! Notes what looks meant for the generator and that discovery cannot take up, so that nothing is
//! passed over in silence.

use super::Functions;
use crate::discover::markers::Markers;
use crate::discover::model::{Skip, Skipped};

use crate::discover::convention::{is_handler, is_hook};
use crate::index::syntax::{Impl, Import, ItemKind, MacroCall, Visibility};
use crate::index::ty::Path;
use crate::index::{Entry, Position, WATCHED_TYPE};
use crate::source::Span;

impl<'a> Functions<'_, 'a> {
    pub(super) fn find_hidden_handlers(&mut self) {
        let (resolver, index) = (self.scan.resolver, self.scan.resolver.index);
        let macros = index
            .all_macros()
            .filter(|rules| rules.clues.has_handler_name() || rules.clues.has_marker());
        let names =
            macros.map(|rules| rules.name.as_str()).chain(["handler", "fallback", "Batcher"]);
        let mut modules = index.modules_mentioning(Position::TypeName, WATCHED_TYPE);
        modules.extend(names.flat_map(|name| index.modules_mentioning(Position::Macro, name)));
        for entry in
            self.scan.discoverable(modules).into_iter().flat_map(|module| resolver.entries(module))
        {
            if let ItemKind::MacroCall(call) = &entry.item.kind {
                let markers =
                    Markers::around(resolver, entry.module).and(&Markers::on(resolver, entry));
                self.skip_macro(entry, call, None, &markers);
            }
        }
        for (module, span, is_marked) in index.local_functions() {
            let path = index.modules[module].path.child(span.text());
            let why = "it is declared inside a function, where no path leads";
            if !self.scan.is_excluded(module) && (is_marked || !self.scan.config.marked_only) {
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
        let module = &self.scan.resolver.index.modules[entry.module];
        let definitions = self.scan.resolver.index.macros_named(module.krate, &call.name.text);
        // Input that reads as items has been looked at, function by function.
        let unread = Some(&call.clues).filter(|_| call.items.is_empty());
        let clues: Vec<_> = definitions.iter().map(|rules| &rules.clues).chain(unread).collect();
        let has_owner = owner.is_some()
            || call.clues.has_owner_name()
            || clues.iter().any(|it| it.has_owner_name());
        let names_count = has_owner && !self.scan.config.marked_only;
        if clues
            .iter()
            .any(|it| it.has_marker() || ((it.has_handler_name() || it.has_hook()) && names_count))
        {
            let path = owner.unwrap_or(&module.path).child(&format!("{}!", call.name));
            let why = "the generator does not expand macros, and this one seems to make a step or a `Batcher`";
            self.skip(path, &call.name.span, why.into(), "write it outside the macro", markers);
        }
    }

    /// Notes the handlers in `impl FooHandler`, where that names no owner. `ty` is what it does name.
    pub(super) fn skip_block(&mut self, entry: &Entry<'a>, block: &'a Impl, ty: Option<&Path>) {
        let around = Markers::around(self.scan.resolver, entry.module)
            .and(&Markers::on(self.scan.resolver, entry));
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
        let written = self.scan.resolver.index.modules[entry.module]
            .path
            .child(block.self_ty.path().map_or("", |it| it.last()));
        for child in entry.children(self.scan.resolver.index, &block.items) {
            if let ItemKind::Function(function) = &child.item.kind
                && is_handler(&function.name.text)
            {
                let markers = around.clone().and(&Markers::on(self.scan.resolver, &child));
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
        let is_known = || self.skipped.iter().any(|it| it.span == *span);
        if markers.when("skip").is_never() && !is_known() {
            let span = span.clone();
            let help = Some(help.to_owned());
            let allowed = markers.allowed();
            self.skipped.push(Skipped {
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
}
