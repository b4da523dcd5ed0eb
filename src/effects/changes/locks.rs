//! What a chain has locked so far.

use std::collections::BTreeSet;

use super::Run;
use super::rows::{are_other_rows, is_input, keys};
use crate::config::Dialect;
use crate::effects::model::{ConnectionKind, Lock};
use crate::effects::reader::Arms;
use crate::effects::statement::Verb;
use crate::effects::value::Origin;
use crate::index::body::Word;

#[derive(PartialEq, Eq)]
struct Held {
    lock: Lock,
    /// What the locked rows were selected by.
    keys: Vec<(Word, Origin)>,
    verb: Verb,
    /// Whether it came too late to make a plain read see the newest rows.
    is_late: bool,
    connection: ConnectionKind,
    arms: Arms,
}

#[derive(Default)]
pub(super) struct Locks {
    held: Vec<Held>,
    /// Whether a plain read has fixed what MariaDB's later plain reads see.
    has_snapshot: bool,
}

impl Locks {
    pub(super) fn take(&mut self, run: &Run) {
        if !run.is_in_transaction() {
            return;
        }
        let locking =
            run.accesses().filter(|(_, access)| !matches!(access.verb, Verb::Read | Verb::Insert));
        let rows = locking.map(|(form, access)| {
            (Lock::Row(access.table.clone()), keys(form, access), access.verb)
        });
        let others = run.forms.iter().flat_map(|form| &form.statement.locks);
        for (lock, keys, verb) in
            rows.chain(others.map(|lock| (lock.clone(), Vec::new(), Verb::ReadExclusive)))
        {
            let is_late = self.has_snapshot && run.dialect == Dialect::MySql;
            let held = Held {
                lock,
                keys,
                verb,
                is_late,
                connection: run.connection.kind,
                arms: run.arms.clone(),
            };
            if !self.held.contains(&held) {
                self.held.push(held);
            }
        }
        self.has_snapshot |= run.accesses().any(|(_, access)| access.verb == Verb::Read);
    }

    pub(super) fn end_own_transaction(&mut self) {
        self.held.retain(|held| held.connection != ConnectionKind::OwnTransaction);
        self.has_snapshot = false;
    }

    /// The locks that another run would wait for, if it selected the rows of `keys` too. A read gains
    /// nothing from one that came late.
    pub(super) fn around(
        &self,
        run: &Run,
        keys: &[(Word, Origin)],
        is_read: bool,
    ) -> BTreeSet<Lock> {
        let is_same = |(_, origin): &(Word, Origin)| {
            !is_input(origin)
                || keys.is_empty()
                || keys.iter().any(|(_, key)| key == origin || !is_input(key))
        };
        let counts = |held: &&Held| {
            held.verb != Verb::ReadShared
                && !(is_read && held.is_late)
                // A lock that is only the by-product of a write counts if it is on the same key.
                && (held.verb.is_read() || held.keys.iter().all(is_same))
        };
        self.seen_by(run).filter(counts).map(|held| held.lock.clone()).collect()
    }

    /// Whether nobody else can change the rows of `table` that `keys` select.
    pub(super) fn cover(&self, run: &Run, table: &Word, keys: &[(Word, Origin)]) -> bool {
        let by_other_input = |held: &Held| {
            let mut both = held.keys.iter().chain(keys);
            !held.keys.is_empty()
                && !keys.is_empty()
                && both.all(|(_, origin)| is_input(origin))
                && held.keys.iter().all(|(_, own)| keys.iter().all(|(_, key)| key != own))
        };
        self.seen_by(run).any(|held| match &held.lock {
            Lock::Isolation => true,
            Lock::Table(locked) => locked == table,
            Lock::Row(locked) if locked == table && !are_other_rows(&held.keys, keys) => {
                if held.verb.is_read() { !held.is_late } else { !by_other_input(held) }
            }
            Lock::Row(_) | Lock::Advisory => false,
        })
    }

    fn seen_by(&self, run: &Run) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|held| !held.arms.exclude(&run.arms))
    }
}
