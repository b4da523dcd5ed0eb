//! Finds the reads without a lock that another run can make stale before the write that depends on them.

use std::collections::{BTreeMap, BTreeSet};

use super::App;
use super::turns::{Gap, Selection, Turn};
use crate::cfg::Cfg;
use crate::config::Dialect;
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{ChainId, Profile};
use crate::effects::model::{Alteration, Change, ConnectionKind, Executed, Lock, StaleRead};
use crate::index::ty::Ty;

/// What keeps two runs apart if both have it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Guard<'m> {
    Lock(&'m Lock),
    /// A saga or a stream, of which two changes at once cannot both commit.
    State(&'m Ty),
}

/// All that decides whom a writer races.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind<'m> {
    cfg: &'m Cfg,
    alteration: &'m Alteration,
    guards: BTreeSet<Guard<'m>>,
    /// One for each profile.
    turns: Vec<Turn<'m>>,
}

#[derive(Clone, Copy)]
pub(super) struct Writer<'m> {
    pub(super) chain: ChainId,
    pub(super) change: &'m Change,
    pub(super) statement: &'m Executed,
}

/// A stale read, and the writer that can come between it and its own write.
pub(super) struct Race<'m> {
    pub(super) own: Writer<'m>,
    pub(super) read: &'m StaleRead,
    pub(super) reading: &'m Executed,
    pub(super) rival: Writer<'m>,
    /// One for each profile in which they do not take turns, starting with that of `rival`.
    gaps: Vec<(&'m Profile, Gap<'m>)>,
}

/// One warning for each table, about the reads that `is_wanted` picks.
pub(super) fn check<'m>(
    app: &App<'m>,
    code: &Code,
    is_wanted: impl Fn(&Change, &StaleRead) -> bool,
    warning: impl Fn(&Race<'m>) -> Diagnostic,
) -> Vec<Diagnostic> {
    let mut tables: BTreeMap<(Dialect, &str), Vec<Writer<'m>>> = BTreeMap::new();
    for (chain, effects) in app.effects.chains.iter_enumerated() {
        for change in &effects.changes {
            let writer = Writer { chain, change, statement: &effects.statements[change.statement] };
            tables.entry((change.database, &change.table)).or_default().push(writer);
        }
    }
    let mut warnings = Vec::new();
    for writers in tables.values() {
        let races = races(app, code, writers, &is_wanted);
        let Some((first, others)) = races.split_first() else { continue };
        let is_other =
            |race: &&Race<'_>| race.own.chain != first.own.chain || race.column() != first.column();
        let others = others.iter().filter(is_other).map(|race| {
            let title = app.model.title_of(&app.model.chains[race.own.chain]);
            if race.column() == first.column() {
                title
            } else {
                format!("`{}` in {title}", race.column())
            }
        });
        warnings.push(warning(first).with_others(others));
    }
    warnings
}

/// `writers` are all those of one table.
fn races<'m>(
    app: &App<'m>,
    code: &Code,
    writers: &[Writer<'m>],
    is_wanted: impl Fn(&Change, &StaleRead) -> bool,
) -> Vec<Race<'m>> {
    let mut races = Vec::new();
    let mut rivals = None;
    for &own in writers {
        for read in own.change.stale_reads.iter().filter(|read| is_wanted(own.change, read)) {
            let reading = &app.effects.chains[own.chain].statements[read.statement];
            if [reading, own.statement].iter().any(|it| code.is_allowed_along(app.model, &it.trace))
            {
                continue;
            }
            // Writers of one kind stand for each other, so the work need not grow with the pairs.
            let rivals: &BTreeMap<_, _> = rivals.get_or_insert_with(|| {
                writers
                    .iter()
                    .rev()
                    .map(|&writer| (kind(app, writer, &writer.change.locks), writer))
                    .collect()
            });
            let reader = kind(app, own, &read.locks);
            let itself = kind(app, own, &own.change.locks);
            let candidates = || {
                [(&itself, &own)].into_iter().chain(rivals).filter(|(rival, _)| {
                    rival.alteration.changes(&read.column)
                        && !read.versions.iter().any(|version| rival.alteration.changes(version))
                        && !rival.alteration.rows.are_apart_from(&reader.alteration.rows)
                        && rival.guards.is_disjoint(&reader.guards)
                        && rival.cfg.overlaps(reader.cfg)
                })
            };
            let found = app.model.profiles.iter().enumerate().filter_map(|(position, profile)| {
                candidates().find_map(|(kind, rival)| {
                    Some((*rival, (profile, reader.turns[position].gap(&kind.turns[position])?)))
                })
            });
            let (rivals, gaps): (Vec<_>, _) = found.unzip();
            races.extend(rivals.first().map(|&rival| Race { own, read, reading, rival, gaps }));
        }
    }
    races
}

fn kind<'m>(app: &App<'m>, writer: Writer<'m>, locks: &'m BTreeSet<Lock>) -> Kind<'m> {
    let Writer { chain, change, statement } = writer;
    let selection = Selection::Rows(&change.alteration.rows);
    let mut guards = BTreeSet::new();
    if statement.connection.kind != ConnectionKind::Pool {
        // A locked row of the table itself protects that row alone, which has been looked at already.
        let is_guard =
            |lock: &&Lock| **lock != Lock::Isolation && **lock != Lock::Row(change.table.clone());
        guards.extend(locks.iter().filter(is_guard).map(Guard::Lock));
    }
    if matches!(statement.connection.kind, ConnectionKind::Session | ConnectionKind::Unknown) {
        let states = app.plan.chains[chain].writes.iter().filter(|write| match &write.id {
            Some(Some(id)) => selection.columns_of(id).is_some(),
            Some(None) => true,
            None => false,
        });
        guards.extend(states.map(|write| Guard::State(&write.entity)));
    }
    let turns = Turn::all(app.model, chain, selection);
    Kind { cfg: &app.model.chains[chain].cfg, alteration: &change.alteration, guards, turns }
}

impl Race<'_> {
    /// `table.column`.
    pub(super) fn column(&self) -> String {
        format!("{}.{}", self.own.change.table, self.read.column)
    }

    pub(super) fn is_alone(&self) -> bool {
        self.own.chain == self.rival.chain
    }

    /// The titles of its own chain and of the rival's.
    pub(super) fn titles(&self, app: &App<'_>) -> [String; 2] {
        [self.own, self.rival].map(|writer| app.model.title_of(&app.model.chains[writer.chain]))
    }

    /// Adds the rival, the calls, why the two can run at once, and the fixes that both checks have.
    pub(super) fn explain(&self, app: &App<'_>, mut warning: Diagnostic) -> Diagnostic {
        let (model, (profile, gap)) = (app.model, &self.gaps[0]);
        let mut traces = vec![&self.reading.trace, &self.own.statement.trace];
        if self.rival.statement.trace.span != self.own.statement.trace.span {
            let [_, rival] = self.titles(app);
            let label = format!("{rival} can write it here, between the two");
            warning = warning.related(&self.rival.statement.trace.span, label);
            traces.push(&self.rival.statement.trace);
        }
        warning = warning
            .with_calls(traces)
            .in_profiles(model, self.gaps.iter().map(|(profile, _)| *profile));
        warning = warning.note(match gap {
            Gap::Unordered(queue) if profile.queues[*queue].settings.concurrency > 1 => {
                format!(
                    "queue `{queue}` runs {} chains at once",
                    profile.queues[*queue].settings.concurrency
                )
            }
            _ => gap.reason(),
        });
        if let Some(version) = self.read.versions.first() {
            let [_, rival] = self.titles(app);
            warning = warning.help(format!(
                "let {rival} change `{version}` too, so that the comparison notices its write"
            ));
        }
        let is_outside = [self.reading, self.own.statement]
            .iter()
            .any(|it| it.connection.kind == ConnectionKind::Pool);
        let lock = match (is_outside, self.own.change.database.serialises_writers()) {
            (true, true) => "run both statements in the chain's session",
            (true, false) => {
                "run both statements in the chain's session, and add `for update` to the read"
            }
            (false, _) => "add `for update` to the read",
        };
        let field = Selection::Rows(&self.own.change.alteration.rows).field();
        let order = gap.fix(model, profile, [self.own.chain, self.rival.chain], field);
        warning.help(lock).help(format!("or {order}"))
    }
}
