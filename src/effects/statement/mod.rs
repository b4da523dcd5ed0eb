//! What one statement does to tables, whether it is written in SQL or put together by a builder.

mod builder;
mod sql;
mod text;

use std::collections::BTreeMap;
use std::rc::Rc;

use super::library::Role;
use super::model::{Lock, Setting};
use super::value::{Origin, Root, Shape, Value};
use crate::config::Dialect;
use crate::index::body::Word;
use crate::source::Span;

/// Stands for every column.
pub(crate) const ALL_COLUMNS: &str = "*";
/// How many forms of one statement are read, where branches build it in different ways.
const FORM_LIMIT: usize = 32;

#[derive(Default)]
pub(super) struct Statement {
    pub(super) accesses: Vec<Access>,
    /// Those that are not on rows.
    pub(super) locks: Vec<Lock>,
    /// What it selects, in order.
    pub(super) outputs: Vec<Output>,
    /// Why it may do more than this says.
    pub(super) unknown: Option<String>,
    /// Whether it has text that is not known, and that could be a lock or a condition.
    pub(super) is_loose: bool,
}

pub(super) struct Access {
    pub(super) table: Word,
    pub(super) verb: Verb,
    pub(super) sets: Vec<Set>,
    pub(super) filters: Vec<Filter>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Read,
    /// A read that keeps writers out.
    ReadShared,
    /// A read that keeps out other locking reads too.
    ReadExclusive,
    /// One that changes no row that is there.
    Insert,
    Update,
    Delete,
}

impl Verb {
    pub(super) fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::ReadShared | Self::ReadExclusive)
    }
}

pub(super) struct Set {
    pub(super) column: Word,
    pub(super) setting: Setting,
    pub(super) value: Operand,
}

/// A condition on one column. The column is empty if it is not known.
#[derive(Clone)]
pub(super) struct Filter {
    pub(super) column: Word,
    pub(super) comparison: Comparison,
    pub(super) value: Operand,
}

impl Filter {
    pub(super) fn equal(column: Word, value: Operand) -> Self {
        Self { column, comparison: Comparison::Equal, value }
    }

    pub(super) fn is_equality(&self) -> bool {
        matches!(self.comparison, Comparison::Equal | Comparison::In(_))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    /// With the constants of the list.
    In(Vec<Word>),
    /// `<`, `<=`, `>` or `>=`.
    Order,
    Other,
}

/// A value in a statement.
#[derive(Clone)]
pub(super) enum Operand {
    Constant(Word),
    /// An index into the statement's parameters.
    Parameter(usize),
    Computed(Vec<usize>),
}

pub(super) struct Output {
    /// [`ALL_COLUMNS`] for a wildcard.
    pub(super) name: Word,
    /// The columns that it is computed from, each with its table if that is said.
    pub(super) columns: Vec<(Option<Word>, Word)>,
}

/// A statement with its parameters.
pub(super) struct Bound {
    pub(super) statement: Rc<Statement>,
    parameters: Vec<Origin>,
    /// Where it is written, if that is not where it is run.
    pub(super) span: Option<Span>,
}

impl Bound {
    pub(super) fn origin(&self, operand: &Operand) -> Origin {
        let parameter = |index: &usize| self.parameters.get(*index).cloned().unwrap_or_default();
        match operand {
            Operand::Constant(text) => Origin::at(Root::Text(text.clone())),
            Operand::Parameter(index) => parameter(index),
            Operand::Computed(indexes) => Origin::computed(
                indexes
                    .iter()
                    .map(|it| parameter(it).sources())
                    .reduce(|a, b| a.and(&b))
                    .unwrap_or_default(),
            ),
        }
    }
}

/// Parses each text once.
#[derive(Default)]
pub(super) struct Statements(BTreeMap<(Dialect, String), Rc<Statement>>);

impl Statements {
    /// One for each form that the statement can have.
    pub(super) fn read(&mut self, built: &Value, dialect: Dialect) -> Vec<Bound> {
        let mut forms = Vec::new();
        let mut pending = vec![(built, Vec::new())];
        while let Some((value, mut stages)) = pending.pop() {
            match (&value.shape, value.parts.first()) {
                _ if forms.len() >= FORM_LIMIT => {
                    let unknown = Some("this statement has too many forms".to_owned());
                    forms.push(Bound {
                        statement: Statement { unknown, ..Statement::default() }.into(),
                        parameters: Vec::new(),
                        span: None,
                    });
                    break;
                }
                (Shape::Either, _) => {
                    pending.extend(value.parts.iter().map(|part| (part, stages.clone())))
                }
                (Shape::Built(_, role, _), Some(earlier))
                    if !matches!(role, Role::Sql | Role::Table) =>
                {
                    stages.push(value);
                    pending.push((earlier, stages));
                }
                _ => {
                    stages.push(value);
                    stages.reverse();
                    forms.extend(self.form(&stages, dialect));
                }
            }
        }
        forms
    }

    /// `stages` start with a text or a table, and go on with what has been built on it.
    fn form(&mut self, stages: &[&Value], dialect: Dialect) -> Vec<Bound> {
        let mut spans = stages.iter().filter_map(|stage| match &stage.shape {
            Shape::Built(_, role, span) if *role != Role::Table => span.clone(),
            _ => None,
        });
        let span = spans.next();
        let is_sql =
            matches!(stages[0].shape, Shape::Built(_, Role::Sql, _) | Shape::Concat | Shape::Plain);
        if !is_sql || dialect == Dialect::MongoDb {
            let (statement, parameters) = builder::read(stages);
            return vec![Bound { statement: statement.into(), parameters, span }];
        }
        let bind = |text::Text { sql, parameters }| {
            let statement = self
                .0
                .entry((dialect, sql))
                .or_insert_with_key(|(_, sql)| sql::read(sql, dialect).into());
            Bound { statement: statement.clone(), parameters, span: span.clone() }
        };
        text::texts(stages).into_iter().map(bind).collect()
    }
}

/// What a parameter is. A list or an `Option` stands for what is inside it.
fn parameter(value: &Value) -> Origin {
    match value.shape {
        Shape::Plain => value.origin.clone(),
        Shape::Wrapped | Shape::List if value.presence().is_empty() => parameter(&value.inner()),
        _ => Origin::computed(value.sources()),
    }
}
