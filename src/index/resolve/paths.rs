//! Resolves whole paths, and the imports that they pass through.

use std::collections::{HashMap, HashSet};

use super::{Entry, Meaning, Namespace, Resolver};
use crate::cfg::Cfg;
use crate::index::ModuleId;
use crate::index::prelude::{PRELUDE, PRIMITIVES, RUNTIME_EXPORTS};
use crate::index::syntax::{Attribute, Import, ItemKind};
use crate::index::ty::{Cause, Path, Written};
use crate::workspace::{APP, CrateId, RUNTIME, Reach};

/// How many imports may lead through each other.
const CHAIN_LIMIT: usize = 1024;

/// An import's module and its address, since one file can be two modules.
type ImportKey = (ModuleId, *const Import, Namespace);

#[derive(Default)]
pub(super) struct Imports {
    settled: HashMap<ImportKey, Vec<Meaning>>,
    /// Doubtful answers that were reached while another import was under way. They hold only until
    /// some import settles, since that one may be what they lacked.
    provisional: HashMap<ImportKey, Vec<Meaning>>,
    under_way: HashSet<ImportKey>,
    /// When the innermost import under way is compiled. What no such build has cannot matter to it,
    /// and leaving that out keeps the globs of one target from searching those of all others.
    assumed: Option<Cfg>,
}

impl Resolver<'_> {
    /// What a path means in `module`. There are several meanings if they depend on `cfg`.
    pub(super) fn path(
        &self,
        module: ModuleId,
        path: &Written,
        namespace: Namespace,
    ) -> Result<Vec<Meaning>, Cause> {
        self.walk(module, path, namespace, false)
    }

    /// The name of the runtime's attribute that `attribute` is, however it was imported.
    pub(crate) fn marker(&self, module: ModuleId, attribute: &Attribute) -> Option<String> {
        if !self.index.may_be_marker(attribute.path.last()) {
            return None;
        }
        let meanings = self.path(module, &attribute.path, Namespace::Macro).unwrap_or_default();
        let own = meanings.iter().find(|meaning| {
            meaning
                .path
                .parent()
                .is_some_and(|parent| parent.is(RUNTIME) || parent.is("wolverine_macros"))
        });
        own.map(|meaning| meaning.path.name().to_owned())
    }

    /// What a path from the config means: it starts with `crate`, or with any crate's name.
    pub(super) fn absolute(&self, path: &Written) -> Result<Vec<Meaning>, Cause> {
        let Some((first, rest)) = path.segments.split_first() else { return Ok(Vec::new()) };
        let crates = &self.index.workspace.crates;
        let direct = self.dependency(APP, if first == "crate" { "self" } else { first });
        let start = if direct.is_empty() {
            let prelude = self.prelude(first).filter(|_| rest.is_empty());
            let scanned = || {
                Path::root(
                    first,
                    crates.position(|krate| krate.name == *first && krate.reach != Reach::Unlisted),
                )
            };
            vec![certain(prelude.unwrap_or_else(scanned))]
        } else {
            direct
        };
        self.descend(start, rest, Namespace::Type, &self.index.glue.0)
    }

    pub(super) fn import(
        &self,
        entry: &Entry<'_>,
        import: &Import,
        namespace: Namespace,
    ) -> Vec<Meaning> {
        let key = (entry.module, std::ptr::from_ref(import), namespace);
        {
            let mut imports = self.imports.borrow_mut();
            if let Some(known) = imports.settled.get(&key).or_else(|| imports.provisional.get(&key))
            {
                return known.clone();
            }
            if imports.under_way.len() >= CHAIN_LIMIT || !imports.under_way.insert(key) {
                return Vec::new();
            }
        }
        let outer = self.imports.borrow_mut().assumed.replace(entry.cfg.clone());
        let mut meanings =
            self.walk(entry.module, &import.path, namespace, true).unwrap_or_default();
        meanings.retain(|meaning| self.matters(&meaning.cfg));
        meanings.iter_mut().for_each(|meaning| meaning.cfg = meaning.cfg.given(&entry.cfg));
        let mut imports = self.imports.borrow_mut();
        imports.assumed = outer;
        imports.under_way.remove(&key);
        if imports.under_way.is_empty() || meanings.iter().any(|meaning| !meaning.presumed) {
            imports.provisional.clear();
            imports.settled.insert(key, meanings.clone());
        } else {
            imports.provisional.insert(key, meanings.clone());
        }
        meanings
    }

    pub(super) fn is_importing(&self) -> bool {
        self.imports.borrow().assumed.is_some()
    }

    /// Whether `cfg` can hold in a build that compiles the import under way.
    pub(super) fn matters(&self, cfg: &Cfg) -> bool {
        cfg.is_always()
            || self.imports.borrow().assumed.as_ref().unwrap_or(&Cfg::ALWAYS).overlaps(cfg)
    }

    /// The root of the crate that `krate` knows as `name`.
    pub(super) fn dependency(&self, krate: CrateId, name: &str) -> Vec<Meaning> {
        let crates = &self.index.workspace.crates;
        match name {
            "self" => {
                return vec![certain(self.index.modules[ModuleId::root_of(krate)].path.clone())];
            }
            "std" | "core" | "alloc" => return vec![certain(Path::root("std", None))],
            _ => {}
        }
        let all = &crates[krate].dependencies;
        let exact = all.iter().any(|it| it.name == name);
        let named =
            all.iter().filter(|it| if exact { it.name == name } else { it.may_be_called(name) });
        let roots = named.map(|it| {
            let path = it.scanned.map_or_else(
                || Path::root(if exact { &it.package } else { name }, None),
                |id| self.index.modules[ModuleId::root_of(id)].path.clone(),
            );
            Meaning { path, cfg: it.cfg.clone(), presumed: false }
        });
        let mut roots: Vec<_> = roots.collect();
        if roots.is_empty() && name == RUNTIME {
            roots.push(certain(Path::root(RUNTIME, None)));
        }
        roots
    }

    fn walk(
        &self,
        module: ModuleId,
        path: &Written,
        namespace: Namespace,
        is_import: bool,
    ) -> Result<Vec<Meaning>, Cause> {
        let Some((first, rest)) = path.segments.split_first() else { return Ok(Vec::new()) };
        let here = &self.index.modules[module];
        let from_root =
            self.index.workspace.crates[here.krate].is_2015 && (is_import || path.global);
        let first_namespace = if rest.is_empty() { namespace } else { Namespace::Type };
        let start = match first.as_str() {
            "crate" => self.dependency(here.krate, "self"),
            "self" => vec![certain(here.path.clone())],
            "super" => here.path.parent().map(certain).into_iter().collect(),
            _ if from_root => {
                self.in_scope(ModuleId::root_of(here.krate), first, first_namespace, true)
            }
            _ if path.global => self.extern_prelude(here.krate, first),
            _ => self.in_scope(module, first, first_namespace, is_import || !rest.is_empty()),
        };
        if start.is_empty() {
            return Err(Cause::NotFound(first.clone()));
        }
        self.descend(start, rest, namespace, &here.path)
    }

    fn descend(
        &self,
        mut bases: Vec<Meaning>,
        segments: &[String],
        namespace: Namespace,
        viewer: &Path,
    ) -> Result<Vec<Meaning>, Cause> {
        for (position, name) in segments.iter().enumerate() {
            let namespace =
                if position + 1 == segments.len() { namespace } else { Namespace::Type };
            let mut next: Vec<Meaning> = Vec::new();
            for base in bases {
                let members = if name == "super" {
                    base.path.parent().map(certain).into_iter().collect()
                } else if !self.index.modules_at(&base.path).is_empty() {
                    self.member(&base.path, name, namespace, viewer).best()
                } else if self.definitions(&base.path).is_empty() {
                    vec![certain(base.path.child(name))]
                } else {
                    return Err(Cause::Unsupported("an associated type"));
                };
                for member in members {
                    let (cfg, presumed) =
                        (base.cfg.and(&member.cfg), base.presumed || member.presumed);
                    match next.iter_mut().find(|known| known.path == member.path) {
                        Some(known) => known.cfg = Cfg::any([known.cfg.clone(), cfg]),
                        None => next.push(Meaning { path: member.path, cfg, presumed }),
                    }
                }
            }
            if next.is_empty() {
                return Err(Cause::NotFound(name.clone()));
            }
            bases = next;
        }
        Ok(bases)
    }

    /// What the first word of a path means. It `may_be_crate` in an import, or if more follows.
    fn in_scope(
        &self,
        module: ModuleId,
        name: &str,
        namespace: Namespace,
        may_be_crate: bool,
    ) -> Vec<Meaning> {
        let here = &self.index.modules[module];
        let mut found = self.member(&here.path, name, namespace, &here.path);
        if namespace == Namespace::Macro {
            let everywhere = RUNTIME_EXPORTS.contains(&name) && self.has_macro_use(here.krate);
            return if found.certain.is_empty() && everywhere {
                vec![certain(Path::root(RUNTIME, None).child(name))]
            } else {
                found.certain
            };
        }
        if may_be_crate {
            // `use anyhow::anyhow` imports a macro, and does not hide the crate.
            found
                .certain
                .retain(|it| !(it.path.krate.is_none() && *it.path.segments == [name, name]));
        } else if namespace == Namespace::Type && PRIMITIVES.contains(&name) {
            // Nor does `use std::str` hide the type.
            found.certain.retain(|it| !self.definitions(&it.path).is_empty());
        }

        let rest = Cfg::any(found.certain.iter().map(|it| it.cfg.clone())).negated();
        if here.cfg.overlaps(&rest) && namespace == Namespace::Type {
            let outer = match self.prelude(name) {
                None if may_be_crate && found.certain.is_empty() => {
                    self.extern_prelude(here.krate, name)
                }
                prelude => prelude.map(certain).into_iter().collect(),
            };
            found
                .certain
                .extend(outer.into_iter().map(|it| Meaning { cfg: it.cfg.and(&rest), ..it }));
        }
        found.best()
    }

    fn prelude(&self, name: &str) -> Option<Path> {
        let standard = PRELUDE.iter().find(|path| path.rsplit("::").next() == Some(name));
        standard
            .or_else(|| PRIMITIVES.iter().find(|it| **it == name))
            .map(|path| Path::unscanned(path))
    }

    /// A dependency, or a name that the crate's root gives one with `extern crate`.
    fn extern_prelude(&self, krate: CrateId, name: &str) -> Vec<Meaning> {
        let direct = self.dependency(krate, name);
        if !direct.is_empty() {
            return direct;
        }
        let root = self.scope(ModuleId::root_of(krate));
        let declared = root
            .names
            .get(name)
            .into_iter()
            .flatten()
            .map(|&(entry, _)| &root.entries[entry].item.kind);
        let roots = declared.flat_map(|kind| match kind {
            ItemKind::ExternCrate { krate: target, .. } => self.dependency(krate, target),
            _ => Vec::new(),
        });
        roots.collect()
    }

    /// Whether the crate's root has `#[macro_use] extern crate wolverine`.
    fn has_macro_use(&self, krate: CrateId) -> bool {
        self.entries(ModuleId::root_of(krate)).iter().any(|entry| {
            matches!(&entry.item.kind, ItemKind::ExternCrate { krate: name, .. }
                if entry.item.attributes.named("macro_use").next().is_some()
                    && self.dependency(krate, name).iter().any(|it| it.path.is(RUNTIME)))
        })
    }
}

fn certain(path: Path) -> Meaning {
    Meaning { path, cfg: Cfg::ALWAYS, presumed: false }
}
