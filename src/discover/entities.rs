//! Finds what the runtime keeps for an app: aggregates, sagas, projections and events.

use heck::ToSnakeCase;

use super::markers::Markers;
use super::model::{Fold, Phase, Role, StepId};
use super::naming::{duplicate_names, full_name};
use super::owners::Member;
use super::roles::Part;
use super::{Discovery, missing_bounds};
use crate::cfg::Cfg;
use crate::diagnostic::errors::UNREACHABLE_ITEM;
use crate::index::convention::{ENTITY_MARKERS, is_of_family};
use crate::index::syntax::{Attribute, ItemKind, TypeDef, Visibility};
use crate::index::ty::Ty;
use crate::index::{Bound, Context, Entry, Place};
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
    cfg: Cfg,
}

impl<'c, 'a> Discovery<'c, 'a> {
    pub(super) fn find_entities(&mut self) {
        for marker in ENTITY_MARKERS {
            for (entry, definition, ty) in self.types_mentioning(marker) {
                let own = Markers::on(self.resolver, entry);
                let Some(attribute) = own.named(marker).next().map(|it| it.attribute) else {
                    continue;
                };
                let skipped = Markers::around(self.resolver, entry.module).and(&own).when("skip");
                let (span, cfg) = (
                    &definition.name.span,
                    entry.cfg.and(&own.when(marker)).and(&skipped.negated()),
                );
                if entry.in_macro.is_some() || !definition.generics.parameters.is_empty() {
                    let why = if entry.in_macro.is_some() {
                        "it is inside a macro"
                    } else {
                        "it is generic"
                    };
                    let error =
                        UNREACHABLE_ITEM.at(span, format!("the glue cannot use this {marker}"));
                    self.errors.push(error.label(why).help("write it out as a plain type"));
                } else if cfg.can_hold() {
                    let by_type = Name { text: full_name(&ty), span: span.clone() };
                    let name = attribute.strings("name").next().cloned().unwrap_or(by_type);
                    let id = attribute.strings("id").next().cloned();
                    let entity =
                        Entity { ty, span: span.clone(), name, cfg, id, folds: Vec::new() };
                    self.add_entity(marker, entity, entry, attribute);
                }
            }
            let entities = self.entities(marker);
            let claims = entities.iter().map(|it| (&it.name, &it.ty, &it.cfg));
            let errors =
                duplicate_names(&format!("{marker}s"), &format!("wolverine::{marker}"), claims);
            self.errors.extend(errors);
        }
    }

    fn entities(&mut self, marker: &str) -> Vec<&mut Entity> {
        match marker {
            "aggregate" => self.model.aggregates.iter_mut().collect(),
            "saga" => self.model.sagas.iter_mut().collect(),
            _ => self.model.projections.iter_mut().map(|it| &mut it.entity).collect(),
        }
    }

    fn add_entity(
        &mut self,
        marker: &str,
        entity: Entity,
        entry: &Entry<'a>,
        attribute: &Attribute,
    ) {
        if let Some(twin) = self.entities(marker).into_iter().find(|it| it.ty == entity.ty) {
            twin.cfg = Cfg::either([twin.cfg.clone(), entity.cfg]);
            return;
        }
        let (bounds, why): (&[_], _) = match marker {
            "aggregate" => (&[Bound::Default], "an aggregate starts from its default"),
            "saga" => {
                (&[Bound::Serialize, Bound::Deserialize], "a saga is stored between its messages")
            }
            _ => (
                &[Bound::Default, Bound::Serialize, Bound::Deserialize],
                "a document starts from its default, and is stored",
            ),
        };
        for (bounds, why) in [(bounds, why), (&[Bound::SendSync], "it moves between threads")] {
            self.errors.extend(missing_bounds(
                self.resolver,
                &entity.ty,
                bounds,
                &attribute.path.span,
                why,
            ));
        }
        // The handlers of a saga that the app does not link are reported like any others.
        let is_linked = self.resolver.index.crate_of(entry.module).reach == Reach::Linked;
        match marker {
            "saga" => self.model.sagas.push(entity),
            "aggregate" if is_linked => self.model.aggregates.push(entity),
            _ if is_linked => {
                let stream = attribute.types.first().and_then(|(_, path)| {
                    let (written, context) = (
                        Ty::Named(path.clone(), Vec::new()),
                        Context::new(entry.module, &entry.cfg),
                    );
                    let resolved = self
                        .resolver
                        .resolve_all(&written, context.with_self(Some(&entity.ty)))
                        .pop();
                    Some((resolved?, path.span.clone()))
                });
                let is_background = attribute.paths.iter().any(|it| it.last() == "background");
                self.model.projections.push(Projection { entity, stream, is_background });
            }
            _ => {}
        }
    }

    pub(super) fn find_events(&mut self) {
        for (entry, definition, ty) in self.types_mentioning("Event") {
            let attributes = &entry.item.attributes;
            let mut derives = attributes
                .named("derive")
                .flat_map(|it| it.paths.iter().map(move |path| (it, path)));
            let derive = derives.find(|(derive, path)| {
                let alone = Attribute { path: (*path).clone(), ..(*derive).clone() };
                self.resolver.marker(entry.module, &alone).is_some_and(|name| name == "Event")
            });
            let is_linked = self.resolver.index.crate_of(entry.module).reach == Reach::Linked;
            let Some((derive, _)) = derive.filter(|_| is_linked) else { continue };
            let strings =
                |key| attributes.named("event").flat_map(move |it| it.strings(key)).cloned();
            // As the derive has it, which knows nothing of keywords.
            let by_type =
                Name { text: definition.name.text.to_snake_case(), ..definition.name.clone() };
            let name = strings("name").last().unwrap_or(by_type);
            let names = std::iter::once(name).chain(strings("aliases")).collect();
            self.model.events.push(EventType { ty, names, cfg: entry.cfg.and(&derive.cfg) });
        }
        let events = self.model.events.iter();
        let claims = events.flat_map(|it| it.names.iter().map(|name| (name, &it.ty, &it.cfg)));
        self.errors.extend(duplicate_names("events", "event", claims));
    }

    /// The types in every module that has `word` in an attribute.
    fn types_mentioning(&self, word: &str) -> Vec<(&'c Entry<'a>, &'a TypeDef, Ty)> {
        let (resolver, index) = (self.resolver, self.resolver.index);
        let modules = self.discoverable(index.modules_mentioning(Place::Attribute, word));
        index.prefetch(&modules);
        let entries = modules.into_iter().flat_map(|module| resolver.entries(module));
        let types = entries.filter_map(|entry| {
            let ItemKind::Type(definition) = &entry.item.kind else { return None };
            let path = index.modules[entry.module].path.child(&definition.name.text);
            Some((entry, definition, Ty::Named(path, Vec::new())))
        });
        types.collect()
    }

    pub(super) fn read_folds(&mut self) {
        for (marker, folds) in [("aggregate", &[Fold::Apply][..]), ("projection", &Fold::ALL)] {
            let paths: Vec<_> =
                self.entities(marker).iter().filter_map(|it| it.ty.path().cloned()).collect();
            for (position, path) in paths.into_iter().enumerate() {
                let (members, first) = (self.type_members(&path), self.model.steps.len());
                let owner = self.push_owner(path, false);
                for &fold in folds {
                    members.iter().for_each(|member| self.add_fold(owner, member, fold));
                }
                let steps = (first..self.model.steps.len()).collect();
                self.entities(marker)[position].folds = steps;
            }
        }
    }

    fn add_fold(&mut self, owner: usize, member: &Member<'a>, fold: Fold) {
        let name = &member.function.name.text;
        let cfg = member.entry.cfg.and(&member.markers.when("skip").negated());
        if !is_of_family(name, fold.name()) || !cfg.can_hold() {
            return;
        }
        let in_trait = member.block.as_ref().is_some_and(|(block, _)| block.of_trait.is_some());
        let is_private = matches!(member.entry.item.visibility, Visibility::Private);
        for step in
            self.read_steps(owner, member, &Part::by_name(Phase::Handle, Role::Fold(fold), cfg))
        {
            // One that takes an event is never a mere helper: passing it over would lose the event.
            let takes_event = step.event().map(|it| it.ty.peeled()).is_some_and(|ty| {
                self.model.events.iter().any(|event| event.ty == *ty) || stand_in(ty).is_some()
            });
            if takes_event || !(in_trait || (is_private && name != fold.name())) {
                self.model.steps.push(step);
            }
        }
    }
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
