//! Finds the methods and constants of a type: its own, those of its traits, and those of every
//! scanned impl behind a trait object.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{Bindings, FunctionId, Program, is_effect, markers, name_of, unbound};
use crate::discover::markers::Markers;
use crate::effects::types::{core, unify};
use crate::index::body::Word;
use crate::index::syntax::{Impl, TypeKind};
use crate::index::ty::{Path, Ty};
use crate::index::{Definition, Entry, Position};

type Block<'a> = (Entry<'a>, &'a Impl);

/// What has been looked up of the scanned traits.
#[derive(Default)]
pub(super) struct Extensions<'a> {
    by_method: HashMap<Word, Rc<[Path]>>,
    impls: BTreeMap<Path, Rc<[Block<'a>]>>,
}

impl<'r, 'a> Program<'r, 'a> {
    /// What `ty::name` can be. There are several under `cfg`, or if several traits have one.
    pub(in crate::effects) fn members(&mut self, ty: &Ty, name: &Word) -> Vec<FunctionId> {
        let key = (ty.clone(), name.clone());
        if let Some(known) = self.members.get(&key) {
            return known.clone();
        }
        let mut found = self.own_members(ty, name);
        if found.is_empty() {
            found.extend(self.traits_in(ty).iter().find_map(|path| self.any_impl(path, name)));
        }
        if found.is_empty() {
            let is_scanned = ty.head().is_some_and(|path| path.krate.is_some());
            found = self.extension_members(ty, name, is_scanned);
        }
        self.members.insert(key, found.clone());
        found
    }

    /// The members that scanned traits give a type from elsewhere. Whether an `impl<T> .. for T`
    /// applies is not known, so it counts only if `has_blanket_impls`.
    pub(in crate::effects) fn extension_members(
        &mut self,
        ty: &Ty,
        name: &Word,
        has_blanket_impls: bool,
    ) -> Vec<FunctionId> {
        let declaring = || self.resolver.traits_declaring(name).into();
        let traits =
            self.extensions.by_method.entry(name.clone()).or_insert_with(declaring).clone();
        let mut found = Vec::new();
        for path in traits.iter() {
            for block in self.impls_of_trait(path).iter() {
                let (pattern, mut bindings) = self.self_type(block);
                let applies = match &pattern {
                    Ty::Const(_) => has_blanket_impls,
                    _ => core(&pattern).head().is_some_and(|head| Some(head) == ty.head()),
                };
                if applies && unify(&core(&pattern), ty, &mut bindings) {
                    found.extend(self.block_members(block, ty, &bindings, name));
                }
            }
        }
        found
    }

    /// The functions of a type that take no `self` and return one of it.
    pub(in crate::effects) fn constructors(&mut self, ty: &Ty) -> Vec<FunctionId> {
        let blocks = ty.path().map(|path| self.resolver.impls_of(path)).unwrap_or_default();
        let members = blocks
            .iter()
            .flat_map(|(entry, block)| entry.children(self.resolver.index, &block.items));
        let names: BTreeSet<Word> =
            members.filter_map(|member| Some(name_of(&member)?.text.as_str().into())).collect();
        let mut found: Vec<_> = names.iter().flat_map(|name| self.members(ty, name)).collect();
        found.retain(|&id| {
            let function = self.function(id);
            !function.takes_self()
                && self.output_of(&function).walk().any(|part| part.path() == ty.path())
        });
        found
    }

    /// Whether some scanned type has a method of this name, which a call on an unknown type could mean.
    pub(in crate::effects) fn may_be_scanned(&self, method: &str) -> bool {
        let places = [Position::Method, Position::TraitMethod];
        places
            .into_iter()
            .any(|place| self.resolver.index.modules_with_method(place, method).next().is_some())
    }

    /// Those of the type's inherent blocks, or else of its impls of traits.
    fn own_members(&mut self, ty: &Ty, name: &Word) -> Vec<FunctionId> {
        let Some(path) = ty.head().filter(|path| path.krate.is_some()) else { return Vec::new() };
        let blocks = self.resolver.impls_of(path);
        let mut found = Vec::new();
        for in_trait in [false, true] {
            for block in blocks.iter().filter(|(_, block)| block.of_trait.is_some() == in_trait) {
                let (pattern, mut bindings) = self.self_type(block);
                if unify(&pattern, ty, &mut bindings) {
                    found.extend(self.block_members(block, ty, &bindings, name));
                }
            }
            if !found.is_empty() {
                break;
            }
        }
        found
    }

    /// The members of one impl block, or else the default of its trait.
    fn block_members(
        &mut self,
        (entry, block): &Block<'a>,
        ty: &Ty,
        bindings: &Bindings,
        name: &str,
    ) -> Vec<FunctionId> {
        let resolver = self.resolver;
        let of_trait = resolver.traits_of(entry, block).pop();
        let of_trait = of_trait.as_ref().and_then(Ty::path);
        let declared = of_trait.and_then(|path| self.declaration(path, name));
        let mut members = entry.children(resolver.index, &block.items);
        members.retain(|member| name_of(member).is_some_and(|own| own.text == name));
        if members.is_empty() {
            members.extend(declared.iter().map(|(_, member)| member.clone()));
        }
        let Some(owner) = ty.head().or(of_trait).filter(|_| !members.is_empty()) else {
            return Vec::new();
        };

        // `Clone` and `Debug` do not act on anything.
        let is_standard = of_trait.is_some_and(|path| path.segments[0] == "std");
        let types =
            resolver.definitions(owner).into_iter().filter(|_| !is_standard).map(|it| it.entry);
        let around =
            types.chain([entry]).chain(declared.iter().map(|(definition, _)| definition.entry));
        let around =
            around.fold(Markers::default(), |all, entry| all.and(&Markers::on(resolver, entry)));
        let is_declared_effect =
            declared.iter().any(|(_, member)| is_effect(&Markers::on(resolver, member)));
        let define = |member: &Entry<'a>| {
            let mut function = self.define(member, owner, Some(ty.clone()), bindings.clone())?;
            function.is_effect |=
                is_declared_effect || (is_effect(&around) && function.takes_self());
            function.allowed.extend(around.allowed());
            Some(self.intern(function))
        };
        members.iter().filter_map(define).collect()
    }

    /// A trait's function, which stands for those of all its impls.
    fn any_impl(&mut self, path: &Path, name: &str) -> Option<FunctionId> {
        let (definition, member) = self.declaration(path, name)?;
        let mut impls = Vec::new();
        for block in self.impls_of_trait(path).iter() {
            let bindings = unbound(&block.1.generics);
            let ty = match core(&self.resolve_at(&block.0, None, &bindings, &block.1.self_ty)) {
                // `impl<T: Trait> Trait for Arc<T>` only passes the call on.
                Ty::Infer if !matches!(self.self_type(block).0, Ty::Const(_)) => continue,
                ty => ty,
            };
            impls.extend(self.block_members(block, &ty, &bindings, name));
        }
        let ty = Ty::Dyn(vec![Ty::Named(path.clone(), Vec::new())]);
        let mut function =
            self.define(&member, path, Some(ty), unbound(&definition.def.generics))?;
        function.is_effect |=
            function.takes_self() && is_effect(&Markers::on(self.resolver, definition.entry));
        function.impls = Some(impls);
        Some(self.intern(function))
    }

    /// The traits that `ty` is or must have, with their supertraits.
    fn traits_in(&self, ty: &Ty) -> Vec<Path> {
        let mut pending = match ty {
            Ty::Dyn(bounds) | Ty::Impl(bounds) => bounds.clone(),
            _ => vec![ty.clone()],
        };
        let mut found = Vec::new();
        let mut seen = BTreeSet::new();
        while let Some(bound) = pending.pop() {
            let Some(path) = bound.path().filter(|path| seen.insert(Path::clone(path))) else {
                continue;
            };
            for definition in self.resolver.definitions(path) {
                let TypeKind::Trait { supertraits, .. } = &definition.def.kind else { continue };
                found.push(path.clone());
                pending.extend(
                    supertraits
                        .iter()
                        .flat_map(|it| self.resolver.resolve_part(definition, &bound, it)),
                );
            }
        }
        found
    }

    fn declaration(&self, path: &Path, name: &str) -> Option<(Definition<'r, 'a>, Entry<'a>)> {
        self.resolver.definitions(path).into_iter().find_map(|definition| {
            let mut members = self.resolver.members_of(definition).into_iter();
            Some((
                definition,
                members.find(|member| name_of(member).is_some_and(|own| own.text == name))?,
            ))
        })
    }

    fn impls_of_trait(&mut self, path: &Path) -> Rc<[Block<'a>]> {
        let find = || self.resolver.impls_of_trait(path).into();
        self.extensions.impls.entry(path.clone()).or_insert_with(find).clone()
    }

    /// The type of an impl block as a pattern for [`unify`], and its parameters.
    fn self_type(&self, (entry, block): &Block<'a>) -> (Ty, Bindings) {
        let bindings = unbound(&block.generics);
        (self.resolve_at(entry, None, &markers(&bindings), &block.self_ty), bindings)
    }
}
