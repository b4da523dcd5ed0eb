//! Looks one name up in one module: among its own names first, and then through its globs.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::scope::Scope;
use super::tables::{ENTITY_TYPES, entity_model};
use super::{Meaning, Namespace, Resolver};
use crate::cfg::Cfg;
use crate::index::ModuleId;
use crate::index::prelude::{RUNTIME_EXPORTS, RUNTIME_MODULES};
use crate::index::syntax::{ItemKind, Visibility};
use crate::index::ty::Path;
use crate::workspace::RUNTIME;

/// From this many globs on, a module gets an index of what they supply.
const INDEXED_GLOBS: usize = 16;

/// How many presumed modules one glob is followed into. Each presumes more for the next glob, so
/// without a bound their number doubles. Two are enough to show that a name is ambiguous.
const PRESUMED_TARGETS: usize = 2;

/// The grounds for presuming that a name is there, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grounds {
    DefinedInMacro,
    /// A glob of an unscanned module, or items that cannot be read.
    Unscanned,
    MentionedInMacro,
    /// A macro or a derive stands in the module, and could have made up the name.
    NearMacro,
}

#[derive(Clone, Default)]
pub(super) struct Found {
    pub(super) certain: Vec<Meaning>,
    presumed: BTreeMap<Grounds, Vec<Meaning>>,
}

impl Found {
    /// What is certain, or else what is presumed on the strongest grounds.
    pub(super) fn best(self) -> Vec<Meaning> {
        if self.certain.is_empty() {
            self.presumed.into_values().next().unwrap_or_default()
        } else {
            self.certain
        }
    }

    fn presume(&mut self, grounds: Grounds, path: Path, cfg: &Cfg) {
        self.presumed.entry(grounds).or_default().push(Meaning {
            path,
            cfg: cfg.clone(),
            presumed: true,
        });
    }
}

/// Which of a module's globs can supply a name, so that thousands need not be asked each time.
#[derive(Default)]
pub(super) struct GlobIndex<'a> {
    by_name: HashMap<&'a str, Vec<usize>>,
    /// Those that lead to more globs, to macros or to unscanned modules.
    open_ended: Vec<usize>,
}

/// A module that the search has reached.
struct Visit {
    module: Path,
    /// The innermost module that holds all that the name passes through. It must be visible there.
    viewer: Option<Path>,
    cfg: Cfg,
}

impl<'a> Resolver<'a> {
    /// What `module::name` means to `viewer`.
    pub(super) fn member(
        &self,
        module: &Path,
        name: &str,
        namespace: Namespace,
        viewer: &Path,
    ) -> Found {
        // Only a search through globs is worth keeping, and only when no import is half resolved.
        let has_globs =
            |&id: &ModuleId| self.scopes[id].get().is_some_and(|it| !it.globs.is_empty());
        if self.is_importing() || !self.index.modules_at(module).iter().any(has_globs) {
            return self.search(module, name, namespace, viewer);
        }
        let key = (module.child(name), namespace, viewer.clone());
        if let Some(known) = self.members.borrow().get(&key) {
            return known.clone();
        }
        let found = self.search(module, name, namespace, viewer);
        self.members.borrow_mut().insert(key, found.clone());
        found
    }

    fn search(&self, module: &Path, name: &str, namespace: Namespace, viewer: &Path) -> Found {
        let mut found = Found::default();
        let first =
            Visit { module: module.clone(), viewer: Some(viewer.clone()), cfg: Cfg::ALWAYS };
        let mut visits = VecDeque::from([first]);
        let mut seen = HashSet::new();
        while let Some(visit) = visits.pop_front() {
            if !seen.insert((visit.module.clone(), visit.viewer.clone())) {
                continue;
            }
            let ids = self.index.modules_at(&visit.module);
            if ids.is_empty() {
                self.look_in_unscanned(&visit, name, &mut found);
            }
            for &id in ids {
                let Some(rest) = self.look_among_own(id, &visit, name, namespace, &mut found)
                else {
                    continue;
                };
                let scope = self.scope(id);
                if rest.is_always() {
                    self.look_in_macros(id, &visit, name, &mut found);
                }
                for position in self.globs_for(id, name) {
                    let (entry, import) = scope.globs[position];
                    let entry = &scope.entries[entry];
                    let cfg = visit.cfg.and(&rest).and(&entry.cfg);
                    if entry.item.visibility.admits(&visit.module, visit.viewer.as_ref())
                        && (!self.is_importing() || self.matters(&cfg))
                    {
                        let viewer = visit.viewer.as_ref().and_then(|it| it.common(&visit.module));
                        let mut targets = self.import(entry, import, Namespace::Type);
                        targets.sort_by_key(|it| it.presumed);
                        let certain = targets.partition_point(|it| !it.presumed);
                        let targets = targets.into_iter().take(certain + PRESUMED_TARGETS);
                        // Under a name that is declared for some builds, only what is certain counts.
                        let targets =
                            targets.filter(|it| rest.is_always() || it.path.krate.is_some());
                        visits.extend(targets.map(|it| Visit {
                            module: it.path,
                            viewer: viewer.clone(),
                            cfg: cfg.and(&it.cfg),
                        }));
                    }
                }
            }
        }
        found
    }

    /// Adds the module's own declarations. Returns when none of them shadows the globs, if ever.
    fn look_among_own(
        &self,
        id: ModuleId,
        visit: &Visit,
        name: &str,
        namespace: Namespace,
        found: &mut Found,
    ) -> Option<Cfg> {
        let own = visit.module.child(name);
        let home = &self.index.modules[id];
        let mut declared = Vec::new();
        let mut declare = |visibility: &Visibility, meaning: Meaning| {
            declared.push(meaning.cfg.clone());
            if visibility.admits(&visit.module, visit.viewer.as_ref()) {
                found.certain.push(Meaning { cfg: visit.cfg.and(&meaning.cfg), ..meaning });
            }
        };
        let certain = |path: &Path, cfg: &Cfg| Meaning {
            path: path.clone(),
            cfg: cfg.clone(),
            presumed: false,
        };

        // The tree knows the child modules, so a path can pass through a file without parsing it.
        let children = self.index.modules_at(&own).iter().map(|&child| &self.index.modules[child]);
        for child in
            children.filter(|child| namespace == Namespace::Type && child.parent == Some(id))
        {
            declare(&child.visibility, certain(&own, &child.cfg));
            if child.cfg == home.cfg {
                return None;
            }
        }

        let scope = self.scope(id);
        for &(entry, import) in scope.names.get(name).into_iter().flatten() {
            let entry = &scope.entries[entry];
            let meanings = match (&entry.item.kind, import, namespace) {
                (_, Some(import), _) => self.import(entry, import, namespace),
                (ItemKind::Type(_), _, Namespace::Type)
                | (ItemKind::Function(_) | ItemKind::Constant(_), _, Namespace::Value) => {
                    vec![certain(&own, &Cfg::ALWAYS)]
                }
                (ItemKind::ExternCrate { krate, .. }, _, Namespace::Type) => {
                    self.dependency(home.krate, krate)
                }
                _ => Vec::new(),
            };
            for meaning in meanings {
                declare(
                    &entry.item.visibility,
                    Meaning { cfg: entry.cfg.and(&meaning.cfg), ..meaning },
                );
            }
        }
        let rest = Cfg::any(declared).negated();
        (rest.is_always() || self.matters(&home.cfg.and(&rest))).then_some(rest)
    }

    fn look_in_unscanned(&self, visit: &Visit, name: &str, found: &mut Found) {
        let path = visit.module.child(name);
        if visit.module.is(RUNTIME) {
            let known = RUNTIME_EXPORTS.contains(&name) || RUNTIME_MODULES.contains(&name);
            found.certain.extend(known.then(|| Meaning {
                path,
                cfg: visit.cfg.clone(),
                presumed: false,
            }));
        } else if !visit.module.name().starts_with(char::is_uppercase) {
            // A capital marks an enum, whose glob brings in variants only.
            found.presume(Grounds::Unscanned, path, &visit.cfg);
        }
    }

    fn look_in_macros(&self, id: ModuleId, visit: &Visit, name: &str, found: &mut Found) {
        let module = &self.index.modules[id];
        let scope = self.scope(id);
        let grounds = if scope.names.contains_key(name) {
            None
        } else if scope.calls.iter().any(|call| call.clues.defines.contains(name))
            || (ENTITY_TYPES.contains(&name) && entity_model(scope).is_some())
        {
            Some(Grounds::DefinedInMacro)
        } else if module.opaque {
            Some(Grounds::Unscanned)
        } else if scope.calls.iter().any(|call| call.clues.mentions.contains(name)) {
            Some(Grounds::MentionedInMacro)
        } else {
            (!scope.calls.is_empty() || may_be_derived(scope, name)).then_some(Grounds::NearMacro)
        };
        if let Some(grounds) = grounds {
            found.presume(grounds, visit.module.child(name), &visit.cfg.and(&module.cfg));
        }
    }

    /// The positions of the globs that could supply `name`.
    fn globs_for(&self, id: ModuleId, name: &str) -> Vec<usize> {
        let scope = self.scope(id);
        if scope.globs.len() >= INDEXED_GLOBS && !scope.indexing.replace(true) {
            scope.glob_index.get_or_init(|| self.index_globs(id));
        }
        match scope.glob_index.get() {
            Some(index) => {
                // A name that a derive makes up starts with the name of its type.
                let prefixes = name.char_indices().map(|(at, c)| &name[..at + c.len_utf8()]);
                let named = prefixes.filter_map(|prefix| index.by_name.get(prefix)).flatten();
                named.chain(&index.open_ended).copied().collect()
            }
            None => (0..scope.globs.len()).collect(),
        }
    }

    fn index_globs(&self, id: ModuleId) -> GlobIndex<'a> {
        let (mut index, importer) = (GlobIndex::default(), &self.index.modules[id].path);
        let targets: Vec<Vec<_>> = self
            .scope(id)
            .globs
            .iter()
            .map(|&(entry, import)| {
                self.import(&self.scope(id).entries[entry], import, Namespace::Type)
            })
            .collect();
        let modules =
            targets.iter().flatten().flat_map(|target| self.index.modules_at(&target.path));
        self.index.prefetch(&modules.copied().collect());
        for (position, targets) in targets.iter().enumerate() {
            let closed = match &targets[..] {
                [only] => match *self.index.modules_at(&only.path) {
                    [module] => Some((module, self.scope(module))),
                    _ => None,
                },
                _ => None,
            };
            let closed = closed.filter(|(module, scope)| {
                let module = &self.index.modules[*module];
                let shown = |entry: usize| {
                    scope.entries[entry].item.visibility.admits(&module.path, Some(importer))
                };
                !module.opaque
                    && scope.calls.is_empty()
                    && !scope.globs.iter().any(|&(entry, _)| shown(entry))
            });
            match closed {
                Some((_, scope)) => scope
                    .names
                    .keys()
                    .for_each(|name| index.by_name.entry(name).or_default().push(position)),
                None => index.open_ended.push(position),
            }
        }
        index
    }
}

/// Whether `name` is like `OrderBuilder` beside an `Order` that has a macro on it.
fn may_be_derived(scope: &Scope<'_>, name: &str) -> bool {
    let declared = name.char_indices().filter_map(|(at, _)| scope.names.get(&name[..at])).flatten();
    declared.map(|&(entry, _)| scope.entries[entry].item).any(super::bounds::has_unknown_macro)
}
