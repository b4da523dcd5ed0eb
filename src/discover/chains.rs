//! Sorts the handlers into chains: by message, by batch mapping, and with fallbacks yielding.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{
    Batcher, Chain, Kind, Message, MessageId, Model, Owner, OwnerId, Role, Skip, Skipped, StepId,
    Steps, named_by,
};
use super::{Lookup, separate};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{BATCH_WITHOUT_HANDLER, DUPLICATE_NAME};
use crate::id::IdSlice;
use crate::ident::{snake, unique};
use crate::index::ty::Ty;
use crate::source::Span;

/// The handlers of one message, by the kind of their chain.
pub(super) type Takers = BTreeMap<Kind, Vec<(StepId, Cfg)>>;

/// The handlers that take one message in one way.
pub(super) struct Group {
    pub(super) message: Ty,
    pub(super) kind: Kind,
    handlers: Vec<(StepId, Cfg)>,
    pub(super) cfg: Cfg,
    /// Where the first handler names the message.
    pub(super) span: Span,
}

/// A [`Chain`] without its middleware.
pub(super) struct Outline {
    pub(super) name: String,
    pub(super) message: Option<MessageId>,
    pub(super) kind: Kind,
    pub(super) handlers: Vec<(StepId, Cfg)>,
}

/// Returns the groups in the order of their messages' paths, and the fallbacks that are in none.
pub(super) fn group(
    steps: &Steps,
    owners: &IdSlice<OwnerId, Owner>,
    batchers: &[Batcher],
    errors: &mut Vec<Diagnostic>,
) -> (Vec<Group>, Vec<Skipped>) {
    let mut groups = Vec::new();
    let mut yielded = Vec::new();
    for (message, mut takers) in takers(steps, batchers, errors) {
        yielded.extend(let_fallbacks_yield(steps, &message, &mut takers));
        separate::split(steps, owners, &mut takers, errors);
        for (kind, mut handlers) in takers {
            handlers.sort_by_key(|&(step, _)| (steps[step].path.segments.clone(), step));
            let Some(first) = handlers.first().map(|&(step, _)| &steps[step]) else { continue };
            let span = first.subject().map_or(&first.span, |subject| &subject.span).clone();
            let cfg = Cfg::either(handlers.iter().map(|(_, cfg)| cfg.clone()));
            groups.push(Group { message: message.clone(), kind, handlers, cfg, span });
        }
    }
    (groups, yielded)
}

/// Names each group after its message.
pub(super) fn outlines(
    groups: Vec<Group>,
    lookup: &Lookup<'_, '_>,
    messages: &IdSlice<MessageId, Message>,
) -> Vec<Outline> {
    let mut taken: BTreeSet<_> = messages.iter().map(|message| message.name.clone()).collect();
    let outlines = groups.into_iter().map(|Group { message, kind, handlers, .. }| {
        let message = lookup.ids()[&message];
        let mut name = messages[message].name.clone();
        if kind != Kind::Plain {
            let suffix = if let Kind::Separate(_, handler) = &kind {
                snake(&handler.replace("::", " "))
            } else {
                "batch".into()
            };
            name = unique(&format!("{name}_{suffix}"), |name| taken.contains(name));
            taken.insert(name.clone());
        }
        Outline { name, message: Some(message), kind, handlers }
    });
    outlines.collect()
}

fn takers(
    steps: &Steps,
    batchers: &[Batcher],
    errors: &mut Vec<Diagnostic>,
) -> BTreeMap<Ty, Takers> {
    let mut by_batch: BTreeMap<Ty, Vec<&Batcher>> = BTreeMap::new();
    for batcher in batchers {
        by_batch.entry(named_by(&batcher.batch)).or_default().push(batcher);
    }

    let (mut takers, mut fed) = (BTreeMap::<Ty, Takers>::new(), BTreeSet::new());
    for (id, step) in steps.iter_enumerated() {
        let Some(subject) = step.subject() else { continue };
        if subject.ty.problems().next().is_some() {
            errors.extend(step.flaws.iter().cloned());
            continue;
        }
        let named = named_by(&subject.ty);
        let mut add = |message: &Ty, kind, cfg| {
            takers.entry(message.clone()).or_default().entry(kind).or_default().push((id, cfg));
        };
        match (by_batch.get(&named), &named) {
            (Some(batchers), _) => {
                for &batcher in batchers.iter().filter(|it| it.cfg.overlaps(&step.cfg)) {
                    fed.insert(batcher);
                    add(
                        &batcher.item,
                        Kind::Custom(batcher.clone().into()),
                        step.cfg.and(&batcher.cfg),
                    );
                }
            }
            (None, Ty::Slice(element)) => add(element, Kind::Slice, step.cfg.clone()),
            (None, message) => add(message, Kind::Plain, step.cfg.clone()),
        }
    }

    for Batcher { ty, item, batch, span, .. } in batchers.iter().filter(|it| !fed.contains(it)) {
        let error =
            BATCH_WITHOUT_HANDLER.at(span, format!("nothing handles the batches of `{ty:#}`"));
        let label = format!("this would gather `{item:#}` into `{batch:#}`, and drop it");
        errors.push(error.label(label).help(format!("add a handler that takes `&{batch:#}`")));
    }
    takers
}

fn let_fallbacks_yield(steps: &Steps, message: &Ty, takers: &mut Takers) -> Vec<Skipped> {
    let mut yielded = Vec::new();
    let real = takers.values().flatten().filter(|(step, _)| steps[*step].role != Role::Fallback);
    let unhandled = Cfg::any(real.map(|(_, cfg)| cfg.clone())).negated();
    for handlers in takers.values_mut() {
        handlers.retain_mut(|(step, cfg)| {
            let step = &steps[*step];
            if step.role != Role::Fallback {
                return true;
            }
            *cfg = cfg.and(&unhandled);
            let is_installed = cfg.can_hold();
            yielded.extend((!is_installed).then(|| Skipped {
                kind: Skip::Handler,
                path: step.path.clone(),
                span: step.span.clone(),
                takes: vec![message.clone()],
                why: format!("it is a fallback, and `{message:#}` has a handler"),
                help: None,
                allowed: step.allowed.clone(),
            }));
            is_installed
        });
    }
    yielded
}

pub(super) fn check_batch_mappings(model: &Model) -> Vec<Diagnostic> {
    model.messages.iter().flat_map(|message| check_one_mapping(model, message)).collect()
}

fn check_one_mapping(model: &Model, Message { ty, chains, .. }: &Message) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let batches: Vec<_> =
        chains.iter().map(|&id| &model.chains[id]).filter(|chain| chain.is_batch()).collect();
    let span_of = |chain: &Chain| -> Span {
        if let Kind::Custom(batcher) = &chain.kind {
            batcher.span.clone()
        } else {
            model.span_of(chain).clone()
        }
    };
    for (position, second) in batches.iter().enumerate() {
        if let Some(first) = batches[..position].iter().find(|it| it.cfg.overlaps(&second.cfg)) {
            let message = format!("`{ty:#}` has two batch mappings");
            let label = |chain| {
                format!("this batches it as `{:#}`", model.subject_of(chain).unwrap_or(Ty::UNIT))
            };
            let error = DUPLICATE_NAME.at(&span_of(second), message).label(label(second));
            let error = error.related(&span_of(first), label(first));
            errors.push(error.help("keep one, and let all its batch handlers take that type"));
        }
    }
    errors
}
