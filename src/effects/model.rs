//! What the stage has found, for the lints and for `describe`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::statement::ALL_COLUMNS;
use crate::config::Dialect;
use crate::discover::model::ChainId;
use crate::discover::model::{Allowed, ProviderId, StepId};
use crate::id::IdVec;
use crate::index::body::Word;
use crate::index::ty::{Path, Ty};
use crate::source::Span;

#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) chains: IdVec<ChainId, ChainEffects>,
    /// Those of the functions of aggregates and projections.
    pub(crate) in_folds: Vec<OutsideEffect>,
    /// The types that are put into an `OutgoingMessages`. `None` if one is not known.
    pub(crate) outgoing: Option<BTreeSet<Path>>,
    /// The events that steps make, each with one such place.
    pub(crate) made: BTreeMap<Path, Span>,
    /// The files of SQL that were read.
    pub(crate) files: BTreeSet<PathBuf>,
}

#[derive(Default)]
pub(crate) struct ChainEffects {
    /// In the order in which they stand in the code.
    pub(crate) statements: Vec<Executed>,
    pub(crate) changes: Vec<Change>,
    pub(crate) outside: Vec<OutsideEffect>,
    /// The calls of handlers, each with the place of the handler's name.
    pub(crate) handler_calls: Vec<(Trace, Span)>,
    /// The delayed messages that are put into an `OutgoingMessages`.
    pub(crate) delayed: Vec<(Trace, Ty)>,
    /// The first places at which the analysis lost track, each with why.
    pub(crate) unknowns: Vec<(Span, Word)>,
}

impl ChainEffects {
    pub(crate) fn reads(&self) -> BTreeSet<&str> {
        self.statements
            .iter()
            .flat_map(|statement| &statement.reads)
            .map(|table| &**table)
            .collect()
    }

    pub(crate) fn writes(&self) -> BTreeSet<&str> {
        self.statements
            .iter()
            .flat_map(|statement| &statement.writes)
            .map(|table| &**table)
            .collect()
    }
}

/// A place in the code, and the calls that lead there from a step.
#[derive(Clone)]
pub(crate) struct Trace {
    pub(crate) step: StepId,
    pub(crate) span: Span,
    /// Starts with the step's own function.
    pub(super) calls: Option<Arc<Call>>,
}

impl Trace {
    /// The step's function, and each one that is called on the way.
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        std::iter::successors(self.calls.as_deref(), |call| call.next.as_deref())
    }

    /// The place in the step's own body that leads there.
    pub(crate) fn in_step(&self) -> &Span {
        self.calls().nth(1).map_or(&self.span, |call| &call.span)
    }

    /// Whether `allow_lint` on a function on the way silences a lint.
    pub(crate) fn allows(&self, lint: &str) -> bool {
        self.calls().any(|call| call.allowed.contains(lint))
    }
}

pub(crate) struct Call {
    pub(crate) title: Word,
    /// Where it is called.
    pub(crate) span: Span,
    pub(super) allowed: Arc<Allowed>,
    pub(super) next: Option<Arc<Call>>,
}

/// A statement that a chain runs.
pub(crate) struct Executed {
    pub(crate) trace: Trace,
    pub(crate) connection: Connection,
    /// Whether it runs in a task that the chain has started.
    pub(crate) is_detached: bool,
    pub(crate) reads: Vec<Word>,
    pub(crate) writes: Vec<Word>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Connection {
    pub(crate) provider: Option<ProviderId>,
    pub(crate) kind: ConnectionKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConnectionKind {
    /// The chain's transaction.
    Session,
    /// Each statement commits by itself.
    Pool,
    /// A transaction that a step has begun on a pool.
    OwnTransaction,
    Unknown,
}

pub(crate) struct OutsideEffect {
    pub(crate) trace: Trace,
    /// Finishes the sentence "this ..".
    pub(crate) does: Word,
}

/// What one statement does to rows of one table that may exist already.
pub(crate) struct Change {
    /// An index into the chain's statements.
    pub(crate) statement: usize,
    /// Providers of one kind of database are taken to share their tables.
    pub(crate) database: Dialect,
    pub(crate) table: Word,
    pub(crate) alteration: Alteration,
    /// What the chain holds by then.
    pub(crate) locks: BTreeSet<Lock>,
    pub(crate) stale_reads: Vec<StaleRead>,
}

/// Which rows a statement changes, and how.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Alteration {
    /// None are set by a delete. `*` stands for all, and the empty name for one that is not known.
    pub(super) columns: Vec<(Word, Setting)>,
    /// The other columns that decide whether a row is changed.
    pub(super) conditions: BTreeSet<Word>,
    pub(crate) rows: Rows,
}

impl Alteration {
    pub(crate) fn changes(&self, column: &str) -> bool {
        self.columns.iter().any(|(own, _)| is_same_column(own, column))
    }

    /// Whether the rows end up the same whichever of the two comes first.
    pub(crate) fn commutes_with(&self, other: &Self) -> bool {
        if self.rows.are_apart_from(&other.rows) {
            return true;
        }
        if self.columns.is_empty() || other.columns.is_empty() {
            return self.columns.is_empty() && other.columns.is_empty();
        }
        let decides = |a: &Self, b: &Self| {
            a.conditions
                .iter()
                .any(|column| b.columns.iter().any(|(own, _)| own.eq_ignore_ascii_case(column)))
        };
        let settings_commute = self.columns.iter().all(|(column, own)| {
            let mut same = other.columns.iter().filter(|(other, _)| is_same_column(column, other));
            same.all(|(_, other)| own.commutes_with(other))
        });
        settings_commute && !decides(self, other) && !decides(other, self)
    }
}

fn is_same_column(a: &str, b: &str) -> bool {
    !a.is_empty()
        && !b.is_empty()
        && (a.eq_ignore_ascii_case(b) || a == ALL_COLUMNS || b == ALL_COLUMNS)
}

/// How a column gets its new value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setting {
    Overwrite,
    Constant(Word),
    /// The current time.
    Clock,
    /// `n = n + ..`.
    Add,
    /// `n = greatest(n, ..)`, with the name of the function.
    Extreme(Word),
    /// Any other function of its own value.
    Relative,
    /// From a value that nobody else can have changed since it was read, or only if it is newer.
    Guarded,
}

impl Setting {
    fn commutes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Add | Self::Guarded, Self::Add | Self::Guarded) => true,
            (Self::Overwrite | Self::Relative, _) => false,
            _ => self == other,
        }
    }
}

/// What a statement selects its rows by: pairs of a column and what that is compared with.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rows(pub(crate) Vec<(Word, Key)>);

impl Rows {
    /// Whether the two compare one column with different constants.
    pub(crate) fn are_apart_from(&self, other: &Self) -> bool {
        self.0.iter().any(|(column, own)| {
            let mut same =
                other.0.iter().filter(|(other, _)| other == column && !column.is_empty());
            same.any(
                |(_, other)| matches!((own, other), (Key::Constant(a), Key::Constant(b)) if a != b),
            )
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// It comes from these fields of the message, and from nothing else that is known.
    Fields(BTreeSet<Word>),
    /// It is one field of the message on some paths and another on others, or has been looked up in
    /// another table. So two messages with different keys can select one row.
    Other,
    Constant(Word),
    Unseen,
}

impl Key {
    pub(crate) fn has_field(&self, name: &str) -> bool {
        matches!(self, Self::Fields(fields) if fields.contains(name))
    }
}

/// A lock that lasts until the commit, and that only one chain can hold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lock {
    Advisory,
    /// A row of this table.
    Row(Word),
    Table(Word),
    /// An isolation level that fails a transaction which would lose an update.
    Isolation,
}

/// A read without a lock, on whose value a change of the same column depends.
pub(crate) struct StaleRead {
    /// An index into the chain's statements.
    pub(crate) statement: usize,
    pub(crate) column: Word,
    /// Whether the change replaces the column's value, and does not just add to it.
    pub(crate) is_overwritten: bool,
    /// Whether only the decision to write depends on it, and not the new value.
    pub(crate) is_decision: bool,
    /// The columns that the change compares and sets, so that it fails after any write to one of them.
    pub(crate) versions: Vec<Word>,
    /// What the chain held when it read.
    pub(crate) locks: BTreeSet<Lock>,
}
