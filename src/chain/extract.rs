//! Finds an endpoint's extractors, lends them to its steps, and holds them against its route.

use std::collections::BTreeSet;

use super::Binder;
use super::frames::{Extractor, Origin, Passing, Value, ValueId};
use super::passing::core;
use super::state::Source;
use super::step_order::StepOrder;
use crate::cfg::Cfg;
use crate::diagnostic::errors::{AMBIGUOUS_ID, INVALID_ROUTE, UNBOUND_PARAMETER};
use crate::diagnostic::{Diagnostic, list};
use crate::discover::endpoints::{axum_name, body_of, extracted, tried};
use crate::discover::fields::{fields_of, has_field};
use crate::discover::model::{Endpoint, Model, Parameter, Phase};
use crate::index::Bound;
use crate::index::prelude::PRIMITIVES;
use crate::index::syntax::Field;
use crate::index::ty::{ARC, OPTION, Ty};

const EXTRACTOR: Bound = Bound::AnyOf(&[
    "FromRequestParts",
    "FromRequest",
    "OptionalFromRequest",
    "OptionalFromRequestParts",
]);

/// What all endpoints and their hooks extract.
pub(super) fn all(model: &Model, step_orders: &[StepOrder]) -> BTreeSet<Ty> {
    let step_orders =
        model.chains.iter().zip(step_orders).filter(|(chain, _)| chain.endpoint().is_some());
    let taken = step_orders.flat_map(|(_, step_order)| {
        let parameters = step_order.iter().flat_map(|(step, _)| &model.steps[*step].parameters);
        parameters.filter(|it| is_extractor(model, step_order, it))
    });
    taken.map(|it| it.ty.clone()).collect()
}

/// Whether a parameter is taken by value, and is nothing that binds in every chain.
fn is_extractor(
    model: &Model,
    step_order: &StepOrder,
    Parameter { ty, is_receiver, .. }: &Parameter,
) -> bool {
    let inner = ty.inside(OPTION).unwrap_or(ty);
    let mut outputs = step_order
        .iter()
        .map(|(step, _)| &model.steps[*step])
        .filter(|it| it.phase == Phase::Before || axum_name(inner).is_none());
    let mut providers =
        model.providers.iter().flat_map(|provider| provider.pools.iter().chain(&provider.sessions));
    let mut entities = model.aggregates.iter().chain(&model.sagas);
    inner.path().is_some_and(|path| path.krate.is_some() || path.segments[0] != "wolverine")
        && !is_receiver
        && !inner.is(ARC)
        && !PRIMITIVES.iter().any(|it| inner.is(it))
        && !providers.any(|it| it.is_like(ty))
        && !entities.any(|it| it.ty == *inner)
        && !outputs.any(|step| {
            let is_value = |ty: &Ty| {
                step.phase == Phase::Before
                    || core(ty).path().is_some_and(|path| path.krate.is_some())
            };
            step.output.leaves().iter().any(|leaf| core(leaf.ty) == core(ty) && is_value(leaf.ty))
        })
}

/// Whether two types are one, though axum exports it under several paths.
fn is_same(a: &Ty, b: &Ty) -> bool {
    a.is_like(b)
        || (axum_name(a).is_some() && axum_name(a) == axum_name(b) && a.parts() == b.parts())
}

impl Binder<'_, '_, '_> {
    pub(super) fn find_extractors(&mut self, step_order: &StepOrder) {
        let (model, Some(endpoint)) = (self.model, self.chain.endpoint()) else { return };
        for (step, cfg) in step_order.iter().map(|(step, cfg)| (&model.steps[*step], cfg)) {
            let mut own: Vec<ValueId> = Vec::new();
            for parameter in step.parameters.iter().filter(|_| step.flaws.is_empty()) {
                let ty = parameter.ty.peeled();
                let span = &parameter.span;
                // A hook that borrows one gets it on every endpoint, so that no check is left out.
                let is_known = axum_name(ty).is_some()
                    || self.app.extractors.contains(ty)
                    || self.app.paths.resolver.implements(ty, "FromRequestParts");
                let by_value = Parameter {
                    ty: ty.clone(),
                    span: span.clone(),
                    is_receiver: parameter.is_receiver,
                };
                if !is_extractor(model, step_order, &by_value) || (*ty != parameter.ty && !is_known)
                {
                    continue;
                }
                let values = &mut self.frames.values;
                let known =
                    values.position(|it| is_same(&it.ty, ty)).filter(|it| !own.contains(it));
                own.push(known.unwrap_or(values.next_key()));
                match known {
                    Some(id) => values[id].cfg = Cfg::either([values[id].cfg.clone(), cfg.clone()]),
                    None => {
                        values.push(Value::new(ty.clone(), Origin::Request, step, cfg, span));
                        self.check_extractor(endpoint, parameter)
                            .unwrap_or_else(|error| self.app.report(error));
                    }
                }
            }
        }
    }

    fn requested(&self) -> impl Iterator<Item = (ValueId, &Value)> {
        self.frames.values.iter_enumerated().filter(|(_, it)| it.origin == Origin::Request)
    }

    /// The extractors that can supply `ty`: whole, or by lending a scanned type that they hold.
    pub(super) fn extractors_for(&self, ty: &Ty) -> Vec<(ValueId, Passing)> {
        let is_mut = matches!(ty, Ty::Mut(_));
        let passing = |held: &Ty| match ty.peeled() {
            whole if whole == ty => is_same(held, ty).then_some(Passing::Clone),
            inner if is_same(held, inner) => {
                Some(if is_mut { Passing::BorrowMut } else { Passing::Borrow })
            }
            inner => (extracted(held) == Some(inner) && core(inner).path()?.krate.is_some())
                .then_some(Passing::Inner { is_mut }),
        };
        let mut found: Vec<_> =
            self.requested().filter_map(|(id, it)| Some((id, passing(&it.ty)?))).collect();
        // Two of one type would hold the same.
        found.dedup_by(|a, b| is_same(&self.frames.values[a.0].ty, &self.frames.values[b.0].ty));
        found
    }

    fn check_extractor(
        &self,
        endpoint: &Endpoint,
        parameter: &Parameter,
    ) -> Result<(), Diagnostic> {
        let ty = tried(parameter.ty.peeled());
        let span = &parameter.span;
        let resolver = self.app.paths.resolver;
        let is_scanned = ty.path().is_some_and(|path| path.krate.is_some());
        if axum_name(ty) == Some("State") {
            let error = UNBOUND_PARAMETER.at(span, "the generated router has no state");
            return Err(error.help("take what it would hold as a service: `&T` or `Arc<T>`"));
        }
        if is_scanned && resolver.lacks(ty, EXTRACTOR) {
            let error =
                self.unbound(parameter).label("it is no extractor, and no earlier step returns it");
            return Err(error.help(format!(
                "for the body, take `Json<{ty:#}>`; for a service, take `&{ty:#}`"
            )));
        }
        let (Some("Path"), Some(inner)) = (axum_name(parameter.ty.peeled()), extracted(ty)) else {
            return Ok(());
        };
        let known = endpoint.parameters();
        let fields = fields_of(resolver, inner);
        let wrong = |why: String| {
            let has = if known.is_empty() { "none".into() } else { list(&known, "and") };
            let error =
                INVALID_ROUTE.at(span, format!("`{ty:#}` does not fit the route")).label(why);
            Err(error.related(&endpoint.span, format!("its parameters: {has}")))
        };
        let definitions = inner.path().map(|path| resolver.definitions(path)).unwrap_or_default();
        let is_plain =
            definitions.iter().all(|definition| definition.entry.item.attributes.serde.is_empty());
        let is_optional = |field: &Field| {
            !field.attributes.serde.is_empty()
                || field.ty.path().is_some_and(|path| path.last() == "Option")
        };
        match self.arity(inner) {
            Some(count) if count != known.len() => {
                wrong(format!("this takes {count}, by position"))
            }
            None if known.is_empty() => wrong("there is nothing to extract".into()),
            None if is_plain => match fields
                .iter()
                .filter(|field| !is_optional(field))
                .find(|it| !known.contains(&it.name.text))
            {
                Some(field) => wrong(format!("the route lacks `{{{}}}`", field.name)),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// How many parameters a `Path<T>` takes by position. A struct, a map or a list takes any number.
    fn arity(&self, inner: &Ty) -> Option<usize> {
        let fields = fields_of(self.app.paths.resolver, inner);
        match inner {
            Ty::Tuple(parts) => Some(parts.len()),
            _ if fields.first().is_some_and(|it| it.name.text == "0") => Some(fields.len()),
            Ty::Named(_, arguments) if fields.is_empty() && arguments.is_empty() => Some(1),
            _ => None,
        }
    }

    /// A parameter of the route. If a `Path` has parsed it, `007` and `7` are one id.
    pub(super) fn find_parameter(&self, name: &str) -> Option<Source> {
        let position =
            self.chain.endpoint()?.parameters().iter().position(|parameter| parameter == name)?;
        let paths = self
            .requested()
            .filter(|(_, it)| axum_name(&it.ty) == Some("Path") && self.chain.cfg.implies(&it.cfg));
        let mut parsed = paths.filter_map(|(id, value)| {
            let inner = extracted(&value.ty)?;
            let field = match self.arity(inner) {
                Some(1) if !matches!(inner, Ty::Tuple(_)) => {
                    return Some(Source::Extractor(id, None));
                }
                Some(_) => position.to_string(),
                None => name.to_owned(),
            };
            let is_readable = matches!(inner, Ty::Tuple(_))
                || has_field(self.app.paths.resolver, inner, &field).ok()?;
            is_readable.then_some(Source::Extractor(id, Some(field)))
        });
        Some(parsed.next().unwrap_or(Source::Parameter(name.into())))
    }

    /// A field of the body or of the query.
    pub(super) fn find_extracted(&self, name: &str) -> Result<Option<Source>, Diagnostic> {
        let mut found: Option<(ValueId, &Value)> = None;
        for (id, value) in self.requested() {
            let ty = tried(&value.ty);
            let query = extracted(ty).filter(|_| axum_name(ty) == Some("Query"));
            let Some(inner) = body_of(ty).or(query) else { continue };
            if !has_field(self.app.paths.resolver, inner, name)? {
                continue;
            }
            if *ty != value.ty {
                let error =
                    INVALID_ROUTE.at(&value.span, format!("the glue needs `{inner:#}::{name}`"));
                return Err(error.label("this may not hold one").help(format!("take `{ty:#}`")));
            }
            if let Some((_, first)) = found.filter(|(_, first)| !is_same(&first.ty, ty)) {
                return Err(AMBIGUOUS_ID
                    .at(&value.span, format!("the request has `{name}` twice"))
                    .related(&first.span, "this has it too")
                    .help("rename one of the fields"));
            }
            found.get_or_insert((id, value));
        }
        Ok(found.map(|(id, _)| Source::Extractor(id, Some(name.into()))))
    }

    /// The one that reads the body goes last. If none is known to, the last foreign one may.
    pub(super) fn order_extractors(&mut self) {
        let resolver = self.app.paths.resolver;
        let reads_body = |ty: &Ty| {
            let name = ty.path().filter(|path| path.krate.is_none()).map_or("", |it| it.name());
            matches!(name, "Body" | "Bytes" | "BytesMut" | "Request" | "String")
                || ["Form", "Json", "Multipart"].iter().any(|it| name.ends_with(it))
                || resolver.implements(ty, "FromRequest")
        };
        let is_foreign = |ty: &Ty| {
            axum_name(ty).is_none_or(|it| it == "WithRejection")
                && !resolver.implements(ty, "FromRequestParts")
        };
        let mut all: Vec<_> = self
            .requested()
            .map(|(id, it)| (reads_body(tried(&it.ty)), is_foreign(tried(&it.ty)), id))
            .collect();
        all.sort_unstable();
        for (position, &(is_body, is_foreign, id)) in all.iter().enumerate() {
            let values = &self.frames.values;
            let later = &all[position + 1..];
            let value = &values[id];
            let next = later.iter().map(|it| &values[it.2]).find(|it| it.cfg.overlaps(&value.cfg));
            if let Some(second) = next.filter(|_| is_body) {
                let error =
                    INVALID_ROUTE.at(&second.span, "a request's body can be read only once");
                self.app
                    .report(error.label("this reads it").related(&value.span, "and so does this"));
            }
            let spelled = self.app.paths.ty(&value.ty, &value.cfg, &value.span);
            let may_read_body = next.is_none() && (is_body || is_foreign);
            self.frames.extractors.push(Extractor { value: id, spelled, may_read_body });
        }
    }
}
