//! What a statement selects its rows by, and what a value that it returns stands for.

use std::collections::BTreeSet;

use crate::effects::model::{Key, Setting};
use crate::effects::statement::{ALL_COLUMNS, Access, Bound, Comparison, Filter, Set};
use crate::effects::value::{Origin, PRESENCE, Place, Root};
use crate::index::body::Word;

/// Columns that a database or a trigger changes with every write, so that comparing one is a guard.
const AUTOMATIC: &[&str] = &["etag", "modified_at", "row_version", "updated_at", "xmin"];
/// Columns that the code is taken to raise when it replaces a whole row.
const VERSIONS: &[&str] = &["revision", "version"];

/// The column that a part of a read's row stands for, if that can be `wanted`.
///
/// What has been made of a whole row in a way that is not known is not taken to depend on each of
/// its columns, unless it replaces the whole row.
pub(super) fn yields(
    form: &Bound,
    read: &Access,
    place: &Place,
    wanted: &Word,
    is_decision: bool,
) -> Option<Word> {
    let outputs = &form.statement.outputs;
    let field = place.fields.first().map(|field| &**field);
    let has_wildcard = outputs.iter().any(|output| *output.name == *ALL_COLUMNS);
    let replaces_row = **wanted == *ALL_COLUMNS && !is_decision;
    let by_name =
        || outputs.iter().find(|output| field.is_some_and(|field| is_named(field, &output.name)));
    let by_position = || outputs.get(field?.parse::<usize>().ok().filter(|_| !has_wildcard)?);
    let outputs: Vec<_> = match by_name().or_else(by_position) {
        _ if field == Some(PRESENCE) => Vec::new(),
        Some(output) => vec![output],
        None if field.is_none() && (has_wildcard || outputs.len() > 1) && !replaces_row => {
            return None;
        }
        None => outputs.iter().collect(),
    };
    let is_of_read = |table: &Option<Word>| table.as_ref().is_none_or(|table| *table == read.table);
    let mut columns: Vec<Word> = Vec::new();
    for (_, column) in
        outputs.iter().flat_map(|output| &output.columns).filter(|(table, _)| is_of_read(table))
    {
        match field.filter(|field| field.parse::<usize>().is_err()) {
            _ if **column != *ALL_COLUMNS => columns.push(column.clone()),
            // A nested struct may be flattened, and the fields may be in another case.
            Some(_) if place.fields.iter().any(|field| is_named(field, wanted)) => {
                return Some(wanted.clone());
            }
            Some(field) => columns = vec![field.into()],
            // Which column a position stands for is not known.
            None if replaces_row || (field.is_some() && !is_decision) => {
                return Some(wanted.clone());
            }
            None => {}
        }
    }
    // That there is a row, or how many there are, depends on the columns of the condition.
    if outputs.iter().all(|output| output.columns.is_empty()) && **wanted != *ALL_COLUMNS {
        columns.extend(read.filters.iter().map(|filter| filter.column.clone()));
    }
    columns.into_iter().find(|column| {
        !column.is_empty() && (column.eq_ignore_ascii_case(wanted) || **wanted == *ALL_COLUMNS)
    })
}

fn is_named(field: &str, column: &str) -> bool {
    let letters = |name: &str| name.replace('_', "").to_lowercase();
    letters(field) == letters(column)
}

/// Whether a condition of a write fails once another run of it has changed the row.
pub(super) fn is_compare_and_set(
    form: &Bound,
    filter: &Filter,
    access: &Access,
    read: usize,
) -> bool {
    let compared = form.origin(&filter.value);
    let is_from_read = compared.sources().iter().any(|place| place.root == Root::Row(read));
    let is_changed = access.sets.iter().any(|set| {
        let is_same = compared.place.is_some()
            && form.origin(&set.value) == compared
            && set.setting == Setting::Overwrite;
        let still_matches = matches!((&filter.comparison, form.origin(&set.value).constant()), (Comparison::In(list), Some(new)) if list.contains(new));
        let is_version = AUTOMATIC.iter().chain(VERSIONS).any(|name| **name == *filter.column);
        (set.column == filter.column || (*set.column == *ALL_COLUMNS && is_version)) && !is_same && !still_matches
    });
    filter.is_equality() && (is_changed || (is_from_read && AUTOMATIC.contains(&&*filter.column)))
        || is_newer_than(form, filter, access)
}

/// Whether a write is of the form `set at = $1 where at < $1`, with a value that no statement has selected.
pub(super) fn is_newer_than(form: &Bound, filter: &Filter, access: &Access) -> bool {
    let compared = form.origin(&filter.value).sources();
    let is_set_to_it = |set: &Set| {
        set.column == filter.column
            && set.setting == Setting::Overwrite
            && form.origin(&set.value).sources() == compared
    };
    filter.comparison == Comparison::Order
        && !compared.is_empty()
        && compared.selected().is_empty()
        && access.sets.iter().any(is_set_to_it)
}

pub(super) fn keys(form: &Bound, access: &Access) -> Vec<(Word, Origin)> {
    let equalities =
        access.filters.iter().filter(|filter| filter.is_equality() && !filter.column.is_empty());
    equalities.map(|filter| (filter.column.clone(), form.origin(&filter.value))).collect()
}

/// Whether two statements select by one column, and by two fields of the input or two constants.
pub(super) fn are_other_rows(first: &[(Word, Origin)], second: &[(Word, Origin)]) -> bool {
    first.iter().any(|(column, a)| {
        second.iter().filter(|(other, _)| other == column).any(|(_, b)| {
            match (a.constant(), b.constant()) {
                (Some(a), Some(b)) => a != b,
                _ => is_input(a) && is_input(b) && a.place != b.place,
            }
        })
    })
}

/// Whether a write selects by what the read at `position` selected by, or by what that returned.
pub(super) fn are_same_rows(
    read: &[(Word, Origin)],
    write: &[(Word, Origin)],
    position: usize,
) -> bool {
    let is_unknown = |origin: &Origin| origin.constant().is_none() && origin.sources().is_empty();
    read.is_empty()
        || write.is_empty()
        || write.iter().any(|(column, key)| {
            let sources = key.sources();
            let is_same = |(other_column, other): &(Word, Origin)| {
                other_column == column
                    && (key == other
                        || is_unknown(other)
                        || other.sources().iter().any(|it| sources.iter().any(|own| own == it)))
            };
            sources.iter().any(|place| place.root == Root::Row(position))
                || read.iter().any(is_same)
        })
}

pub(super) fn is_input(origin: &Origin) -> bool {
    matches!(origin.root(), Some(Root::Message | Root::Request(_)))
}

/// `is_looked_up` says whether the statement at a position in the log reads only other tables.
pub(super) fn key(
    form: &Bound,
    filter: &Filter,
    is_looked_up: impl Fn(usize) -> bool,
) -> Option<(Word, Key)> {
    if filter.comparison == Comparison::Order {
        return None;
    }
    let origin = form.origin(&filter.value);
    let sources = origin.sources();
    let field =
        |place: &Place| place.fields.first().filter(|_| place.root == Root::Message).cloned();
    let key = match (origin.constant(), sources.iter().map(field).collect::<Option<BTreeSet<_>>>())
    {
        (_, Some(fields)) if fields.len() > 1 && !origin.alternatives.is_empty() => Key::Other,
        (_, Some(fields)) if !fields.is_empty() => Key::Fields(fields),
        _ if !filter.is_equality() => return None,
        (Some(constant), _) => Key::Constant(constant.clone()),
        _ if matches!(origin.root(), Some(&Root::Row(position)) if is_looked_up(position)) => {
            Key::Other
        }
        _ => Key::Unseen,
    };
    Some((filter.column.clone(), key))
}
