//! What a function does, in the order in which it does it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::effects::model::{Call, Connection};
use crate::effects::program::FunctionId;
use crate::effects::value::{Origin, Root, Sources, Value};
use crate::index::body::Word;
use crate::index::ty::Ty;
use crate::source::Span;

/// From this many events on, one that repeats an earlier one but for its values is left out.
/// Otherwise functions that each call the next twice would double the log at each level.
const REPEAT_LIMIT: usize = 64;
const EVENT_LIMIT: usize = 1024;
const ARM_LIMIT: usize = 8;
/// How many places of each kind are kept at which the analysis lost track.
const UNKNOWN_LIMIT: usize = 16;

#[derive(Clone)]
pub(in crate::effects) struct Event {
    pub(in crate::effects) action: Action,
    pub(in crate::effects) span: Span,
    /// What decides whether it happens.
    pub(in crate::effects) decision: Sources,
    pub(in crate::effects) calls: Option<Arc<Call>>,
    /// Whether it happens inside an outside effect: in a started task, or in a marked function.
    pub(in crate::effects) is_detached: bool,
    pub(in crate::effects) arms: Arms,
}

/// The `if`s and `match`es that an event is in, the innermost first, each with the number of its branch.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::effects) struct Arms(Vec<(usize, usize)>);

impl Arms {
    pub(super) fn add(&mut self, fork: usize, arm: usize) {
        if self.0.len() < ARM_LIMIT {
            self.0.push((fork, arm));
        }
    }

    /// Whether the two are in different branches of one fork.
    pub(in crate::effects) fn exclude(&self, other: &Self) -> bool {
        self.0.iter().any(|(fork, arm)| {
            other.0.iter().any(|(own, other_arm)| own == fork && other_arm != arm)
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) enum Action {
    /// Runs the statement that a value has been built into.
    Run(Value, Connection),
    /// Begins a transaction on a pool.
    Begin,
    /// With the HTTP method, if that decides whether it is an effect.
    Outside(Word, Option<Value>),
    /// Calls the handler whose name is at this place.
    Handler(Span),
    /// Puts a delayed message of this type into an `OutgoingMessages`.
    Delay(Ty),
    /// Calls a function that was still being read.
    Recursion(FunctionId, Vec<Value>),
}

impl Action {
    pub(super) fn map_origins(&self, map: &mut impl FnMut(&Origin) -> Origin) -> Self {
        match self {
            Self::Run(statement, connection) => Self::Run(statement.map_origins(map), *connection),
            Self::Outside(does, method) => {
                Self::Outside(does.clone(), method.as_ref().map(|it| it.map_origins(map)))
            }
            Self::Begin | Self::Handler(_) | Self::Delay(_) => self.clone(),
            Self::Recursion(id, arguments) => Self::Recursion(
                *id,
                arguments.iter().map(|argument| argument.map_origins(map)).collect(),
            ),
        }
    }
}

#[derive(Default)]
pub(in crate::effects) struct Log {
    pub(in crate::effects) events: Vec<Event>,
    pub(in crate::effects) unknowns: Vec<(Span, Word)>,
    /// Calls into unscanned crates on an input, which are unknown if that turns out to be a service.
    pub(super) doubts: Vec<(Span, Word, Origin)>,
    /// The functions, each with the texts among its arguments, for which an [`Action::Recursion`] has been added.
    pub(super) pending: BTreeSet<(FunctionId, Vec<Word>)>,
    /// The functions for which one has been followed.
    pub(super) followed: BTreeSet<(FunctionId, Vec<Word>)>,
    /// The position of each event from [`REPEAT_LIMIT`] on.
    seen: BTreeMap<(Span, Action), usize>,
}

impl Log {
    /// Returns its position, or that of the event which it repeats.
    pub(super) fn push(&mut self, event: Event) -> Option<usize> {
        if self.events.len() >= REPEAT_LIMIT {
            let mut only_text = |origin: &Origin| match origin.root() {
                Some(Root::Text(_) | Root::Name(_) | Root::Input(_) | Root::SelectedInput(_)) => {
                    origin.clone()
                }
                _ => Origin::default(),
            };
            let key = (event.span.clone(), event.action.map_origins(&mut only_text));
            let position = *self.seen.entry(key).or_insert(self.events.len());
            if position < self.events.len() {
                return Some(position);
            }
        }
        if self.events.len() >= EVENT_LIMIT {
            self.lose(
                &event.span,
                &format!("there are more than {EVENT_LIMIT} statements and effects before this"),
            );
            return None;
        }
        self.events.push(event);
        Some(self.events.len() - 1)
    }

    pub(super) fn is_full(&self) -> bool {
        self.events.len() >= EVENT_LIMIT && !self.unknowns.is_empty()
    }

    pub(super) fn add(&mut self, action: Action, span: &Span, decision: Sources) -> Option<usize> {
        self.push(Event {
            action,
            span: span.clone(),
            decision,
            calls: None,
            is_detached: false,
            arms: Arms::default(),
        })
    }

    pub(in crate::effects) fn lose(&mut self, span: &Span, why: &str) {
        if self.unknowns.len() < UNKNOWN_LIMIT
            && self.unknowns.iter().all(|(known, _)| known != span)
        {
            self.unknowns.push((span.clone(), why.into()));
        }
    }

    /// Loses track if `receiver` is a service or a part of one.
    pub(super) fn doubt(&mut self, span: &Span, why: &str, receiver: Origin) {
        match receiver.root() {
            Some(Root::Service) => self.lose(span, why),
            Some(root)
                if root.input().is_some()
                    && self.doubts.len() < UNKNOWN_LIMIT
                    && self.doubts.iter().all(|it| it.2 != receiver) =>
            {
                self.doubts.push((span.clone(), why.into(), receiver));
            }
            _ => {}
        }
    }
}
