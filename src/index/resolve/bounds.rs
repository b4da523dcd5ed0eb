//! Says whether a type visibly lacks a trait. In doubt it does not, and the compiler decides.

use std::collections::BTreeSet;

use super::{Definition, Resolver};
use crate::index::syntax::{Item, ItemKind, TypeKind};
use crate::index::ty::{ARC, BOX, OPTION, Ty, VEC};

/// The derives that are known to implement their own trait and no other.
const PLAIN_DERIVES: &[&str] = &[
    "Clone",
    "Copy",
    "Debug",
    "Default",
    "Deserialize",
    "Eq",
    "Error",
    "Event",
    "Hash",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Serialize",
];
/// How many types one question about threads may look into.
const LOOK_LIMIT: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bound {
    Clone,
    Default,
    Event,
    /// Any one of these traits, by their names.
    AnyOf(&'static [&'static str]),
    Serialize,
    Deserialize,
    SendSync,
    /// `Into<Box<dyn Error + Send + Sync>>`.
    Error,
}

impl Bound {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Clone => "Clone",
            Self::Default => "Default",
            Self::Event => "Event",
            Self::AnyOf(names) => names.first().copied().unwrap_or_default(),
            Self::Serialize => "Serialize",
            Self::Deserialize => "Deserialize",
            Self::SendSync => "Send + Sync",
            Self::Error => "Error",
        }
    }
}

impl<'a> Resolver<'a> {
    pub(crate) fn lacks(&self, ty: &Ty, bound: Bound) -> bool {
        match (bound, ty) {
            (Bound::SendSync, _) => self.is_tied_to_a_thread(ty, &mut BTreeSet::new()),
            (Bound::Error, Ty::Tuple(_)) => true,
            (Bound::Error, _) if ty.is(BOX) => self.lacks(ty, Bound::SendSync),
            (_, Ty::Named(..)) if ty.is(OPTION) || ty.is(VEC) => {
                ty.parts().iter().any(|part| self.lacks(part, bound))
            }
            (_, Ty::Named(path, _)) => {
                let definitions = self.definitions(path);
                let has_it = |it: &Definition<'_, 'a>| {
                    let derives = it.entry.item.attributes.named("derive").flat_map(|it| &it.paths);
                    derives.into_iter().any(|derive| derive.last() == bound.name())
                        || self.has_foreign_macro(it)
                };
                let may_have_it = definitions.is_empty()
                    || definitions.iter().any(has_it)
                    || self.may_implement(ty, &[bound.name()])
                    || matches!(bound, Bound::AnyOf(names) if self.may_implement(ty, names))
                    || (bound == Bound::Error && self.is_a_traits_argument(path));
                !may_have_it
            }
            _ => false,
        }
    }

    /// Whether a scanned type has an impl block for a trait of this name.
    pub(crate) fn implements(&self, ty: &Ty, name: &str) -> bool {
        let impls = ty
            .path()
            .filter(|path| path.krate.is_some())
            .map(|it| self.impls_of(it))
            .unwrap_or_default();
        let mut traits = impls.iter().flat_map(|(entry, block)| self.traits_of(entry, block));
        traits.any(|it| it.path().is_some_and(|path| path.name() == name))
    }

    /// Whether an impl block or a macro in the type's crate could give it one of `traits`.
    fn may_implement(&self, ty: &Ty, traits: &[&str]) -> bool {
        let Some((path, krate)) = ty.path().and_then(|path| Some((path, path.krate?))) else {
            return false;
        };
        let impls = self.impls_of(path);
        let mut implemented = impls.iter().flat_map(|(entry, block)| self.traits_of(entry, block));
        self.index.is_in_a_macro(krate, path.name())
            || implemented.any(|it| {
                it.path().is_none_or(|path| traits.contains(&path.name()) || path.name() == "Into")
            })
    }

    fn has_foreign_macro(&self, Definition { entry, .. }: &Definition<'_, 'a>) -> bool {
        entry.item.attributes.others.iter().any(|attribute| match attribute.path.last() {
            "derive" => {
                attribute.paths.iter().any(|derive| !PLAIN_DERIVES.contains(&derive.last()))
            }
            "deprecated" | "event" => false,
            _ => self.marker(entry.module, attribute).is_none(),
        })
    }

    fn is_tied_to_a_thread(&self, ty: &Ty, seen: &mut BTreeSet<Ty>) -> bool {
        if seen.len() >= LOOK_LIMIT || !seen.insert(ty.clone()) {
            return false;
        }
        match ty {
            Ty::Dyn(bounds) => {
                ["Send", "Sync"].iter().any(|wanted| !self.may_require(bounds, wanted, 0))
            }
            Ty::Named(path, _) if path.krate.is_some() => {
                self.definitions(path).into_iter().any(|definition| {
                    let TypeKind::Struct(_, fields) = &definition.def.kind else { return false };
                    let mut types = fields
                        .iter()
                        .flat_map(|field| self.resolve_part(definition, ty, &field.ty));
                    types.any(|field| self.is_tied_to_a_thread(&field, seen))
                        && !self.may_implement(ty, &["Send", "Sync"])
                })
            }
            _ if ["std::rc::Rc", "std::cell::Cell", "std::cell::RefCell"]
                .iter()
                .any(|it| ty.is(it)) =>
            {
                true
            }
            // Any other unscanned type may add a lock.
            Ty::Named(..) if ![ARC, BOX, OPTION, VEC].iter().any(|it| ty.is(it)) => false,
            Ty::Impl(_) => false,
            _ => ty.parts().iter().any(|part| self.is_tied_to_a_thread(part, seen)),
        }
    }

    /// Whether one of `bounds` is the marker trait `wanted`, or could have it as a supertrait.
    fn may_require(&self, bounds: &[Ty], wanted: &str, depth: usize) -> bool {
        bounds.iter().any(|bound| match bound.path() {
            Some(path) if path.krate.is_none() => {
                path.name() == wanted || path.segments[0] != "std"
            }
            Some(path) if depth < 8 => {
                let definitions = self.definitions(path);
                definitions.is_empty()
                    || definitions.into_iter().any(|definition| {
                        let TypeKind::Trait { supertraits, .. } = &definition.def.kind else {
                            return true;
                        };
                        let above = supertraits
                            .iter()
                            .flat_map(|it| self.resolve_part(definition, bound, it));
                        let by_macro = definition
                            .entry
                            .item
                            .attributes
                            .others
                            .iter()
                            .any(|it| it.path.last() != "async_trait");
                        by_macro || self.may_require(&above.collect::<Vec<_>>(), wanted, depth + 1)
                    })
            }
            _ => true,
        })
    }
}

/// Whether a type has a derive or an attribute that could make more items.
pub(super) fn has_unknown_macro(item: &Item) -> bool {
    let mut attributes = item.attributes.others.iter();
    matches!(item.kind, ItemKind::Type(_))
        && attributes.any(|it| {
            it.path.last() != "derive"
                || it.paths.iter().any(|path| !PLAIN_DERIVES.contains(&path.last()))
        })
}
