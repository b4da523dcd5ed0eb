//! Gives each returned value its meaning: a reply, a value for later steps, or a message.

use super::Binder;
use super::frames::{Call, Fate, Origin, Value, ValueId};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INVALID_RETURN, UNROUTED_MESSAGE};
use crate::discover::model::{Phase, Step};
use crate::discover::shape::{Count, Leaf, OUTGOING, REPLY, Wrapper};
use crate::index::Bound;
use crate::index::ty::{OPTION, Ty};

impl Binder<'_, '_, '_> {
    pub(super) fn results(&mut self, step: &Step, cfg: &Cfg, is_per_batch: bool) -> Vec<Fate> {
        let span = &step.output_span;
        for error in step.output.errors() {
            self.app.require(
                error,
                Bound::Error,
                span,
                "a step's error must convert into `Box<dyn Error + Send + Sync>`",
            );
        }
        if step.phase != Phase::Before && !step.output.stops().is_empty() {
            let error = UNROUTED_MESSAGE
                .at(span, "this `ControlFlow` goes nowhere")
                .label("only a `before` hook can stop a chain");
            self.app.report(error.help("to fail the chain, return a `Result`"));
        }
        let fates = step.output.leaves().into_iter().map(|leaf| {
            let origin = match leaf.wrapper {
                Wrapper::Reply => Some(Origin::Reply),
                Wrapper::Local => Some(Origin::Local),
                Wrapper::None if step.phase == Phase::Before => Some(Origin::Local),
                Wrapper::None => Some(Origin::Sent),
                Wrapper::Delayed | Wrapper::Outgoing => None,
            };
            if let Err(error) = self.check_leaf(step, cfg, leaf, origin) {
                self.app.report(error);
            }
            let value = origin.map(|origin| self.add_value(step, cfg, leaf, origin, is_per_batch));
            Fate { is_sent: origin.is_none_or(|it| it == Origin::Sent), value }
        });
        fates.collect()
    }

    fn check_leaf(
        &self,
        step: &Step,
        cfg: &Cfg,
        leaf: Leaf<'_>,
        origin: Option<Origin>,
    ) -> Result<(), Diagnostic> {
        let (ty, span) = (leaf.ty, &step.output_span);
        if let Some(problem) = ty.problems().next().filter(|_| leaf.wrapper != Wrapper::Local) {
            return Err(problem.diagnostic());
        }
        match origin {
            Some(Origin::Local) => Ok(()),
            Some(Origin::Reply) => self.check_reply(step, cfg, leaf),
            _ if leaf.wrapper == Wrapper::Outgoing => Ok(()),
            _ if self
                .model
                .message_ids
                .get(ty)
                .is_some_and(|&id| self.model.messages[id].taken.overlaps(cfg)) =>
            {
                Ok(())
            }
            _ => {
                let error =
                    UNROUTED_MESSAGE.at(span, format!("nothing handles or routes `{ty:#}`"));
                let error = error.label("this would be sent as a message");
                Err(if self.app.batch_types.contains(ty) {
                    error.help("only its `Batcher` makes a batch: send the elements")
                } else if ty.walk().skip(1).any(|part| self.model.message_ids.contains_key(part)) {
                    error.help("to send what is inside, return it bare, or in an `Option`, a `Vec` or a tuple")
                } else {
                    error
                        .help("give it a handler, or list it in a `[route]`")
                        .help(format!("to answer `invoke`, return `Reply<{ty:#}>`; for later hooks only, `Local<{ty:#}>`"))
                })
            }
        }
    }

    fn check_reply(&self, step: &Step, cfg: &Cfg, leaf: Leaf<'_>) -> Result<(), Diagnostic> {
        let invalid = |message: &str| INVALID_RETURN.at(&step.output_span, message);
        let mut earlier = self.frames.values.iter().filter(|it| it.origin == Origin::Reply);
        if self.chain.is_batch() {
            Err(invalid("a batch has no caller to reply to")
                .help("for later hooks only, return `Local`"))
        } else if step.phase.is_past_commit() {
            Err(invalid("a reply cannot come from behind the commit")
                .help("return it from the handler"))
        } else if leaf.count == Count::Many {
            Err(invalid("a chain has one reply")
                .help(format!("return `Reply<Vec<{:#}>>`", leaf.ty)))
        } else if leaf.ty.walk().any(|part| matches!(part, Ty::Impl(_))) {
            Err(invalid("the glue has to name the type of a reply")
                .help("return a type that has a name"))
        } else if let Some(first) = earlier.find(|it| it.cfg.overlaps(cfg)) {
            let message =
                format!("the chain of {} has two replies", self.model.title_of(self.chain));
            Err(invalid(&message)
                .label("this is the second")
                .related(&first.span, "this is the first"))
        } else {
            Ok(())
        }
    }

    /// The forms of one function under different `cfg`s give one value, under one name.
    fn add_value(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        leaf: Leaf<'_>,
        origin: Origin,
        is_per_batch: bool,
    ) -> ValueId {
        let (ty, values) = (leaf.whole(), &mut self.frames.values);
        let is_twin = |it: &Value| {
            (&it.ty, it.origin, it.owner, it.phase, it.is_per_batch)
                == (&ty, origin, step.owner, step.phase, is_per_batch)
                && !it.cfg.overlaps(cfg)
        };
        if let Some(twin) = values.iter().position(is_twin) {
            values[twin].cfg = Cfg::either([values[twin].cfg.clone(), cfg.clone()]);
            return twin;
        }
        values.push(Value {
            ty,
            origin,
            owner: step.owner,
            phase: step.phase,
            cfg: cfg.clone(),
            span: step.output_span.clone(),
            is_per_batch,
            is_taken_inside: false,
            has_slot: false,
            is_mutated: false,
        });
        values.len() - 1
    }

    /// Settles the chain's reply once all its values are known, and holds each `Break` to it.
    pub(super) fn settle_replies(&mut self, calls: &[Call]) {
        for (id, value) in
            self.frames.values.iter_mut().enumerate().filter(|(_, it)| it.origin == Origin::Reply)
        {
            // A reply that only some builds have joins the result outside the attempt.
            value.has_slot |= !self.chain.cfg.implies(&value.cfg);
            self.frames.replies.push((id, self.app.speller.ty(&value.ty, &value.cfg, &value.span)));
        }
        for call in calls {
            let step = &self.model.steps[call.step];
            for stop in step.output.stops().into_iter().filter(|_| step.phase == Phase::Before) {
                if let Err(error) = self.check_stop(step, &call.cfg, stop) {
                    self.app.report(error);
                }
            }
        }
    }

    fn check_stop(&self, step: &Step, cfg: &Cfg, stop: &Ty) -> Result<(), Diagnostic> {
        let invalid = |message: String| INVALID_RETURN.at(&step.output_span, message);
        if let Some(problem) = stop.problems().next() {
            return Err(problem.diagnostic());
        }
        let Some(given) = stop.inside(REPLY) else {
            let error = invalid(format!("a chain cannot stop with `{stop:#}`"));
            let help = "`Break` carries `()`, a `Reply` or `OutgoingMessages`; to fail the chain, return a `Result`";
            return if stop.is_unit() || stop.is(OUTGOING) {
                Ok(())
            } else {
                Err(error.help(help))
            };
        };
        let chain = self.model.title_of(self.chain);
        match self.frames.reply_under(cfg).map(|id| &self.frames.values[id]) {
            Some(reply) if reply.ty == *given || reply.ty.inside(OPTION) == Some(given) => Ok(()),
            Some(reply) => Err(invalid(format!("the chain of {chain} has replies of two types"))
                .label(format!("this stops it with `{given:#}`"))
                .related(&reply.span, format!("this replies with `{:#}`", reply.ty))),
            None if given.is_unit() && self.frames.replies.is_empty() => Ok(()),
            None => Err(invalid(format!("the chain of {chain} has no reply unless it is stopped"))
                .help(format!(
                    "return `Reply<{given:#}>` from its handler too, or stop with `()`"
                ))),
        }
    }
}
