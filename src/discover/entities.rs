//! Finds what the runtime keeps for an app: aggregates, sagas, projections and events.

use heck::ToSnakeCase;

use super::markers::Markers;
use super::model::{AggregateId, Fold, SagaId, StepId};
use super::naming::{duplicate_names, full_name};
use super::{Functions, Scan, missing_bounds};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::UNREACHABLE_ITEM;
use crate::id::IdVec;
use crate::index::syntax::{Attribute, ItemKind, TypeDef};
use crate::index::ty::Ty;
use crate::index::{Bound, Context, Entry, Position};
use crate::source::{Name, Span};
use crate::workspace::Reach;

/// An aggregate, a saga, or the document of a projection.
pub(crate) struct Entity {
    pub(crate) ty: Ty,
    pub(crate) span: Span,
    /// What it is stored under.
    pub(crate) name: Name,
    pub(crate) cfg: Cfg,
    /// The field that a saga's attribute names as its id.
    pub(crate) id: Option<Name>,
    /// The functions of an aggregate or a projection, in the order in which they run.
    pub(crate) folds: Vec<StepId>,
}

pub(crate) struct Projection {
    pub(crate) entity: Entity,
    /// The aggregate for whose streams it has one document each, and where that is said.
    pub(crate) stream: Option<(Ty, Span)>,
    pub(crate) is_background: bool,
}

/// A scanned type that derives `Event`.
pub(crate) struct EventType {
    pub(crate) ty: Ty,
    /// What it is stored under, and then its aliases.
    pub(crate) names: Vec<Name>,
    pub(crate) cfg: Cfg,
}

/// A type with the attribute of an entity.
struct Marked<'c, 'a> {
    ty: Ty,
    span: &'a Span,
    cfg: Cfg,
    entry: &'c Entry<'a>,
    attribute: &'a Attribute,
}

impl Marked<'_, '_> {
    fn name(&self) -> Name {
        let by_type = || Name { text: full_name(&self.ty), span: self.span.clone() };
        self.attribute.strings("name").next().cloned().unwrap_or_else(by_type)
    }

    fn into_entity(self, folds: Vec<StepId>) -> Entity {
        let name = self.name();
        let id = self.attribute.strings("id").next().cloned();
        Entity { ty: self.ty, span: self.span.clone(), name, cfg: self.cfg, id, folds }
    }
}

pub(super) fn sagas(scan: Scan<'_, '_>, errors: &mut Vec<Diagnostic>) -> IdVec<SagaId, Entity> {
    let needs =
        (&[Bound::Serialize, Bound::Deserialize][..], "a saga is stored between its messages");
    marked(scan, "saga", needs, errors)
        .into_iter()
        .map(|saga| saga.into_entity(Vec::new()))
        .collect()
}

pub(super) fn aggregates(
    scan: Scan<'_, '_>,
    events: &[EventType],
    functions: &mut Functions<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> IdVec<AggregateId, Entity> {
    let needs = (&[Bound::Default][..], "an aggregate starts from its default");
    let aggregates = marked(scan, "aggregate", needs, errors).into_iter().map(|aggregate| {
        let folds = functions.read_folds(&aggregate.ty, &[Fold::Apply], events);
        aggregate.into_entity(folds)
    });
    aggregates.collect()
}

pub(super) fn projections(
    scan: Scan<'_, '_>,
    events: &[EventType],
    functions: &mut Functions<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Projection> {
    let bounds = [Bound::Default, Bound::Serialize, Bound::Deserialize];
    let needs = (&bounds[..], "a document starts from its default, and is stored");
    let projections = marked(scan, "projection", needs, errors).into_iter().map(|projection| {
        let Marked { ty, entry, attribute, .. } = &projection;
        let stream = attribute.types.first().and_then(|(_, path)| {
            let written = Ty::Named(path.clone(), Vec::new());
            let context = Context::new(entry.module, &entry.cfg).with_self(Some(ty));
            Some((scan.resolver.resolve_all(&written, context).pop()?, path.span.clone()))
        });
        let is_background = attribute.paths.iter().any(|path| path.last() == "background");
        let folds = functions.read_folds(ty, &Fold::ALL, events);
        Projection { entity: projection.into_entity(folds), stream, is_background }
    });
    projections.collect()
}

/// The types that have `#[wolverine::marker]`. `needs` has the traits that each must have, and why.
fn marked<'c, 'a>(
    scan: Scan<'c, 'a>,
    marker: &str,
    needs: (&[Bound], &str),
    errors: &mut Vec<Diagnostic>,
) -> Vec<Marked<'c, 'a>> {
    let resolver = scan.resolver;
    let mut found: Vec<Marked<'c, 'a>> = Vec::new();
    for (entry, definition, ty) in types_mentioning(scan, marker) {
        let own = Markers::on(resolver, entry);
        let Some(attribute) = own.named(marker).next().map(|marker| marker.attribute) else {
            continue;
        };
        let skipped = Markers::around(resolver, entry.module).and(&own).when("skip");
        let cfg = entry.cfg.and(&own.when(marker)).and(&skipped.negated());
        let span = &definition.name.span;
        if entry.in_macro.is_some() || !definition.generics.parameters.is_empty() {
            let why =
                if entry.in_macro.is_some() { "it is inside a macro" } else { "it is generic" };
            let error = UNREACHABLE_ITEM.at(span, format!("the glue cannot use this {marker}"));
            errors.push(error.label(why).help("write it out as a plain type"));
        } else if let Some(twin) = found.iter_mut().find(|twin| twin.ty == ty) {
            twin.cfg = Cfg::either([twin.cfg.clone(), cfg]);
        } else if cfg.can_hold() {
            for (bounds, why) in [needs, (&[Bound::SendSync], "it moves between threads")] {
                errors.extend(missing_bounds(resolver, &ty, bounds, &attribute.path.span, why));
            }
            // The handlers of a saga that the app does not link are reported like any others.
            if marker == "saga" || resolver.index.crate_of(entry.module).reach == Reach::Linked {
                found.push(Marked { ty, span, cfg, entry, attribute });
            }
        }
    }
    let names: Vec<_> = found.iter().map(Marked::name).collect();
    let claims = names.iter().zip(&found).map(|(name, entity)| (name, &entity.ty, &entity.cfg));
    errors.extend(duplicate_names(&format!("{marker}s"), &format!("wolverine::{marker}"), claims));
    found
}

pub(super) fn events(scan: Scan<'_, '_>, errors: &mut Vec<Diagnostic>) -> Vec<EventType> {
    let mut events = Vec::new();
    for (entry, definition, ty) in types_mentioning(scan, "Event") {
        let attributes = &entry.item.attributes;
        let mut derives =
            attributes.named("derive").flat_map(|it| it.paths.iter().map(move |path| (it, path)));
        let derive = derives.find(|(derive, path)| {
            let alone = Attribute { path: (*path).clone(), ..(*derive).clone() };
            scan.resolver.marker(entry.module, &alone).is_some_and(|name| name == "Event")
        });
        let is_linked = scan.resolver.index.crate_of(entry.module).reach == Reach::Linked;
        let Some((derive, _)) = derive.filter(|_| is_linked) else { continue };
        let strings = |key| attributes.named("event").flat_map(move |it| it.strings(key)).cloned();
        // As the derive has it, which knows nothing of keywords.
        let by_type =
            Name { text: definition.name.text.to_snake_case(), ..definition.name.clone() };
        let name = strings("name").last().unwrap_or(by_type);
        let names = std::iter::once(name).chain(strings("aliases")).collect();
        events.push(EventType { ty, names, cfg: entry.cfg.and(&derive.cfg) });
    }
    let claims = events
        .iter()
        .flat_map(|event| event.names.iter().map(|name| (name, &event.ty, &event.cfg)));
    errors.extend(duplicate_names("events", "event", claims));
    events
}

/// The types in every module that has `word` in an attribute.
fn types_mentioning<'c, 'a>(
    scan: Scan<'c, 'a>,
    word: &str,
) -> Vec<(&'c Entry<'a>, &'a TypeDef, Ty)> {
    let (resolver, index) = (scan.resolver, scan.resolver.index);
    let modules = scan.discoverable(index.modules_mentioning(Position::Attribute, word));
    index.prefetch(&modules);
    let entries = modules.into_iter().flat_map(|module| resolver.entries(module));
    let types = entries.filter_map(|entry| {
        let ItemKind::Type(definition) = &entry.item.kind else { return None };
        let path = index.modules[entry.module].path.child(&definition.name.text);
        Some((entry, definition, Ty::Named(path, Vec::new())))
    });
    types.collect()
}

/// `Updated`, `Deleted` or `Referenced`, and the document inside it.
pub(crate) fn stand_in(ty: &Ty) -> Option<(&'static str, &Ty)> {
    let mut kinds = ["Updated", "Deleted", "Referenced"].into_iter();
    kinds.find_map(|kind| Some((kind, ty.inside(&format!("wolverine::{kind}"))?)))
}

/// `Updated` or `Deleted`, and the earlier stage that it tells of.
pub(crate) fn notice(ty: &Ty) -> Option<(&'static str, &Ty)> {
    stand_in(ty).filter(|(kind, _)| *kind != "Referenced")
}
