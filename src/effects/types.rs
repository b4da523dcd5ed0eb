//! Follows types through references, smart pointers, containers and fields.

use std::rc::Rc;

use super::value::{Root, Shape, Type, Value};
use crate::discover::shape::{awaited, is_result};
use crate::index::Resolver;
use crate::index::body::Word;
use crate::index::syntax::{Field, TypeDef};
use crate::index::ty::{Ty, VEC};

/// Unscanned types that stand for their last argument.
const POINTERS: &[&str] = &[
    "Arc",
    "ArcSwap",
    "Box",
    "BufWriter",
    "Cell",
    "Commit",
    "Cow",
    "Json",
    "Lazy",
    "LazyLock",
    "Local",
    "Mutex",
    "MutexGuard",
    "OnceCell",
    "OnceLock",
    "Pin",
    "Rc",
    "RefCell",
    "Reply",
    "RwLock",
    "RwLockReadGuard",
    "RwLockWriteGuard",
];
const EXTRACTORS: &[&str] = &["Extension", "Form", "Path", "Query", "State"];
const LISTS: &[&str] =
    &["BTreeSet", "BoxStream", "HashSet", "IndexSet", "Option", "SmallVec", "Vec", "VecDeque"];
const MAPS: &[&str] = &["BTreeMap", "DashMap", "HashMap", "IndexMap"];

/// The type whose methods and fields a value of `ty` has, once it is awaited.
pub(super) fn core(ty: &Ty) -> Ty {
    let last = || ty.parts().iter().rfind(|part| **part != Ty::Lifetime);
    let inner = match ty {
        Ty::Ref(inner) | Ty::Mut(inner) => Some(&**inner),
        Ty::Named(path, _) if path.krate.is_none() => {
            let is_extractor =
                path.segments[0].starts_with("axum") && EXTRACTORS.contains(&path.name());
            if is_extractor || POINTERS.contains(&path.name()) { last() } else { awaited(ty) }
        }
        _ => awaited(ty),
    };
    match (inner, item(ty)) {
        (Some(inner), _) => core(inner),
        (None, Some(item)) => Ty::wrapped(VEC, item.clone()),
        (None, None) => ty.clone(),
    }
}

/// The `T` of `impl Iterator<Item = T>` and its like.
fn item(ty: &Ty) -> Option<&Ty> {
    let (Ty::Impl(bounds) | Ty::Dyn(bounds)) = ty else { return None };
    let foreign =
        bounds.iter().filter(|bound| bound.path().is_some_and(|path| path.krate.is_none()));
    foreign.flat_map(Ty::parts).find_map(|part| match part {
        Ty::Assoc(name, item) if name == "Item" => Some(&**item),
        _ => None,
    })
}

fn is_one_of(ty: &Ty, names: &[&str]) -> bool {
    ty.path().is_some_and(|path| path.krate.is_none() && names.contains(&path.name()))
}

pub(super) fn is_map(ty: &Type) -> bool {
    ty.exact().is_some_and(|ty| is_one_of(ty, MAPS))
}

/// What an `Option`, a `Result` or a collection holds.
pub(super) fn element(ty: &Ty) -> Option<Ty> {
    let mut parts = ty.parts().iter().filter(|part| **part != Ty::Lifetime).cloned();
    match ty {
        _ if is_one_of(ty, MAPS) => Some(Ty::Tuple(parts.take(2).collect())),
        _ if is_one_of(ty, &["ControlFlow"]) => Some(parts.nth(1).unwrap_or(Ty::UNIT)),
        Ty::Slice(_) | Ty::Array(_) => parts.next(),
        _ if is_one_of(ty, LISTS) || is_result(ty) => Some(parts.next().unwrap_or(Ty::Infer)),
        _ => None,
    }
}

/// Whether the type of the value that is passed says more.
pub(super) fn is_vague(ty: &Ty) -> bool {
    ty.walk().any(|part| matches!(part, Ty::Impl(_) | Ty::Dyn(_) | Ty::Infer | Ty::Unknown(_)))
}

/// The value, where the code says that it is a `declared`.
pub(super) fn typed(value: &Value, declared: &Ty) -> Value {
    let declared = core(declared);
    let is_scanned = declared.path().is_some_and(|path| path.krate.is_some());
    let value = match (&value.shape, element(&declared), &declared) {
        (_, _, Ty::Infer | Ty::Unknown(_)) => return value.clone(),
        (Shape::Wrapped | Shape::List, Some(element), _) => {
            value.with_parts(value.parts.iter().map(|part| typed(part, &element)).collect())
        }
        (Shape::Wrapped, None, _) if is_scanned => return typed(&inside(value), &declared),
        (Shape::Record(_), Some(element), _) => Value::present(typed(value, &element)),
        (Shape::Record(_), _, Ty::Tuple(types)) if types.len() == value.parts.len() => value
            .with_parts(value.parts.iter().zip(types).map(|(part, ty)| typed(part, ty)).collect()),
        (Shape::Plain | Shape::Record(_) | Shape::Connection(_) | Shape::Wrapped, ..) => {
            value.clone()
        }
        (Shape::Either, ..) if is_scanned => value.clone(),
        _ => return value.clone(),
    };
    let is_known = value
        .ty
        .exact()
        .is_some_and(|own| *own == declared || is_vague(&declared) && *own != Ty::Impl(Vec::new()));
    if is_known { value } else { value.with_type(Type::Exact(Rc::new(declared))) }
}

/// What is inside an `Option`, a `Result` or a collection.
pub(super) fn inside(value: &Value) -> Value {
    let inner = value.inner();
    let inner = if inner.shape == Shape::Never { Value::unknown() } else { inner };
    match value.ty.exact().and_then(element) {
        Some(element) if value.is_container() => typed(&inner, &element),
        Some(element) if value.shape == Shape::Plain => {
            typed(&inner.with_type(Type::Unknown), &element)
        }
        _ => inner,
    }
}

pub(super) fn field(resolver: &Resolver<'_>, value: &Value, name: &Word) -> Value {
    variant_field(resolver, value, None, name)
}

/// A field of a struct or a tuple, or of this variant of an enum.
pub(super) fn variant_field(
    resolver: &Resolver<'_>,
    value: &Value,
    variant: Option<&str>,
    name: &Word,
) -> Value {
    if value.shape == Shape::Wrapped {
        return variant_field(resolver, &inside(value), variant, name);
    }
    let part = value.field(name);
    let Some(ty) = value.ty.exact() else { return part };
    match field_type(resolver, ty, variant, name) {
        Some((declared, Some(column)))
            if value.origin.is_selected() && value.fields().all(|(given, _)| given != name) =>
        {
            typed(&value.field(&column), &declared)
        }
        Some((declared, _)) => typed(&part, &declared),
        // It is the `.0` of an extractor, which the type has been taken out of.
        None if &**name == "0"
            && variant.is_none()
            && value.shape == Shape::Plain
            && matches!(
                value.origin.root(),
                Some(Root::Input(_) | Root::SelectedInput(_) | Root::Request(_) | Root::Service)
            ) =>
        {
            value.clone()
        }
        None => part,
    }
}

/// Also returns the column that an attribute renames the field to.
fn field_type(
    resolver: &Resolver<'_>,
    ty: &Ty,
    variant: Option<&str>,
    name: &str,
) -> Option<(Ty, Option<Word>)> {
    if let Ty::Tuple(parts) = ty {
        return parts.get(name.parse::<usize>().ok()?).map(|part| (part.clone(), None));
    }
    resolver.definitions(ty.path()?).into_iter().find_map(|definition| {
        let owner: &TypeDef = match variant {
            Some(variant) => resolver.variant(definition, variant)?,
            None => definition.def,
        };
        let field = owner.fields().iter().find(|field| field.name.text == name)?;
        Some((resolver.resolve_part(definition, ty, &field.ty).pop()?, column_name(field)))
    })
}

fn column_name(field: &Field) -> Option<Word> {
    let keys = [("sqlx", "rename"), ("sea_orm", "column_name"), ("diesel", "column_name")];
    keys.into_iter().find_map(|(library, key)| {
        field.attributes.named(library).find_map(|attribute| {
            let path =
                attribute.types.iter().find(|(own, _)| own == key).map(|(_, path)| path.last());
            path.or(attribute.strings(key).next().map(|name| name.text.as_str())).map(Word::from)
        })
    })
}

/// Matches `actual` against a type whose parameters are `Const`s of their names, and binds those.
pub(super) fn unify(pattern: &Ty, actual: &Ty, bindings: &mut [(String, Ty)]) -> bool {
    match (pattern, actual) {
        (Ty::Const(name), _) => {
            if let Some((_, bound)) =
                bindings.iter_mut().find(|(own, ty)| own == name && *ty == Ty::Infer)
            {
                *bound = actual.clone();
            }
            true
        }
        (Ty::Named(expected, _), Ty::Named(found, _)) => {
            let [patterns, actuals] =
                [pattern, actual].map(|ty| ty.parts().iter().filter(|part| **part != Ty::Lifetime));
            expected == found
                && patterns.zip(actuals).all(|(pattern, actual)| unify(pattern, actual, bindings))
        }
        _ => true,
    }
}
