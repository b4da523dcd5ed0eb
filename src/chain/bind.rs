//! Binds one parameter, by its type.

use super::Binder;
use super::frames::{Argument, Origin, Passing, ValueId};
use super::passing::{core, lend, pass};
use super::state::When;
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{AMBIGUOUS_PARAMETER, SESSION_AFTER_COMMIT, UNBOUND_PARAMETER};
use crate::discover::model::{Kind, Parameter, Phase, Role, Step};
use crate::discover::shape::OUTGOING;
use crate::index::Bound;
use crate::index::ty::{Path, Ty, VEC};

pub(super) const ENVELOPE: &str = "wolverine::Envelope";
const DOCUMENTS: &str = "wolverine::Documents";
const STREAMS: &str = "wolverine::Streams";
pub(super) const OUTCOME: &str = "wolverine::Outcome";

impl Binder<'_, '_, '_> {
    pub(super) fn bind(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Argument, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        if step.phase == Phase::DeadLetter {
            return self.bind_for_dead_letter(step, cfg, parameter);
        }
        let is_subject = step.subject().is_some_and(|subject| std::ptr::eq(subject, parameter));
        let values = self.values_for(step, cfg, ty).chain(self.extractors_for(ty));
        let mut values = values.filter(|_| !is_subject);
        let first = values.next();
        let second = values.next();
        drop(values);

        let ambiguous = |values: &[ValueId]| {
            let error = AMBIGUOUS_PARAMETER.at(span, format!("two things can supply `{ty:#}`"));
            let error = values.iter().fold(error, |it, &id| {
                it.related(&self.frames.values[id].span, "this returns one")
            });
            error.help("give one of them a type of its own")
        };
        match (self.built_in(step, parameter)?, first, second) {
            (_, Some((a, _)), Some((b, _))) => Err(ambiguous(&[a, b])),
            (Some(_), Some((value, _)), None) => {
                Err(ambiguous(&[value]).label("the chain has one of its own"))
            }
            (None, Some((value, _)), None)
                if parameter.is_receiver && self.saga_of(step).is_some() =>
            {
                Err(ambiguous(&[value]).label("the stored saga is one"))
            }
            (Some(argument), ..) => Ok(self.checked(argument, cfg, parameter)),
            (None, Some((value, passing)), None) => self.take(value, passing, step, cfg, parameter),
            (None, None, _) => match self.saga(step, parameter)? {
                Some(saga) => Ok(saga),
                None => self
                    .aggregate(step, cfg, parameter)?
                    .map_or_else(|| self.service(step, cfg, parameter), Ok),
            },
        }
    }

    /// What every chain has of its own: its message, the providers, and the runtime's types.
    pub(super) fn built_in(
        &self,
        step: &Step,
        parameter: &Parameter,
    ) -> Result<Option<Argument>, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        let message = self.model.message_of(self.chain).map(|message| &message.ty);
        let members = || match lend(&Ty::wrapped(VEC, message?.clone()), ty)? {
            Passing::Borrow if ty.peeled().is(VEC) => Some(Argument::Members(Passing::BorrowClone)),
            passing => Some(Argument::Members(passing)),
        };
        let own = match &self.chain.kind {
            Kind::Plain | Kind::Separate(..) | Kind::Http(_) => {
                message.and_then(|it| lend(it, ty)).map(Argument::Message)
            }
            Kind::Slice => members(),
            Kind::Custom(batcher) => lend(&batcher.batch, ty).map(Argument::Batch).or_else(members),
        };
        if own.is_some() {
            return Ok(own);
        }

        let unbound = |label: &str| self.unbound(parameter).label(label);
        for (id, provider) in self.model.providers.iter_enumerated() {
            if provider.sessions.iter().any(|session| session.is_like(ty.peeled())) {
                return match ty {
                    _ if step.phase.is_after_commit() => {
                        let message =
                            format!("`{}` runs when the transaction has ended", step.title());
                        let error = SESSION_AFTER_COMMIT
                            .at(span, message)
                            .label("there is no session by then");
                        Err(error.help("to write in the transaction, use an `after` hook; to read what was committed, take the pool"))
                    }
                    Ty::Ref(_) | Ty::Mut(_) => Ok(Some(Argument::Session(id))),
                    _ => Err(unbound("the chain keeps its session, so that it can commit it")
                        .help(format!("take `&mut {ty:#}`"))),
                };
            }
            if let Some(passing) = provider.pools.iter().find_map(|pool| lend(pool, ty)) {
                return Ok(Some(Argument::Pool(id, passing)));
            }
        }

        let runtime = |path: &str| lend(&Ty::Named(Path::unscanned(path), Vec::new()), ty);
        match (runtime(ENVELOPE), runtime(OUTCOME), ty) {
            (Some(passing), ..) => Ok(Some(Argument::Envelope(passing))),
            (_, Some(passing), _) if step.phase == Phase::Finally => {
                Ok(Some(Argument::Outcome(passing)))
            }
            (_, Some(_), _) => Err(unbound("only a `finally` hook knows how the chain ended")),
            (.., Ty::Mut(inner)) if inner.is(OUTGOING) => Ok(Some(Argument::Outgoing)),
            (.., Ty::Mut(inner)) if inner.is(STREAMS) => match step.phase < Phase::Persist {
                true => Ok(Some(Argument::Streams)),
                false => Err(unbound("the events have been appended by then")
                    .help("append them in the handler")),
            },
            (.., Ty::Mut(inner)) if inner.is(DOCUMENTS) => match step.phase.is_after_commit() {
                true => Err(SESSION_AFTER_COMMIT
                    .at(span, format!("`{}` runs when the transaction has ended", step.title()))
                    .label("documents are read in the transaction")
                    .help("read it in an `after` hook, and return it as `Local`")),
                false => Ok(Some(Argument::Documents(self.app.config.state_provider()))),
            },
            _ if [OUTGOING, STREAMS, DOCUMENTS].iter().any(|it| ty.peeled().is(it)) => {
                Err(self.unbound(parameter).help(format!("take `&mut {:#}`", ty.peeled())))
            }
            _ => Ok(None),
        }
    }

    /// Notes what a built-in argument needs of the app and of the types.
    pub(super) fn checked(
        &mut self,
        argument: Argument,
        cfg: &Cfg,
        Parameter { ty, span, .. }: &Parameter,
    ) -> Argument {
        match argument {
            Argument::Session(provider) | Argument::Pool(provider, _) => {
                self.app.needs.pool(provider, cfg, span)
            }
            Argument::Message(passing) | Argument::Members(passing) | Argument::Batch(passing)
                if passing != Passing::Borrow =>
            {
                let ty = ty.peeled().element().unwrap_or(ty.peeled());
                self.app.require(
                    ty,
                    Bound::Clone,
                    span,
                    "this takes a copy, since a retry needs the message too",
                );
            }
            _ => {}
        }
        argument
    }

    pub(super) fn can_see(&self, step: &Step, value: ValueId) -> bool {
        let owner = self.frames.values[value].owner;
        owner == step.owner || self.chain.middleware.iter().any(|it| it.owner == owner)
    }

    fn values_for(
        &self,
        step: &Step,
        cfg: &Cfg,
        ty: &Ty,
    ) -> impl Iterator<Item = (ValueId, Passing)> {
        let values = self.frames.values.iter_enumerated();
        let visible = values.filter(|(id, value)| {
            value.origin != Origin::Request && self.can_see(step, *id) && value.cfg.overlaps(cfg)
        });
        visible.filter_map(|(id, value)| Some((id, pass(&value.ty, ty)?)))
    }

    fn take(
        &mut self,
        id: ValueId,
        passing: Passing,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Argument, Diagnostic> {
        let value = &self.frames.values[id];
        if !cfg.implies(&value.cfg) {
            let only = format!("this returns it only under `cfg({})`", value.cfg.given(cfg));
            let error = self.unbound(parameter).related(&value.span, only);
            return Err(error.help("put the same `cfg` on both functions"));
        }
        // A hook runs only if its value was produced. A handler must never be left out for that.
        let is_there = matches!(
            (value.when, &step.role),
            (None | Some(When::Live), _) | (Some(When::Found), Role::Handler)
        );
        if step.phase == Phase::Handle && !is_there && !matches!(passing, Passing::Optional { .. })
        {
            let error = self
                .unbound(parameter)
                .related(&value.span, "this does not run on every path that leads here");
            return Err(error.help(format!("take `Option<&{:#}>`", value.ty)));
        }
        if value.origin == Origin::Sent {
            if passing.is_mut() {
                let error = self
                    .unbound(parameter)
                    .label("a change would not reach the message, which has been sent");
                return Err(error.related(&value.span, "this sends it"));
            }
            let why = "the message is sent, so this borrows a copy";
            self.app.require(core(&value.ty), Bound::Clone, &parameter.span, why);
        }
        let value = &mut self.frames.values[id];
        let from_slot = value.is_from_slot_in(step.phase);
        value.has_slot |= from_slot;
        value.is_taken_inside |= !from_slot;
        value.is_mutated |= passing.is_mut();
        Ok(Argument::Value(id, passing))
    }

    pub(super) fn unbound(&self, Parameter { ty, span, .. }: &Parameter) -> Diagnostic {
        let chain = self.model.title_of(self.chain);
        UNBOUND_PARAMETER.at(span, format!("nothing supplies `{ty:#}` in the chain of {chain}"))
    }
}
