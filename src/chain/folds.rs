//! Binds the functions of aggregates and projections, which join no chain.

use super::App;
use super::frames::{Callee, Passing, ServiceId, Spelled};
use super::passing::{as_service, core};
use super::sagas::COMPLETED;
use super::streams::is_collection;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_PROJECTION, UNBOUND_PARAMETER};
use crate::discover::entities::{Entity, notice, stand_in};
use crate::discover::model::{Fold, Model, Parameter, Role, Step, StepId};
use crate::discover::shape::{Shape, Wrapper};
use crate::index::Bound;
use crate::index::ty::{OPTION, Ty, VEC};

/// An aggregate or a projection, with its functions bound.
pub(crate) struct Folded {
    pub(crate) spelled: Spelled,
    pub(crate) calls: Vec<FoldCall>,
}

pub(crate) struct FoldCall {
    pub(crate) step: StepId,
    pub(crate) fold: Fold,
    pub(crate) callee: Callee,
    pub(crate) event: Option<Spelled>,
    /// The earlier stage, if its event is a notice.
    pub(crate) earlier: Option<Spelled>,
    pub(crate) inputs: Vec<Input>,
    /// What it returns if it does not fail, as far as the glue can write that.
    pub(crate) pinned: Spelled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    State,
    OptionalState,
    Event { is_borrowed: bool },
    Recorded,
    Slice,
    Documents,
    Service(ServiceId, Passing),
}

impl App<'_, '_> {
    pub(super) fn fold(&mut self, model: &Model, entity: &Entity, is_projection: bool) -> Folded {
        let mut calls = Vec::new();
        for &id in &entity.folds {
            let step = &model.steps[id];
            let Role::Fold(fold) = step.role else { continue };
            if !step.flaws.is_empty() {
                self.paths.errors.extend(step.flaws.iter().cloned());
                continue;
            }
            let inputs = check_form(step, fold, is_projection).and_then(|()| {
                let inputs = step
                    .parameters
                    .iter()
                    .map(|parameter| self.input(model, (step, fold), parameter, is_projection));
                inputs.collect::<Result<Vec<_>, _>>()
            });
            let Ok(inputs) = inputs.map_err(|error| self.report(error)) else { continue };
            for error in step.output.errors() {
                self.require(
                    error,
                    Bound::Error,
                    &step.output_span,
                    "it must convert into `Box<dyn Error + Send + Sync>`",
                );
            }
            let event = step.event().map(|it| (it.ty.peeled(), &it.span));
            let earlier = event.and_then(|(ty, span)| Some((notice(ty)?.1, span)));
            let [event, earlier] =
                [event, earlier].map(|it| it.map(|(ty, span)| self.paths.ty(ty, &step.cfg, span)));
            calls.push(FoldCall {
                step: id,
                fold,
                callee: self.paths.callee(step, &step.cfg),
                event,
                earlier,
                inputs,
                pinned: self.paths.pinned(model, step, &step.cfg),
            });
        }
        Folded { spelled: self.paths.ty(&entity.ty, &entity.cfg, &entity.span), calls }
    }

    fn input(
        &mut self,
        model: &Model,
        (step, fold): (&Step, Fold),
        parameter: &Parameter,
        is_projection: bool,
    ) -> Result<Input, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        let is_own = |it: &Ty| step.self_ty.as_ref() == Some(it);
        let is_pure = matches!(fold, Fold::Apply | Fold::Identify);
        let is_ours = core(ty)
            .path()
            .is_some_and(|path| path.krate.is_none() && path.segments[0] == "wolverine");
        let is_kept = model
            .aggregates
            .iter()
            .chain(&model.sagas)
            .chain(model.projections.iter().map(|projection| &projection.entity))
            .any(|it| it.ty == *core(ty));
        let is_session = model
            .providers
            .iter()
            .flat_map(|provider| provider.sessions.iter().chain(&provider.pools))
            .any(|it| it.is_like(core(ty)));
        if step.event().is_some_and(|it| std::ptr::eq(it, parameter)) {
            let event = ty.borrowed().unwrap_or(ty);
            if event.path().is_none() || (is_ours && !(is_projection && stand_in(event).is_some()))
            {
                let error = INVALID_PROJECTION.at(span, format!("`{ty:#}` is no event"));
                return Err(error.help("take the event first, as `&T`; if this is a helper, mark it `#[wolverine::skip]`"));
            }
            self.require(
                event,
                Bound::Event,
                span,
                &format!("`{}` takes it as an event", step.title()),
            );
            return Ok(Input::Event { is_borrowed: event != ty });
        }
        Ok(match (ty, fold, as_service(ty)) {
            (Ty::Mut(own), Fold::Apply, _) | (Ty::Ref(own), Fold::Publish, _) if is_own(own) => {
                Input::State
            }
            (_, Fold::Publish, _)
                if ty.inside(OPTION).and_then(Ty::borrowed).is_some_and(is_own) =>
            {
                Input::OptionalState
            }
            (Ty::Ref(it), ..) if is_pure && it.is("wolverine::RecordedEvent") => Input::Recorded,
            (Ty::Ref(it) | Ty::Mut(it), ..)
                if is_projection && fold != Fold::Identify && it.is("wolverine::Slice") =>
            {
                Input::Slice
            }
            (Ty::Mut(it), ..) if !is_pure && it.is("wolverine::Documents") => Input::Documents,
            (.., Some((service, passing)))
                if !(is_pure
                    || is_ours
                    || is_kept
                    || is_session
                    || model.message_ids.contains_key(service)
                    || model.events.iter().any(|event| event.ty == *service)) =>
            {
                self.require(service, Bound::SendSync, span, "a service is shared between threads");
                Input::Service(self.needs.service(service, &step.cfg, span), passing)
            }
            _ => {
                let choices = match fold {
                    Fold::Identify => "an event and `&RecordedEvent`",
                    Fold::Enrich => "`&mut Slice`, `&mut Documents<'_>` and services",
                    Fold::Apply if is_projection => {
                        "`&mut self`, an event, `&RecordedEvent` and `&mut Slice`"
                    }
                    Fold::Apply => "`&mut self`, an event and `&RecordedEvent`",
                    Fold::Publish => {
                        "`&self` or `Option<&Self>`, `&mut Slice`, `&mut Documents<'_>` and services"
                    }
                };
                let error = UNBOUND_PARAMETER
                    .at(span, format!("nothing supplies `{ty:#}` to `{}`", step.title()));
                return Err(error.note(format!("`{}` can take {choices}", fold.name())));
            }
        })
    }
}

/// What a function returns if it does not fail, and whether it can fail.
pub(crate) fn success(output: &Shape) -> (&Shape, bool) {
    match output {
        Shape::Result { ok, .. } => (ok.as_deref().unwrap_or(&Shape::Unit), true),
        other => (other, false),
    }
}

fn hides_ids(output: &Shape) -> bool {
    match if let Shape::Option(id) | Shape::Vec(id) = output { id } else { output } {
        Shape::Leaf(_, ty) => is_collection(ty.peeled()) || ty.peeled().is(VEC),
        nested => matches!(nested, Shape::Option(_) | Shape::Vec(_)),
    }
}

fn check_form(step: &Step, fold: Fold, is_projection: bool) -> Result<(), Diagnostic> {
    let (name, is_pure) = (step.title(), matches!(fold, Fold::Apply | Fold::Identify));
    let output = success(&step.output).0;
    let inner = if let Shape::Option(inner) = output { inner } else { output };
    let completes = matches!(inner, Shape::Leaf(Wrapper::None, ty) if ty.is(COMPLETED));
    let (span, message, help) = match (fold, output) {
        _ if is_pure && step.event().is_none() => {
            (&step.span, "takes no event", "if it is a helper, mark it `#[wolverine::skip]`")
        }
        _ if is_pure && step.is_async => (
            &step.span,
            "cannot be `async`",
            "it must give the same result at every rebuild; a projection's `enrich` can wait",
        ),
        (Fold::Apply, _)
            if !step
                .parameters
                .iter()
                .any(|parameter| parameter.is_receiver && matches!(parameter.ty, Ty::Mut(_))) =>
        {
            (
                &step.span,
                "does not take `&mut self`",
                "the state starts from its default, and each event changes it in place",
            )
        }
        (Fold::Identify, Shape::Unit) => {
            (&step.output_span, "returns no id", "return an id, or an `Option` or a `Vec` of ids")
        }
        (Fold::Identify, _) if hides_ids(output) => (
            &step.output_span,
            "returns a collection that would be taken for one id",
            "return an id, or an `Option` or a `Vec` of ids",
        ),
        (Fold::Identify, _) | (_, Shape::Unit) => return Ok(()),
        (Fold::Apply, _) if is_projection && completes => return Ok(()),
        _ if is_projection => (
            &step.output_span,
            "returns a value that goes nowhere",
            "to send a message, call `slice.publish_message`; to delete the document, return `Completed` from `apply`",
        ),
        _ => (
            &step.output_span,
            "returns a value that goes nowhere",
            "return nothing, or `Result<(), E>`",
        ),
    };
    Err(INVALID_PROJECTION.at(span, format!("`{name}` {message}")).help(help))
}
