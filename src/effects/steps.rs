//! Calls the steps of a chain as the glue does, with the values that the glue passes between them.

use super::model::{Connection, ConnectionKind};
use super::reader::{Log, Reader, Returned};
use super::types::{field, inside, typed};
use super::value::{Root, Shape, Sources, Value, sources_of};
use crate::chain::frames::{self, Argument, Frames, Origin};
use crate::discover::model::{Model, Step, StepId};
use crate::discover::shape::{self, Wrapper};
use crate::id::IdVec;

/// Returns the log, and the step of each of its events.
pub(super) fn read_chain(
    reader: &mut Reader<'_, '_>,
    model: &Model,
    frames: &Frames,
) -> (Log, Vec<StepId>) {
    let mut log = reader.start_chain();
    let mut steps = Vec::new();
    let mut decision = Sources::default();
    let request = |(id, value): (frames::ValueId, &frames::Value)| match value.origin {
        Origin::Request => Value::at(Root::Request(id)),
        _ => Value::unknown(),
    };
    let mut values: IdVec<frames::ValueId, _> =
        frames.values.iter_enumerated().map(request).collect();

    for call in frames.calls() {
        let step = &model.steps[call.step];
        let connection = |provider, kind| {
            Value::of(Shape::Connection(Connection { provider: Some(provider), kind }), Vec::new())
        };
        let arguments = call.arguments.iter().map(|argument| match *argument {
            Argument::Message(_) | Argument::Members(_) => Value::at(Root::Message),
            Argument::Session(provider) => connection(provider, ConnectionKind::Session),
            Argument::Pool(provider, _) => connection(provider, ConnectionKind::Pool),
            Argument::Value(id, _) => values[id].clone(),
            Argument::Service(..) => Value::at(Root::Service),
            _ => Value::unknown(),
        });
        let arguments: Vec<_> = arguments.collect();
        let returned = read_step(reader, &mut log, step, &arguments, &decision);
        steps.resize(log.events.len(), call.step);

        for (position, changed) in returned.changed {
            if let Some(Argument::Value(id, _)) = call.arguments.get(position) {
                values[*id] = changed;
            }
        }
        decision.add(&returned.panics);
        let mut leaves = Vec::new();
        open(reader, &step.output, &returned.value, &mut decision, &mut leaves);
        for (usage, leaf) in call.results.iter().zip(leaves) {
            usage.value.inspect(|&id| values[id] = leaf);
        }
    }
    (log, steps)
}

pub(super) fn read_step(
    reader: &mut Reader<'_, '_>,
    log: &mut Log,
    step: &Step,
    arguments: &[Value],
    decision: &Sources,
) -> Returned {
    let Some(id) = reader.program.function_of(step) else {
        log.lose(&step.span, "the body of this step cannot be found");
        return Returned::of(Value::computed(sources_of(arguments)));
    };
    // The function may have parameters that the builds of this step leave out.
    let parameters = reader.program.function(id).signature().map_or(&[][..], |it| &it.parameters);
    let arguments = parameters.iter().map(|parameter| {
        let given =
            step.parameters.iter().zip(arguments).find(|(own, _)| own.span == parameter.span);
        given.map_or_else(Value::unknown, |(own, argument)| typed(argument, &own.ty))
    });
    reader.call(log, &step.span, decision, id, arguments.collect())
}

/// Takes a returned value apart into its leaves. An error or a `Break` decides about the later steps.
fn open(
    reader: &mut Reader<'_, '_>,
    shape: &shape::Shape,
    value: &Value,
    decision: &mut Sources,
    leaves: &mut Vec<Value>,
) {
    use shape::Shape as S;

    match shape {
        S::Unit => {}
        S::Result { .. } | S::Flow { .. } => {
            if value.is_container() {
                decision.add(&value.presence());
            }
            if let S::Result { ok: Some(inner), .. } | S::Flow { go: inner, .. } = shape {
                open(reader, inner, &inside(value), decision, leaves);
            }
        }
        S::Commit(inner) | S::CommitError { ok: inner, .. } => {
            open(reader, inner, value, decision, leaves)
        }
        S::Option(inner) | S::Vec(inner) => {
            let first = leaves.len();
            open(reader, inner, &inside(value), decision, leaves);
            leaves[first..]
                .iter_mut()
                .for_each(|leaf| *leaf = Value::wrapped(value.presence(), leaf.clone()));
        }
        S::Tuple(parts) => {
            for (position, part) in parts.iter().enumerate() {
                let value = field(reader.program.resolver, value, &position.to_string().into());
                open(reader, part, &value, decision, leaves);
            }
        }
        S::Leaf(wrapper, _) => {
            if *wrapper == Wrapper::Outgoing && value.is_container() {
                reader.note_outgoing(value);
            }
            leaves.push(value.clone());
        }
    }
}
