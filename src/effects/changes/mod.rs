//! Follows one chain's statements in their order: what each changes, what the chain has locked by
//! then, and which unlocked reads each change depends on.

mod locks;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use self::locks::Locks;
use self::rows::{
    are_other_rows, are_same_rows, is_compare_and_set, is_newer_than, key, keys, yields,
};
use super::model::{
    Alteration, Change, Connection, ConnectionKind, Key, Lock, Rows, Setting, StaleRead,
};
use super::reader::Arms;
use super::statement::{Access, Bound, Filter, Set, Verb};
use super::value::{Root, Sources};
use crate::config::Dialect;
use crate::index::body::Word;

/// A statement, in all its forms.
pub(super) struct Run {
    pub(super) forms: Vec<Bound>,
    pub(super) connection: Connection,
    pub(super) dialect: Dialect,
    pub(super) decision: Sources,
    pub(super) arms: Arms,
}

impl Run {
    fn is_in_transaction(&self) -> bool {
        self.connection.kind != ConnectionKind::Pool
    }

    fn accesses(&self) -> impl Iterator<Item = (&Bound, &Access)> {
        self.forms
            .iter()
            .flat_map(|form| form.statement.accesses.iter().map(move |access| (form, access)))
    }
}

/// A statement that has run.
struct Earlier {
    /// Its index among the chain's statements.
    statement: usize,
    run: Run,
    /// Those that were held when it read.
    locks: BTreeSet<Lock>,
    /// The tables whose rows nobody else can change between its read and the commit.
    protected: BTreeSet<Word>,
}

#[derive(Default)]
pub(super) struct Tracker {
    /// By their positions in the log.
    earlier: BTreeMap<usize, Earlier>,
    locks: Locks,
}

impl Tracker {
    /// `position` is that of the statement in the log, and `statement` among the chain's statements.
    pub(super) fn add(&mut self, position: usize, statement: usize, run: Run) -> Vec<Change> {
        let reads = run.accesses().filter(|(_, access)| access.verb.is_read());
        let protected = reads.filter(|(form, access)| self.is_protected(&run, form, access));
        let protected = protected.map(|(_, access)| access.table.clone()).collect();
        let writes =
            run.accesses().filter(|(_, access)| matches!(access.verb, Verb::Update | Verb::Delete));
        let changes =
            writes.map(|(form, access)| self.change(statement, &run, form, access)).collect();

        let read_keys: Vec<_> =
            run.accesses().flat_map(|(form, access)| keys(form, access)).collect();
        let mut locks = self.locks.around(&run, &read_keys, true);
        locks.retain(|_| run.is_in_transaction());
        self.locks.take(&run);
        self.earlier.insert(position, Earlier { statement, run, locks, protected });
        changes
    }

    /// A step begins another transaction of its own, so the last one has ended.
    pub(super) fn end_own_transaction(&mut self) {
        self.locks.end_own_transaction();
        for earlier in self.earlier.values_mut() {
            if earlier.run.connection.kind == ConnectionKind::OwnTransaction {
                earlier.protected.clear();
                earlier.locks.clear();
            }
        }
    }

    fn is_protected(&self, run: &Run, form: &Bound, read: &Access) -> bool {
        let keys = keys(form, read);
        // No other run can see a row that this transaction has inserted.
        let is_new = keys.iter().any(|(_, key)| {
            matches!(key.root(), Some(&Root::Row(position)) if self.has(position, &read.table, |verb| verb == Verb::Insert))
        });
        let is_locked = read.verb != Verb::Read
            || run.dialect.serialises_writers()
            || is_new
            || self.locks.cover(run, &read.table, &keys);
        form.statement.is_loose || (is_locked && run.is_in_transaction())
    }

    /// Whether the statement at `position` in the log does something to `table`.
    fn has(&self, position: usize, table: &Word, is_wanted: fn(Verb) -> bool) -> bool {
        self.earlier.get(&position).is_some_and(|earlier| {
            earlier
                .run
                .accesses()
                .any(|(_, access)| access.table == *table && is_wanted(access.verb))
        })
    }

    fn change(&self, statement: usize, run: &Run, form: &Bound, access: &Access) -> Change {
        let is_set = |column: &Word| access.sets.iter().any(|set| set.column == *column);
        let is_newest_only =
            access.filters.iter().any(|filter| is_newer_than(form, filter, access));
        let mut stale_reads = Vec::new();
        let mut columns = Vec::new();
        for set in &access.sets {
            let value = form.origin(&set.value);
            let is_guarded = self.follow_reads(run, form, access, set, &mut stale_reads);
            let setting = match (&set.setting, value.root()) {
                _ if is_guarded || is_newest_only => Setting::Guarded,
                (Setting::Overwrite, Some(Root::Clock)) => Setting::Clock,
                (Setting::Overwrite, _) => {
                    value.constant().cloned().map_or(Setting::Overwrite, Setting::Constant)
                }
                (other, _) => other.clone(),
            };
            columns.push((set.column.clone(), setting));
        }
        let conditions = access
            .filters
            .iter()
            .map(|filter| &filter.column)
            .filter(|it| !it.is_empty() && !is_set(it));
        let mut rows: Vec<_> = access
            .filters
            .iter()
            .filter_map(|filter| {
                key(form, filter, |position| !self.has(position, &access.table, |_| true))
            })
            .collect();
        rows.extend(form.statement.is_loose.then(|| (Word::default(), Key::Unseen)));
        Change {
            statement,
            database: run.dialect,
            table: access.table.clone(),
            alteration: Alteration {
                columns,
                conditions: conditions.cloned().collect(),
                rows: Rows(rows),
            },
            locks: self.locks.around(run, &keys(form, access), false),
            stale_reads,
        }
    }

    /// Adds the unprotected reads of its column that `set` depends on. Returns whether its value
    /// comes from a read of that column which is protected.
    fn follow_reads(
        &self,
        run: &Run,
        form: &Bound,
        access: &Access,
        set: &Set,
        stale: &mut Vec<StaleRead>,
    ) -> bool {
        let value = form.origin(&set.value).sources();
        let uses = value
            .iter()
            .map(|place| (place, false))
            .chain(run.decision.iter().map(|place| (place, true)));
        let mut is_guarded = false;
        for (place, is_decision) in uses {
            let Root::Row(position) = place.root else { continue };
            let Some(earlier) = self.earlier.get(&position) else { continue };
            // What a statement returns of the rows that it changes is no plain read of them.
            let has_changed = self.has(position, &access.table, |verb| !verb.is_read());
            if has_changed || earlier.run.dialect != run.dialect {
                continue;
            }
            let mut reads = earlier
                .run
                .accesses()
                .filter(|(_, read)| read.verb.is_read() && read.table == access.table);
            let Some((read_form, read, column)) = reads.find_map(|(form, read)| {
                Some((form, read, yields(form, read, place, &set.column, is_decision)?))
            }) else {
                continue;
            };
            let read_keys = keys(read_form, read);
            let own_keys = keys(form, access);
            if are_other_rows(&read_keys, &own_keys)
                || (is_decision && !are_same_rows(&read_keys, &own_keys, position))
            {
                continue;
            }
            let is_overwritten = match set.setting {
                Setting::Add => false,
                Setting::Relative | Setting::Extreme(_) => !is_decision,
                _ => true,
            };
            // A condition of the write on the column checks again what was checked of the read.
            let is_checked_again = (is_decision || !is_overwritten)
                && access.filters.iter().any(|filter| filter.column == column);
            let comparisons = access
                .filters
                .iter()
                .filter(|filter| is_compare_and_set(form, filter, access, position));
            let comparisons: Vec<_> = comparisons.collect();
            // A version that the statement raises itself tells only of the writers that raise it too.
            let is_own_version = |filter: &Filter| {
                filter.is_equality()
                    && filter.column != column
                    && access.sets.iter().any(|it| it.column == filter.column)
            };
            let is_read_again = is_decision && self.is_read_again(run, access, position, &column);
            let is_protected = (earlier.protected.contains(&access.table)
                && run.is_in_transaction())
                || form.statement.is_loose
                || is_checked_again
                || is_read_again
                || comparisons.iter().any(|filter| !is_own_version(filter));
            is_guarded |= !is_decision && (is_protected || !comparisons.is_empty());
            if !is_protected && stale.iter().all(|known| known.column != column) {
                stale.push(StaleRead {
                    statement: earlier.statement,
                    column,
                    is_overwritten,
                    is_decision,
                    versions: comparisons.iter().map(|filter| filter.column.clone()).collect(),
                    locks: earlier.locks.clone(),
                });
            }
        }
        is_guarded
    }

    /// Whether the decision to write also rests on a protected read of the column that came after
    /// the one at `position`. That is how code looks first, and then locks and looks again.
    fn is_read_again(&self, run: &Run, write: &Access, position: usize, column: &Word) -> bool {
        run.is_in_transaction()
            && run.decision.iter().any(|place| {
                let Root::Row(later) = place.root else { return false };
                let Some(read) = self.earlier.get(&later) else { return false };
                let has_column = |(form, access): (&Bound, &Access)| {
                    access.table == write.table
                        && (access.filters.iter().any(|filter| filter.column == *column)
                            || yields(form, access, place, column, true).is_some())
                };
                later > position
                    && read.protected.contains(&write.table)
                    && read.run.accesses().any(has_column)
            })
    }
}
