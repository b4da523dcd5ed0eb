//! Follows one chain's statements in their order: what each changes, what the chain has locked by
//! then, and which unlocked reads each change depends on.

mod rows;

use std::collections::{BTreeMap, BTreeSet};

use self::rows::{
    are_other_rows, are_same_rows, is_compare_and_set, is_input, is_newer_than, key, keys, yields,
};
use super::model::{
    Alteration, Change, Connection, ConnectionKind, Key, Lock, Rows, Setting, StaleRead,
};
use super::statement::{Access, Bound, Filter, Set, Verb};
use super::value::{Origin, Root, Sources};
use crate::config::Dialect;
use crate::index::body::Word;

/// A statement, in all its forms.
pub(super) struct Run {
    pub(super) forms: Vec<Bound>,
    pub(super) connection: Connection,
    pub(super) dialect: Dialect,
    pub(super) decision: Sources,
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
    /// Each lock, with what the rows were selected by if it is only the by-product of a write.
    locks: BTreeMap<Lock, Option<Vec<Origin>>>,
    /// Those that came too late to make a plain read see the newest rows.
    late_locks: BTreeSet<Lock>,
    /// What the locked rows of each table were selected by.
    locked_rows: BTreeMap<Word, Vec<Vec<(Word, Origin)>>>,
    /// Whether a plain read has fixed what MariaDB's later plain reads see.
    has_snapshot: bool,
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
        let mut locks = self.locks_around(&read_keys);
        locks.retain(|lock| run.is_in_transaction() && !self.late_locks.contains(lock));
        self.take_locks(&run);
        self.earlier.insert(position, Earlier { statement, run, locks, protected });
        changes
    }

    /// The locks that another run would wait for, if it selected the rows of `keys` too.
    fn locks_around(&self, keys: &[(Word, Origin)]) -> BTreeSet<Lock> {
        let is_shared = |origin: &Origin| {
            !is_input(origin)
                || keys.is_empty()
                || keys.iter().any(|(_, key)| key == origin || !is_input(key))
        };
        let held = self.locks.iter().filter(|(_, by)| by.iter().flatten().all(is_shared));
        held.map(|(lock, _)| lock.clone()).collect()
    }

    fn is_protected(&self, run: &Run, form: &Bound, read: &Access) -> bool {
        let keys = keys(form, read);
        let mut rows = self.locked_rows.get(&read.table).into_iter().flatten();
        let is_locked = read.verb != Verb::Read
            || run.dialect.serialises_writers()
            || self.locks.contains_key(&Lock::Isolation)
            || self.locks.contains_key(&Lock::Table(read.table.clone()))
            || rows.any(|locked| !are_other_rows(locked, &keys));
        form.statement.is_loose || (is_locked && run.is_in_transaction())
    }

    fn take_locks(&mut self, run: &Run) {
        if !run.is_in_transaction() {
            return;
        }
        // A lock that is taken after the snapshot does not make a plain read see newer rows.
        let is_late = self.has_snapshot && run.dialect == Dialect::MySql;
        for (form, access) in
            run.accesses().filter(|(_, access)| !matches!(access.verb, Verb::Read | Verb::Insert))
        {
            if !is_late || !access.verb.is_read() {
                self.locked_rows.entry(access.table.clone()).or_default().push(keys(form, access));
            }
            if access.verb != Verb::ReadShared {
                let by = keys(form, access).into_iter().map(|(_, origin)| origin);
                let by = (!access.verb.is_read()).then(|| by.collect());
                self.hold(Lock::Row(access.table.clone()), by, is_late);
            }
        }
        for lock in run.forms.iter().flat_map(|form| &form.statement.locks) {
            self.hold(lock.clone(), None, is_late);
        }
        self.has_snapshot |= run.accesses().any(|(_, access)| access.verb == Verb::Read);
    }

    fn hold(&mut self, lock: Lock, by: Option<Vec<Origin>>, is_late: bool) {
        if is_late && !self.locks.contains_key(&lock) {
            self.late_locks.insert(lock.clone());
        }
        if by.is_none() || !self.locks.contains_key(&lock) {
            self.locks.insert(lock, by);
        }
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
        let mut rows: Vec<_> =
            access.filters.iter().filter_map(|filter| key(form, filter)).collect();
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
            locks: self.locks_around(&keys(form, access)),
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
            let has_changed = earlier
                .run
                .accesses()
                .any(|(_, it)| !it.verb.is_read() && it.table == access.table);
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
            let (read_keys, own_keys) = (keys(read_form, read), keys(form, access));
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
                && access.filters.iter().any(|it| it.column == column);
            let comparisons =
                access.filters.iter().filter(|it| is_compare_and_set(form, it, access, position));
            let comparisons: Vec<_> = comparisons.collect();
            // A version that the statement raises itself tells only of the writers that raise it too.
            let is_own_version = |filter: &Filter| {
                filter.is_equality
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
