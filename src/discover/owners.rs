//! Finds the owners, and lists the functions of each.

use std::collections::BTreeSet;

use super::Discovery;
use super::markers::Markers;
use super::model::{Owner, OwnerId, Phase};
use super::roles::parts;
use crate::index::convention::{
    HANDLER_MARKERS, HOOKS, ROUTE_MARKERS, is_owner_module, is_owner_type, stem,
};
use crate::index::syntax::{Function, Impl, ItemKind, TypeKind};
use crate::index::ty::{Path, Ty};
use crate::index::{ANY_OWNER, Context, Entry, ModuleId, Place, Standing};

/// A function of an owner.
pub(super) struct Member<'a> {
    pub(super) entry: Entry<'a>,
    pub(super) function: &'a Function,
    /// The impl block that it stands in, and the type which that is for.
    pub(super) block: Option<(&'a Impl, Ty)>,
    pub(super) own: Markers<'a>,
    /// Its own markers, behind those of its modules, its type and its impl block.
    pub(super) markers: Markers<'a>,
}

impl<'a> Discovery<'_, 'a> {
    pub(super) fn find_owners(&mut self) {
        let index = self.resolver.index;
        let named = self.discoverable(index.modules_mentioning(Place::TypeName, ANY_OWNER));
        let marked = HANDLER_MARKERS
            .iter()
            .chain(&ROUTE_MARKERS)
            .flat_map(|it| index.modules_mentioning(Place::Attribute, it));
        let marked = self.discoverable(marked);
        let modules = self.discoverable((0..index.modules.len()).filter(|&id| {
            let module = &index.modules[id];
            module.parent.is_some() && is_owner_module(module.path.name())
        }));
        index.prefetch(&named.iter().chain(&marked).chain(&modules).copied().collect());

        let mut paths: BTreeSet<_> =
            modules.iter().map(|&it| index.modules[it].path.clone()).collect();
        for entry in named.iter().flat_map(|&module| self.resolver.entries(module)) {
            paths.extend(self.named_owners(entry));
        }
        for entry in marked.iter().flat_map(|&module| self.resolver.entries(module)) {
            paths.extend(self.marked_owners(entry));
        }
        paths.extend(self.model.sagas.iter().filter_map(|saga| saga.ty.path()).cloned());
        for path in paths {
            self.add_owner(path, true);
        }
    }

    /// Those of `modules` that the config does not exclude.
    pub(super) fn discoverable(
        &self,
        modules: impl IntoIterator<Item = ModuleId>,
    ) -> BTreeSet<ModuleId> {
        modules.into_iter().filter(|&module| !self.is_excluded(module)).collect()
    }

    pub(super) fn is_excluded(&self, module: ModuleId) -> bool {
        matches!(
            self.resolver.index.modules[module].standing,
            Standing::Excluded | Standing::Unlisted
        )
    }

    fn named_owners(&mut self, entry: &Entry<'a>) -> Vec<Path> {
        match &entry.item.kind {
            ItemKind::Type(it)
                if is_owner_type(&it.name.text)
                    && matches!(it.kind, TypeKind::Struct(_) | TypeKind::Enum(_)) =>
            {
                vec![self.resolver.index.modules[entry.module].path.child(&it.name.text)]
            }
            // A macro may have made the type, so that only its impl block is to be seen.
            ItemKind::Impl(block)
                if block.of_trait.is_none()
                    && block.self_ty.path().is_some_and(|it| is_owner_type(it.last())) =>
            {
                let (owners, aliased): (Vec<_>, Vec<_>) = self
                    .types_of(entry, block)
                    .into_iter()
                    .partition(|it| is_owner_type(it.name()));
                if owners.is_empty()
                    && self.marked_owners(entry).is_empty()
                    && !self.config.marked_only
                {
                    self.skip_block(entry, block, aliased.first());
                }
                owners
            }
            _ => Vec::new(),
        }
    }

    fn marked_owners(&mut self, entry: &Entry<'a>) -> Vec<Path> {
        let resolver = self.resolver;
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
            self.resolver.resolve_all(&block.self_ty, Context::new(entry.module, &entry.cfg));
        types.iter().filter_map(Ty::path).filter(|path| path.krate.is_some()).cloned().collect()
    }

    /// Reads a type or a module once. Mere middleware has hooks and no handlers.
    pub(super) fn add_owner(&mut self, path: Path, has_handlers: bool) -> OwnerId {
        if let Some(&known) = self.owner_ids.get(&path) {
            return known;
        }
        let id = self.model.owners.len();
        self.owner_ids.insert(path.clone(), id);
        let is_module = !self.resolver.index.modules_at(&path).is_empty();
        let members = if is_module { self.module_members(&path) } else { self.type_members(&path) };
        self.push_owner(path, is_module);
        // A saga and a piece of middleware have been named as such, so their names keep counting.
        let needs_marks =
            self.config.marked_only && has_handlers && self.model.owners[id].saga.is_none();
        let has_marked = members.iter().any(|member| member.own.makes_handler());
        for member in &members {
            let mut roles = parts(member, has_handlers, self.model.owners[id].saga.is_some());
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

        let steps = &self.model.steps;
        self.model.owners[id].hooks.sort_by_key(|&hook| {
            let (step, name) = (&steps[hook], steps[hook].path.name());
            let by_name =
                |known: &&str| *known == stem(name) && Phase::of_hook(known) == Some(step.phase);
            (step.phase, HOOKS.iter().position(by_name).unwrap_or(HOOKS.len()))
        });
        id
    }

    pub(super) fn push_owner(&mut self, path: Path, is_module: bool) -> OwnerId {
        self.model.owners.push(Owner {
            saga: self.model.sagas.iter().position(|saga| saga.ty.path() == Some(&path)),
            path,
            is_module,
            handlers: Vec::new(),
            hooks: Vec::new(),
            helpers: Vec::new(),
            is_middleware: false,
        });
        self.model.owners.len() - 1
    }

    fn module_members(&mut self, path: &Path) -> Vec<Member<'a>> {
        let (resolver, mut members) = (self.resolver, Vec::new());
        for module in self.discoverable(resolver.index.modules_at(path).iter().copied()) {
            let around = Markers::around(resolver, module);
            for entry in resolver.entries(module) {
                members.extend(self.member(path, entry.clone(), None, &around));
            }
        }
        members
    }

    pub(super) fn type_members(&mut self, path: &Path) -> Vec<Member<'a>> {
        let resolver = self.resolver;
        let definitions = resolver.definitions(path);
        if !definitions.is_empty() && definitions.iter().all(|it| self.is_excluded(it.entry.module))
        {
            return Vec::new();
        }
        let mut blocks = resolver.impls_of(path);
        blocks.retain(|(entry, _)| !self.is_excluded(entry.module));
        // Middleware wraps an owner, whichever of its impl blocks names it.
        let inherent = blocks.iter().filter(|(_, block)| block.of_trait.is_none());
        let shared = inherent.flat_map(|(entry, _)| Markers::on(resolver, entry).0);
        let shared = Markers(shared.filter(|marker| marker.name == "middleware").collect());

        let mut members = Vec::new();
        for (entry, block) in blocks {
            let mut around = Markers::around(resolver, entry.module);
            for definition in definitions.iter().filter(|it| it.entry.cfg.overlaps(&entry.cfg)) {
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
                let own = Markers::on(self.resolver, &entry);
                Some(Member { markers: markers(&own), entry, function, block, own })
            }
            ItemKind::MacroCall(call)
                if block.as_ref().is_none_or(|(block, _)| block.of_trait.is_none()) =>
            {
                self.skip_macro(
                    &entry,
                    call,
                    Some(owner),
                    &markers(&Markers::on(self.resolver, &entry)),
                );
                None
            }
            ItemKind::Use(imports) if is_owner_module(owner.name()) && !self.config.marked_only => {
                self.skip_imports(
                    &entry,
                    imports,
                    owner,
                    &markers(&Markers::on(self.resolver, &entry)),
                );
                None
            }
            _ => None,
        }
    }
}
