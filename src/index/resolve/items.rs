//! Finds what the names in a function's body stand for: functions, constants, and members of traits.

use super::{Definition, Entry, Namespace, Resolver};
use crate::index::syntax::{Impl, ItemKind, TypeDef, TypeKind};
use crate::index::ty::{Path, Ty, Written};
use crate::index::{ModuleId, Position, lower};

impl<'a> Resolver<'a> {
    /// Every item that `written` can mean in `module`.
    pub(crate) fn meanings(
        &self,
        module: ModuleId,
        written: &Written,
        namespace: Namespace,
    ) -> Vec<Path> {
        let meanings = self.path(module, written, namespace).unwrap_or_default();
        meanings.into_iter().map(|meaning| meaning.path).collect()
    }

    /// The functions or constants that are defined at `path`, one for each condition.
    pub(crate) fn values_at(&self, path: &Path) -> Vec<&Entry<'a>> {
        let modules = path.parent().map_or(&[][..], |parent| self.index.modules_at(&parent));
        let entries = modules.iter().flat_map(|&module| {
            let scope = self.scope(module);
            let named = scope.names.get(path.name()).into_iter().flatten();
            named.map(|&(entry, _)| &scope.entries[entry])
        });
        entries
            .filter(|entry| {
                matches!(entry.item.kind, ItemKind::Function(_) | ItemKind::Constant(_))
            })
            .collect()
    }

    /// The items of a trait, or the variants of an enum.
    pub(crate) fn members_of(
        &self,
        Definition { entry, def }: Definition<'_, 'a>,
    ) -> Vec<Entry<'a>> {
        let (TypeKind::Enum(members) | TypeKind::Trait { members, .. }) = &def.kind else {
            return Vec::new();
        };
        let parse = || lower::parse_members(members, self.index.crate_of(entry.module));
        entry.children(self.index, members.items.get_or_init(parse))
    }

    pub(crate) fn variant(
        &self,
        definition: Definition<'_, 'a>,
        name: &str,
    ) -> Option<&'a TypeDef> {
        self.members_of(definition).into_iter().find_map(|member| match &member.item.kind {
            ItemKind::Type(variant) if variant.name.text == name => Some(variant),
            _ => None,
        })
    }

    /// The impls of a trait, in all scanned crates.
    pub(crate) fn impls_of_trait(&self, path: &Path) -> Vec<(Entry<'a>, &'a Impl)> {
        let modules = self.index.modules_mentioning(Position::ImplHeader, path.name());
        let entries = modules.into_iter().flat_map(|module| self.entries(module));
        let impls = entries.filter_map(|entry| {
            let ItemKind::Impl(block) = &entry.item.kind else { return None };
            let traits = self.traits_of(entry, block);
            traits.iter().filter_map(Ty::path).any(|it| it == path).then(|| (entry.clone(), block))
        });
        impls.collect()
    }

    /// The scanned traits that have a function `name`.
    pub(crate) fn traits_declaring(&self, name: &str) -> Vec<Path> {
        let modules = self.index.modules_with_method(Position::TraitMethod, name);
        let traits = modules.flat_map(|module| self.entries(module)).filter_map(|entry| {
            let ItemKind::Type(def) = &entry.item.kind else { return None };
            let is_named = |member: &Entry<'_>| matches!(&member.item.kind, ItemKind::Function(it) if it.name.text == name);
            let has_it = matches!(def.kind, TypeKind::Trait { .. })
                && self.members_of(Definition { entry, def }).iter().any(is_named);
            has_it.then(|| self.index.modules[entry.module].path.child(&def.name.text))
        });
        traits.collect()
    }
}
