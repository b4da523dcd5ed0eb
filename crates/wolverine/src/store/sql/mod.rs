//! The tables of every SQL store, over the little that a driver has to do.

pub(crate) mod dialect;
mod exchange;
mod records;
mod tables;

use std::fmt::Write;
use std::time::Duration;

use async_trait::async_trait;

pub(crate) use self::dialect::Dialect;
use super::{Address, Filing, Result, millis};

/// Far below any database's limit on parameters.
const LIST_LIMIT: usize = 1024;
const I: Value = Value::Integer(None);
const T: Value = Value::Text(None);

/// Runs a statement, and says whether it matched any row.
macro_rules! change {
    ($driver:expr, $sql:expr $(, $argument:expr)* $(,)?) => {{
        let statement = $driver.dialect().statement(&$sql, vec![$(Argument::from($argument)),*]);
        $driver.change(statement).await.map(|rows| rows > 0)
    }};
}

/// Runs a query, and yields its records.
macro_rules! select {
    ($driver:expr, $columns:expr, $sql:expr $(, $argument:expr)* $(,)?) => {{
        let statement = $driver.dialect().statement(&$sql, vec![$(Argument::from($argument)),*]);
        $driver.select(statement, &$columns).await?.into_iter().map(super::record)
    }};
}

use {change, select};

fn record(values: Vec<Value>) -> Record {
    Record(values.into_iter())
}

fn first_integer(mut records: impl Iterator<Item = Record>) -> Option<i64> {
    records.next()?.optional_integer()
}

/// A connection or a transaction of some library.
#[async_trait]
pub trait Driver: Send {
    /// The dialect of its database.
    fn dialect(&self) -> &'static Dialect;
    /// Runs statements that have no parameters.
    async fn run_script(&mut self, script: &'static str) -> Result<()>;
    /// Runs a statement, and returns how many rows it matched.
    async fn change(&mut self, statement: Statement) -> Result<u64>;
    /// Runs a query. `columns` has a null of each column's type.
    async fn select(&mut self, statement: Statement, columns: &[Value]) -> Result<Vec<Vec<Value>>>;
}

/// The SQL is always the runtime's own. What comes from an app is among the parameters.
pub struct Statement {
    pub(crate) sql: String,
    pub(crate) parameters: Vec<Value>,
}

/// A parameter, or a column of a result.
#[derive(Clone)]
pub enum Value {
    /// A `bigint`.
    Integer(Option<i64>),
    /// A `text`.
    Text(Option<String>),
}

/// What one `?` stands for: a value, or a list of them.
struct Argument(Vec<Value>);

impl Dialect {
    /// Fills in each `?` and each `{name}` of `template`.
    fn statement(&self, template: &str, arguments: Vec<Argument>) -> Statement {
        let (mut sql, mut parameters) = (String::with_capacity(template.len() * 2), Vec::new());
        let (mut rest, mut arguments) = (template, arguments.into_iter());
        while let Some(at) = rest.find(['?', '{']) {
            sql.push_str(&rest[..at]);
            if let Some((name, behind)) =
                rest[at..].strip_prefix('{').and_then(|it| it.split_once('}'))
            {
                sql.push_str(&self.fragment(name));
                rest = behind;
                continue;
            }
            for (position, value) in arguments.next().into_iter().flat_map(|it| it.0).enumerate() {
                parameters.push(value);
                let comma = if position == 0 { "" } else { ", " };
                _ = if self.numbers_parameters {
                    write!(sql, "{comma}${}", parameters.len())
                } else {
                    write!(sql, "{comma}?")
                };
            }
            rest = &rest[at + 1..];
        }
        Statement { sql: sql + rest, parameters }
    }

    fn fragment(&self, name: &str) -> String {
        match name {
            "now" => self.now.into(),
            "delete_lanes_by_key" => self.delete_lanes[0].into(),
            "delete_lanes_by_node" => self.delete_lanes[1].into(),
            "delete_deliveries" => self.delete_deliveries.into(),
            "fence" => self.fence.into(),
            "unless_taken" => self.unless_taken.into(),
            "ignore" => self.unless_duplicate[0].into(),
            "or_nothing" => self.unless_duplicate[1].into(),
            "for_update" => self.for_update.into(),
            "queue_ahead" => self.by_queue[0].into(),
            "queue_behind" => self.by_queue[1].into(),
            "by_queue" => self.by_queue[2].into(),
            "by_place" => self.by_place.into(),
            "kind" => "concat(d.chain, ' ', d.name, ' ', d.keyed_by)".into(),
            index => self
                .index
                .map(|(ahead, behind)| [ahead, index, behind].concat())
                .unwrap_or_default(),
        }
    }
}

impl Argument {
    /// Lists are padded to a power of two, so that few statements have to be prepared. An empty one
    /// gets a value that matches `nothing`.
    fn list(values: impl Iterator<Item = Value>, nothing: Value) -> Self {
        let mut values: Vec<_> = values.collect();
        let padding = values.last().cloned().unwrap_or(nothing);
        values.resize(values.len().next_power_of_two(), padding);
        Self(values)
    }
}

/// PostgreSQL's text cannot hold a NUL, which an error's message can.
fn text(text: &str) -> Value {
    Value::Text(Some(text.replace('\0', "\u{fffd}")))
}

macro_rules! arguments_from {
    ($($value:ident: $ty:ty => $argument:expr;)*) => {
        $(impl From<$ty> for Argument {
            fn from($value: $ty) -> Self {
                $argument
            }
        })*
    };
}

arguments_from! {
    it: i64 => Self(vec![Value::Integer(Some(it))]);
    it: u32 => i64::from(it).into();
    it: usize => i64::try_from(it).unwrap_or(i64::MAX).into();
    it: Duration => millis(it).into();
    it: &str => Self(vec![text(it)]);
    it: &String => it.as_str().into();
    it: &Address => Self([&it.kind, &it.tenant, &it.id].map(|it| text(it)).into());
    it: Option<&str> => Self(vec![it.map_or(Value::Text(None), text)]);
    it: &Filing => Self([&it.queue, &it.keyed_by, &it.chain, &it.name].map(|it| text(it)).into());
    it: &[i64] => Self::list(it.iter().map(|id| Value::Integer(Some(*id))), Value::Integer(Some(-1)));
    it: &[String] => Self::list(it.iter().map(|it| text(it)), text("\u{1}"));
}

/// One row of a result, read from left to right.
struct Record(std::vec::IntoIter<Value>);

impl Record {
    fn optional_integer(&mut self) -> Option<i64> {
        if let Some(Value::Integer(number)) = self.0.next() { number } else { None }
    }

    fn optional_text(&mut self) -> Option<String> {
        if let Some(Value::Text(text)) = self.0.next() { text } else { None }
    }

    fn integer(&mut self) -> i64 {
        self.optional_integer().unwrap_or_default()
    }

    fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    fn filing(&mut self) -> Filing {
        Filing { queue: self.text(), keyed_by: self.text(), chain: self.text(), name: self.text() }
    }
}

impl Value {
    /// Reads leniently: one damaged row must not fail the claim of its neighbours. Text that is not
    /// UTF-8 comes back escaped, which is no JSON, so it is never misread.
    pub(crate) fn of_bytes(bytes: Option<Vec<u8>>) -> Self {
        let escaped =
            |error: std::string::FromUtf8Error| error.as_bytes().escape_ascii().to_string();
        Self::Text(bytes.map(|bytes| String::from_utf8(bytes).unwrap_or_else(escaped)))
    }
}
