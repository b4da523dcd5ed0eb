//! Finds the impl blocks of a type, wherever in its crate they stand.

use std::collections::{BTreeSet, HashMap};

use super::{Context, Entry, Resolver};
use crate::index::syntax::{Impl, ItemKind};
use crate::index::ty::{Path, Ty};
use crate::index::{ModuleId, Position};

/// The impl blocks of the modules that have been read, by the paths that their headers name.
#[derive(Default)]
pub(super) struct Impls<'a> {
    read: BTreeSet<ModuleId>,
    by_self_type: HashMap<Path, Vec<(Entry<'a>, &'a Impl)>>,
    /// The types that stand among a trait's arguments, as in `impl From<Failure> for ..`.
    in_traits: BTreeSet<Path>,
}

impl<'a> Resolver<'a> {
    /// The inherent blocks and the trait impls of `path`, in the order of their places.
    pub(crate) fn impls_of(&self, path: &Path) -> Vec<(Entry<'a>, &'a Impl)> {
        self.read_impls(path);
        let mut found = self.impls.borrow().by_self_type.get(path).cloned().unwrap_or_default();
        found.sort_by(|(_, a), (_, b)| a.span.cmp(&b.span));
        found
    }

    pub(super) fn is_a_traits_argument(&self, path: &Path) -> bool {
        self.read_impls(path);
        self.impls.borrow().in_traits.contains(path)
    }

    /// The paths that the trait of an impl block can be.
    pub(crate) fn traits_of(&self, entry: &Entry<'a>, block: &Impl) -> Vec<Ty> {
        let context = Context::new(entry.module, &entry.cfg);
        block.of_trait.iter().flat_map(|name| self.resolve_all(name, context)).collect()
    }

    fn read_impls(&self, path: &Path) {
        for module in self.index.modules_mentioning(Position::ImplHeader, path.name()) {
            if Some(self.index.modules[module].krate) != path.krate
                || !self.impls.borrow_mut().read.insert(module)
            {
                continue;
            }
            for entry in self.entries(module) {
                let ItemKind::Impl(block) = &entry.item.kind else { continue };
                let types = self.resolve_all(&block.self_ty, Context::new(module, &entry.cfg));
                let traits = self.traits_of(entry, block);
                let mut impls = self.impls.borrow_mut();
                for path in types.iter().filter_map(Ty::head).collect::<BTreeSet<_>>() {
                    impls
                        .by_self_type
                        .entry(path.clone())
                        .or_default()
                        .push((entry.clone(), block));
                }
                impls
                    .in_traits
                    .extend(traits.iter().flat_map(Ty::parts).filter_map(Ty::path).cloned());
            }
        }
    }
}
