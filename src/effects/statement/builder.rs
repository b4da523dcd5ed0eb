//! Reads a statement that has been put together with SeaORM, diesel or MongoDB's driver.

use std::rc::Rc;

use super::{
    ALL_COLUMNS, Access, Comparison, Filter, Operand, Output, Set, Statement, Verb, parameter,
};
use crate::effects::library::Role;
use crate::effects::model::Setting;
use crate::effects::value::{Origin, Root, Shape, Value};
use crate::index::body::Word;
use crate::index::syntax::Table;

struct Builder {
    table: Rc<Table>,
    access: Access,
    /// Whether the statement is an insert, so that only what follows an update is set.
    is_insert: bool,
    /// What an insert gives each column.
    inserted: Vec<Set>,
    outputs: Option<Vec<Output>>,
    parameters: Vec<Origin>,
}

/// `stages` start with the table. Returns the statement and its parameters.
pub(super) fn read(stages: &[&Value]) -> (Statement, Vec<Origin>) {
    let mut statement = Statement::default();
    let mut builder = table_of(stages[0]).map(Builder::new);
    if let Some(builder) = &mut builder {
        stages[1..].iter().for_each(|stage| builder.stage(stage));
    } else if !matches!(stages[0].shape, Shape::Record(_)) || stages.iter().any(|it| is_write(it)) {
        statement.unknown = Some("the table of this statement is not known".into());
    }

    // The tables of joins and subqueries. A write is not a read of its own columns.
    for value in
        stages.iter().skip(1).flat_map(|stage| stage.parts.iter().skip(1)).flat_map(Value::walk)
    {
        let is_own =
            |table: &Table| builder.as_ref().is_some_and(|it| it.table.sql_name == table.sql_name);
        let table = match &value.shape {
            Shape::Table(_, table) => table,
            Shape::Column(_, table, _) if !is_own(table) => table,
            _ => continue,
        };
        if statement.accesses.iter().all(|access| *access.table != *table.sql_name) {
            statement.accesses.push(access(table, Verb::Read));
        }
    }
    let mut all = stages.last().into_iter().flat_map(|stage| stage.walk());
    if all.any(|value| matches!(value.shape, Shape::Built(_, Role::Opaque, _))) {
        statement.unknown = Some("a part of this statement cannot be read".into());
        statement.is_loose = true;
    }

    let Some(builder) = builder else { return (statement, Vec::new()) };
    let wildcard = || Output {
        name: ALL_COLUMNS.into(),
        columns: vec![(Some(builder.access.table.clone()), ALL_COLUMNS.into())],
    };
    statement.outputs = builder.outputs.unwrap_or_else(|| vec![wildcard()]);
    statement.accesses.insert(0, builder.access);
    (statement, builder.parameters)
}

fn is_write(stage: &Value) -> bool {
    matches!(stage.shape, Shape::Built(_, Role::Insert | Role::Update | Role::Delete, _))
}

fn table_of(start: &Value) -> Option<Rc<Table>> {
    match &start.shape {
        Shape::Table(_, table) => Some(table.clone()),
        Shape::Built(_, Role::Table, _) => {
            let sql_name = start.parts.get(1)?.text()?.to_owned();
            Some(
                Table {
                    rust_name: String::new(),
                    sql_name,
                    columns: Vec::new(),
                    key: vec!["_id".into()],
                }
                .into(),
            )
        }
        _ => None,
    }
}

fn access(table: &Table, verb: Verb) -> Access {
    Access { table: table.sql_name.as_str().into(), verb, sets: Vec::new(), filters: Vec::new() }
}

impl Builder {
    fn new(table: Rc<Table>) -> Self {
        let access = access(&table, Verb::Read);
        Self {
            table,
            access,
            is_insert: false,
            inserted: Vec::new(),
            outputs: None,
            parameters: Vec::new(),
        }
    }

    fn stage(&mut self, stage: &Value) {
        let (Shape::Built(_, role, _), [_, arguments @ ..]) = (&stage.shape, &stage.parts[..])
        else {
            return;
        };
        match (role, arguments) {
            (Role::Insert, _) => (self.access.verb, self.is_insert) = (Verb::Insert, true),
            (Role::Update, _) => self.access.verb = Verb::Update,
            (Role::Delete, _) => self.access.verb = Verb::Delete,
            (Role::Lock, _) => self.access.verb = Verb::ReadExclusive,
            (Role::Count, _) => self.outputs = Some(Vec::new()),
            (Role::Select, _) => arguments.iter().for_each(|selected| self.select(selected)),
            (Role::Filter, [condition]) => self.filter(condition, true),
            (Role::Any, [condition]) => {
                self.access
                    .filters
                    .iter_mut()
                    .for_each(|filter| filter.comparison = Comparison::Other);
                self.filter(condition, false);
            }
            (Role::Key, [key]) => self.key(key),
            (Role::Values, [values]) => {
                let sets = self.assignments(values);
                if self.access.verb == Verb::Insert {
                    self.inserted.extend(sets)
                } else {
                    self.access.sets.extend(sets)
                }
            }
            (Role::SetColumn, [column, value]) => {
                let set = self.set(column_name(column).unwrap_or(ALL_COLUMNS), value);
                self.access.sets.push(set);
            }
            (Role::Record, [record]) => self.record(record),
            (Role::Replace, [row]) => {
                let set = self.set(ALL_COLUMNS, row);
                self.access.sets.push(set);
            }
            (Role::Operators, [document]) => self.operators(document),
            (Role::OnConflict, [target]) => self.on_conflict(target),
            _ => {}
        }
    }

    fn select(&mut self, selected: &Value) {
        let is_tuple = matches!(selected.shape, Shape::Record(_) | Shape::List);
        for part in if is_tuple { &selected.parts[..] } else { std::slice::from_ref(selected) } {
            let mut columns: Vec<_> =
                part.walk().filter_map(column_name).map(|name| (None, Word::from(name))).collect();
            // As in `Account::as_select()`.
            if !matches!(part.shape, Shape::Column(..) | Shape::Built(..)) {
                columns.push((None, ALL_COLUMNS.into()));
            }
            let name = columns.first().map_or_else(|| "".into(), |(_, name)| name.clone());
            self.outputs.get_or_insert_default().push(Output { name, columns });
        }
    }

    fn filter(&mut self, condition: &Value, must_hold: bool) {
        match (&condition.shape, &condition.parts[..]) {
            (Shape::Built(_, role, _), [column, compared @ ..])
                if column_name(column).is_some() =>
            {
                let is_equality = must_hold && *role == Role::Equals;
                self.add_filter(
                    column_name(column).unwrap_or_default(),
                    is_equality,
                    compared.first().unwrap_or(column),
                );
            }
            (Shape::Column(_, _, column), _) => {
                self.add_filter(column, must_hold, &Value::at(Root::Number("true".into())))
            }
            (Shape::Built(..) | Shape::Either | Shape::List, parts) => {
                let is_any =
                    condition.walk().any(|it| matches!(it.shape, Shape::Built(_, Role::Any, _)));
                parts.iter().for_each(|part| self.filter(part, must_hold && !is_any));
            }
            (Shape::Record(_), _) => {
                for (key, value) in condition.fields() {
                    match (&**key, value.fields().next()) {
                        ("$and", _) => self.filter(value, must_hold),
                        _ if key.starts_with('$') => self.filter(value, false),
                        (_, Some((operator, operand))) => self.add_filter(
                            key,
                            must_hold && matches!(&**operator, "$eq" | "$in"),
                            operand,
                        ),
                        (_, None) => self.add_filter(key, must_hold, value),
                    }
                }
            }
            _ => self.add_filter("", true, &Value::unknown()),
        }
    }

    fn key(&mut self, key: &Value) {
        let table = self.table.clone();
        for (position, field) in table.key.iter().enumerate() {
            let part = if table.key.len() == 1 {
                key.clone()
            } else {
                key.field(&position.to_string().into())
            };
            self.add_filter(table.column(field).unwrap_or(field), true, &part);
        }
    }

    /// The key of a record selects its row, and its other given fields are set.
    fn record(&mut self, record: &Value) {
        let table = self.table.clone();
        for field in &table.key {
            let given = record.field(&field.as_str().into());
            let key =
                if is_unchanged(&given) { given.parts.last().unwrap_or(&given) } else { &given };
            self.add_filter(table.column(field).unwrap_or(field), true, key);
        }
        if self.access.verb == Verb::Update {
            let sets = self.assignments(record);
            self.access.sets.extend(sets);
        }
    }

    fn assignments(&mut self, values: &Value) -> Vec<Set> {
        let table = self.table.clone();
        match (&values.shape, &values.parts[..]) {
            (Shape::Built(_, Role::Equals, _), [column, value]) => {
                vec![self.set(column_name(column).unwrap_or(ALL_COLUMNS), value)]
            }
            (Shape::Record(names), _) if names.first().is_some_and(|name| &**name != "0") => {
                let is_set = |(name, value): &(&Word, &Value)| {
                    let is_key = table.key.iter().any(|key| **key == ***name);
                    !is_unchanged(value) && (self.access.verb == Verb::Insert || !is_key)
                };
                let fields: Vec<_> = values.fields().filter(is_set).collect();
                fields
                    .into_iter()
                    .map(|(name, value)| self.set(table.column(name).unwrap_or(name), value))
                    .collect()
            }
            (Shape::Record(_) | Shape::List | Shape::Wrapped | Shape::Either, parts) => {
                parts.iter().flat_map(|part| self.assignments(part)).collect()
            }
            (Shape::Never, _) => Vec::new(),
            // Which columns it sets is not known, so none is taken to be overwritten.
            _ => vec![self.set("", &Value::unknown())],
        }
    }

    fn operators(&mut self, document: &Value) {
        if document.fields().next().is_none() {
            let set = self.set("", &Value::unknown());
            self.access.sets.push(set);
        }
        for (operator, fields) in document.fields() {
            let setting = match &**operator {
                "$setOnInsert" => continue,
                "$set" | "$unset" => Setting::Overwrite,
                "$inc" | "$addToSet" => Setting::Add,
                "$max" | "$min" => Setting::Extreme(operator.clone()),
                "$currentDate" => Setting::Clock,
                _ => Setting::Relative,
            };
            if fields.fields().next().is_none() {
                let set = self.set(ALL_COLUMNS, fields);
                self.access.sets.push(set);
            }
            for (column, value) in fields.fields() {
                let set = Set { setting: setting.clone(), ..self.set(column, value) };
                self.access.sets.push(set);
            }
        }
    }

    /// Takes diesel's columns, or SeaORM's `OnConflict` with its updates.
    fn on_conflict(&mut self, target: &Value) {
        for stage in target.walk() {
            match (&stage.shape, &stage.parts[..]) {
                (Shape::Built(_, Role::Select, _), [_, columns @ ..]) => {
                    for column in columns.iter().flat_map(Value::walk).filter_map(column_name) {
                        let value = self.inserted_value(column);
                        self.access.sets.push(Set {
                            column: column.into(),
                            setting: Setting::Overwrite,
                            value,
                        });
                    }
                }
                (Shape::Built(_, Role::SetColumn, _), _) => self.stage(stage),
                _ => {}
            }
        }
        if !self.access.sets.is_empty() {
            self.access.verb = Verb::Update;
        }
        for column in target.walk().filter_map(column_name) {
            if self.access.sets.iter().all(|set| *set.column != *column) {
                self.access.filters.push(Filter::equal(column.into(), self.inserted_value(column)));
            }
        }
    }

    fn inserted_value(&self, column: &str) -> Operand {
        let given = self.inserted.iter().find(|set| *set.column == *column);
        given.map_or(Operand::Computed(Vec::new()), |set| set.value.clone())
    }

    fn set(&mut self, column: &str, value: &Value) -> Set {
        let is_own = |value: &Value| column_name(value) == Some(column);
        // diesel's `excluded(column)` is the value that was to be inserted.
        let is_excluded = self.is_insert
            && matches!(value.shape, Shape::Built(_, Role::Other, _))
            && value.parts.last().is_some_and(is_own);
        let setting = match value.shape {
            _ if is_excluded => {
                return Set {
                    column: column.into(),
                    setting: Setting::Overwrite,
                    value: self.inserted_value(column),
                };
            }
            Shape::Built(_, Role::Add, _) if value.walk().any(is_own) => Setting::Add,
            _ if value.walk().any(is_own) => Setting::Relative,
            _ => Setting::Overwrite,
        };
        Set { column: column.into(), setting, value: self.operand(value) }
    }

    fn add_filter(&mut self, column: &str, is_equality: bool, value: &Value) {
        let value = self.operand(value);
        // A builder's other comparisons are not told apart, and most are `lt`, `ge` and their like.
        let comparison = if is_equality { Comparison::Equal } else { Comparison::Order };
        self.access.filters.push(Filter { column: column.into(), comparison, value });
    }

    fn operand(&mut self, value: &Value) -> Operand {
        self.parameters.push(parameter(value));
        Operand::Parameter(self.parameters.len() - 1)
    }
}

fn column_name(value: &Value) -> Option<&str> {
    if let Shape::Column(_, _, name) = &value.shape { Some(name) } else { None }
}

fn is_unchanged(value: &Value) -> bool {
    matches!(value.shape, Shape::Built(_, Role::Unchanged, _))
        || value.origin.root() == Some(&Root::Name("NotSet".into()))
}
