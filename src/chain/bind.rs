//! Binds one parameter, by its type.

use super::Binder;
use super::frames::{Argument, Origin, Passing, ValueId};
use super::passing::{core, lend, pass};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{AMBIGUOUS_PARAMETER, SESSION_AFTER_COMMIT, UNBOUND_PARAMETER};
use crate::discover::model::{Kind, Parameter, Phase, Step};
use crate::discover::shape::OUTGOING;
use crate::index::Bound;
use crate::index::ty::{ARC, OPTION, Path, Ty, VEC};

const ENVELOPE: &str = "wolverine::Envelope";
const WRAPPERS: [&str; 3] = ["wolverine::Delayed", "wolverine::Local", "wolverine::Reply"];
const OUTCOME: &str = "wolverine::Outcome";

impl Binder<'_, '_, '_> {
    pub(super) fn bind(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Argument, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        let is_subject = step.subject().is_some_and(|subject| std::ptr::eq(subject, parameter));
        let mut values = self.values_for(step, cfg, ty).filter(|_| !is_subject);
        let (first, second) = (values.next(), values.next());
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
            (Some(argument), ..) => Ok(self.checked(argument, cfg, parameter)),
            (None, Some((value, passing)), None) => self.take(value, passing, step, cfg, parameter),
            (None, None, _) => self.service(step, cfg, parameter),
        }
    }

    /// What every chain has of its own: its message, the providers, and the runtime's types.
    fn built_in(&self, step: &Step, parameter: &Parameter) -> Result<Option<Argument>, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        let message = &self.model.message_of(self.chain).ty;
        let members = || match lend(&Ty::wrapped(VEC, message.clone()), ty)? {
            Passing::Borrow if ty.peeled().is(VEC) => Some(Argument::Members(Passing::BorrowClone)),
            passing => Some(Argument::Members(passing)),
        };
        let own = match &self.chain.kind {
            Kind::Plain => lend(message, ty).map(Argument::Message),
            Kind::Slice => members(),
            Kind::Custom(batcher) => lend(&batcher.batch, ty).map(Argument::Batch).or_else(members),
        };
        if own.is_some() {
            return Ok(own);
        }

        let unbound = |label: &str| self.unbound(parameter).label(label);
        for (id, provider) in self.model.providers.iter().enumerate() {
            if provider.sessions.iter().any(|session| session.is_like(ty.peeled())) {
                return match ty {
                    _ if step.phase.is_past_commit() => {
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
            _ if ty.peeled().is(OUTGOING) => {
                Err(self.unbound(parameter).help("take `&mut OutgoingMessages`"))
            }
            _ => Ok(None),
        }
    }

    /// Notes what a built-in argument needs of the app and of the types.
    fn checked(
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

    fn can_see(&self, step: &Step, value: ValueId) -> bool {
        let owner = self.frames.values[value].owner;
        owner == step.owner || self.chain.middleware.iter().any(|it| it.owner == owner)
    }

    fn values_for(
        &self,
        step: &Step,
        cfg: &Cfg,
        ty: &Ty,
    ) -> impl Iterator<Item = (ValueId, Passing)> {
        let values = self.frames.values.iter().enumerate();
        let visible =
            values.filter(|(id, value)| self.can_see(step, *id) && value.cfg.overlaps(cfg));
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

    fn service(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Argument, Diagnostic> {
        let Parameter { ty, span, .. } = parameter;
        let about = core(ty);
        let parts = if let Ty::Tuple(parts) = about { &parts[..] } else { &[] };
        if let Some(error) = parts
            .iter()
            .map(core)
            .chain([about])
            .find_map(|it| self.never_a_service(step, parameter, it))
        {
            return Err(error);
        }
        let (service, passing) = match (ty.borrowed(), ty.inside(ARC)) {
            (Some(inner @ Ty::Dyn(_)), _) => (inner, Passing::Inner { is_mut: false }),
            (Some(inner), _) => (inner.inside(ARC).unwrap_or(inner), Passing::Borrow),
            (_, Some(inner)) => (inner, Passing::Clone),
            _ => {
                let wanted =
                    if parameter.is_receiver { "&self".into() } else { format!("&{about:#}") };
                let help = match ty {
                    Ty::Mut(_) => format!(
                        "a service is shared: take `{wanted}`, and keep its state in a `Mutex`"
                    ),
                    _ => format!("for a service, take `{wanted}` or `Arc<{about:#}>`"),
                };
                let error = self
                    .unbound(parameter)
                    .label("no earlier step returns this, and it is no provider's session");
                let (config, error) = (self.app.config, error.help(help));
                let session =
                    config.store.and_then(|store| config.providers[store].sessions.first());
                return Err(
                    match session.filter(|_| {
                        about.head().is_some_and(|it| {
                            it.krate.is_none()
                                && it.parent().is_some_and(|it| it.segments[0] != "std")
                        })
                    }) {
                        Some(session) => error.help(format!(
                            "for the chain's transaction, take a reference to `{session}`"
                        )),
                        None => error,
                    },
                );
            }
        };
        self.app.require(service, Bound::SendSync, span, "a service is shared between threads");
        Ok(Argument::Service(self.app.needs.service(service, cfg, span), passing))
    }

    /// If `about` is a message or a returned type, the error that says why it did not bind as one.
    fn never_a_service(
        &self,
        step: &Step,
        parameter: &Parameter,
        about: &Ty,
    ) -> Option<Diagnostic> {
        let error = || self.unbound(parameter);
        let is_pool =
            self.model.providers.iter().flat_map(|it| &it.pools).any(|pool| pool.is_like(about));
        let instead = match about.parts().first() {
            Some(inner) if WRAPPERS.iter().any(|it| about.is(it)) => {
                Some(format!("take what is inside, as `&{inner:#}`"))
            }
            _ if is_pool || about.is(OUTCOME) => Some(format!("take `&{about:#}`")),
            _ if about.is(ENVELOPE) || about.is("wolverine::MessageMetadata") => {
                Some("take `&Envelope`".into())
            }
            _ if about.is("sqlx::pool::PoolConnection") => {
                Some("take the connection itself, or the pool".into())
            }
            _ => None,
        };
        if let Some(help) = instead {
            return Some(error().label("this is never taken for a service").help(help));
        }
        let near =
            self.frames.values.iter().enumerate().filter(|(_, value)| core(&value.ty) == about);
        if let Some((id, value)) = near.max_by_key(|(id, _)| self.can_see(step, *id)) {
            let error = error().related(&value.span, format!("this returns `{:#}`", value.ty));
            return Some(match (value.ty.inside(OPTION), value.ty.element()) {
                _ if !self.can_see(step, id) => {
                    error.note("a step takes the values of its own owner and of middleware only")
                }
                (Some(inner), _) => {
                    error.help(format!("the value is optional: take `Option<&{inner:#}>`"))
                }
                (_, Some(element)) => {
                    error.help(format!("the value is a vector: take `&[{element:#}]`"))
                }
                _ => error.help(format!("take `&{:#}`", value.ty)),
            });
        }
        let subject = self.model.subject_of(self.chain);
        if *about == self.model.message_of(self.chain).ty || *about == subject {
            return Some(error().help(format!("this chain lends its message as `&{subject:#}`")));
        }
        if let Some(returned) = self.app.returned.get(about) {
            let error = error().label("no earlier step of this chain returns it");
            return Some(
                error.related(returned, "this step returns it, so it is never taken for a service"),
            );
        }
        let is_message =
            self.model.message_ids.contains_key(about) || self.app.batch_types.contains(about);
        is_message.then(|| {
            error().label("this is another chain's message, so it is never taken for a service")
        })
    }

    fn unbound(&self, Parameter { ty, span, .. }: &Parameter) -> Diagnostic {
        let chain = self.model.title_of(self.chain);
        UNBOUND_PARAMETER.at(span, format!("nothing supplies `{ty:#}` in the chain of {chain}"))
    }
}
