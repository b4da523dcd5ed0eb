//! Says what a function of an owner is for. A marker decides, and only without one does its name.

use super::owners::Member;
use crate::cfg::Cfg;
use crate::discover::convention::{ROUTE_MARKERS, is_of_family, stem};
use crate::discover::model::{Endpoint, NamedIds, Phase, Role};
use crate::index::syntax::Attribute;
use crate::source::Name;

/// The markers of handlers and hooks.
pub(crate) const MARKERS: [(&str, Phase); 7] = [
    ("fallback", Phase::Handle),
    ("handler", Phase::Handle),
    ("before", Phase::Before),
    ("after", Phase::After),
    ("after_commit", Phase::AfterCommit),
    ("finally", Phase::Finally),
    ("on_dead_letter", Phase::DeadLetter),
];

/// The words that start the names of handlers. All but the first count only in a saga.
pub(super) const FAMILIES: [(&str, Role); 3] =
    [("handle", Role::Handler), ("start", Role::Start), ("not_found", Role::NotFound)];

/// One part that a function plays, in the builds in which `cfg` holds.
pub(super) struct Part {
    pub(super) phase: Phase,
    pub(super) role: Role,
    pub(super) is_marked: bool,
    pub(super) ids: NamedIds,
    pub(super) cfg: Cfg,
}

impl Part {
    pub(super) fn by_name(phase: Phase, role: Role, cfg: Cfg) -> Self {
        Self { phase, role, is_marked: false, ids: NamedIds::default(), cfg }
    }
}

pub(super) fn parts(member: &Member<'_>, has_handlers: bool, is_saga: bool) -> Vec<Part> {
    let name = &member.function.name.text;
    let mut families = FAMILIES.into_iter().take(if is_saga { FAMILIES.len() } else { 1 });
    let handler = families.find(|(word, _)| is_of_family(name, word)).map(|(_, role)| role);

    let mut parts: Vec<Part> = Vec::new();
    for (marker, phase) in MARKERS {
        let taken = parts.iter().filter(|part| part.phase == phase).map(|it| it.cfg.negated());
        let cfg = Cfg::all(taken).and(&member.own.when(marker));
        let role = match marker {
            "fallback" => Role::Fallback,
            "handler" => handler.clone().unwrap_or(Role::Handler),
            _ => Role::Hook,
        };
        let ids =
            member.own.named(marker).next().map(|it| ids_in(it.attribute)).unwrap_or_default();
        parts.push(Part { phase, role, is_marked: true, ids, cfg });
    }
    for method in ROUTE_MARKERS {
        for attribute in member.own.named(method).map(|marker| marker.attribute) {
            let missing = Name { text: String::new(), span: attribute.path.span.clone() };
            let Name { text: route, span } =
                attribute.strings("").next().cloned().unwrap_or(missing);
            parts.push(Part {
                phase: Phase::Handle,
                role: Role::Endpoint(Endpoint { method, route, span }),
                is_marked: true,
                ids: ids_in(attribute),
                cfg: attribute.cfg.clone(),
            });
        }
    }

    let hook = Phase::of_hook(stem(name)).map(|phase| (phase, Role::Hook));
    let by_name = hook.or(handler.filter(|_| has_handlers).map(|role| (Phase::Handle, role)));
    let unmarked = Cfg::all(parts.iter().map(|part| part.cfg.negated()));
    parts.extend(by_name.map(|(phase, role)| Part::by_name(phase, role, unmarked)));
    parts.retain(|part| part.cfg.can_hold());
    parts
}

fn ids_in(attribute: &Attribute) -> NamedIds {
    NamedIds { any: attribute.strings("id").next().cloned(), by_type: attribute.pairs.clone() }
}
