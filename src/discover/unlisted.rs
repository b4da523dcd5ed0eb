//! Searches the dependencies that are not scanned for what their authors meant the glue to have.

use super::markers::Markers;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::UNLISTED_DEPENDENCY;
use crate::discover::convention::{is_handler, is_owner_module, is_owner_type};
use crate::index::syntax::{Attribute, ItemKind};
use crate::index::{Entry, ModuleId, ModuleStatus, Resolver};
use crate::source::Span;

/// The attributes that change nothing when they are ignored.
const HARMLESS: [&str; 2] = ["allow_lint", "skip"];

/// A place in a dependency, and what would become of it.
type Evidence = (Span, &'static str);

pub(crate) fn unlisted_dependencies(config: &Config, resolver: &Resolver<'_>) -> Vec<Diagnostic> {
    let index = resolver.index;
    let search = Search { resolver, by_name: !config.marked_only };
    let errors = index.workspace.unlisted.iter().filter_map(|(krate, position)| {
        let mut modules = index.modules.keys().filter(|&id| {
            let module = &index.modules[id];
            module.krate == *krate && matches!(module.status, ModuleStatus::Unlisted)
        });
        let (span, what) = modules.find_map(|module| search.module(module))?;
        let name = &index.workspace.crates[*krate].package;
        let error = UNLISTED_DEPENDENCY
            .at(position, format!("`{name}` is written for wolverine, and is not scanned"))
            .related(&span, what)
            .help(format!("to wire it in, add `include = [\"{name}\"]` under `[discovery]`"))
            .help(format!("to leave it out on purpose, add `exclude = [\"{name}\"]` there"));
        Some(error)
    });
    errors.collect()
}

struct Search<'r, 'a> {
    resolver: &'r Resolver<'a>,
    /// Whether the naming convention is on.
    by_name: bool,
}

impl<'a> Search<'_, 'a> {
    fn module(&self, id: ModuleId) -> Option<Evidence> {
        let index = self.resolver.index;
        let module = &index.modules[id];
        if Markers::around(self.resolver, id).when("skip").is_always() {
            return None;
        }
        if index.unread.contains(&id) {
            let span = module.span.clone().or_else(|| index.start_of(id))?;
            return Some((span, "this cannot be read, and could hide a handler"));
        }
        let is_owner = module.parent.is_some() && is_owner_module(module.path.name());
        self.resolver.entries(id).iter().find_map(|entry| self.item(entry, is_owner))
    }

    fn item(&self, entry: &Entry<'a>, in_owner: bool) -> Option<Evidence> {
        const IGNORED: &str = "this would be ignored";
        let markers = Markers::on(self.resolver, entry);
        if markers.when("skip").is_always() {
            return None;
        }
        if let Some(marker) = markers.0.iter().find(|it| !HARMLESS.contains(&it.name.as_str())) {
            return Some((marker.attribute.path.span.clone(), IGNORED));
        }
        match &entry.item.kind {
            ItemKind::Function(function) => {
                let takes_message =
                    function.parameters.iter().any(|parameter| !parameter.is_receiver);
                (self.by_name && in_owner && takes_message && is_handler(&function.name.text))
                    .then(|| (function.name.span.clone(), "this handler would never be called"))
            }
            ItemKind::Impl(block) if block.of_trait.is_some() => {
                let traits = self.resolver.traits_of(entry, block);
                let is_batcher = traits.iter().any(|it| it.is("wolverine::Batcher"));
                is_batcher.then(|| (block.span.clone(), "this `Batcher` would be ignored"))
            }
            ItemKind::Impl(block) => {
                let is_owner = block.self_ty.path().is_some_and(|path| is_owner_type(path.last()));
                let members = entry.children(self.resolver.index, &block.items);
                members.iter().find_map(|member| self.item(member, is_owner))
            }
            ItemKind::Type(_) => entry.item.attributes.named("derive").find_map(|derive| {
                let event = derive.paths.iter().find(|path| {
                    let alone = Attribute { path: (*path).clone(), ..derive.clone() };
                    self.resolver.marker(entry.module, &alone).is_some()
                });
                Some((event?.span.clone(), "this event could be neither appended nor read"))
            }),
            ItemKind::MacroCall(call) => {
                let krate = self.resolver.index.modules[entry.module].krate;
                let definitions = self.resolver.index.macros_named(krate, &call.name.text);
                let clues: Vec<_> =
                    definitions.iter().map(|rules| &rules.clues).chain([&call.clues]).collect();
                let names_count =
                    self.by_name && (in_owner || clues.iter().any(|it| it.has_owner_name()));
                let makes_step = clues
                    .iter()
                    .any(|it| it.has_marker() || (names_count && it.has_handler_name()));
                makes_step.then(|| (call.name.span.clone(), IGNORED))
            }
            _ => None,
        }
    }
}
