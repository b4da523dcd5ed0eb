//! A batch and another writer of the same data that nothing makes take turns.

use std::collections::{BTreeMap, BTreeSet};

use super::{App, Lint};
use crate::chain::frames::{Argument, Call};
use crate::chain::state::Write;
use crate::diagnostic::{Code, Diagnostic, list};
use crate::discover::DEFAULT;
use crate::discover::model::{ChainId, MessageId, Model, Order, Phase, Profile, Step};
use crate::index::ty::Ty;

pub(super) static LINT: Lint =
    Lint { code: Code::warning("unsequenced-batch", EXPLANATION), check };

const EXPLANATION: &str = "\
A batch and another chain can write the same data at the same time.

A batch chain and another chain are rivals if `#[wolverine::writes(..)]` gives them an entity in
common, or if they take the same message and do not both declare what they write. A saga, and an
aggregate that a step appends to, count as such entities. A batch that declares an entity is its own
rival. A chain whose handlers are all `#[wolverine::read_only]` has none.

Rivals take turns only on one queue that is sequential or partitioned, by keys of one type. For an
aggregate or a saga, the keys must be its id. With `multi_node`, the queue must be durable too. An
endpoint runs on no queue. Every profile is checked.

    # Bad: this orders the batch against itself, and against nothing else
    [queue.reading_taken_batch]
    sequential = true

    # Good: the batch follows its element to this queue, and both take turns per sensor
    [queue.sensors]
    messages = [\"ReadingTaken\"]
    partition_by = \"sensor_id\"";

/// What a chain's handlers say that they write.
struct Writes<'m> {
    entities: BTreeSet<&'m Ty>,
    /// Whether every handler says.
    is_declared: bool,
    is_read_only: bool,
}

struct Rivals<'m> {
    batch: ChainId,
    other: ChainId,
    /// The batch's element.
    message: MessageId,
    /// `None` if it is their message that makes them rivals.
    entity: Option<&'m Ty>,
}

/// Why rivals do not take turns in a profile.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Gap<'m> {
    TwoQueues { batch: &'m str, other: &'m str },
    Unordered(&'m str),
    InMemory(&'m str),
    Endpoint,
    NotTheId { queue: &'m str, key: &'m str, message: &'m Ty, id: Option<&'m str> },
    TwoKeyTypes { queue: &'m str, batch: &'m Ty, other: &'m Ty },
}

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let (mut warnings, mut reported) = (Vec::new(), BTreeSet::new());
    let mut all = rivals(app);
    all.retain(|it| {
        let handlers =
            [it.batch, it.other].into_iter().flat_map(|id| model.handlers_of(&model.chains[id]));
        !code.is_allowed_on(handlers.filter(|step| !step.is_read_only))
    });
    all.sort_by_key(|it| it.batch == it.other);
    for rivals in &all {
        let mut gaps: Vec<_> =
            model.profiles.iter().filter_map(|it| Some((it, gap(app, it, rivals)?))).collect();
        // What orders a batch against another chain also orders it against itself.
        gaps.retain(|(profile, _)| {
            reported.insert((rivals.batch, &profile.name)) || rivals.batch != rivals.other
        });
        warnings.extend((!gaps.is_empty()).then(|| warning(app, code, rivals, &gaps)));
    }
    warnings
}

fn rivals<'m>(app: &App<'m>) -> Vec<Rivals<'m>> {
    let model = app.model;
    let writes = app.chains().map(|(chain, frames)| {
        // A step that can write nothing but its saga or its stream has said all by its signature.
        let is_bound = |call: &Call| {
            let is_open = |it: &Argument| {
                matches!(it, Argument::Session(_) | Argument::Pool(..) | Argument::Streams)
            };
            frames.writes.iter().any(|it| it.step == call.step)
                && model.steps[call.step].writes.is_empty()
                && !call.arguments.iter().any(is_open)
        };
        let mut handlers =
            frames.calls().filter(|call| model.steps[call.step].phase == Phase::Handle);
        Writes {
            entities: frames.writes.iter().map(|it| &it.entity).collect(),
            is_declared: handlers.all(|call| model.steps[call.step].is_declared || is_bound(call)),
            is_read_only: frames.writes.is_empty()
                && model.handlers_of(chain).all(|step| step.is_read_only),
        }
    });
    let writes: Vec<_> = writes.collect();
    let mut writers: BTreeMap<&Ty, Vec<ChainId>> = BTreeMap::new();
    for (chain, entity) in writes
        .iter()
        .enumerate()
        .flat_map(|(id, it)| it.entities.iter().map(move |entity| (id, *entity)))
    {
        writers.entry(entity).or_default().push(chain);
    }

    let mut found = Vec::new();
    for (batch, chain, message) in
        model.queued().filter(|(id, it, _)| it.is_batch() && !writes[*id].is_read_only)
    {
        let siblings = model.messages[message].chains.iter().copied();
        let by_message = siblings
            .filter(|&it| it != batch && !(writes[it].is_declared && writes[batch].is_declared));
        let by_entity = writes[batch]
            .entities
            .iter()
            .flat_map(|&entity| writers[entity].iter().map(move |&it| (it, Some(entity))));
        let others: BTreeMap<_, _> = by_message.map(|it| (it, None)).chain(by_entity).collect();
        let others = others.into_iter().filter(|&(other, _)| {
            let is_counted = model.chains[other].is_batch() && other < batch;
            !is_counted
                && !writes[other].is_read_only
                && model.chains[other].cfg.overlaps(&chain.cfg)
        });
        found.extend(others.map(|(other, entity)| Rivals { batch, other, message, entity }));
    }
    found
}

fn gap<'m>(app: &App<'m>, profile: &'m Profile, rivals: &Rivals<'_>) -> Option<Gap<'m>> {
    let [Some(batch), Some(other)] =
        [rivals.batch, rivals.other].map(|it| profile.placements.get(it))
    else {
        return Some(Gap::Endpoint);
    };
    let (queue, settings) = (batch.queue.as_str(), &profile.queues[&batch.queue]);
    match [batch, other].map(|it| it.key.as_ref().and_then(|key| key.ty.as_ref())) {
        _ if batch.queue != other.queue => {
            Some(Gap::TwoQueues { batch: queue, other: &other.queue })
        }
        _ if settings.order == Order::None => Some(Gap::Unordered(queue)),
        _ if profile.multi_node && !settings.durable => Some(Gap::InMemory(queue)),
        [Some(batch), Some(other)] if batch != other => {
            Some(Gap::TwoKeyTypes { queue, batch, other })
        }
        _ => [(rivals.batch, batch, rivals.other), (rivals.other, other, rivals.batch)]
            .into_iter()
            .find_map(|(chain, placement, rival)| {
                let (key, message) = (
                    &placement.key.as_ref()?.field,
                    app.model.message_of(&app.model.chains[chain])?,
                );
                let is_shared = |it: &&Write| {
                    app.plan.chains[rival].writes.iter().any(|theirs| theirs.entity == it.entity)
                };
                let mut ids = app.plan.chains[chain]
                    .writes
                    .iter()
                    .filter(is_shared)
                    .filter_map(|it| it.id.as_ref());
                let id = ids.find(|id| id.as_ref() != Some(key))?.as_deref();
                Some(Gap::NotTheId { queue, key, message: &message.ty, id })
            }),
    }
}

fn warning(
    app: &App<'_>,
    code: &'static Code,
    rivals: &Rivals<'_>,
    gaps: &[(&Profile, Gap<'_>)],
) -> Diagnostic {
    let (model, (first, gap)) = (app.model, &gaps[0]);
    let writer = |chain: ChainId| -> Option<&Step> {
        let write =
            app.plan.chains[chain].writes.iter().find(|it| Some(&it.entity) == rivals.entity);
        write
            .map(|it| &model.steps[it.step])
            .or(model.handlers_of(&model.chains[chain]).find(|it| !it.is_read_only))
    };
    let place = |chain: ChainId| {
        writer(chain).map_or(model.span_of(&model.chains[chain]), |step| &step.span)
    };
    let runs = |chain: ChainId| {
        let title = model.title_of(&model.chains[chain]);
        let subject =
            if model.chains[chain].is_batch() { title } else { format!("this handler of {title}") };
        match first.placements.get(chain) {
            Some(placement) => format!("{subject} runs on queue `{}`", placement.queue),
            None => format!("{subject} runs on no queue"),
        }
    };

    let is_alone = rivals.batch == rivals.other;
    let data =
        rivals.entity.map_or_else(|| "the same data".into(), |entity| format!("one `{entity:#}`"));
    let who = if is_alone { "two batches" } else { "two handlers" };
    let mut warning = code
        .at(place(rivals.batch), format!("{who} can write {data} at the same time"))
        .label(runs(rivals.batch));
    if !is_alone {
        warning = warning.related(place(rivals.other), runs(rivals.other));
    }
    if model.profiles.len() > 1 {
        warning = warning.note(profiles(model, gaps));
    }
    for (profile, other) in
        gaps.iter().filter(|(_, it)| it != gap || !matches!(it, Gap::TwoQueues { .. }))
    {
        let prefix =
            if gaps.len() > 1 { format!("in profile `{}`, ", profile.name) } else { String::new() };
        warning = warning.note(prefix + &reason(other));
    }
    if let Gap::TwoQueues { batch, .. } = gap {
        warning = warning.note(format!("`sequential = true` on `{batch}` would not help: it orders the batch only against itself"));
    }
    warning = warning.help(fix(model, first, rivals, gap));
    match rivals.entity {
        None => warning.help("if they write different data, say so with `#[wolverine::writes(..)]` or `#[wolverine::read_only]`"),
        Some(_) => warning,
    }
}

fn profiles(model: &Model, gaps: &[(&Profile, Gap<'_>)]) -> String {
    let names = model.profiles.iter().map(|profile| &profile.name);
    let (affected, safe): (Vec<_>, Vec<_>) =
        names.partition(|name| gaps.iter().any(|(it, _)| it.name == **name));
    let named = |names: &[&String]| {
        format!("profile{} {}", if names.len() == 1 { "" } else { "s" }, list(names, "and"))
    };
    match safe.len() {
        0 => format!("this is so in {}", named(&affected)),
        count => format!(
            "this is so in {}; {} {} safe",
            named(&affected),
            named(&safe),
            if count == 1 { "is" } else { "are" }
        ),
    }
}

fn reason(gap: &Gap<'_>) -> String {
    match gap {
        Gap::TwoQueues { batch, other } => {
            format!("they run on the queues `{batch}` and `{other}`")
        }
        Gap::Unordered(queue) => {
            format!("the queue `{queue}` is neither partitioned nor sequential")
        }
        Gap::Endpoint => "an endpoint runs as soon as its request comes".into(),
        Gap::NotTheId { queue, key, message, .. } => {
            format!(
                "`{queue}` partitions `{message:#}` by `{key}`, which is not the id of what it writes"
            )
        }
        Gap::InMemory(queue) => format!(
            "the queue `{queue}` is in memory, so with `multi_node` each process has its own"
        ),
        Gap::TwoKeyTypes { queue, batch, other } => {
            format!("their keys on `{queue}` are of two types, `{batch:#}` and `{other:#}`")
        }
    }
}

fn fix(model: &Model, profile: &Profile, rivals: &Rivals<'_>, gap: &Gap<'_>) -> String {
    let prefix =
        if profile.name == DEFAULT { String::new() } else { format!("profile.{}.", profile.name) };
    let messages: BTreeSet<_> = [rivals.batch, rivals.other]
        .iter()
        .filter_map(|&it| Some(format!("{:#}", model.message_of(&model.chains[it])?.ty)))
        .collect();
    let message = &model.messages[rivals.message];
    let used_elsewhere = model
        .profiles
        .iter()
        .find_map(|it| it.placements[rivals.batch].key.as_ref())
        .map(|key| &key.field);
    let field = used_elsewhere.or(message.likely_key.as_ref()).map_or("FIELD", String::as_str);
    let partition = format!("`partition_by = \"{field}\"`");
    match *gap {
        Gap::InMemory(queue) => {
            format!("make `[{prefix}queue.{queue}]` durable, which takes a `store`")
        }
        Gap::Endpoint => {
            "let the endpoint return a message, and write in its handler on the batch's queue"
                .into()
        }
        Gap::NotTheId { message, id: Some(id), .. } => format!("partition `{message:#}` by `{id}`"),
        Gap::NotTheId { key, .. } => {
            format!("if `{key}` is the id, say so with `#[wolverine::handler(id = \"{key}\")]`")
        }
        Gap::TwoKeyTypes { .. } => "name fields of one type in `partition_by`".into(),
        Gap::TwoQueues { other, .. } if profile.queues[other].order != Order::None => {
            let action = match profile.placements[rivals.batch].is_pinned {
                true => format!("set `queue = \"{other}\"` in `[{prefix}batch.{:#}]`", message.ty),
                false => format!(
                    "list `{:#}` in the `messages` of `[{prefix}queue.{other}]`",
                    message.ty
                ),
            };
            format!("{action}, and that queue's `partition_by` or `sequential` orders both")
        }
        Gap::Unordered(queue) | Gap::TwoQueues { other: queue, .. } => {
            let is_listed = queue != DEFAULT && rivals.batch != rivals.other && messages.len() == 1;
            let follow = if profile.placements[rivals.batch].is_pinned {
                ", remove the batch's own `queue`"
            } else {
                ""
            };
            let action = match is_listed {
                true => format!("give `[{prefix}queue.{queue}]` a {partition}"),
                false => format!("list {} on one queue with a {partition}", list(&messages, "and")),
            };
            format!("{action}{follow}, and they will take turns per key")
        }
    }
}
