//! Binds aggregates, and says which returned value holds their events.

use std::collections::BTreeMap;

use super::Binder;
use super::frames::{Argument, Call, Sink, StreamId};
use super::ids::IdUse;
use super::passing::core;
use super::state::Stream;
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{AMBIGUOUS_EVENTS, AMBIGUOUS_ID, INVALID_RETURN};
use crate::discover::model::{Parameter, Phase, Step};
use crate::discover::shape::{Count, Leaf, Wrapper};
use crate::index::ty::{BOX, OPTION, Ty};

pub(super) const EVENTS: &str = "wolverine::EventsToAppend";

impl Binder<'_, '_, '_> {
    /// `None` unless the parameter is about an aggregate.
    pub(super) fn aggregate(
        &mut self,
        step: &Step,
        cfg: &Cfg,
        parameter: &Parameter,
    ) -> Result<Option<Argument>, Diagnostic> {
        let model = self.model;
        let ty = &parameter.ty;
        let Some(aggregate) = model.aggregates.position(|it| it.ty == *core(ty)) else {
            return Ok(None);
        };
        let entity = &model.aggregates[aggregate];
        let optional = ty.inside(OPTION);
        if optional.unwrap_or(ty).borrowed() != Some(&entity.ty) {
            let error =
                self.unbound(parameter).label("an aggregate changes only through its events");
            return Err(error.help(format!(
                "take `&{0:#}` or `Option<&{0:#}>`, and return `EventsToAppend`",
                entity.ty
            )));
        }
        if self.chain.is_batch() {
            let error = self.unbound(parameter).label("a batch has no one id to load it by");
            return Err(error.help("to append to its streams, take `&mut wolverine::Streams`"));
        }
        let found = self.id_for(step, entity, &parameter.span)?;
        let id = found.source.clone();
        self.id_uses.push(IdUse { entity, is_saga: false, id: found, cfg: cfg.clone() });
        let known = self.frames.streams.position(|it| it.aggregate == aggregate && it.id == id);
        if known.is_none() {
            let expected_version = self.find_field("expected_version")?;
            let spelled = self.app.paths.ty(&entity.ty, cfg, &parameter.span);
            let stream = Stream {
                aggregate,
                spelled,
                id,
                expected_version,
                cfg: Cfg::NEVER,
                is_required: false,
                position: 0,
            };
            self.frames.streams.push(stream);
        }
        let index = known.unwrap_or(StreamId::from(self.frames.streams.len() - 1));
        let stream = &mut self.frames.streams[index];
        stream.cfg = Cfg::either([stream.cfg.clone(), cfg.clone()]);
        stream.is_required |= optional.is_none() && !step.phase.is_after_commit();
        if step.phase == Phase::AfterCommit && optional.is_none() && !stream.is_required {
            let error = self
                .unbound(parameter)
                .label("this chain can commit for a stream that had no events");
            return Err(error.help(format!("take `Option<&{:#}>`", entity.ty)));
        }
        Ok(Some(Argument::Aggregate(index, optional.is_some())))
    }

    /// A step that takes one aggregate twice, as a transfer might, would get the same stream in both.
    pub(super) fn check_streams_differ(&mut self, step: &Step, arguments: &[Argument]) {
        let mut seen = BTreeMap::new();
        for (argument, parameter) in arguments.iter().zip(&step.parameters) {
            if let Argument::Aggregate(stream, _) = argument
                && let Some(first) = seen.insert(stream, parameter)
            {
                let message = format!("both of these would be the same `{:#}`", core(&first.ty));
                let error = AMBIGUOUS_ID
                    .at(&parameter.span, message)
                    .related(&first.span, "this has its id");
                self.app.report(error.help(
                    "take one in a step of its own, such as a `#[wolverine::before(id = \"..\")]` hook",
                ));
            }
        }
    }

    /// A stream is loaded ahead of its first use, and no later than the handlers, so that every step
    /// sees the same state.
    pub(super) fn position_streams(&mut self, calls: &[Call]) {
        for (index, stream) in self.frames.streams.iter_mut_enumerated() {
            let needs_it = |call: &Call| {
                self.model.steps[call.step].phase == Phase::Handle
                    || call.arguments.iter().any(
                        |argument| matches!(*argument, Argument::Aggregate(id, _) if id == index),
                    )
            };
            stream.position = calls.iter().position(needs_it).unwrap_or(0);
        }
        // A version is one stream's. Beside others that are only read, it is that of the one written.
        let is_written = |index: StreamId| {
            calls.iter().flat_map(Call::sinks).any(|it| it == Sink::Stream(index))
        };
        if !matches!(&self.frames.streams.raw[..], [first, _, ..] if first.expected_version.is_some())
        {
            return;
        }
        for (_, stream) in
            self.frames.streams.iter_mut_enumerated().filter(|(it, _)| !is_written(*it))
        {
            stream.expected_version = None;
        }
        if self.frames.streams.keys().filter(|&it| is_written(it)).count() != 1 {
            let error = AMBIGUOUS_EVENTS.at(
                self.model.span_of(self.chain),
                "`expected_version` could be that of several streams",
            );
            self.app.report(
                error.help(
                    "append to one of this chain's aggregates, or give the field another name",
                ),
            );
        }
    }

    /// The stream that an `EventsToAppend` is for.
    pub(super) fn sink_of_events(
        &self,
        step: &Step,
        call: &Call,
        leaf: Leaf<'_>,
    ) -> Result<Sink, Diagnostic> {
        let span = &step.output_span;
        let count = step.output.leaves().iter().filter(|leaf| leaf.ty.is(EVENTS)).count();
        match streams_of(call)[..] {
            _ if step.phase > Phase::Persist => Err(INVALID_RETURN
                .at(span, format!("`{}` runs when the events have been appended", step.title()))
                .help("return them from the handler")),
            _ if count > 1 || leaf.count == Count::Many => Err(AMBIGUOUS_EVENTS
                .at(span, "this has more than one `EventsToAppend`")
                .help("return one; for other streams, take `&mut wolverine::Streams`")),
            [stream] => Ok(Sink::Stream(stream)),
            [] => Err(INVALID_RETURN
                .at(span, format!("`{}` has no aggregate for its `EventsToAppend`", step.title()))
                .help("take the aggregate as `&T` or `Option<&T>`, and mark its type `#[wolverine::aggregate]`")
                .help("to append without loading, take `&mut wolverine::Streams`")),
            _ => Err(AMBIGUOUS_EVENTS
                .at(span, "this `EventsToAppend` could be for either of the step's aggregates")
                .help("take one of them in a `before` hook, or append through `&mut wolverine::Streams`")),
        }
    }

    /// An aggregate's handler that has no `EventsToAppend` must return nothing that looks like events.
    pub(super) fn check_bare_events(&self, step: &Step, call: &Call) -> Result<(), Diagnostic> {
        let model = self.model;
        let leaves = step.output.leaves();
        let streams = streams_of(call);
        if step.phase != Phase::Handle
            || streams.is_empty()
            || leaves.iter().any(|leaf| leaf.ty.is(EVENTS))
        {
            return Ok(());
        }
        let aggregates =
            streams.iter().map(|&it| &model.aggregates[self.frames.streams[it].aggregate]);
        let applied: Vec<_> =
            aggregates.flat_map(|it| &it.folds).filter_map(|&it| model.steps[it].event()).collect();
        let is_suspect = |leaf: &&Leaf<'_>| {
            let is_applied = applied.iter().any(|it| it.ty.peeled() == leaf.ty)
                && !call.arguments.contains(&Argument::Streams);
            leaf.wrapper == Wrapper::None
                && (leaf.count == Count::Many || is_collection(leaf.ty) || is_applied)
        };
        let Some(leaf) =
            leaves.iter().filter(|leaf| self.sink_of_response(leaf.ty).is_none()).rfind(is_suspect)
        else {
            return Ok(());
        };
        Err(AMBIGUOUS_EVENTS
            .at(
                &step.output_span,
                format!("`{}` takes an aggregate, and returns no `EventsToAppend`", step.title()),
            )
            .label(format!("`{:#}` is never taken for the events", leaf.whole()))
            .help(
                "return the events as `EventsToAppend`; what stands beside it is sent as messages",
            )
            .help("if there are no events, return the messages as `OutgoingMessages`"))
    }
}

fn streams_of(call: &Call) -> Vec<StreamId> {
    let taken = call.arguments.iter().filter_map(|argument| {
        if let Argument::Aggregate(id, _) = argument { Some(*id) } else { None }
    });
    taken.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub(super) fn is_collection(ty: &Ty) -> bool {
    matches!(ty.inside(BOX).unwrap_or(ty), Ty::Array(_) | Ty::Slice(_) | Ty::Impl(_))
        || ty
            .path()
            .is_some_and(|path| path.segments.starts_with(&["std".into(), "collections".into()]))
}
