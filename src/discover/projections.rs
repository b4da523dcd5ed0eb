//! Puts projections in the order of their stages, and checks that each can tell which document an event is for.

use super::entities::{Projection, notice, stand_in};
use super::model::{Fold, Model, Parameter, Role, Step, Steps};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_PROJECTION, MISSING_ID};
use crate::index::ty::Ty;

/// Puts each projection after the stages that feed it.
pub(super) fn in_order(
    mut waiting: Vec<Projection>,
    steps: &Steps,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Projection> {
    waiting.sort_by(|a, b| a.entity.ty.cmp(&b.entity.ty));
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_waiting = |earlier: &Ty| waiting.iter().any(|stage| stage.entity.ty == *earlier);
        let awaited = |projection: &Projection| {
            let mut events = projection.entity.folds.iter().filter_map(|&id| steps[id].event());
            events.find(|event| notice(event.ty.peeled()).is_some_and(|(_, ty)| is_waiting(ty)))
        };
        let ready = waiting.iter().position(|stage| awaited(stage).is_none());
        if let (None, Some(event)) = (ready, awaited(&waiting[0])) {
            let error =
                INVALID_PROJECTION.at(&event.span, "projections feed one another in a circle");
            errors.push(error.label("this stage cannot run first"));
        }
        ordered.push(waiting.remove(ready.unwrap_or(0)));
    }
    ordered
}

pub(super) fn check(model: &Model) -> Vec<Diagnostic> {
    let errors = model.projections.iter().flat_map(|projection| {
        let of_events =
            steps_of(model, projection).filter_map(|step| check_event(model, projection, step));
        check_source(model, projection).into_iter().chain(of_events)
    });
    errors.collect()
}

fn steps_of<'m>(model: &'m Model, projection: &'m Projection) -> impl Iterator<Item = &'m Step> {
    projection.entity.folds.iter().map(|&id| &model.steps[id])
}

fn has(model: &Model, projection: &Projection, fold: Fold) -> bool {
    steps_of(model, projection).any(|step| step.role == Role::Fold(fold))
}

fn check_source(model: &Model, projection: &Projection) -> Option<Diagnostic> {
    let ty = &projection.entity.ty;
    let span = &projection.entity.span;
    Some(match &projection.stream {
        Some((Ty::Unknown(problem), _)) => problem.diagnostic(),
        Some((stream, span)) if model.aggregates.iter().all(|aggregate| aggregate.ty != *stream) => {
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
    let Some(stage) = model.projections.iter().find(|projection| projection.entity.ty == *earlier)
    else {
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
