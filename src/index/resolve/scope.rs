//! The names that one module declares.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::lookup::GlobIndex;
use crate::cfg::Cfg;
use crate::index::syntax::{Import, Item, ItemKind, MacroCall, Visibility};
use crate::index::ty::Path;
use crate::index::{Index, ModuleId, ModuleStatus};
use crate::source::Span;

/// An item, out of whatever wrapped it.
#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub(crate) item: &'a Item,
    pub(crate) module: ModuleId,
    /// When it is compiled, the conditions around it included.
    pub(crate) cfg: Cfg,
    /// The macro in whose input it stands, which may or may not emit it.
    pub(crate) in_macro: Option<&'a Span>,
}

impl<'a> Entry<'a> {
    /// The entries of `items`, which stand directly inside this one.
    pub(crate) fn children(&self, index: &'a Index<'a>, items: &'a [Item]) -> Vec<Self> {
        let mut entries = Vec::new();
        flatten(index, self.module, items, &self.cfg, self.in_macro, &mut entries);
        entries
    }
}

fn flatten<'a>(
    index: &'a Index<'a>,
    module: ModuleId,
    items: &'a [Item],
    outer: &Cfg,
    in_macro: Option<&'a Span>,
    into: &mut Vec<Entry<'a>>,
) {
    for item in items {
        let cfg = outer.and(&item.attributes.cfg);
        if !item.attributes.cfg.is_always() && !cfg.can_hold() {
            continue;
        }
        match &item.kind {
            ItemKind::Branch(items) => flatten(index, module, items, &cfg, in_macro, into),
            ItemKind::MacroCall(call) => {
                match index.wrapper_condition(index.modules[module].krate, &call.name.text) {
                    Some(added) if !cfg.overlaps(&added) => {}
                    Some(added) => {
                        flatten(index, module, &call.items, &cfg.and(&added), in_macro, into)
                    }
                    None => {
                        flatten(index, module, &call.items, &cfg, Some(&call.name.span), into);
                        into.push(Entry { item, module, cfg, in_macro });
                    }
                }
            }
            _ => into.push(Entry { item, module, cfg, in_macro }),
        }
    }
}

pub(super) struct Scope<'a> {
    pub(super) entries: Vec<Entry<'a>>,
    /// Indexes into `entries`, each with the import if the entry is a `use`.
    pub(super) names: HashMap<&'a str, Vec<(usize, Option<&'a Import>)>>,
    pub(super) globs: Vec<(usize, &'a Import)>,
    pub(super) calls: Vec<&'a MacroCall>,
    pub(super) glob_index: OnceCell<GlobIndex<'a>>,
    pub(super) indexing: Cell<bool>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(index: &'a Index<'a>, id: ModuleId) -> Self {
        let module = &index.modules[id];
        let in_macro =
            if let ModuleStatus::InMacro(span) = &module.status { Some(span) } else { None };
        let mut entries = Vec::new();
        for part in &module.parts {
            let items = index.parsed(part.file).and_then(|parsed| parsed.bodies.get(&part.body));
            flatten(index, id, items.map_or(&[], Vec::as_slice), &part.cfg, in_macro, &mut entries);
        }

        let (mut names, mut globs, mut calls) =
            (HashMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for (position, entry) in entries.iter().enumerate() {
            let mut declare =
                |name: &'a str, import| names.entry(name).or_default().push((position, import));
            match &entry.item.kind {
                ItemKind::Type(definition) => declare(&definition.name.text, None),
                ItemKind::Function(function) => declare(&function.name.text, None),
                ItemKind::Constant(constant) => declare(&constant.name.text, None),
                ItemKind::ExternCrate { name, .. }
                | ItemKind::Module { name: crate::source::Name { text: name, .. }, .. } => {
                    declare(name, None);
                }
                ItemKind::MacroCall(call) if call.name.text != "include_generated" => {
                    calls.push(call)
                }
                ItemKind::Use(imports) => {
                    for import in imports {
                        match &import.name {
                            Some(name) => declare(name, Some(import)),
                            None => globs.push((position, import)),
                        }
                    }
                }
                _ => {}
            }
        }
        Self {
            entries,
            names,
            globs,
            calls,
            glob_index: OnceCell::new(),
            indexing: Cell::new(false),
        }
    }
}

impl Visibility {
    /// Whether what `home` declares so can be seen from `viewer`. `None` is outside every crate.
    pub(crate) fn admits(&self, home: &Path, viewer: Option<&Path>) -> bool {
        let (segments, viewer) = match (self, viewer) {
            (Self::Public, _) => return true,
            (_, None) => return false,
            (Self::Private, Some(viewer)) => return viewer.is_within(home),
            (Self::In(segments), Some(viewer)) => (segments, viewer),
        };
        let root = Path::root(&home.segments[0], home.krate);
        let relative = matches!(segments.first().map(String::as_str), Some("self" | "super"));
        let start = if relative { home.clone() } else { root.clone() };
        viewer.is_within(&segments.iter().fold(start, |at, segment| match segment.as_str() {
            "crate" | "self" => at,
            "super" => at.parent().unwrap_or_else(|| root.clone()),
            name => at.child(name),
        }))
    }
}
