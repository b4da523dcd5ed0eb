//! The streams and sagas that a chain loads, and the entities that it writes.

use super::Binder;
use super::frames::{Argument, Call, Sink, Spelled, ValueId};
use crate::cfg::Cfg;
use crate::diagnostic::errors::MISSING_ID;
use crate::diagnostic::{Diagnostic, list};
use crate::discover::entities::Entity;
use crate::discover::fields::{has_field, id_names};
use crate::discover::model::{Step, StepId};
use crate::index::ty::Ty;
use crate::source::{Name, Span};

pub(crate) struct Stream {
    /// An index into the model's aggregates.
    pub(crate) aggregate: usize,
    pub(crate) spelled: Spelled,
    pub(crate) id: Source,
    pub(crate) expected_version: Option<Source>,
    pub(crate) cfg: Cfg,
    /// Whether a step ahead of the commit cannot do without it.
    pub(super) is_required: bool,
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
    /// An index into the model's sagas.
    pub(crate) saga: usize,
    pub(crate) spelled: Spelled,
    pub(crate) id: Source,
    pub(crate) cfg: Cfg,
    pub(crate) has_start: bool,
    pub(crate) has_handle: bool,
    pub(crate) has_not_found: bool,
    /// Whether all the chain's handlers are this saga's.
    pub(crate) is_alone: bool,
}

impl Saga {
    /// Whether the message fails if the saga is there, or else if it is not.
    pub(crate) fn has_one_path(&self) -> bool {
        self.has_start != self.has_handle && !self.has_not_found
    }

    /// Whether the message can be a timeout. One that only starts the saga is not.
    pub(crate) fn can_drop(&self) -> bool {
        self.has_handle || !self.has_start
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
    /// Where the id of `entity` comes from, which something at `span` needs.
    pub(super) fn find_id(
        &self,
        entity: &Entity,
        named: Option<&Name>,
        span: &Span,
    ) -> Result<Source, Diagnostic> {
        let names = id_names(entity, named);
        for (position, name) in names.iter().enumerate() {
            if let Some(source) = self.find_parameter(name) {
                return Ok(source);
            }
            let Some(source) = self.find_field(name)? else { continue };
            // The app may have checked the route's id, and the client picks the body's.
            let Some(other) = names[position..].iter().find(|it| self.find_parameter(it).is_some())
            else {
                return Ok(source);
            };
            let error =
                MISSING_ID.at(span, format!("two things could be the id of `{:#}`", entity.ty));
            let error =
                error.label(format!("the route has `{{{other}}}`, and the request has `{name}`"));
            return Err(error.help("name one with `id = \"..\"` in the endpoint's attribute"));
        }
        let (title, names) = (self.model.title_of(self.chain), list(&names, "or"));
        let error = MISSING_ID.at(
            named.map_or(span, |it| &it.span),
            format!("nothing says which `{:#}` {title} is for", entity.ty),
        );
        Err(match self.chain.endpoint() {
            Some(endpoint) => {
                error.label(format!("neither the route nor the body has {names}")).help(format!(
                    "add it, or name another: `#[wolverine::{}(\"..\", id = \"..\")]`",
                    endpoint.method
                ))
            }
            None => error
                .label(format!("the message has no field {names}"))
                .help("add the field, or name another: `#[wolverine::handler(id = \"..\")]`"),
        })
    }

    /// A field of the message, or of what an endpoint extracts.
    pub(super) fn find_field(&self, name: &str) -> Result<Option<Source>, Diagnostic> {
        let Some(message) = self.model.message_of(self.chain) else {
            return self.find_extracted(name);
        };
        Ok(has_field(self.app.speller.resolver, &message.ty, name)?
            .then(|| Source::Field(name.into())))
    }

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
                let source =
                    entity.map(|it| self.find_id(it, self.named_id(step), &step.span).ok());
                writes.push(Write {
                    entity: ty.clone(),
                    step: id,
                    id: source.map(|it| field(&it?)),
                });
            }
        }
        writes
    }

    /// The id that a step names, or that a handler of its owner in this chain does.
    pub(super) fn named_id<'s>(&'s self, step: &'s Step) -> Option<&'s Name> {
        let handlers = || self.model.handlers_of(self.chain);
        let is_middleware = handlers().all(|it| it.owner != step.owner);
        let mut others = handlers()
            .filter(|it| step.subject().is_none() && (is_middleware || it.owner == step.owner));
        step.id.as_ref().or_else(|| others.find_map(|it| it.id.as_ref()))
    }
}
