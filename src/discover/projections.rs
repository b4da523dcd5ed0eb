//! Puts projections in the order of their stages, and checks that each can place its events.

use super::Discovery;
use super::entities::{Projection, notice, stand_in};
use super::model::{Fold, Model, Parameter, Role, Step};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_PROJECTION, MISSING_ID};
use crate::index::ty::Ty;

impl Discovery<'_, '_> {
    pub(super) fn order_projections(&mut self) {
        for projection in &self.model.projections {
            self.errors.extend(check_source(&self.model, projection));
            let steps = steps_of(&self.model, projection);
            self.errors.extend(steps.filter_map(|step| check_event(&self.model, projection, step)));
        }
        let mut waiting = std::mem::take(&mut self.model.projections);
        waiting.sort_by(|a, b| a.entity.ty.cmp(&b.entity.ty));
        while !waiting.is_empty() {
            let model = &self.model;
            let awaited = |projection: &Projection| {
                let mut events = steps_of(model, projection).filter_map(Step::event);
                let is_waiting = |earlier: &Ty| waiting.iter().any(|it| it.entity.ty == *earlier);
                events
                    .find(|it| notice(it.ty.peeled()).is_some_and(|(_, ty)| is_waiting(ty)))
                    .map(|it| it.span.clone())
            };
            let ready = waiting.iter().position(|it| awaited(it).is_none());
            if let (None, Some(span)) = (ready, awaited(&waiting[0])) {
                let error =
                    INVALID_PROJECTION.at(&span, "projections feed one another in a circle");
                self.errors.push(error.label("this stage cannot run first"));
            }
            self.model.projections.push(waiting.remove(ready.unwrap_or(0)));
        }
    }
}

fn steps_of<'m>(model: &'m Model, projection: &'m Projection) -> impl Iterator<Item = &'m Step> {
    projection.entity.folds.iter().map(|&id| &model.steps[id])
}

fn has(model: &Model, projection: &Projection, fold: Fold) -> bool {
    steps_of(model, projection).any(|step| step.role == Role::Fold(fold))
}

fn check_source(model: &Model, projection: &Projection) -> Option<Diagnostic> {
    let (ty, span) = (&projection.entity.ty, &projection.entity.span);
    Some(match &projection.stream {
        Some((Ty::Unknown(problem), _)) => problem.diagnostic(),
        Some((stream, span)) if model.aggregates.iter().all(|it| it.ty != *stream) => {
            let error = INVALID_PROJECTION.at(span, format!("`{stream:#}` is no aggregate"));
            error.help("mark it `#[wolverine::aggregate]`")
        }
        _ if !has(model, projection, Fold::Apply) => INVALID_PROJECTION
            .at(span, format!("the projection `{ty:#}` applies no event"))
            .help("add `pub fn apply(&mut self, event: &SomeEvent)`"),
        None if !has(model, projection, Fold::Identify) => MISSING_ID
            .at(span, format!("nothing says which `{ty:#}` an event is for"))
            .help("for one document a stream, write `#[wolverine::projection(stream = SomeAggregate)]`")
            .help("across streams, add `pub fn identify(event: &SomeEvent) -> Id` for each event"),
        _ => return None,
    })
}

fn check_event(model: &Model, projection: &Projection, step: &Step) -> Option<Diagnostic> {
    let Parameter { ty, span, .. } = step.event()?;
    let (ty, own) = (ty.peeled(), &projection.entity.ty);
    let is_identified = steps_of(model, projection).any(|it| {
        it.role == Role::Fold(Fold::Identify) && it.event().is_some_and(|it| it.ty.peeled() == ty)
    });
    let unplaced = || {
        let error = MISSING_ID.at(span, format!("nothing says which `{own:#}` this is for"));
        Some(error.help(format!("add `pub fn identify_this(event: &{ty:#}) -> Id`")))
    };
    let Some((_, earlier)) = notice(ty) else {
        let is_made = stand_in(ty).is_some() || has(model, projection, Fold::Enrich);
        return match &projection.stream {
            Some((stream, _)) if step.role == Role::Fold(Fold::Identify) => Some(
                INVALID_PROJECTION
                    .at(
                        &step.span,
                        format!("`{own:#}` has one document for each stream of `{stream:#}`"),
                    )
                    .help("remove this function, or remove `stream` from the attribute"),
            ),
            None if !is_identified && !is_made && has(model, projection, Fold::Identify) => {
                unplaced()
            }
            _ => None,
        };
    };
    let Some(stage) = model.projections.iter().find(|it| it.entity.ty == *earlier) else {
        return Some(INVALID_PROJECTION.at(span, format!("`{earlier:#}` is no projection")));
    };
    if stage.is_background != projection.is_background {
        let error = INVALID_PROJECTION
            .at(span, format!("only one of `{earlier:#}` and `{own:#}` is inline"));
        let error = error.label("this makes them stages of one composite, which commit together");
        return Some(error.help("put `background` on both, or on neither"));
    }
    let [own, theirs] = [projection, stage].map(|it| it.stream.as_ref().map(|(ty, _)| ty));
    if is_identified || (own.is_some() && own == theirs) { None } else { unplaced() }
}
