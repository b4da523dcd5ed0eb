//! Finds who writes each entity, and which of them are rivals.

use std::collections::BTreeMap;

use crate::cfg::Cfg;
use crate::chain::frames::{Argument, Call, Frames};
use crate::config::Dialect;
use crate::diagnostic::Code;
use crate::discover::model::{ChainId, MessageId, Model, Phase};
use crate::effects::model::{Alteration, Trace};
use crate::index::ty::Ty;
use crate::lint::App;
use crate::lint::turns::{Selection, Turn};
use crate::source::Span;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entity<'m> {
    /// An aggregate, a saga, or a type in `writes`.
    Type(&'m Ty),
    Table(Dialect, &'m str),
    /// Whatever the chains of this message write.
    Message(MessageId),
}

pub(super) struct Writer<'m> {
    pub(super) chain: ChainId,
    /// Its statement, or else its step.
    pub(super) span: &'m Span,
    pub(super) trace: Option<&'m Trace>,
    pub(super) selection: Selection<'m>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Write<'m> {
    Whole,
    Rows(&'m Alteration),
    /// It takes the message. `is_declared` is set if all its handlers say what they write.
    Unknown {
        is_declared: bool,
    },
}

/// All that decides whom a writer races.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind<'m> {
    is_batch: bool,
    cfg: &'m Cfg,
    write: Write<'m>,
    /// One for each profile.
    turns: Vec<Turn<'m>>,
}

/// The writers of one entity that are of one kind.
pub(super) struct Group<'m> {
    kind: Kind<'m>,
    writers: Vec<Writer<'m>>,
}

impl<'m> Group<'m> {
    pub(super) fn is_batch(&self) -> bool {
        self.kind.is_batch
    }

    pub(super) fn turn(&self, profile: usize) -> &Turn<'m> {
        &self.kind.turns[profile]
    }

    pub(super) fn chains(&self) -> impl Iterator<Item = ChainId> {
        self.writers.iter().map(|writer| writer.chain)
    }

    /// One of these writers and a rival of it in `group`, of two chains if that can be.
    pub(super) fn rivals_in<'r>(
        &'r self,
        group: &'r Self,
    ) -> Option<(&'r Writer<'m>, &'r Writer<'m>)> {
        let own = self.writers.first()?;
        let first = group.writers.first()?;
        let last = group.writers.last()?;
        let other = if first.chain == own.chain { last } else { first };
        let order_matters = match (&self.kind.write, &group.kind.write) {
            (Write::Rows(own), Write::Rows(other)) => !own.commutes_with(other),
            (Write::Unknown { is_declared: a }, Write::Unknown { is_declared: b }) => {
                own.chain != other.chain && !(*a && *b)
            }
            _ => true,
        };
        (order_matters && self.kind.cfg.overlaps(group.kind.cfg)).then_some((own, other))
    }
}

pub(super) fn by_entity<'m>(app: &App<'m>, code: &Code) -> BTreeMap<Entity<'m>, Vec<Group<'m>>> {
    let model = app.model;
    if !model.chains.iter().any(|chain| chain.is_batch()) {
        return BTreeMap::new();
    }
    let mut entities: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for (id, chain) in model.chains.iter_enumerated() {
        let frames = &app.plan.chains[id];
        let writing = || model.handlers_of(chain).filter(|step| !step.is_read_only);
        if code.is_allowed_on(writing()) || (frames.writes.is_empty() && writing().next().is_none())
        {
            continue;
        }
        let mut add = |entity, write, span, trace, selection| {
            let turns = Turn::all(model, id, selection);
            let kind = Kind { is_batch: chain.is_batch(), cfg: &chain.cfg, write, turns };
            let writers = entities.entry(entity).or_default().entry(kind).or_default();
            writers.push(Writer { chain: id, span, trace, selection });
        };
        for write in &frames.writes {
            let selection =
                write.id.as_ref().map_or(Selection::Unseen, |id| Selection::Id(id.as_deref()));
            add(
                Entity::Type(&write.entity),
                Write::Whole,
                &model.steps[write.step].span,
                None,
                selection,
            );
        }
        let effects = &app.effects.chains[id];
        for change in &effects.changes {
            let trace = &effects.statements[change.statement].trace;
            if !model.steps[trace.step].is_read_only && !code.is_allowed_along(model, trace) {
                let entity = Entity::Table(change.database, &change.table);
                let selection = Selection::Rows(&change.alteration.rows);
                add(entity, Write::Rows(&change.alteration), &trace.span, Some(trace), selection);
            }
        }
        if let Some(message) = chain.message {
            let span = writing().next().map_or(model.span_of(chain), |step| &step.span);
            let write = Write::Unknown { is_declared: is_declared(model, frames) };
            add(Entity::Message(message), write, span, None, Selection::Unseen);
        }
    }
    let grouped = entities.into_iter().map(|(entity, kinds)| {
        let mut groups: Vec<_> =
            kinds.into_iter().map(|(kind, writers)| Group { kind, writers }).collect();
        groups.sort_by_key(|group| group.chains().next());
        (entity, groups)
    });
    grouped.collect()
}

/// Whether every handler of a chain says what it writes.
fn is_declared(model: &Model, frames: &Frames) -> bool {
    // A step that can write nothing but its saga or its stream has said all by its signature.
    let is_bound = |call: &Call| {
        let is_open = |it: &Argument| {
            matches!(it, Argument::Session(_) | Argument::Pool(..) | Argument::Streams)
        };
        frames.writes.iter().any(|it| it.step == call.step)
            && model.steps[call.step].writes.is_empty()
            && !call.arguments.iter().any(is_open)
    };
    let mut handlers = frames.calls().filter(|call| model.steps[call.step].phase == Phase::Handle);
    handlers.all(|call| model.steps[call.step].is_declared || is_bound(call))
}
