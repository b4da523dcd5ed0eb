//! Reads the statements that change rows.

use sqlparser::ast::{self, Expr, SetExpr, TableFactor};

use super::Finder;
use crate::effects::model::Setting;
use crate::effects::statement::sql::clauses::{self, Inserted, Source, last_name};
use crate::effects::statement::{ALL_COLUMNS, Filter, Operand, Set, Verb};
use crate::index::body::Word;

impl Finder {
    pub(super) fn insert(&mut self, insert: &ast::Insert) {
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
        let inserted: Vec<_> = if values.len() >= insert.columns.len() {
            columns
                .zip(values)
                .map(|(column, value)| (column, clauses::operand(value, &[])))
                .collect()
        } else {
            // The rows come from a query or a list, so any column may come from any parameter.
            let any = clauses::computed(&insert.source, &[]);
            columns.take(insert.columns.len()).map(|column| (column, any.clone())).collect()
        };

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
        let key = |column: Word, value: Option<&Operand>| {
            Filter::equal(column, value.cloned().unwrap_or(Operand::Computed(Vec::new())))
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

    pub(super) fn update(&mut self, update: &ast::Update) {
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
            let mut sets = sets(own.clone(), source, &[]);
            // As in `set n = new.n from unnest($1, $2) new (id, n)`.
            if sources.iter().any(|source| source.table.is_none())
                && sets.len() == own.clone().count()
            {
                for (set, assignment) in sets.iter_mut().zip(own) {
                    if clauses::has_other_column(&assignment.value, source) {
                        set.value = clauses::computed(update, &[]);
                    }
                }
            }
            let verb = if sets.is_empty() { Verb::Read } else { Verb::Update };
            self.add(source, verb, sets, self.filters(update.selection.as_ref(), source, &sources));
        }
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) {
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

    pub(super) fn merge(&mut self, merge: &ast::Merge) {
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
