//! Merges the values of several paths through the code into one.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Origin, Shape, Sources, Type, Value};

/// How large the alternatives for one text or builder may be together.
const EITHER_LIMIT: usize = 1024;

/// Each value comes with what decides that its path is taken.
pub(in crate::effects) fn join(mut paths: Vec<(Value, Sources)>) -> Value {
    paths.retain(|(value, _)| value.shape != Shape::Never);
    let Some((first, _)) = paths.first() else { return Value::never() };
    let values = || paths.iter().map(|(value, _)| value);
    if values().all(|value| value == first) {
        return first.clone();
    }
    let mut types = values().map(|value| &value.ty).filter(|ty| **ty != Type::Unknown);
    let ty = types.next().filter(|ty| types.all(|other| other == *ty)).cloned().unwrap_or_default();
    let decision = || {
        paths.iter().fold(Sources::default(), |all, (_, decision)| all.and(&decision.selected()))
    };

    if values().any(Value::is_container) {
        return containers(&paths).with_type(ty);
    }
    if let Some(longest) = values().max_by_key(|value| value.size)
        && values().all(|value| builds_on(longest, value))
    {
        // What is added on some paths only is taken as added.
        return longest.clone();
    }
    if values().all(|value| matches!(value.shape, Shape::Connection(_))) {
        return first.clone();
    }
    let is_built = |value: &Value| {
        !matches!(value.shape, Shape::Plain | Shape::Record(_))
            || value.origin.constant().is_some() && value.parts.is_empty()
    };
    let has_fields = values().any(|value| value.fields().next().is_some());
    if !has_fields && values().any(is_built) {
        let distinct: BTreeSet<_> = values().cloned().collect();
        if distinct.iter().map(|value| value.size).sum::<usize>() <= EITHER_LIMIT {
            return Value::new(
                Shape::Either,
                ty,
                Origin::computed(decision()),
                distinct.into_iter().collect(),
            );
        }
    }

    let origin = if values().all(|value| value.origin == first.origin) {
        first.origin.clone()
    } else {
        Origin::one_of(values().map(|value| &value.origin), decision())
    };
    if values().all(|value| value.parts.is_empty()) {
        return Value::plain(origin).with_type(ty);
    }
    if !has_fields {
        return Value::computed(values().fold(decision(), |all, value| all.and(&value.sources())))
            .with_type(ty);
    }
    let names: BTreeSet<_> = values().flat_map(Value::fields).map(|(name, _)| name).collect();
    let fields = names.into_iter().map(|name| {
        let each = paths.iter().map(|(value, decision)| (value.field(name), decision.clone()));
        (name.clone(), join(each.collect()))
    });
    Value::record(ty, origin, fields.collect())
}

/// Whether there is something inside depends on the paths that have nothing.
fn containers(paths: &[(Value, Sources)]) -> Value {
    let mut presence = Sources::default();
    let mut insides = Vec::new();
    for (value, decision) in paths {
        let inner = value.inner();
        if value.is_container() {
            presence.add(&value.presence());
        }
        if inner.shape == Shape::Never {
            presence.add(&decision.selected());
        }
        insides.push((
            if value.is_container() { inner } else { inner.with_type(Type::Unknown) },
            decision.clone(),
        ));
    }
    Value::wrapped(presence, join(insides))
}

fn builds_on(longer: &Value, shorter: &Value) -> bool {
    let is_built = |value: &&Value| matches!(value.shape, Shape::Concat | Shape::Built(..));
    let mut stages =
        std::iter::successors(Some(longer), |value| Some(*value).filter(is_built)?.parts.first());
    stages.any(|stage| Rc::ptr_eq(&stage.0, &shorter.0))
}
