//! The streams and sagas that a chain loads, and the entities that it writes.

use super::Binder;
use super::frames::{Argument, Call, Sink, Spelled, ValueId};
use crate::cfg::Cfg;
use crate::discover::model::{AggregateId, SagaId, StepId};
use crate::index::ty::Ty;

pub(crate) struct Stream {
    pub(crate) aggregate: AggregateId,
    pub(crate) spelled: Spelled,
    pub(crate) id: Source,
    pub(crate) expected_version: Option<Source>,
    pub(crate) cfg: Cfg,
    /// Whether a step ahead of the commit cannot do without it.
    pub(crate) is_required: bool,
    /// The call that it is loaded ahead of.
    pub(super) position: usize,
}

impl Stream {
    /// The extractors that its loading reads.
    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> {
        let sources = std::iter::once(&self.id).chain(&self.expected_version);
        sources.filter_map(|it| if let Source::Extractor(id, _) = it { Some(*id) } else { None })
    }
}

pub(crate) struct Saga {
    pub(crate) saga: SagaId,
    pub(crate) spelled: Spelled,
    pub(crate) id: Source,
    pub(crate) cfg: Cfg,
    pub(crate) has_start: bool,
    pub(crate) has_handle: bool,
    pub(crate) has_not_found: bool,
    /// Whether all the chain's handlers are this saga's.
    pub(crate) is_alone: bool,
    /// Whether the chain has other sagas.
    pub(crate) has_rivals: bool,
}

impl Saga {
    /// Whether the message fails if the saga is there, or else if it is not.
    pub(crate) fn has_one_path(&self) -> bool {
        self.has_start != self.has_handle && !self.has_not_found
    }

    /// Whether the message can be its timeout. One that only starts the saga is not.
    pub(crate) fn can_time_out(&self) -> bool {
        self.has_handle || !self.has_start
    }

    /// Whether it can pass the message over, as an earlier instance's timeout or another saga's.
    pub(crate) fn can_drop(&self) -> bool {
        self.can_time_out() || self.has_rivals
    }
}

/// Where the glue reads an id or a version.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Source {
    /// A field of the message.
    Field(String),
    /// What an extractor holds, or a field of that.
    Extractor(ValueId, Option<String>),
    /// The text of a route's parameter that no extractor holds.
    Parameter(String),
}

/// The paths through a saga's chain on which a step runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    /// All but that of a timeout which is dropped.
    Live,
    Found,
    Missing,
    Sometimes,
}

impl When {
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Live, narrower) | (narrower, Self::Live) => narrower,
            _ if self == other => self,
            _ => Self::Sometimes,
        }
    }
}

pub(crate) struct Write {
    pub(crate) entity: Ty,
    pub(crate) step: StepId,
    /// For an aggregate or a saga, the message's field that is its id, if that is known.
    pub(crate) id: Option<Option<String>>,
}

impl Binder<'_, '_, '_> {
    pub(super) fn writes(&self, calls: &[Call]) -> Vec<Write> {
        let (model, mut writes) = (self.model, Vec::new());
        let field =
            |id: &Source| if let Source::Field(name) = id { Some(name.clone()) } else { None };
        for call in calls {
            let (step, id) = (&model.steps[call.step], call.step);
            let taken =
                call.arguments.iter().filter(|_| call.arguments.contains(&Argument::Streams));
            let taken = taken.filter_map(|it| {
                if let Argument::Aggregate(id, _) = it { Some(*id) } else { None }
            });
            let appended = call
                .sinks()
                .filter_map(|it| if let Sink::Stream(id) = it { Some(id) } else { None });
            let streams = appended.chain(taken).map(|it| &self.frames.streams[it]);
            let streams = streams.map(|it| (&model.aggregates[it.aggregate], &it.id));
            let saga = self
                .saga_of(step)
                .map(|it| &self.frames.sagas[it])
                .filter(|_| step.subject().is_some());
            for (entity, source) in streams.chain(saga.map(|it| (&model.sagas[it.saga], &it.id))) {
                writes.push(Write { entity: entity.ty.clone(), step: id, id: Some(field(source)) });
            }
            for ty in &step.writes {
                let entity = model.aggregates.iter().chain(&model.sagas).find(|it| it.ty == *ty);
                let source = entity.map(|it| self.id_for(step, it, &step.span).ok());
                writes.push(Write {
                    entity: ty.clone(),
                    step: id,
                    id: source.map(|it| field(&it?.source)),
                });
            }
        }
        writes
    }
}
