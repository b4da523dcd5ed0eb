//! Finds the tables that a parsed statement reads, writes and locks.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, ObjectName, Query, Select, SetExpr, TableFactor, TableWithJoins, Visit, Visitor,
};

use super::clauses::{self, Inserted, Source, last_name};
use super::functions::{is_built_in, takes_lock};
use crate::config::Dialect;
use crate::effects::model::{Lock, Setting};
use crate::effects::statement::text::HOLE;
use crate::effects::statement::{ALL_COLUMNS, Access, Filter, Operand, Set, Statement, Verb};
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
        self.queries.push(Scope {
            ctes: ctes.collect(),
            locks: locks.map(|lock| lock.of.as_ref().map(last_name)).collect(),
        });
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
    fn insert(&mut self, insert: &ast::Insert) {
        let ast::TableObject::TableName(name) = &insert.table else {
            return self.lose("this `INSERT` names no table");
        };
        let mut target = self.target(name);
        if let Some(alias) = &insert.table_alias {
            target.alias = clauses::name(&alias.alias).to_string();
        }
        let values = match insert.source.as_ref().map(|query| &*query.body) {
            Some(SetExpr::Values(values)) => {
                values.rows.first().map_or(&[][..], |row| &row.content)
            }
            _ => &[],
        };
        let columns =
            insert.columns.iter().map(last_name).chain(std::iter::repeat_with(Word::default));
        let inserted: Vec<_> = columns
            .zip(values)
            .map(|(column, value)| (column, clauses::operand(value, &[])))
            .collect();

        let (sets, condition, keys) = match &insert.on {
            Some(ast::OnInsert::DuplicateKeyUpdate(assignments)) => {
                (sets(assignments, &target, &inserted), None, None)
            }
            Some(ast::OnInsert::OnConflict(ast::OnConflict {
                conflict_target,
                action: ast::OnConflictAction::DoUpdate(update),
            })) => {
                let keys =
                    if let Some(ast::ConflictTarget::Columns { columns, .. }) = conflict_target {
                        Some(columns)
                    } else {
                        None
                    };
                (sets(&update.assignments, &target, &inserted), update.selection.as_ref(), keys)
            }
            _ if insert.replace_into || insert.or == Some(ast::SqliteOnConflict::Replace) => {
                (replaced(&inserted), None, None)
            }
            _ => return self.add(&target, Verb::Insert, Vec::new(), Vec::new()),
        };
        let key = |column: Word, value: Option<&Operand>| Filter {
            column,
            is_equality: true,
            value: value.cloned().unwrap_or(Operand::Computed(Vec::new())),
        };
        let mut filters: Vec<_> = match keys {
            Some(keys) => keys
                .iter()
                .map(clauses::name)
                .map(|column| {
                    key(column.clone(), inserted.iter().find(|it| it.0 == column).map(|it| &it.1))
                })
                .collect(),
            // Any of the values may be the key.
            None if !inserted.is_empty() => {
                inserted.iter().map(|(_, value)| key(Word::default(), Some(value))).collect()
            }
            None => vec![key(Word::default(), None)],
        };
        filters.extend(clauses::filters(condition, &target, &inserted));
        self.add(&target, Verb::Update, sets, filters);
    }

    fn update(&mut self, update: &ast::Update) {
        let mut sources = self.sources(std::slice::from_ref(&update.table));
        if let (TableFactor::Table { name, .. }, Some(first)) =
            (&update.table.relation, sources.first_mut())
        {
            first.table = self.target(name).table;
        }
        let joined = sources.len();
        if let Some(
            ast::UpdateTableFromKind::BeforeSet(from) | ast::UpdateTableFromKind::AfterSet(from),
        ) = &update.from
        {
            sources.extend(self.sources(from));
        }
        // MariaDB updates each joined table whose columns are set.
        let owner = |assignment: &ast::Assignment| match &assignment.target {
            ast::AssignmentTarget::ColumnName(path) if joined > 1 => {
                let qualifier = clauses::name(path.0.iter().nth_back(1)?.as_ident()?);
                sources.iter().position(|source| source.alias == *qualifier)
            }
            _ => Some(0),
        };
        if update.assignments.iter().any(|it| owner(it).is_none()) {
            self.lose("this does not say which table each column is of");
        }
        for (position, source) in sources.iter().enumerate() {
            let own = update.assignments.iter().filter(|it| owner(it).unwrap_or(0) == position);
            let sets = sets(own, source, &[]);
            let verb = if sets.is_empty() { Verb::Read } else { Verb::Update };
            self.add(source, verb, sets, self.filters(update.selection.as_ref(), source, &sources));
        }
    }

    fn delete(&mut self, delete: &ast::Delete) {
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
            &delete.from;
        let mut sources = self.sources(from);
        let mut targets: Vec<_> =
            delete.tables.iter().map(|name| last_name(name).to_string()).collect();
        if targets.is_empty() {
            targets.extend(sources.iter().map(|source| source.alias.clone()));
        }
        let using = self.sources(delete.using.as_deref().unwrap_or_default());
        // In MariaDB's `DELETE FROM a USING a JOIN b`, the first `a` only points at the second.
        sources.retain(|source| using.iter().all(|other| other.alias != source.alias));
        sources.extend(using);
        for source in &sources {
            let verb = if targets.contains(&source.alias) { Verb::Delete } else { Verb::Read };
            self.add(
                source,
                verb,
                Vec::new(),
                self.filters(delete.selection.as_ref(), source, &sources),
            );
        }
    }

    fn merge(&mut self, merge: &ast::Merge) {
        let [target, source] = [&merge.table, &merge.source].map(|factor| self.factor(factor));
        self.add_reads(&source, None);
        let Some(target) = target.first() else { return };
        for clause in &merge.clauses {
            let (verb, sets) = match &clause.action {
                ast::MergeAction::Insert(_) => (Verb::Insert, Vec::new()),
                ast::MergeAction::Update(ast::MergeUpdateExpr {
                    kind: ast::MergeUpdateKind::Set(assignments),
                    ..
                }) => (Verb::Update, sets(assignments, target, &[])),
                ast::MergeAction::Update(_) => (Verb::Update, replaced(&[])),
                ast::MergeAction::Delete { .. } => (Verb::Delete, Vec::new()),
                ast::MergeAction::DoNothing { .. } => continue,
            };
            self.add(target, verb, sets, clauses::filters(Some(&merge.on), target, &[]));
        }
    }

    fn add_reads(&mut self, sources: &[Source], condition: Option<&Expr>) {
        for source in sources {
            let mut locks = self.queries.iter().flat_map(|scope| &scope.locks);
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
            filters.push(Filter {
                column: Word::default(),
                is_equality: true,
                value: Operand::Computed(Vec::new()),
            });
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

fn sets<'s>(
    assignments: impl IntoIterator<Item = &'s ast::Assignment>,
    target: &Source,
    inserted: &Inserted,
) -> Vec<Set> {
    let each = assignments.into_iter().flat_map(|assignment| {
        let (columns, values) = match (&assignment.target, &assignment.value) {
            (ast::AssignmentTarget::Tuple(columns), Expr::Tuple(values)) => {
                (&columns[..], &values[..])
            }
            (ast::AssignmentTarget::Tuple(columns), _) => (&columns[..], &[][..]),
            (ast::AssignmentTarget::ColumnName(column), _) => {
                (std::slice::from_ref(column), &[][..])
            }
        };
        let values = values.iter().chain(std::iter::repeat(&assignment.value));
        columns
            .iter()
            .zip(values)
            .map(|(column, value)| clauses::set(last_name(column), value, target, inserted))
    });
    each.collect()
}

/// What `REPLACE` sets: the whole row.
fn replaced(inserted: &Inserted) -> Vec<Set> {
    let set = |column: &str, value| Set {
        column: if column.is_empty() { ALL_COLUMNS } else { column }.into(),
        setting: Setting::Overwrite,
        value,
    };
    let given = inserted.iter().map(|(column, value)| set(column, value.clone()));
    given.chain([set(ALL_COLUMNS, Operand::Computed(Vec::new()))]).collect()
}
