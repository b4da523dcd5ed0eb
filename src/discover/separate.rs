//! Gives the handlers that are marked `separate` chains of their own.

use std::collections::BTreeMap;

use super::chains::Takers;
use super::model::{Kind, Owner, OwnerId, Step, Steps};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{DUPLICATE_NAME, INVALID_ATTRIBUTE};
use crate::id::IdSlice;
use crate::index::ty::Path;

/// Takes them out of the plain chain of one message. A saga's steps for it stay together.
pub(super) fn split(
    steps: &Steps,
    owners: &IdSlice<OwnerId, Owner>,
    takers: &mut Takers,
    errors: &mut Vec<Diagnostic>,
) {
    let of_batches =
        takers.iter().filter(|(kind, _)| **kind != Kind::Plain).flat_map(|(_, all)| all);
    for marker in of_batches.filter_map(|(step, _)| steps[*step].separate.as_ref()) {
        let error = INVALID_ATTRIBUTE.at(&marker.span, "a batch handler cannot be `separate`");
        errors.push(
            error.note("a message has one batch, which is apart from its other handlers already"),
        );
    }

    let unit_of = |step: &Step| -> Path {
        let owner = &owners[step.owner];
        if owner.saga.is_some() { owner.path.clone() } else { step.path.clone() }
    };
    let plain = takers.remove(&Kind::Plain).unwrap_or_default();
    let mut names = BTreeMap::new();
    let mut claimed = BTreeMap::new();
    for step in plain.iter().map(|(step, _)| &steps[*step]) {
        let Some(marker) = &step.separate else { continue };
        let saga = owners[step.owner].saga;
        let is_rival =
            |other: &&Step| saga.and(owners[other.owner].saga).is_some_and(|it| Some(it) != saga);
        if let Some(rival) = plain.iter().map(|(step, _)| &steps[*step]).find(is_rival) {
            let error = INVALID_ATTRIBUTE
                .at(&marker.span, "sagas that take one message cannot be `separate`");
            let error = error.related(&rival.span, "this saga takes it too");
            errors.push(
                error.note("only in one chain can each tell the other's timeout from its own"),
            );
        }
        let unit = unit_of(step);
        let default = if unit == step.path { unit.tail() } else { unit.name().to_owned() };
        let name = if marker.text.is_empty() { default } else { marker.text.clone() };
        if let Some((_, first)) =
            claimed.insert(name.clone(), (unit.clone(), step)).filter(|(other, _)| *other != unit)
        {
            let error = DUPLICATE_NAME
                .at(&step.span, format!("two separate handlers go by the name `{name}`"));
            errors.push(
                error
                    .related(&first.span, "this is the other")
                    .help(r#"give one of them `separate = ".."`"#),
            );
        }
        if !marker.text.is_empty() || !names.contains_key(&unit) {
            names.insert(unit, name);
        }
    }
    for (step, cfg) in plain {
        let unit = unit_of(&steps[step]);
        let kind = names
            .get(&unit)
            .map_or(Kind::Plain, |name| Kind::Separate(unit.segments.clone(), name.clone()));
        takers.entry(kind).or_default().push((step, cfg));
    }
}
