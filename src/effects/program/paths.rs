//! Resolves a path in a body: to a function, a constructor, a table or something unscanned.

use std::rc::Rc;

use heck::ToSnakeCase;

use super::{FunctionId, Program, Scope};
use crate::effects::library::{DIESEL, LibraryId, SEA_ORM};
use crate::effects::types::core;
use crate::index::Namespace;
use crate::index::body::{ItemPath, Word};
use crate::index::syntax::Table;
use crate::index::ty::{Path, Ty, Written};

/// What std's prelude has for bodies, beyond what it has for signatures.
const PRELUDE: &[&str] = &[
    "AsMut",
    "Default",
    "Extend",
    "FromIterator",
    "IntoIterator",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "ToOwned",
    "TryFrom",
    "TryInto",
    "align_of",
    "drop",
    "size_of",
    "size_of_val",
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) enum Target {
    /// Scanned functions or constants.
    Functions(Vec<FunctionId>),
    /// A struct, or the variant of this name.
    Constructor(Ty, Option<Word>),
    /// With the type of its rows, if it has one.
    Table(LibraryId, Rc<Table>, Ty),
    Column(LibraryId, Rc<Table>, Word),
    /// A function that a scanned type has from a derive or from an unscanned trait.
    Derived(Ty, Word),
    /// There are several if glob imports could supply it.
    Unscanned(Vec<Path>),
    Unknown(Word),
}

impl<'a> Program<'_, 'a> {
    pub(in crate::effects) fn target(&mut self, scope: &Scope<'a>, path: &ItemPath) -> Rc<Target> {
        let written = &path.written;
        let is_plain_owner = path.owner.as_ref().is_none_or(|owner| {
            owner.parts().is_empty() && owner.path().is_some_and(|path| path.span == written.span)
        });
        let first = written.segments.first().map_or("", String::as_str);
        let is_generic = first == "Self" || scope.generics.iter().any(|(name, _)| name == first);
        if !is_plain_owner || is_generic || !scope.body.globs.is_empty() {
            return Rc::new(self.through_globs(scope, path));
        }
        let key = (scope.function.entry.module, written.global, written.segments.clone());
        if let Some(known) = self.targets.get(&key) {
            return known.clone();
        }
        let target = Rc::new(self.in_module(scope, written, path.owner.as_ref()));
        self.targets.insert(key, target.clone());
        target
    }

    /// The table of a SeaORM entity, model or active model, and the type of its rows.
    pub(in crate::effects) fn entity(&self, ty: &Ty) -> Option<(Rc<Table>, Ty)> {
        let path = ty.path()?;
        Some((
            self.resolver.entity_table(path)?.into(),
            Ty::Named(path.parent()?.child("Model"), Vec::new()),
        ))
    }

    /// The table that a struct's `#[diesel(table_name = ..)]` names.
    pub(in crate::effects) fn diesel_table_of(&self, ty: &Ty) -> Option<Rc<Table>> {
        let entry = self.resolver.definitions(ty.path()?).first()?.entry;
        let mut settings =
            entry.item.attributes.named("diesel").flat_map(|attribute| &attribute.types);
        let (_, module) = settings.find(|(key, _)| key == "table_name")?;
        let mut table = module.clone();
        table.segments.push("table".into());
        let paths = self.resolver.meanings(entry.module, &table, Namespace::Value);
        paths.iter().find_map(|path| self.resolver.diesel_table(&path.parent()?)).map(Rc::new)
    }

    /// A glob import of the body outranks the module where it surely has the name.
    fn through_globs(&mut self, scope: &Scope<'a>, path: &ItemPath) -> Target {
        let mut presumed = Vec::new();
        for glob in scope.body.globs.iter().rev() {
            let segments = glob.segments.iter().chain(&path.written.segments).cloned().collect();
            let written = Written { segments, ..glob.clone() };
            let mut owner = written.clone();
            owner.segments.pop();
            match self.in_module(scope, &written, Some(&Ty::Named(owner, Vec::new()))) {
                Target::Unscanned(paths) => presumed.extend(paths),
                Target::Derived(ty, name) if path.owner.is_some() => {
                    return Target::Derived(ty, name);
                }
                Target::Unknown(_) | Target::Derived(..) => {}
                sure => return sure,
            }
        }
        match self.in_module(scope, &path.written, path.owner.as_ref()) {
            Target::Unknown(_) if !presumed.is_empty() => Target::Unscanned(presumed),
            Target::Unscanned(paths) => Target::Unscanned([paths, presumed].concat()),
            other => other,
        }
    }

    fn in_module(
        &mut self,
        scope: &Scope<'a>,
        written: &Written,
        owner: Option<&Ty<Written>>,
    ) -> Target {
        let name: Word = written.last().into();
        let owner = owner.map(|owner| self.resolve(scope, owner));
        if let Some(member) = owner.as_ref().and_then(|owner| self.of_type(owner, &name)) {
            return member;
        }
        let paths = self.resolver.meanings(scope.function.entry.module, written, Namespace::Value);
        let functions: Vec<_> = paths.iter().flat_map(|path| self.functions_at(path)).collect();
        if !functions.is_empty() {
            return Target::Functions(functions);
        }
        if let Some(target) = paths.iter().find_map(|path| self.in_diesel_table(path)) {
            return target;
        }
        if name.starts_with(char::is_uppercase) {
            let ty = self.resolve(scope, &Ty::Named(written.clone(), Vec::new()));
            match (self.entity(&ty), ty.path()) {
                (Some((table, row)), Some(path)) if path.name() == "Entity" => {
                    return Target::Table(SEA_ORM, table, row);
                }
                (Some(_), _) => return Target::Constructor(ty, None),
                (_, Some(path)) if !self.resolver.definitions(path).is_empty() => {
                    return Target::Constructor(ty, None);
                }
                _ => {}
            }
        }

        let of_alias = owner.as_ref().and_then(Ty::path).map(|owner| owner.child(&name));
        let mut unscanned: Vec<_> =
            of_alias.into_iter().chain(paths).filter(|it| it.krate.is_none()).collect();
        if PRELUDE.contains(&written.segments.first().map_or("", String::as_str)) {
            unscanned = vec![Path::unscanned(&format!("std::{}", written.segments.join("::")))];
        }
        unscanned.dedup();
        if unscanned.is_empty() { Target::Unknown(name) } else { Target::Unscanned(unscanned) }
    }

    /// `None` if `owner` is no scanned type, and no scanned trait gives it such a member.
    fn of_type(&mut self, owner: &Ty, name: &Word) -> Option<Target> {
        // `Arc::new` is not the `new` of what it holds.
        let owner = if owner.path().is_some() { owner.clone() } else { core(owner) };
        let entity = self.entity(&owner);
        let definitions =
            owner.path().map(|path| self.resolver.definitions(path)).unwrap_or_default();
        let is_type = matches!(owner, Ty::Impl(_) | Ty::Dyn(_))
            || entity.is_some()
            || !definitions.is_empty();
        if !is_type {
            return None;
        }
        if name.starts_with(char::is_uppercase)
            && definitions
                .iter()
                .any(|definition| self.resolver.variant(*definition, name).is_some())
        {
            return Some(Target::Constructor(owner, Some(name.clone())));
        }
        let members = self.members(&owner, name);
        Some(match entity {
            _ if !members.is_empty() => Target::Functions(members),
            Some((table, _)) if name.starts_with(char::is_uppercase) => {
                let column = sql_name(&table, &name.to_snake_case())
                    .unwrap_or_else(|| name.to_snake_case().into());
                Target::Column(SEA_ORM, table, column)
            }
            _ => Target::Derived(owner, name.clone()),
        })
    }

    /// `item::table`, `item::name`, and the same under `item::dsl` and `item::columns`.
    fn in_diesel_table(&self, path: &Path) -> Option<Target> {
        let mut module = path.parent().filter(|_| path.krate.is_some())?;
        if matches!(module.name(), "dsl" | "columns") {
            module = module.parent()?;
        }
        let table = Rc::new(self.resolver.diesel_table(&module)?);
        match sql_name(&table, path.name()) {
            Some(column) => Some(Target::Column(DIESEL, table, column)),
            None => [&table.rust_name, "table", "all_columns", "star"]
                .contains(&path.name())
                .then_some(Target::Table(DIESEL, table, Ty::Infer)),
        }
    }
}

fn sql_name(table: &Table, field: &str) -> Option<Word> {
    table.column(field).map(Into::into)
}
