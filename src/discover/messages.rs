//! Names the messages, and checks that they can go where they are sent.

use std::collections::BTreeSet;

use super::Discovery;
use super::markers::Markers;
use super::model::{Chain, Kind, Message, MessageId};
use super::naming::{distinct_names, duplicate_names, full_name};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::MISSING_BOUND;
use crate::ident::unique;
use crate::index::ty::Ty;
use crate::index::{Bound, Resolver};
use crate::source::{Name, Span};

impl Discovery<'_, '_> {
    /// Notes that something takes `ty` when `cfg` holds.
    pub(super) fn add_message(&mut self, ty: &Ty, span: &Span, cfg: &Cfg) -> MessageId {
        if let Some(&id) = self.model.message_ids.get(ty) {
            let message = &mut self.model.messages[id];
            message.taken = Cfg::either([message.taken.clone(), cfg.clone()]);
            return id;
        }
        let definitions = ty.path().map(|path| self.resolver.definitions(path)).unwrap_or_default();
        let markers =
            definitions.first().map(|it| Markers::on(self.resolver, it.entry)).unwrap_or_default();
        let values = |key: &str| -> Vec<Name> {
            markers.named("message").flat_map(|it| it.attribute.strings(key)).cloned().collect()
        };
        let place = definitions.first().map_or(span, |it| &it.def.name.span).clone();

        let fields =
            definitions.iter().flat_map(|it| it.def.fields()).map(|field| &field.name.text);
        let likely_key = fields
            .clone()
            .find(|it| it.ends_with("_id"))
            .or(fields.clone().find(|it| *it == "id"))
            .cloned();

        let id = self.model.messages.len();
        self.model.message_ids.insert(ty.clone(), id);
        self.by_type_name
            .entry(ty.head().map_or("", |it| it.name()).to_owned())
            .or_default()
            .push(id);
        self.model.messages.push(Message {
            ty: ty.clone(),
            span: span.clone(),
            name: String::new(),
            stored_name: values("name").pop().unwrap_or(Name { text: full_name(ty), span: place }),
            aliases: values("aliases"),
            likely_key,
            handled: Cfg::NEVER,
            taken: cfg.clone(),
            chains: Vec::new(),
        });
        id
    }

    pub(super) fn name_messages(&mut self) {
        let model = &mut self.model;
        let always = Cfg::ALWAYS;
        let types: Vec<_> = model.messages.iter().map(|message| (&message.ty, &always)).collect();
        let names = distinct_names(&types, &BTreeSet::new());
        let mut taken: BTreeSet<_> = names.iter().cloned().collect();
        for chain in &mut model.chains {
            chain.name = chain.message.map(|id| names[id].clone()).unwrap_or_default();
            if chain.is_batch() {
                chain.name = unique(&format!("{}_batch", chain.name), |name| taken.contains(name));
                taken.insert(chain.name.clone());
            }
        }
        for (message, name) in model.messages.iter_mut().zip(names) {
            message.name = name;
        }
    }

    pub(super) fn check_messages(&mut self) {
        let mut outbound = self.check_routes();
        let (model, resolver) = (&self.model, self.resolver);
        for (id, chain, message_id) in model.queued() {
            let message = &model.messages[message_id];
            let mut need = |bounds: &[Bound], why: &str| {
                self.errors.extend(missing_bounds(
                    resolver,
                    &message.ty,
                    bounds,
                    &message.span,
                    why,
                ));
            };
            let mut queues = model.profiles.iter().map(|it| (it, &it.placements[id].queue));
            if let Some((_, queue)) = queues.find(|(profile, queue)| profile.queues[*queue].durable)
            {
                outbound.insert(message_id);
                need(
                    &[Bound::Serialize, Bound::Deserialize],
                    &format!("it is stored, since the queue `{queue}` is durable"),
                );
            }
            match chain {
                Chain { kind: Kind::Custom(_), .. } => {
                    need(&[Bound::Clone], "its `Batcher` gets copies, so that a retry has them too")
                }
                Chain { is_cloned: true, .. } => {
                    need(&[Bound::Clone], "its plain handler and its batch in memory each need one")
                }
                _ => {}
            }
        }
        for Message { ty, span, .. } in &model.messages {
            self.errors.extend(missing_bounds(
                resolver,
                ty,
                &[Bound::SendSync],
                span,
                "a message moves between threads",
            ));
        }
        self.check_stored_names(&outbound);
    }

    fn check_stored_names(&mut self, outbound: &BTreeSet<MessageId>) {
        let messages = outbound.iter().map(|&id| &self.model.messages[id]);
        let claims = messages.flat_map(|it| {
            std::iter::once(&it.stored_name)
                .chain(&it.aliases)
                .map(|name| (name, &it.ty, &it.taken))
        });
        self.errors.extend(duplicate_names("messages", "wolverine::message", claims));
    }
}

/// The error for those of `bounds` that `ty` visibly lacks, which the glue needs at `span`.
pub(crate) fn missing_bounds(
    resolver: &Resolver<'_>,
    ty: &Ty,
    bounds: &[Bound],
    span: &Span,
    why: &str,
) -> Option<Diagnostic> {
    let missing: Vec<_> =
        bounds.iter().copied().filter(|&bound| resolver.lacks(ty, bound)).collect();
    let names: Vec<_> = missing.iter().map(|bound| bound.name()).collect();
    let fix = match (missing.first()?, ty) {
        (Bound::SendSync, Ty::Dyn(_)) => "give the trait `Send + Sync` as supertraits".to_owned(),
        (Bound::SendSync, _) => {
            "use `Arc` and `Mutex` in place of `Rc`, `Cell` and `RefCell`".to_owned()
        }
        (Bound::Error, _) if ty.walk().any(|it| matches!(it, Ty::Dyn(_))) => {
            "add `+ Send + Sync`, or use `wolverine::BoxError`".to_owned()
        }
        (Bound::Error, _) => {
            "implement `std::error::Error` for it, or fail with a type that does".to_owned()
        }
        (Bound::Event, _) => "add `#[derive(wolverine::Event)]`".to_owned(),
        _ => format!("add `#[derive({})]`", names.join(", ")),
    };
    let error =
        MISSING_BOUND.at(span, format!("`{ty:#}` is not `{}`", names.join(" + "))).label(why);
    let inner = ty.walk().find(|it| it.path().is_some_and(|path| path.krate.is_some()));
    Some(match inner.and_then(|it| resolver.definition_span(it)) {
        Some(definition) => error.related(definition, "it is defined here").help(fix),
        None => error.help(fix),
    })
}
