//! Resolves types: expands aliases, fills in defaults, and forks where `cfg` decides the meaning.

use super::{Entry, Meaning, Namespace, Resolver};
use crate::cfg::Cfg;
use crate::index::syntax::{ItemKind, TypeDef, TypeKind};
use crate::index::ty::{Cause, Path, SIZE_LIMIT, Ty, Written};
use crate::index::{ModuleId, Position};
use crate::source::Span;
use crate::workspace::Reach;

/// How many sets of conditions one signature may be resolved under.
const FORK_LIMIT: usize = 64;
const ALIAS_DEPTH_LIMIT: usize = 128;
/// Crates whose exports are macros only, so that an import from one never names a type.
const MACRO_CRATES: &[&str] =
    &["async_trait", "derive_more", "serde_derive", "strum_macros", "thiserror"];

/// Where a type is written.
#[derive(Clone, Copy)]
pub(crate) struct Context<'c> {
    /// `None` in the config, where paths are absolute.
    module: Option<ModuleId>,
    assumed: &'c Cfg,
    self_ty: Option<&'c Ty>,
    generics: &'c [(&'c str, Ty)],
    /// The aliases that are being expanded.
    expanding: &'c [Path],
    /// Says which of several unscanned globs has a name, if the caller knows its library.
    is_known: fn(&Path) -> bool,
}

impl<'c> Context<'c> {
    pub(crate) fn knowing(self, is_known: fn(&Path) -> bool) -> Self {
        Self { is_known, ..self }
    }

    pub(crate) const CONFIG: Context<'static> = Context {
        is_known: |_| false,
        module: None,
        assumed: &Cfg::ALWAYS,
        self_ty: None,
        generics: &[],
        expanding: &[],
    };

    pub(crate) fn new(module: ModuleId, assumed: &'c Cfg) -> Self {
        Self { module: Some(module), assumed, ..Context::CONFIG }
    }

    pub(crate) fn with_self(self, self_ty: Option<&'c Ty>) -> Self {
        Self { self_ty, ..self }
    }

    pub(crate) fn with_generics(self, generics: &'c [(&'c str, Ty)]) -> Self {
        Self { generics, ..self }
    }
}

/// A name has different meanings under these conditions, and what is assumed does not choose.
pub(crate) struct Fork(Vec<Cfg>);

impl Fork {
    /// Splits on whether `cfg` holds, unless `assumed` says. If it does, returns what it says.
    pub(crate) fn decide(assumed: &Cfg, cfg: &Cfg) -> Result<bool, Self> {
        match (assumed.implies(cfg), assumed.overlaps(cfg)) {
            (false, true) => Err(Self(vec![cfg.clone(), cfg.negated()])),
            (holds, _) => Ok(holds),
        }
    }

    /// Runs `resolve` under `cfg`, or under as many parts of it as it takes to get an answer.
    /// Returns `None` past the limit.
    pub(crate) fn explore<T>(
        cfg: &Cfg,
        mut resolve: impl FnMut(&Cfg) -> Result<T, Self>,
    ) -> Option<Vec<(Cfg, T)>> {
        let mut pending = vec![cfg.clone()];
        let mut answers = Vec::new();
        for _ in 0..FORK_LIMIT {
            let Some(assumed) = pending.pop() else { return Some(answers) };
            match resolve(&assumed) {
                Ok(answer) => answers.push((assumed, answer)),
                Err(Self(cases)) => pending
                    .extend(cases.iter().rev().map(|it| assumed.and(it)).filter(Cfg::can_hold)),
            }
        }
        None
    }
}

/// The definition of a scanned type.
#[derive(Clone, Copy)]
pub(crate) struct Definition<'r, 'a> {
    pub(crate) entry: &'r Entry<'a>,
    pub(crate) def: &'a TypeDef,
}

impl<'a> Definition<'_, 'a> {
    /// Its parameters, each with its argument in `ty`.
    pub(crate) fn generics_of(self, ty: &Ty) -> Vec<(&'a str, Ty)> {
        let names = self.def.generics.parameters.iter().map(|(name, _)| name.as_str());
        names.zip(ty.parts().iter().filter(|part| **part != Ty::Lifetime).cloned()).collect()
    }
}

enum Choice<T> {
    One(T),
    Ambiguous(Vec<T>),
}

impl<'a> Resolver<'a> {
    pub(crate) fn resolve(&self, ty: &Ty<Written>, context: Context<'_>) -> Result<Ty, Fork> {
        self.budget.set(SIZE_LIMIT);
        let resolved = self.expand(ty, context)?;
        Ok(match ty.walk().find_map(Ty::path) {
            Some(first) if self.budget.get() == 0 => Ty::unknown(&first.span, Cause::TooLarge),
            _ => resolved,
        })
    }

    /// Every type that `ty` can be, where it makes no odds which.
    pub(crate) fn resolve_all(&self, ty: &Ty<Written>, context: Context<'_>) -> Vec<Ty> {
        let answers = Fork::explore(context.assumed, |assumed| {
            self.resolve(ty, Context { assumed, ..context })
        });
        answers.unwrap_or_default().into_iter().map(|(_, ty)| ty).collect()
    }

    /// There are several if they stand under different conditions, and none if a macro makes it.
    pub(crate) fn definitions(&self, path: &Path) -> Vec<Definition<'_, 'a>> {
        let Some(parent) = path.parent().filter(|_| path.krate.is_some()) else {
            return Vec::new();
        };
        let scopes = self.index.modules_at(&parent).iter().map(|&module| self.scope(module));
        let entries = scopes.flat_map(|scope| {
            scope
                .names
                .get(path.name())
                .into_iter()
                .flatten()
                .map(|&(entry, _)| &scope.entries[entry])
        });
        let definitions = entries.filter_map(|entry| match &entry.item.kind {
            ItemKind::Type(def) => Some(Definition { entry, def }),
            _ => None,
        });
        definitions.collect()
    }

    pub(crate) fn definition_span(&self, ty: &Ty) -> Option<&'a Span> {
        self.definitions(ty.head()?).first().map(|it| &it.def.name.span)
    }

    /// The scanned types and modules whose defining paths end in `suffix`.
    pub(crate) fn find_by_suffix(&self, suffix: &str) -> Vec<Path> {
        let name = suffix.rsplit("::").next().unwrap_or(suffix).trim_start_matches("r#");
        let homes = self.index.modules_mentioning(Position::TypeName, name);
        let types = homes.iter().map(|&home| self.index.modules[home].path.child(name));
        let types =
            types.filter(|path| path.ends_with(suffix) && !self.definitions(path).is_empty());
        let modules = self
            .index
            .modules
            .iter()
            .map(|module| &module.path)
            .filter(|path| path.ends_with(suffix));
        types
            .chain(modules.cloned())
            .filter(|path| {
                path.krate.is_none_or(|id| self.index.workspace.crates[id].reach != Reach::Unlisted)
            })
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The types that `definition`'s own parts are written in terms of, for `ty`'s arguments.
    pub(crate) fn resolve_part(
        &self,
        definition: Definition<'_, 'a>,
        ty: &Ty,
        part: &Ty<Written>,
    ) -> Vec<Ty> {
        let generics = definition.generics_of(ty);
        let context =
            Context::new(definition.entry.module, &definition.entry.cfg).with_self(Some(ty));
        self.resolve_all(part, Context { generics: &generics, ..context })
    }

    fn expand(&self, ty: &Ty<Written>, context: Context<'_>) -> Result<Ty, Fork> {
        self.spend(ty.walk().count());
        ty.rebuild(&mut |path, arguments| {
            let named = if self.budget.get() == 0 {
                Err(Cause::TooLarge)
            } else {
                self.named(path, arguments, context)?
            };
            Ok(named.unwrap_or_else(|cause| Ty::unknown(&path.span, cause)))
        })
    }

    fn named(
        &self,
        written: &Written,
        arguments: Vec<Ty>,
        context: Context<'_>,
    ) -> Result<Result<Ty, Cause>, Fork> {
        let first = written.segments.first().map_or("", String::as_str);
        let generic = context.generics.iter().find(|(name, _)| *name == first).map(|(_, ty)| ty);
        if let Some(ty) =
            generic.or(context.self_ty.filter(|_| first == "Self")).filter(|_| !written.global)
        {
            self.spend(ty.walk().count());
            let whole = written.segments.len() == 1;
            return Ok(if whole {
                Ok(ty.clone())
            } else {
                Err(Cause::Unsupported("an associated type"))
            });
        }

        let meanings = match context.module {
            Some(module) => self.path(module, written, Namespace::Type),
            None => self.absolute(written),
        };
        let meanings = match meanings {
            Ok(meanings) => distinct(meanings),
            Err(cause) => return Ok(Err(cause)),
        };
        let path = match choose(meanings, context.assumed)? {
            Choice::One(path) => path,
            Choice::Ambiguous(paths) if paths.is_empty() => {
                return Ok(Err(Cause::NotFound(written.last().into())));
            }
            Choice::Ambiguous(paths) => match paths.iter().find(|path| (context.is_known)(path)) {
                Some(known) => known.clone(),
                None => return Ok(Err(Cause::Ambiguous(written.last().into(), paths))),
            },
        };

        let mut definitions = if self.index.modules_at(&path).is_empty() {
            self.definitions(&path)
        } else {
            Vec::new()
        };
        if !definitions.iter().any(|definition| matches!(definition.def.kind, TypeKind::Alias(_))) {
            definitions.truncate(1);
        }
        match choose(
            definitions
                .into_iter()
                .map(|definition| (definition, definition.entry.cfg.clone()))
                .collect(),
            context.assumed,
        )? {
            Choice::One(definition) => self.instantiate(path, definition, arguments, context),
            Choice::Ambiguous(_) => Ok(Ok(Ty::Named(path, arguments))),
        }
    }

    fn instantiate(
        &self,
        path: Path,
        Definition { entry, def }: Definition<'_, 'a>,
        arguments: Vec<Ty>,
        outer: Context<'_>,
    ) -> Result<Result<Ty, Cause>, Fork> {
        if outer.expanding.contains(&path) {
            return Ok(Err(Cause::Cycle(path.name().to_owned())));
        }
        if outer.expanding.len() >= ALIAS_DEPTH_LIMIT {
            return Ok(Err(Cause::TooLarge));
        }
        let expanding: Vec<_> = outer.expanding.iter().cloned().chain([path.clone()]).collect();
        let inner = Context { expanding: &expanding, ..Context::new(entry.module, outer.assumed) };

        let arguments = arguments.into_iter().filter(|argument| *argument != Ty::Lifetime);
        let (associated, positional): (Vec<_>, Vec<_>) =
            arguments.partition(|it| matches!(it, Ty::Assoc(..)));
        let mut positional = positional.into_iter();
        let mut generics = Vec::new();
        for (name, default) in &def.generics.parameters {
            let argument = match (positional.next(), default) {
                (Some(argument), _) => argument,
                (None, Some(default)) => {
                    self.expand(default, Context { generics: &generics, ..inner })?
                }
                (None, None) => break,
            };
            generics.push((name.as_str(), argument));
        }
        if let TypeKind::Alias(target) = &def.kind {
            return self.expand(target, Context { generics: &generics, ..inner }).map(Ok);
        }
        let lifetimes = std::iter::repeat_n(Ty::Lifetime, def.generics.lifetimes);
        Ok(Ok(Ty::Named(
            path,
            lifetimes.chain(generics.into_iter().map(|(_, ty)| ty)).chain(associated).collect(),
        )))
    }

    fn spend(&self, parts: usize) {
        self.budget.set(self.budget.get().saturating_sub(parts));
    }
}

/// One entry for each item. An unscanned import that stands beside another of its name is taken for
/// a macro, since two types of one name would not compile.
fn distinct(meanings: Vec<Meaning>) -> Vec<(Path, Cfg)> {
    let is_macro = |it: &Meaning| {
        let rivals =
            || meanings.iter().filter(|other| other.cfg == it.cfg && other.path != it.path);
        let is_sure = |it: &Meaning| it.path.krate.is_some() || it.path.segments[0] == "std";
        !it.presumed
            && !is_sure(it)
            && rivals()
                .any(|other| is_sure(other) || MACRO_CRATES.contains(&it.path.segments[0].as_str()))
    };
    let mut distinct: Vec<(Path, Cfg)> = Vec::new();
    for meaning in meanings.iter().filter(|it| !is_macro(it)) {
        match distinct.iter_mut().find(|(path, _)| *path == meaning.path) {
            Some((_, cfg)) => *cfg = Cfg::any([cfg.clone(), meaning.cfg.clone()]),
            None => distinct.push((meaning.path.clone(), meaning.cfg.clone())),
        }
    }
    distinct
}

fn choose<T>(mut options: Vec<(T, Cfg)>, assumed: &Cfg) -> Result<Choice<T>, Fork> {
    if options.len() > 1 {
        options.retain(|(_, cfg)| assumed.overlaps(cfg));
    }
    if options.len() > 1 && options.iter().any(|(_, cfg)| assumed.implies(cfg)) {
        // Where two are there at once the user's code does not compile, so one that is sure wins.
        options.retain(|(_, cfg)| assumed.implies(cfg));
    } else if options.len() > 1 {
        let mut none_yet = Cfg::ALWAYS;
        let cases = options.iter().map(|(_, cfg)| {
            let case = none_yet.and(cfg);
            none_yet = none_yet.and(&cfg.negated());
            case
        });
        return Err(Fork(cases.collect()));
    }
    Ok(match <[(T, Cfg); 1]>::try_from(options) {
        Ok([(only, _)]) => Choice::One(only),
        Err(options) => Choice::Ambiguous(options.into_iter().map(|(option, _)| option).collect()),
    })
}
