//! Finds the id of each aggregate and saga that a chain loads, and refuses to guess one.

use std::collections::BTreeMap;

use super::Binder;
use super::passing::core;
use super::state::Source;
use crate::cfg::Cfg;
use crate::diagnostic::errors::{AMBIGUOUS_ID, MISSING_ID};
use crate::diagnostic::{Diagnostic, list};
use crate::discover::entities::Entity;
use crate::discover::fields::has_field;
use crate::discover::model::{Phase, Step};
use crate::discover::naming::full_name;
use crate::index::ty::Written;
use crate::source::{Name, Span};

const BARE: &str = "id";

/// An id, and why it is taken for that of its aggregate or saga.
#[derive(Clone)]
pub(super) struct Id {
    pub(super) source: Source,
    field: String,
    reason: Reason,
    /// What needs it.
    span: Span,
}

#[derive(Clone, PartialEq, Eq)]
enum Reason {
    /// The field's name or an attribute says which type it is for.
    Own,
    /// The `id = ".."` at this place names it, and no type.
    Attribute(Span),
    /// It is called `id`.
    Bare,
}

/// One step's need for an id.
pub(super) struct IdUse<'r> {
    pub(super) entity: &'r Entity,
    pub(super) is_saga: bool,
    pub(super) id: Id,
    pub(super) cfg: Cfg,
}

impl<'r> Binder<'_, 'r, '_> {
    /// The id of `entity` for a step that needs it at `span`. A hook that names none has its handler's.
    pub(super) fn id_for(
        &self,
        step: &Step,
        entity: &Entity,
        span: &Span,
    ) -> Result<Id, Diagnostic> {
        if step.phase == Phase::Handle || named_by(step, entity).is_some() {
            return self.find_id(entity, named_by(step, entity), span);
        }
        let mut handlers: Vec<_> = self.model.handlers_of(self.chain).collect();
        if handlers.iter().any(|handler| handler.owner == step.owner) {
            handlers.retain(|handler| handler.owner == step.owner);
        }
        let uses_it = |handler: &&Step| {
            handler.parameters.iter().any(|parameter| *core(&parameter.ty) == entity.ty)
                || handler.ids.by_type.iter().any(|(ty, _)| means(ty, entity))
        };
        let is_handlers_own = handlers.iter().any(uses_it);
        if is_handlers_own {
            handlers.retain(uses_it);
        } else {
            handlers.retain(|handler| handler.ids.any.is_some());
        }
        let ids =
            handlers.iter().map(|handler| self.find_id(entity, named_by(handler, entity), span));
        let mut ids = ids.collect::<Result<Vec<_>, _>>()?;
        if !is_handlers_own {
            // The handler's `id` names no type, so it does not outrank a field that does.
            ids.extend(self.find_id(entity, None, span).ok().filter(|id| id.reason == Reason::Own));
        }
        let Some(first) = ids.first() else { return self.find_id(entity, None, span) };
        let Some(other) = ids.iter().find(|id| id.source != first.source) else {
            return Ok(first.clone());
        };
        let message = format!("`{}` could be about either of two `{:#}`s", step.title(), entity.ty);
        Err(AMBIGUOUS_ID
            .at(span, message)
            .label(format!("its id could be `{}` or `{}`", first.field, other.field))
            .help(format!(
                "name one: `#[wolverine::{}(id = \"{}\")]`",
                step.phase.name(),
                first.field
            )))
    }

    /// The one id of a saga, which all of its `handlers` in the chain must agree on.
    pub(super) fn saga_id(&self, entity: &Entity, handlers: &[&Step]) -> Result<Id, Diagnostic> {
        let find = |step: &Step| {
            let span = step.subject().map_or(&step.span, |message| &message.span);
            self.find_id(entity, named_by(step, entity), span)
        };
        let naming = handlers.iter().find(|step| named_by(step, entity).is_some());
        let first = find(naming.unwrap_or(&handlers[0]))?;
        for step in handlers {
            // A handler that says nothing goes along, unless the message's fields say otherwise.
            let other = match find(step) {
                Ok(id) if id.reason != Reason::Bare => id,
                Err(error) if named_by(step, entity).is_some() => return Err(error),
                _ => continue,
            };
            if other.source != first.source {
                let message = format!(
                    "the handlers of {} name two ids of `{:#}`: `{}` and `{}`",
                    self.model.title_of(self.chain),
                    entity.ty,
                    first.field,
                    other.field
                );
                return Err(AMBIGUOUS_ID
                    .at(&other.span, message)
                    .label(format!("this is for the saga `{}`", other.field))
                    .related(&first.span, format!("this is for the saga `{}`", first.field))
                    .note("a chain loads one saga of a type")
                    .help("name the same id in both, or let one send the other saga a message of its own"));
            }
        }
        Ok(first)
    }

    /// Checks that no id stands for two types by default, and that each named type is loaded.
    pub(super) fn check_ids(&mut self, steps: &[&Step]) {
        let mut errors = Vec::new();
        for (position, second) in self.id_uses.iter().enumerate() {
            let mut earlier = self.id_uses[..position].iter();
            let first =
                earlier.find(|first| self.is_guess(first, second) || self.is_guess(second, first));
            errors.extend(first.map(|first| self.shared_id(first, second)));
        }
        for step in steps {
            errors.extend(
                step.ids.by_type.iter().filter_map(|(ty, _)| self.check_named_type(step, ty)),
            );
            errors.extend(named_twice(step));
        }
        self.app.paths.errors.extend(errors);
    }

    /// Whether nothing says that the id of `aggregate` is meant to be that of `other` too.
    fn is_guess(&self, aggregate: &IdUse<'_>, other: &IdUse<'_>) -> bool {
        let is_shared = !aggregate.is_saga
            && aggregate.entity.ty != other.entity.ty
            && aggregate.id.source == other.id.source
            && aggregate.cfg.overlaps(&other.cfg);
        let has_field_of_its_own = || {
            let own = self.find_id(aggregate.entity, None, &aggregate.id.span);
            own.is_ok_and(|own| own.reason == Reason::Own && own.source != aggregate.id.source)
        };
        // A saga often has the id of the aggregate that it is about.
        is_shared
            && match &aggregate.id.reason {
                Reason::Own => false,
                Reason::Bare => !other.is_saga,
                named => *named == other.id.reason && (!other.is_saga || has_field_of_its_own()),
            }
    }

    fn shared_id(&self, first: &IdUse<'_>, second: &IdUse<'_>) -> Diagnostic {
        let field = &first.id.field;
        let [a, b] = [first, second].map(|it| &it.entity.ty);
        let names = format!("id({a:#} = \"..\", {b:#} = \"..\")");
        AMBIGUOUS_ID
            .at(&second.id.span, format!("`{field}` would be the id of both `{a:#}` and `{b:#}`"))
            .label(format!("this would be loaded by `{field}`"))
            .related(&first.id.span, "and so would this")
            .help(format!("name each one's id: `{}`", self.attribute_with(&names)))
    }

    fn check_named_type(&self, step: &Step, ty: &Written) -> Option<Diagnostic> {
        let entities = self.model.aggregates.iter().chain(&self.model.sagas);
        let is_used = |entity: &&Entity| {
            step.writes.contains(&entity.ty)
                || step.parameters.iter().any(|parameter| *core(&parameter.ty) == entity.ty)
                || self.id_uses.iter().any(|it| it.entity.ty == entity.ty)
                || step.self_ty.as_ref() == Some(&entity.ty)
        };
        let meant: Vec<_> =
            entities.filter(|it| means(ty, it)).filter(is_used).map(|it| &it.ty).collect();
        match meant.len() {
            1 => None,
            0 => Some(
                MISSING_ID
                    .at(&ty.span, format!("this chain loads no aggregate or saga `{}`", ty.last()))
                    .help("write the type's own name, or the end of its path"),
            ),
            _ => Some(
                AMBIGUOUS_ID
                    .at(&ty.span, format!("`{}` could be {}", ty.last(), list(meant, "or")))
                    .help("write more of its path"),
            ),
        }
    }

    fn find_id(
        &self,
        entity: &Entity,
        named: Option<Named<'_>>,
        span: &Span,
    ) -> Result<Id, Diagnostic> {
        let candidates = candidates(entity, named.clone());
        for (position, (field, reason)) in candidates.iter().enumerate() {
            let found = |source| Id {
                source,
                field: field.clone(),
                reason: reason.clone(),
                span: span.clone(),
            };
            if let Some(source) = self.find_parameter(field) {
                return Ok(found(source));
            }
            let Some(source) = self.find_field(field)? else { continue };
            // The app may have checked the route's id, and the client picks the body's.
            let mut others = candidates[position..].iter().map(|(other, _)| other);
            let Some(other) = others.find(|other| self.find_parameter(other).is_some()) else {
                return Ok(found(source));
            };
            return Err(MISSING_ID
                .at(span, format!("two things could be the id of `{:#}`", entity.ty))
                .label(format!("the route has `{{{other}}}`, and the request has `{field}`"))
                .help("name one with `id = \"..\"` in the endpoint's attribute"));
        }

        let title = self.model.title_of(self.chain);
        if let (None, Some(usual)) = (&named, &entity.id)
            && self.find_field(BARE)?.is_some()
        {
            return Err(AMBIGUOUS_ID
                .at(span, format!("the `id` of {title} may not be the id of `{:#}`", entity.ty))
                .label(format!("this has no field `{usual}`"))
                .related(&usual.span, format!("the saga's id is `{usual}`"))
                .help(format!(
                    "add the field `{usual}`, or name this message's: `{}`",
                    self.attribute_with("id = \"id\"")
                )));
        }
        let names = list(candidates.iter().map(|(field, _)| field), "or");
        let error = MISSING_ID.at(
            named.map_or(span, |(name, _)| &name.span),
            format!("nothing says which `{:#}` {title} is for", entity.ty),
        );
        let attribute = self.attribute_with("id = \"..\"");
        Err(match self.chain.endpoint() {
            Some(_) => error
                .label(format!("neither the route nor the body has {names}"))
                .help(format!("add it, or name another: `{attribute}`")),
            None => error
                .label(format!("the message has no field {names}"))
                .help(format!("add the field, or name another: `{attribute}`")),
        })
    }

    /// A field of the message, or of what an endpoint extracts.
    pub(super) fn find_field(&self, name: &str) -> Result<Option<Source>, Diagnostic> {
        let Some(message) = self.model.message_of(self.chain) else {
            return self.find_extracted(name);
        };
        Ok(has_field(self.app.paths.resolver, &message.ty, name)?
            .then(|| Source::Field(name.into())))
    }

    /// The attribute of the chain's handler or endpoint, with one more argument.
    fn attribute_with(&self, argument: &str) -> String {
        match self.chain.endpoint() {
            Some(endpoint) => format!("#[wolverine::{}(\"..\", {argument})]", endpoint.method),
            None => format!("#[wolverine::handler({argument})]"),
        }
    }
}

type Named<'s> = (&'s Name, Reason);

fn named_by<'s>(step: &'s Step, entity: &Entity) -> Option<Named<'s>> {
    let own = step.ids.by_type.iter().find(|(ty, _)| means(ty, entity));
    let any = || step.ids.any.as_ref().map(|name| (name, Reason::Attribute(name.span.clone())));
    own.map(|(_, name)| (name, Reason::Own)).or_else(any)
}

fn named_twice(step: &Step) -> Option<Diagnostic> {
    let mut seen = BTreeMap::new();
    step.ids.by_type.iter().find_map(|(ty, field)| {
        let first = seen.insert(&ty.segments, field)?;
        let error = AMBIGUOUS_ID.at(&field.span, format!("`{}` is given two ids", ty.last()));
        Some(error.related(&first.span, "this is the first").help("remove one"))
    })
}

fn means(ty: &Written, entity: &Entity) -> bool {
    let segments = ty.segments.iter().map(String::as_str);
    let end: Vec<_> = segments.skip_while(|it| matches!(*it, "crate" | "self" | "super")).collect();
    entity.ty.path().is_some_and(|path| path.ends_with(&end.join("::")))
}

/// The names that the id of `entity` may have, best first. One that a step names is the only one.
fn candidates(entity: &Entity, named: Option<Named<'_>>) -> Vec<(String, Reason)> {
    let by_type = (format!("{}_id", full_name(&entity.ty).trim_end_matches('_')), Reason::Own);
    match (named, &entity.id) {
        (Some((name, reason)), _) => vec![(name.text.clone(), reason)],
        (None, Some(usual)) => vec![(usual.text.clone(), Reason::Own), by_type],
        (None, None) => vec![by_type, (BARE.to_owned(), Reason::Bare)],
    }
}
