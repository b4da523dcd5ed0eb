//! Reads the clauses of a statement: its conditions, its assignments and what it selects.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem,
};

use super::functions::is_clock;
use crate::effects::model::Setting;
use crate::effects::statement::text::{BOUND, HOLE};
use crate::effects::statement::{ALL_COLUMNS, Comparison, Filter, Operand, Output, Set};
use crate::index::body::Word;

/// How many columns of one condition or output are told apart.
const COLUMN_LIMIT: usize = 64;

/// A table of a statement, or a subquery in the place of one.
pub(super) struct Source {
    pub(super) table: Option<Word>,
    /// What the statement calls it, in lower case.
    pub(super) alias: String,
}

/// A column, with the name before its dot.
struct Column {
    qualifier: Option<String>,
    name: Word,
}

impl Column {
    fn is_of(&self, source: &Source) -> bool {
        self.qualifier.as_ref().is_none_or(|qualifier| *qualifier == source.alias)
    }
}

/// What an upsert would have inserted into each column.
pub(super) type Inserted = [(Word, Operand)];

pub(super) fn name(ident: &Ident) -> Word {
    ident.value.to_lowercase().into()
}

pub(super) fn last_name(path: &ast::ObjectName) -> Word {
    path.0.last().and_then(|part| part.as_ident()).map(name).unwrap_or_default()
}

pub(super) fn filters(
    condition: Option<&Expr>,
    source: &Source,
    inserted: &Inserted,
) -> Vec<Filter> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(condition);
    let own =
        |expr: &Expr| column(expr).filter(|column| column.is_of(source)).map(|column| column.name);
    let constant = |text: &str| Operand::Constant(text.into());
    while let Some(condition) = pending.pop().map(bare) {
        let equality = match condition {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                pending.extend([&**right, &**left]);
                continue;
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::Spaceship, right }
            | Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            | Expr::IsNotDistinctFrom(left, right) => own(left)
                .map(|name| (name, operand(right, inserted)))
                .or_else(|| Some((own(right)?, operand(left, inserted)))),
            Expr::In { expr, negated: false, .. } if let Some(column) = own(expr) => {
                let comparison = Comparison::In(constants(condition));
                found.push(Filter { column, comparison, value: computed(condition, inserted) });
                continue;
            }
            Expr::IsNull(tested) => own(tested).map(|name| (name, constant("null"))),
            Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => {
                own(expr).map(|name| (name, constant("false")))
            }
            flag => own(flag).map(|name| (name, constant("true"))),
        };
        if let Some((column, value)) = equality {
            found.push(Filter::equal(column, value));
            continue;
        }
        let value = match condition {
            Expr::BinaryOp { left, right, .. } if own(left).is_some() => operand(right, inserted),
            Expr::BinaryOp { left, right, .. } if own(right).is_some() => operand(left, inserted),
            _ => computed(condition, inserted),
        };
        let comparison = match condition {
            Expr::BinaryOp {
                op:
                    BinaryOperator::Gt
                    | BinaryOperator::GtEq
                    | BinaryOperator::Lt
                    | BinaryOperator::LtEq,
                ..
            } => Comparison::Order,
            _ => Comparison::Other,
        };
        let columns = columns(condition).into_iter().filter(|column| column.is_of(source));
        found.extend(columns.map(|column| Filter {
            column: column.name,
            comparison: comparison.clone(),
            value: value.clone(),
        }));
    }
    found
}

pub(super) fn set(column: Word, value: &Expr, source: &Source, inserted: &Inserted) -> Set {
    let is_own =
        |expr: &Expr| self::column(expr).is_some_and(|it| it.name == column && it.is_of(source));
    let mentions_own = |expr: &Expr| {
        inserted_column(expr).is_none()
            && columns(expr).iter().any(|it| it.name == column && it.is_of(source))
    };
    let is_own_or_default = |expr: &Expr| match call(bare(expr)) {
        Some((function, arguments)) if matches!(&*function, "coalesce" | "ifnull") => {
            arguments.first().is_some_and(|it| is_own(it))
        }
        _ => is_own(expr),
    };

    let mut terms = Vec::new();
    let mut first = bare(value);
    while let Expr::BinaryOp {
        left,
        op: op @ (BinaryOperator::Plus | BinaryOperator::Minus),
        right,
    } = first
    {
        terms.push((*op == BinaryOperator::Plus, &**right));
        first = bare(left);
    }
    terms.push((true, first));
    let is_sum =
        terms.len() > 1 && terms.iter().filter(|(_, term)| mentions_own(term)).count() == 1;

    let setting = match call(bare(value)) {
        _ if is_sum
            && terms.iter().any(|(is_added, term)| *is_added && is_own_or_default(term)) =>
        {
            Setting::Add
        }
        Some((function, arguments))
            if matches!(&*function, "greatest" | "least" | "max" | "min")
                && arguments.iter().any(|argument| is_own_or_default(argument)) =>
        {
            Setting::Extreme(function)
        }
        Some((function, _)) if is_clock(&function) => Setting::Clock,
        _ if mentions_own(value) => Setting::Relative,
        _ => Setting::Overwrite,
    };
    Set { value: operand(value, inserted), column, setting }
}

/// Whether `value` has a column that may be of another table than `source`.
pub(super) fn has_other_column(value: &Expr, source: &Source) -> bool {
    columns(value).iter().any(|column| column.qualifier.as_ref() != Some(&source.alias))
}

pub(super) fn output(item: &SelectItem, sources: &[Source]) -> Output {
    let table = |qualifier: Option<&str>| {
        sources.iter().find(|it| Some(&*it.alias) == qualifier)?.table.clone()
    };
    let wildcard =
        |table| Output { name: ALL_COLUMNS.into(), columns: vec![(table, ALL_COLUMNS.into())] };
    let (expr, alias) = match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAliases { expr, .. } => (expr, None),
        SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
        SelectItem::QualifiedWildcard(
            ast::SelectItemQualifiedWildcardKind::ObjectName(path),
            _,
        ) => {
            return wildcard(table(Some(&last_name(path))));
        }
        SelectItem::QualifiedWildcard(..) | SelectItem::Wildcard(_) => return wildcard(None),
    };
    // sqlx's macros take `"name!: Type"`.
    let alias = alias
        .map(|alias| name(alias).split(['!', '?', ':']).next().unwrap_or_default().trim().into());
    let columns = columns(expr).into_iter().map(|it| (table(it.qualifier.as_deref()), it.name));
    Output {
        name: alias.or_else(|| Some(column(expr)?.name)).unwrap_or_default(),
        columns: columns.collect(),
    }
}

pub(super) fn operand(expr: &Expr, inserted: &Inserted) -> Operand {
    let expr = bare(expr);
    if let Some(column) = inserted_column(expr) {
        return inserted
            .iter()
            .find(|(own, _)| *own == column)
            .map_or(Operand::Computed(Vec::new()), |(_, value)| value.clone());
    }
    match (expr, parameter(expr)) {
        (_, Some(index)) => Operand::Parameter(index),
        (Expr::Value(literal), None) if !matches!(literal.value, ast::Value::Placeholder(_)) => {
            Operand::Constant(
                literal
                    .value
                    .clone()
                    .into_string()
                    .unwrap_or_else(|| literal.to_string().to_lowercase())
                    .into(),
            )
        }
        _ => computed(expr, inserted),
    }
}

fn constants(expr: &Expr) -> Vec<Word> {
    let mut found = Vec::new();
    let _: ControlFlow<()> = ast::visit_expressions(expr, |part| {
        if let Expr::Value(_) = part
            && let Operand::Constant(text) = operand(part, &[])
        {
            found.push(text);
        }
        if found.len() < COLUMN_LIMIT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    found
}

/// A value that depends on every parameter in `expr`.
pub(super) fn computed(expr: &impl ast::Visit, inserted: &Inserted) -> Operand {
    let mut indexes = Vec::new();
    let ControlFlow::<std::convert::Infallible>::Continue(()) =
        ast::visit_expressions(expr, |part| {
            indexes.extend(parameter(part));
            match inserted_column(part)
                .and_then(|column| inserted.iter().find(|(own, _)| *own == column))
            {
                Some((_, Operand::Parameter(index))) => indexes.push(*index),
                Some((_, Operand::Computed(more))) => indexes.extend(more),
                _ => {}
            }
            ControlFlow::Continue(())
        });
    indexes.truncate(COLUMN_LIMIT);
    Operand::Computed(indexes)
}

/// The index of `$1`, `?1`, or of what a name of [`HOLE`] or [`BOUND`] stands for.
fn parameter(expr: &Expr) -> Option<usize> {
    let text = match expr {
        Expr::Value(literal) => match &literal.value {
            ast::Value::Placeholder(text) => {
                return text.get(1..)?.parse::<usize>().ok()?.checked_sub(1);
            }
            ast::Value::SingleQuotedString(text) => text,
            _ => return None,
        },
        Expr::Identifier(ident) => &ident.value,
        _ => return None,
    };
    let (_, rest) = text.split_once(HOLE).or_else(|| text.split_once(BOUND))?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The column of `excluded.column` or of MariaDB's `values(column)`.
fn inserted_column(expr: &Expr) -> Option<Word> {
    match (call(expr), column(expr)) {
        (Some((function, arguments)), _) if matches!(&*function, "values" | "value") => {
            Some(column(arguments.first()?)?.name)
        }
        (_, Some(column)) if matches!(column.qualifier.as_deref(), Some("excluded" | "new")) => {
            Some(column.name)
        }
        _ => None,
    }
}

fn column(expr: &Expr) -> Option<Column> {
    match bare(expr) {
        named @ Expr::Identifier(ident) if parameter(named).is_none() => {
            Some(Column { qualifier: None, name: name(ident) })
        }
        Expr::CompoundIdentifier(path) => {
            let qualifier = path.iter().nth_back(1).map(|ident| name(ident).to_string());
            Some(Column { qualifier, name: name(path.last()?) })
        }
        _ => None,
    }
}

fn columns(expr: &Expr) -> Vec<Column> {
    let mut found = Vec::new();
    let _: ControlFlow<()> = ast::visit_expressions(expr, |part| {
        if matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            found.extend(column(part));
        }
        if found.len() < COLUMN_LIMIT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    found
}

/// A function's name and its arguments.
fn call(expr: &Expr) -> Option<(Word, Vec<&Expr>)> {
    let Expr::Function(function) = expr else { return None };
    let arguments =
        if let FunctionArguments::List(list) = &function.args { &list.args[..] } else { &[] };
    let arguments = arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((last_name(&function.name), arguments.collect()))
}

/// Without parentheses and casts.
fn bare(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) | Expr::Cast { expr: inner, .. } = expr {
        expr = inner;
    }
    expr
}
