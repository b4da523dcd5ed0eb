//! Binds the sagas of a chain, and says on which path each of their steps runs.

use super::Binder;
use super::frames::{Argument, Call, LoadedSagaId, Sink};
use super::ids::IdUse;
use super::passing::core;
use super::state::{Saga, Source, When};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_RETURN, INVALID_SAGA};
use crate::discover::model::{Parameter, Phase, Role, SagaId, Step};
use crate::discover::shape::{Count, Leaf, OUTGOING, Wrapper};
use crate::index::ty::{OPTION, Ty};

pub(super) const COMPLETED: &str = "wolverine::Completed";

/// A saga's handlers for one message, each with when it is installed.
type Handlers<'m> = Vec<(&'m Step, &'m Cfg)>;

impl Binder<'_, '_, '_> {
    pub(super) fn find_sagas(&mut self) {
        let model = self.model;
        let chain = self.chain;
        for (saga, entity) in model.sagas.iter_enumerated() {
            let all = chain.handlers.iter().map(|(step, cfg)| (&model.steps[*step], cfg));
            let own: Handlers<'_> =
                all.filter(|(it, _)| model.owners[it.owner].saga == Some(saga)).collect();
            if own.is_empty() {
                continue;
            }
            let cfg = Cfg::either(own.iter().map(|(_, cfg)| (*cfg).clone()));
            let steps: Vec<_> = own.iter().map(|(step, _)| *step).collect();
            let checked = self.check_handlers(&entity.ty, &own, &cfg);
            let id = match checked.and_then(|()| self.saga_id(entity, &steps)) {
                Ok(id) => {
                    let source = id.source.clone();
                    self.id_uses.push(IdUse { entity, is_saga: true, id, cfg: cfg.clone() });
                    source
                }
                Err(error) => {
                    self.app.report(error);
                    Source::Field(String::new())
                }
            };
            let has = |role: Role| own.iter().any(|(step, _)| step.role == role);
            self.frames.sagas.push(Saga {
                saga,
                spelled: self.app.paths.ty(&entity.ty, &cfg, &entity.span),
                id,
                cfg,
                has_start: has(Role::Start),
                has_handle: has(Role::Handler) || has(Role::Fallback),
                has_not_found: has(Role::NotFound),
                is_alone: own.len() == chain.handlers.len(),
                has_rivals: model
                    .handlers_of(chain)
                    .any(|step| model.owners[step.owner].saga.is_some_and(|other| other != saga)),
            });
        }
    }

    fn check_handlers(&self, ty: &Ty, own: &Handlers<'_>, cfg: &Cfg) -> Result<(), Diagnostic> {
        let title = self.model.title_of(self.chain);
        for (position, &(step, installed)) in own.iter().enumerate() {
            let invalid = |message: String| Err(INVALID_SAGA.at(&step.span, message));
            let alike =
                own.iter().filter(|(it, _)| it.role == step.role).map(|(_, cfg)| (*cfg).clone());
            let start = own.iter().enumerate().find(|(other, (it, cfg))| {
                it.role == Role::Start
                    && cfg.overlaps(installed)
                    && (*other < position || step.role == Role::NotFound)
            });
            let states = step
                .output
                .leaves()
                .into_iter()
                .filter(|leaf| leaf.ty == ty && leaf.wrapper == Wrapper::None);
            let states: Vec<_> = states.collect();
            match (&step.role, start) {
                _ if self.chain.is_batch() || self.chain.endpoint().is_some() => {
                    let help = "handle it elsewhere, and send the saga a message";
                    return invalid(format!("a saga cannot take {title}"))
                        .map_err(|it| it.help(help));
                }
                (Role::Start | Role::NotFound, Some((_, (start, _)))) => {
                    let error = invalid(format!("`{}` would never run for {title}", step.title()));
                    return error
                        .map_err(|it| it.related(&start.span, "this runs if there is no saga"));
                }
                (Role::Start, _)
                    if !matches!(
                        states[..],
                        [Leaf { count: Count::One | Count::Optional, .. }]
                    ) =>
                {
                    return invalid(format!("`{}` must return one `Self`", step.title()));
                }
                _ if !cfg.implies(&Cfg::any(alike)) => {
                    let error = invalid(format!(
                        "some builds lack `{}`, and have the saga's other steps for {title}",
                        step.title()
                    ));
                    return error.map_err(|it| it.help("put the same `cfg` on all of them"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The saga of this chain that owns `step`.
    pub(super) fn saga_of(&self, step: &Step) -> Option<LoadedSagaId> {
        let own = self.model.owners[step.owner].saga?;
        self.frames.sagas.position(|it| it.saga == own)
    }

    /// The saga that owns `step`, if the step can delay a message.
    pub(super) fn timeout_owner(&self, step: &Step, call: &Call) -> Option<SagaId> {
        let can_delay = call.arguments.contains(&Argument::Outgoing)
            || step.output.stops().iter().any(|stop| stop.is(OUTGOING))
            || call.sent(step).any(|leaf| leaf.wrapper != Wrapper::None);
        if can_delay && step.phase != Phase::DeadLetter {
            self.saga_of(step).map(|index| self.frames.sagas[index].saga)
        } else {
            None
        }
    }

    pub(super) fn condition(&self, step: &Step) -> Option<(LoadedSagaId, When)> {
        let index = self.saga_of(step)?;
        let saga = &self.frames.sagas[index];
        // A chain that is the saga's alone ends at once if it drops a timeout.
        let goes_on = saga.can_drop() && !saga.is_alone;
        let when = match step.role {
            Role::Hook if step.phase == Phase::DeadLetter => None,
            Role::Hook => goes_on.then_some(When::Live),
            _ if saga.has_one_path() && !goes_on => None,
            Role::Start | Role::NotFound => Some(When::Missing),
            _ => Some(When::Found),
        };
        when.map(|when| (index, when))
    }

    /// `None` unless the parameter is about a saga.
    pub(super) fn saga(
        &self,
        step: &Step,
        parameter: &Parameter,
    ) -> Result<Option<Argument>, Diagnostic> {
        let ty = &parameter.ty;
        let Some(about) = self.model.sagas.position(|it| it.ty == *core(ty)) else {
            return Ok(None);
        };
        let refuse = |label: &str| Err(self.unbound(parameter).label(label));
        let Some(saga) = self.frames.sagas.position(|it| it.saga == about) else {
            return refuse("this saga has no step in the chain, so it is not loaded");
        };
        let (reference, is_optional) = ty.inside(OPTION).map_or((ty, false), |inner| (inner, true));
        let is_mut = matches!(reference, Ty::Mut(_));
        match step.role {
            _ if self.saga_of(step) != Some(saga) && (is_mut || !is_optional) => {
                refuse("outside the saga, a step can only look at it, as `Option<&T>`")
            }
            _ if reference.peeled() == reference || reference.peeled() != core(ty) => {
                refuse("the chain keeps the saga, so that it can save it: take `&mut self`")
            }
            Role::Start | Role::NotFound => refuse("this step runs when there is no saga"),
            _ if is_mut && step.phase > Phase::Persist => {
                refuse("the saga has been saved by then, so a change would be lost: take `&self`")
            }
            _ => Ok(Some(Argument::Saga { saga, is_mut, is_optional })),
        }
    }

    /// Where `Self` and `Completed` go. `None` for any other value.
    pub(super) fn sink_of_saga(
        &self,
        step: &Step,
        leaf: Leaf<'_>,
    ) -> Option<Result<Sink, Diagnostic>> {
        let own = self.saga_of(step);
        if !leaf.ty.is(COMPLETED) {
            let starts =
                |it: &LoadedSagaId| self.model.sagas[self.frames.sagas[*it].saga].ty == *leaf.ty;
            return own
                .filter(|_| step.role == Role::Start)
                .filter(starts)
                .map(|it| Ok(Sink::Start(it)));
        }
        let why = match own {
            Some(_) if step.role == Role::NotFound => "this step runs when there is none",
            Some(_) if step.phase > Phase::Persist => "it has been saved by then",
            Some(saga) => return Some(Ok(Sink::Complete(saga))),
            None => "this is no step of a `#[wolverine::saga]`",
        };
        Some(Err(INVALID_RETURN.at(&step.output_span, "there is no saga to complete").label(why)))
    }

    /// The caller of `invoke` needs a reply on every path.
    pub(super) fn check_saga_replies(&mut self, calls: &[Call]) {
        let steps = &self.model.steps;
        let replies = |call: &&Call| {
            steps[call.step].output.leaves().iter().any(|leaf| leaf.wrapper == Wrapper::Reply)
        };
        for call in calls.iter().filter(replies) {
            let (step, Some(when)) = (&steps[call.step], self.paths_of(call)) else { continue };
            let Some(saga) = self.saga_of(step).filter(|_| when != When::Live) else { continue };
            let has_twin =
                calls.iter().filter(replies).any(|it| it.when.is_some() && it.when != call.when);
            if step.phase != Phase::Handle || !(has_twin || self.frames.sagas[saga].has_one_path())
            {
                let message = format!(
                    "the chain of {} replies on one path only",
                    self.model.title_of(self.chain)
                );
                let error = INVALID_RETURN.at(&step.output_span, message);
                self.app.report(error.help(
                    "return a `Reply` of one type both when the saga is there and when it is not",
                ));
            }
        }
    }
}
