//! Finds a path by which the glue can name an item: its defining path, or else a re-export.

use super::{Context, Namespace, Resolver};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::UNREACHABLE_ITEM;
use crate::index::Position;
use crate::index::prelude::{PRELUDE, PRIMITIVES};
use crate::index::skim::GLOB;
use crate::index::syntax::TypeKind;
use crate::index::ty::{Path, Spelling, Ty};
use crate::source::Span;
use crate::workspace::{APP, RUNTIME};

/// The ways to name an item, each with when it works, the best first.
pub(super) type Routes = Vec<(Spelling, Cfg)>;

/// An item that the glue cannot name.
pub(crate) struct Unreachable(pub(crate) Path);

impl Resolver<'_> {
    pub(crate) fn spell(&self, ty: &Ty, assumed: &Cfg) -> Result<Ty<Spelling>, Unreachable> {
        ty.rebuild(&mut |path, arguments| {
            Ok(Ty::Named(self.spell_path(path, Namespace::Type, assumed)?, arguments))
        })
    }

    pub(crate) fn spell_path(
        &self,
        path: &Path,
        namespace: Namespace,
        assumed: &Cfg,
    ) -> Result<Spelling, Unreachable> {
        let direct = self.direct_routes(path, namespace);
        let works = |routes: Routes, assumed: &Cfg| {
            let when = |wanted: &Spelling| {
                Cfg::any(routes.iter().filter(|route| route.0 == *wanted).map(|it| it.1.clone()))
            };
            routes
                .iter()
                .map(|(spelling, _)| spelling)
                .find(|it| assumed.implies(&when(it)))
                .cloned()
        };
        // Code that uses an item is compiled only when the item is, though no `cfg` may say so.
        let assumed = || assumed.and(&self.existence(path, namespace));
        works(direct, &assumed())
            .or_else(|| works(self.routes(path, namespace), &assumed()))
            .ok_or_else(|| Unreachable(path.clone()))
    }

    /// Says why the glue cannot name an item that it needs for what stands at `span`.
    pub(crate) fn explain_unreachable(
        &self,
        Unreachable(path): &Unreachable,
        span: &Span,
    ) -> Diagnostic {
        let crates = &self.index.workspace.crates;
        let error = UNREACHABLE_ITEM.at(span, format!("the glue cannot name `{path}`"));
        let root = Path::root(&path.segments[0], path.krate);
        let package = path.krate.map_or(&path.segments[0], |krate| &crates[krate].package);
        let app = &crates[APP].package;
        match Cfg::any(self.root_routes(&root).into_iter().map(|(_, cfg)| cfg)) {
            never if never.is_never() => {
                return error
                    .label(format!("`{app}` does not depend on `{package}` directly"))
                    .help(format!(
                        "add `{package}` to the dependencies of `{app}`, or re-export the item"
                    ));
            }
            cfg if !cfg.is_always() && !self.direct_routes(path, Namespace::Type).is_empty() => {
                return error
                    .label(format!("`{app}` depends on `{package}` only under `cfg({cfg})`"));
            }
            _ => {}
        }
        let ancestors = std::iter::successors(path.parent(), Path::parent);
        let hidden = ancestors.filter(|it| self.routes(it, Namespace::Type).is_empty()).last();
        let place = match &hidden {
            Some(module) => self
                .index
                .modules_at(module)
                .first()
                .and_then(|&it| self.index.modules[it].span.as_ref()),
            None => self.definitions(path).first().map(|it| &it.def.name.span),
        };
        let hidden = hidden.as_ref().unwrap_or(path);
        let label = format!("`{hidden:#}` is not visible from `{}`", self.index.glue.0);
        let wider = if path.krate == Some(APP) { "pub(crate)" } else { "pub" };
        let error = match place {
            Some(place) if place != span => error.related(place, label),
            _ => error.label(label),
        };
        error.help(format!(
            "make `{hidden:#}` `{wider}`{}",
            if hidden == path { "" } else { ", or re-export the item" }
        ))
    }

    /// When a type or a module is there at all.
    pub(crate) fn existence_of(&self, path: &Path) -> Cfg {
        self.existence(path, Namespace::Type)
    }

    /// Whether naming the item would draw a warning.
    pub(crate) fn is_deprecated(&self, path: &Path) -> bool {
        let paths = std::iter::successors(Some(path.clone()), Path::parent);
        let modules = paths
            .flat_map(|it| self.index.modules_at(&it))
            .map(|&it| &self.index.modules[it].attributes);
        let definitions = self.definitions(path).into_iter().map(|it| &it.entry.item.attributes);
        definitions.chain(modules).any(|attributes| attributes.named("deprecated").next().is_some())
    }

    fn existence(&self, path: &Path, namespace: Namespace) -> Cfg {
        let Some(parent) = path.parent().filter(|_| path.krate.is_some()) else {
            return Cfg::ALWAYS;
        };
        let meanings = self.member(&parent, path.name(), namespace, &parent).best();
        if meanings.is_empty() {
            Cfg::ALWAYS
        } else {
            Cfg::any(meanings.into_iter().map(|it| it.cfg))
        }
    }

    fn direct_routes(&self, path: &Path, namespace: Namespace) -> Routes {
        if PRELUDE.iter().chain(PRIMITIVES).any(|it| path.is(it) && *it != "std::future::Future") {
            return vec![(Spelling(vec![path.name().to_owned()]), Cfg::ALWAYS)];
        }
        match path.parent() {
            Some(parent) => self.through(
                self.direct_routes(&parent, Namespace::Type),
                &parent,
                path.name(),
                path,
                namespace,
            ),
            None => self.root_routes(path),
        }
    }

    fn root_routes(&self, root: &Path) -> Routes {
        let word = |name: &str, cfg: &Cfg| (Spelling(vec![name.to_owned()]), cfg.clone());
        let workspace = self.index.workspace;
        match root.krate {
            Some(APP) => return vec![word("crate", &Cfg::ALWAYS)],
            None if root.is("std") => return vec![word("std", &Cfg::ALWAYS)],
            None if root.is(RUNTIME) => {
                return vec![word(workspace.runtime().unwrap_or(RUNTIME), &Cfg::ALWAYS)];
            }
            _ => {}
        }
        let all = workspace.crates[APP].dependencies.iter();
        let same = all.filter(|it| {
            it.scanned == root.krate && (it.scanned.is_some() || root.is(&it.package))
        });
        let by_library = workspace.crates[APP]
            .dependencies
            .iter()
            .filter(|dependency| root.krate.is_none() && dependency.may_be_called(root.name()));
        same.map(|it| word(&it.name, &it.cfg))
            .chain(by_library.map(|it| word(root.name(), &it.cfg)))
            .collect()
    }

    /// Extends the routes to `module` by `name`, where that leads to `target`.
    fn through(
        &self,
        routes: Routes,
        module: &Path,
        name: &str,
        target: &Path,
        namespace: Namespace,
    ) -> Routes {
        let when = match self.index.modules_at(module) {
            _ if routes.is_empty() => return routes,
            [] => Cfg::ALWAYS,
            _ => {
                let meanings = self.member(module, name, namespace, &self.index.glue.0).best();
                let same = meanings
                    .into_iter()
                    .filter(|it| it.path == *target || self.is_alias_of(&it.path, target));
                Cfg::any(same.map(|it| it.cfg))
            }
        };
        let extended =
            routes.into_iter().filter(|_| !when.is_never()).map(|(mut spelling, cfg)| {
                spelling.0.push(name.to_owned());
                (spelling, cfg.and(&when))
            });
        extended.collect()
    }

    fn is_alias_of(&self, alias: &Path, target: &Path) -> bool {
        self.definitions(alias).iter().any(|it| match &it.def.kind {
            TypeKind::Alias(ty)
                if it.def.generics.parameters.is_empty() && it.def.generics.lifetimes == 0 =>
            {
                self.resolve_all(ty, Context::new(it.entry.module, &it.entry.cfg))
                    == [Ty::Named(target.clone(), Vec::new())]
            }
            _ => false,
        })
    }

    /// All the routes, re-exports too.
    fn routes(&self, path: &Path, namespace: Namespace) -> Routes {
        let key = (path.clone(), namespace);
        if let Some(known) = self.spellings.borrow().get(&key) {
            return known.clone();
        }
        let mut routes = self.direct_routes(path, namespace);
        // Modules can re-export each other, so the search meets itself. It then sees what is direct.
        self.spellings.borrow_mut().insert(key.clone(), routes.clone());
        let existence = self.existence(path, namespace);
        let is_enough = |routes: &Routes| routes.iter().any(|(_, cfg)| existence.implies(cfg));

        if !is_enough(&routes) {
            // Each search is wider than the last. The first almost always has the answer.
            for search in [Self::exported_above, Self::through_parent, Self::exported_anywhere] {
                routes.extend(search(self, path, namespace));
                if is_enough(&routes) {
                    break;
                }
            }
            routes.sort_by(|(a, _), (b, _)| (a.0.len(), a).cmp(&(b.0.len(), b)));
            routes.dedup();
            routes.truncate(8);
        }
        self.spellings.borrow_mut().insert(key, routes.clone());
        routes
    }

    fn exported_above(&self, path: &Path, namespace: Namespace) -> Routes {
        let above = std::iter::successors(path.parent(), Path::parent).flat_map(|module| {
            self.through(
                self.direct_routes(&module, Namespace::Type),
                &module,
                path.name(),
                path,
                namespace,
            )
        });
        above.collect()
    }

    fn through_parent(&self, path: &Path, namespace: Namespace) -> Routes {
        let Some(parent) = path.parent() else { return Routes::new() };
        self.through(self.routes(&parent, Namespace::Type), &parent, path.name(), path, namespace)
    }

    fn exported_anywhere(&self, path: &Path, namespace: Namespace) -> Routes {
        let mut exporters = self.index.modules_mentioning(Position::Export, path.name());
        exporters.extend(self.index.modules_mentioning(Position::Export, GLOB));
        let crates = self.index.workspace.dependents_of(path.krate, &path.segments[0]);
        let names = self.index.names_for(path.name());
        let modules = exporters
            .into_iter()
            .map(|it| &self.index.modules[it])
            .filter(|it| crates.contains(&it.krate));

        let mut routes = Routes::new();
        for (module, name) in
            modules.flat_map(|module| names.iter().map(move |name| (&module.path, name)))
        {
            let through = |routes| self.through(routes, module, name, path, namespace);
            if !through(vec![(Spelling(Vec::new()), Cfg::ALWAYS)]).is_empty() {
                routes.extend(through(self.routes(module, Namespace::Type)));
            }
        }
        routes
    }
}
