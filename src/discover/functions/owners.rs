//! Finds the owners, and lists the functions of each.

use std::collections::BTreeSet;

use super::Functions;
use super::roles::parts;
use crate::discover::convention::{
    HANDLER_MARKERS, HOOKS, ROUTE_MARKERS, is_owner_module, is_owner_type, stem,
};
use crate::discover::markers::Markers;
use crate::discover::model::{Owner, OwnerId, Phase};
use crate::index::syntax::{Function, Impl, ItemKind, TypeKind};
use crate::index::ty::{Path, Ty};
use crate::index::{Context, Entry, Position, WATCHED_TYPE};

/// A function of an owner.
pub(super) struct Member<'a> {
    pub(super) entry: Entry<'a>,
    pub(super) function: &'a Function,
    /// The impl block that it stands in, and the type which that is for.
    pub(super) block: Option<(&'a Impl, Ty)>,
    pub(super) own: Markers<'a>,
    /// Its own markers, after those of its modules, its type and its impl block.
    pub(super) markers: Markers<'a>,
}

impl<'a> Functions<'_, 'a> {
    pub(super) fn find_owners(&mut self) {
        let index = self.scan.resolver.index;
        let named =
            self.scan.discoverable(index.modules_mentioning(Position::TypeName, WATCHED_TYPE));
        let marked = HANDLER_MARKERS
            .iter()
            .chain(&ROUTE_MARKERS)
            .flat_map(|it| index.modules_mentioning(Position::Attribute, it));
        let marked = self.scan.discoverable(marked);
        let modules = self.scan.discoverable(index.modules.keys().filter(|&id| {
            let module = &index.modules[id];
            module.parent.is_some() && is_owner_module(module.path.name())
        }));
        index.prefetch(&named.iter().chain(&marked).chain(&modules).copied().collect());

        let mut paths: BTreeSet<_> =
            modules.iter().map(|&it| index.modules[it].path.clone()).collect();
        for entry in named.iter().flat_map(|&module| self.scan.resolver.entries(module)) {
            paths.extend(self.named_owners(entry));
        }
        for entry in marked.iter().flat_map(|&module| self.scan.resolver.entries(module)) {
            paths.extend(self.marked_owners(entry));
        }
        paths.extend(self.sagas.iter().filter_map(|saga| saga.ty.path()).cloned());
        for path in paths {
            self.add_owner(path, true);
        }
    }

    fn named_owners(&mut self, entry: &Entry<'a>) -> Vec<Path> {
        match &entry.item.kind {
            ItemKind::Type(it)
                if is_owner_type(&it.name.text)
                    && matches!(it.kind, TypeKind::Struct(..) | TypeKind::Enum(_)) =>
            {
                vec![self.scan.resolver.index.modules[entry.module].path.child(&it.name.text)]
            }
            // A macro may have made the type, so that only its impl block is to be seen.
            ItemKind::Impl(block)
                if block.of_trait.is_none()
                    && block.self_ty.path().is_some_and(|path| is_owner_type(path.last())) =>
            {
                let (owners, aliased): (Vec<_>, Vec<_>) = self
                    .types_of(entry, block)
                    .into_iter()
                    .partition(|it| is_owner_type(it.name()));
                if owners.is_empty()
                    && self.marked_owners(entry).is_empty()
                    && !self.scan.config.marked_only
                {
                    self.skip_block(entry, block, aliased.first());
                }
                owners
            }
            _ => Vec::new(),
        }
    }

    fn marked_owners(&mut self, entry: &Entry<'a>) -> Vec<Path> {
        let resolver = self.scan.resolver;
        let is_marked = |entry: &Entry<'a>| {
            let markers = Markers::on(resolver, entry);
            markers.makes_handler() && !markers.when("skip").is_always()
        };
        match &entry.item.kind {
            ItemKind::Function(_) if is_marked(entry) => {
                vec![resolver.index.modules[entry.module].path.clone()]
            }
            ItemKind::Impl(block)
                if entry.children(resolver.index, &block.items).iter().any(is_marked) =>
            {
                self.types_of(entry, block)
            }
            _ => Vec::new(),
        }
    }

    /// The scanned types that an impl block is for. There are several if `cfg` decides.
    fn types_of(&self, entry: &Entry<'a>, block: &Impl) -> Vec<Path> {
        let types =
            self.scan.resolver.resolve_all(&block.self_ty, Context::new(entry.module, &entry.cfg));
        types.iter().filter_map(Ty::path).filter(|path| path.krate.is_some()).cloned().collect()
    }

    /// Reads a type or a module once. Mere middleware has hooks and no handlers.
    pub(in crate::discover) fn add_owner(&mut self, path: Path, has_handlers: bool) -> OwnerId {
        if let Some(&known) = self.owner_ids.get(&path) {
            return known;
        }
        let id = self.owners.next_key();
        self.owner_ids.insert(path.clone(), id);
        let is_module = !self.scan.resolver.index.modules_at(&path).is_empty();
        let members = if is_module { self.module_members(&path) } else { self.type_members(&path) };
        self.push_owner(path, is_module);
        // A saga and a piece of middleware have been named as such, so their names keep counting.
        let needs_marks =
            self.scan.config.marked_only && has_handlers && self.owners[id].saga.is_none();
        let has_marked = members.iter().any(|member| member.own.makes_handler());
        for member in &members {
            let mut roles = parts(member, has_handlers, self.owners[id].saga.is_some());
            if needs_marks {
                let unmarked = roles.extract_if(.., |role| !role.is_marked).count() > 0;
                if roles.is_empty() {
                    if unmarked {
                        self.refuse_unmarked(id, member, has_marked);
                    }
                    continue;
                }
            }
            self.add_member(id, member, roles);
        }

        let steps = &self.steps;
        self.owners[id].hooks.sort_by_key(|&hook| {
            let step = &steps[hook];
            let name = steps[hook].path.name();
            let by_name =
                |known: &&str| *known == stem(name) && Phase::of_hook(known) == Some(step.phase);
            (step.phase, HOOKS.iter().position(by_name).unwrap_or(HOOKS.len()))
        });
        id
    }

    pub(super) fn push_owner(&mut self, path: Path, is_module: bool) -> OwnerId {
        self.owners.push_and_get_key(Owner {
            saga: self.sagas.position(|saga| saga.ty.path() == Some(&path)),
            path,
            is_module,
            handlers: Vec::new(),
            hooks: Vec::new(),
            helpers: Vec::new(),
        })
    }

    fn module_members(&mut self, path: &Path) -> Vec<Member<'a>> {
        let resolver = self.scan.resolver;
        let mut members = Vec::new();
        for module in self.scan.discoverable(resolver.index.modules_at(path).iter().copied()) {
            let around = Markers::around(resolver, module);
            for entry in resolver.entries(module) {
                members.extend(self.member(path, entry.clone(), None, &around));
            }
        }
        members
    }

    pub(super) fn type_members(&mut self, path: &Path) -> Vec<Member<'a>> {
        let resolver = self.scan.resolver;
        let definitions = resolver.definitions(path);
        if !definitions.is_empty()
            && definitions.iter().all(|definition| self.scan.is_excluded(definition.entry.module))
        {
            return Vec::new();
        }
        let mut blocks = resolver.impls_of(path);
        blocks.retain(|(entry, _)| !self.scan.is_excluded(entry.module));
        // Middleware wraps an owner, whichever of its impl blocks names it.
        let inherent = blocks.iter().filter(|(_, block)| block.of_trait.is_none());
        let shared = inherent.flat_map(|(entry, _)| Markers::on(resolver, entry).0);
        let shared = Markers(shared.filter(|marker| marker.name == "middleware").collect());

        let mut members = Vec::new();
        for (entry, block) in blocks {
            let mut around = Markers::around(resolver, entry.module);
            for definition in
                definitions.iter().filter(|definition| definition.entry.cfg.overlaps(&entry.cfg))
            {
                around = Markers::around(resolver, definition.entry.module).and(&around);
                around = around.and(&Markers::on(resolver, definition.entry));
            }
            let around = around.and(&shared).and(&Markers::on(resolver, &entry));
            let types =
                resolver.resolve_all(&block.self_ty, Context::new(entry.module, &entry.cfg));
            let Some(ty) = types.into_iter().find(|ty| ty.path() == Some(path)) else { continue };
            for child in entry.children(resolver.index, &block.items) {
                members.extend(self.member(path, child, Some((block, ty.clone())), &around));
            }
        }
        members
    }

    fn member(
        &mut self,
        owner: &Path,
        entry: Entry<'a>,
        block: Option<(&'a Impl, Ty)>,
        around: &Markers<'a>,
    ) -> Option<Member<'a>> {
        let markers = |own: &Markers<'a>| around.clone().and(own);
        match &entry.item.kind {
            ItemKind::Function(function) => {
                let own = Markers::on(self.scan.resolver, &entry);
                Some(Member { markers: markers(&own), entry, function, block, own })
            }
            ItemKind::MacroCall(call)
                if block.as_ref().is_none_or(|(block, _)| block.of_trait.is_none()) =>
            {
                self.skip_macro(
                    &entry,
                    call,
                    Some(owner),
                    &markers(&Markers::on(self.scan.resolver, &entry)),
                );
                None
            }
            ItemKind::Use(imports)
                if is_owner_module(owner.name()) && !self.scan.config.marked_only =>
            {
                self.skip_imports(
                    &entry,
                    imports,
                    owner,
                    &markers(&Markers::on(self.scan.resolver, &entry)),
                );
                None
            }
            _ => None,
        }
    }
}
