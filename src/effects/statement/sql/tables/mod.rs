//! Finds the tables that a parsed statement reads, writes and locks.

mod writes;

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, ObjectName, Query, Select, SetExpr, TableFactor, TableWithJoins, Visit, Visitor,
};

use super::clauses::{self, Source, last_name};
use super::functions::{is_built_in, takes_lock};
use crate::config::Dialect;
use crate::effects::model::Lock;
use crate::effects::statement::text::HOLE;
use crate::effects::statement::{Access, Filter, Operand, Set, Statement, Verb};
use crate::index::body::Word;

/// How many tables of one `FROM` have their conditions read.
const SOURCE_LIMIT: usize = 16;

struct Finder {
    dialect: Dialect,
    /// What `FOR UPDATE` stands for.
    locked: Verb,
    queries: Vec<Scope>,
    found: Statement,
}

/// What one query declares for those inside it.
#[derive(Default)]
struct Scope {
    /// Its CTEs, each with its query. A name counts once that query has ended, or at once if it is recursive.
    ctes: Vec<(Word, Option<*const Query>)>,
    /// The tables that it locks. `None` stands for all.
    locks: Vec<Option<Word>>,
    /// Its subqueries in `FROM` or in parentheses. Its locks reach into these, and into no others.
    inner: Vec<*const Query>,
}

pub(super) fn read(
    parsed: &Vec<ast::Statement>,
    dialect: Dialect,
    has_shared_lock: bool,
) -> Statement {
    let locked = if has_shared_lock { Verb::ReadShared } else { Verb::ReadExclusive };
    let mut finder = Finder { dialect, locked, queries: Vec::new(), found: Statement::default() };
    let ControlFlow::Continue(()) = parsed.visit(&mut finder);
    if let Some(ast::Statement::Query(query)) = parsed.last()
        && let Some(select) = first_select(&query.body)
    {
        let sources = finder.sources(&select.from);
        finder.found.outputs =
            select.projection.iter().map(|item| clauses::output(item, &sources)).collect();
    }
    finder.found
}

fn first_select(mut body: &SetExpr) -> Option<&Select> {
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

impl Visitor for Finder {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive)
            || self.dialect == Dialect::Sqlite;
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let ctes = ctes.map(|cte| {
            (clauses::name(&cte.alias.name), (!is_recursive).then_some(&raw const *cte.query))
        });
        let locks = query.locks.iter().filter(|lock| lock.lock_type == ast::LockType::Update);
        let mut locks: Vec<_> = locks.map(|lock| lock.of.as_ref().map(last_name)).collect();
        if let Some(outer) =
            self.queries.last().filter(|outer| outer.inner.contains(&&raw const *query))
        {
            locks.extend(outer.locks.iter().cloned());
        }
        let inner = if let SetExpr::Query(inner) = &*query.body {
            vec![&raw const **inner]
        } else {
            Vec::new()
        };
        self.queries.push(Scope { ctes: ctes.collect(), locks, inner });
        if matches!(*query.body, SetExpr::Table(_)) {
            self.lose("`TABLE` is not read");
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        self.queries.pop();
        for (_, unfinished) in self.queries.last_mut().into_iter().flat_map(|scope| &mut scope.ctes)
        {
            unfinished.take_if(|own| std::ptr::eq(*own, query));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        if select.into.is_some() {
            self.lose("`SELECT INTO` is not read");
        }
        self.add_reads(&self.sources(&select.from), select.selection.as_ref());
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } =
            factor
        {
            self.add_call(name);
        }
        if let (TableFactor::Derived { subquery, .. }, Some(scope)) =
            (factor, self.queries.last_mut())
        {
            scope.inner.push(&raw const **subquery);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Function(function) if function.args != ast::FunctionArguments::None => {
                self.add_call(&function.name)
            }
            Expr::In { target: ast::InTarget::Table { name, .. }, .. } => {
                self.add(&self.source(name, None), Verb::Read, Vec::new(), Vec::new())
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Infallible> {
        use ast::Statement as S;

        match statement {
            S::Insert(insert) => self.insert(insert),
            S::Update(update) => self.update(update),
            S::Delete(delete) => self.delete(delete),
            S::Merge(merge) => self.merge(merge),
            S::Truncate(truncate) => {
                for target in &truncate.table_names {
                    self.add(&self.target(&target.name), Verb::Delete, Vec::new(), Vec::new());
                }
                if truncate.cascade == Some(ast::CascadeOption::Cascade) {
                    self.lose("`CASCADE` empties tables that it does not name");
                }
            }
            S::Copy { source: ast::CopySource::Table { table_name, .. }, to, .. } => {
                self.add(
                    &self.target(table_name),
                    if *to { Verb::Read } else { Verb::Insert },
                    Vec::new(),
                    Vec::new(),
                );
            }
            S::Lock(lock) => {
                use ast::LockTableMode::{
                    AccessShare, RowExclusive, RowShare, ShareUpdateExclusive,
                };
                if !matches!(
                    lock.lock_mode,
                    Some(AccessShare | RowShare | RowExclusive | ShareUpdateExclusive)
                ) {
                    let tables: Vec<_> =
                        lock.tables.iter().filter_map(|it| self.target(&it.name).table).collect();
                    self.found.locks.extend(tables.into_iter().map(Lock::Table));
                }
            }
            S::LockTables { tables } => self
                .found
                .locks
                .extend(tables.iter().map(|it| Lock::Table(it.table.value.as_str().into()))),
            S::Set(ast::Set::SetTransaction { modes, .. }) | S::StartTransaction { modes, .. } => {
                use ast::TransactionIsolationLevel::{RepeatableRead, Serializable};
                let has = |level| modes.contains(&ast::TransactionMode::IsolationLevel(level));
                if has(Serializable) || (has(RepeatableRead) && self.dialect == Dialect::Postgres) {
                    self.found.locks.push(Lock::Isolation);
                }
            }
            S::Query(_)
            | S::Copy { .. }
            | S::Set(_)
            | S::Commit { .. }
            | S::Rollback { .. }
            | S::Savepoint { .. }
            | S::ReleaseSavepoint { .. }
            | S::UnlockTables
            | S::LISTEN { .. }
            | S::UNLISTEN { .. }
            | S::NOTIFY { .. }
            | S::Pragma { .. }
            | S::ShowVariable { .. } => {}
            _ => self.lose("this kind of statement is not read"),
        }
        ControlFlow::Continue(())
    }
}

impl Finder {
    fn add_reads(&mut self, sources: &[Source], condition: Option<&Expr>) {
        for source in sources {
            let mut locks = self.queries.last().into_iter().flat_map(|scope| &scope.locks);
            let is_locked = locks.any(|of| of.as_ref().is_none_or(|alias| **alias == source.alias));
            let verb = if is_locked { self.locked } else { Verb::Read };
            self.add(source, verb, Vec::new(), self.filters(condition, source, sources));
        }
    }

    /// A join selects rows in a way that is not followed.
    fn filters(&self, condition: Option<&Expr>, source: &Source, all: &[Source]) -> Vec<Filter> {
        let mut filters = if all.len() <= SOURCE_LIMIT {
            clauses::filters(condition, source, &[])
        } else {
            Vec::new()
        };
        if all.len() > 1 {
            filters.push(Filter::equal(Word::default(), Operand::Computed(Vec::new())));
        }
        filters
    }

    fn add(&mut self, source: &Source, verb: Verb, sets: Vec<Set>, filters: Vec<Filter>) {
        self.found.accesses.extend(source.table.clone().map(|table| Access {
            table,
            verb,
            sets,
            filters,
        }));
    }

    fn add_call(&mut self, function: &ObjectName) {
        let name = last_name(function);
        let schema = function.0.iter().nth_back(1).and_then(|part| part.as_ident());
        if takes_lock(&name) {
            self.found.locks.push(Lock::Advisory);
        } else if !is_built_in(&name)
            || schema.is_some_and(|schema| &*clauses::name(schema) != "pg_catalog")
        {
            self.lose(&format!("what the SQL function `{function}` does is not known"));
        }
    }

    fn lose(&mut self, why: &str) {
        self.found.unknown.get_or_insert_with(|| why.to_owned());
    }

    fn sources(&self, from: &[TableWithJoins]) -> Vec<Source> {
        let factors = from.iter().flat_map(|it| {
            std::iter::once(&it.relation).chain(it.joins.iter().map(|join| &join.relation))
        });
        factors.flat_map(|factor| self.factor(factor)).collect()
    }

    fn factor(&self, factor: &TableFactor) -> Vec<Source> {
        match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                vec![self.source(name, alias.as_ref())]
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                self.sources(std::slice::from_ref(table_with_joins))
            }
            _ => vec![Source { table: None, alias: String::new() }],
        }
    }

    /// A name in a `FROM`, which may be that of a CTE.
    fn source(&self, name: &ObjectName, alias: Option<&ast::TableAlias>) -> Source {
        let mut source = self.target(name);
        let mut ctes = self.queries.iter().flat_map(|scope| &scope.ctes);
        let is_cte = ctes.any(|(cte, unfinished)| unfinished.is_none() && **cte == source.alias);
        if name.0.len() == 1
            && (is_cte || (self.dialect == Dialect::MySql && source.alias == "dual"))
        {
            source.table = None;
        }
        if let Some(alias) = alias {
            source.alias = clauses::name(&alias.name).to_string();
        }
        source
    }

    /// A table, named as its database folds the name, and without the default schema.
    fn target(&self, name: &ObjectName) -> Source {
        let fold = |ident: &ast::Ident| match self.dialect {
            Dialect::Postgres if ident.quote_style.is_some() => ident.value.clone(),
            Dialect::MySql => ident.value.clone(),
            _ => ident.value.to_lowercase(),
        };
        let mut parts: Vec<_> =
            name.0.iter().filter_map(|part| part.as_ident()).map(fold).collect();
        if parts.len() > 1
            && parts[0] == if self.dialect == Dialect::Sqlite { "main" } else { "public" }
        {
            parts.remove(0);
        }
        let table = Some(parts.join(".")).filter(|table| !table.contains(HOLE));
        Source { table: table.map(Into::into), alias: last_name(name).to_string() }
    }
}
