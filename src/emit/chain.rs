//! Prints one chain's file: its frames, phase by phase, and then how it is registered.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::imports::Imports;
use super::locals::{Locals, name_of};
use super::print::{Printer, comment, gap};
use super::{Emitter, File, tokens};
use crate::cfg::Cfg;
use crate::chain::frames::{Argument, Frame, Frames, Origin, Spelled, ValueId};
use crate::chain::state::Source;
use crate::discover::entities::Entity;
use crate::discover::model::{Chain, ChainId, Phase, ProviderId};
use crate::ident::{ident, snake};

/// Prints the function of one chain.
pub(super) struct Body<'e> {
    pub(super) emitter: &'e Emitter<'e>,
    pub(super) chain: &'e Chain,
    pub(super) frames: &'e Frames,
    pub(super) imports: Imports,
    /// The names that last for the whole chain.
    pub(super) locals: Locals,
    pub(super) message: Ident,
    pub(super) sessions: BTreeMap<ProviderId, Held>,
    /// For each value that is kept.
    pub(super) values: BTreeMap<ValueId, Held>,
    /// The names of the chain's streams, of its sagas, and of the route's parameters that it reads.
    pub(super) streams: Vec<Ident>,
    pub(super) sagas: Vec<Ident>,
    pub(super) parameters: BTreeMap<&'e str, Ident>,
    /// The lints that this chain's shape would set off.
    pub(super) allowed: BTreeSet<&'static str>,
}

/// The names of something that may have to outlive the attempt.
pub(super) struct Held {
    pub(super) name: Ident,
    pub(super) slot: Ident,
}

impl Emitter<'_> {
    pub(super) fn chain_file(&self, id: ChainId) -> File {
        let chain = &self.app.model.chains[id];
        let mut body = Body::new(self, id);
        let message = chain.message.map(|id| body.imports.ty(&self.app.plan.messages[id]));
        let (reply, aliases) = body.reply();
        let function = body.function(message.as_ref(), &reply);
        let (allow, title) = (self.allow(&body.allowed), self.app.model.heading_of(chain));

        let mut file = Printer::new();
        let profile = self.differs_by_profile(id).then(|| quote!(Profile,));
        let allow_types = self.allow(&BTreeSet::new());
        let imports = body.imports.lines().into_iter().map(|line| quote!(#allow_types #line));
        file.lines(imports.chain([quote!(use super::{#profile Services, glue};)]));
        file.lines(aliases.iter().map(|alias| quote!(#allow_types #alias)));
        file.item(
            &format!("The chain of `{}`.", title.replace('`', "'")),
            quote!(#allow #function),
        );
        match message.zip(self.app.model.message_of(chain)) {
            None => file.item("Runs the extractors, and then the chain.", body.endpoint()),
            Some((ty, message)) => {
                file.item("Puts the chain on its queue.", self.wire_chain(id, message, &ty));
                let answers = quote!(#allow_types impl glue::Answers<#ty, #reply> for Services {});
                file.lines((!chain.is_batch()).then_some(answers));
            }
        }
        File { name: format!("{}.rs", self.modules[id]), text: file.finish() }
    }

    /// The attribute that allows `lints`, and those that the names in the glue would set off.
    pub(super) fn allow(&self, lints: &BTreeSet<&str>) -> TokenStream {
        let deprecated = self.app.plan.names_deprecated.then_some(&"deprecated");
        let lints = lints.iter().chain(deprecated).map(|lint| lint.parse().unwrap_or_default());
        let lints: Vec<TokenStream> = lints.collect();
        if lints.is_empty() { TokenStream::new() } else { quote!(#[allow(#(#lints),*)]) }
    }
}

impl<'e> Body<'e> {
    fn new(emitter: &'e Emitter<'e>, id: ChainId) -> Self {
        let (app, mut locals) = (emitter.app, Locals::default());
        let (chain, frames, imports) =
            (&app.model.chains[id], &app.plan.chains[id], Imports::of(app, id));
        let message = app
            .model
            .message_of(chain)
            .map_or("no_message".into(), |it| name_of(&it.ty, Origin::Local));
        let message = locals.fresh(&if chain.is_batch() { message + "_list" } else { message });
        let sessions = frames.sessions.iter().map(|session| {
            let provider = snake(&app.config.providers[session.provider].name.text);
            let is_alone = frames.sessions.len() == 1;
            let name = if is_alone { ident("tx") } else { locals.fresh(&format!("{provider}_tx")) };
            (session.provider, Held { name, slot: locals.fresh(&provider) })
        });
        let sessions = sessions.collect();
        let kept = frames.values.iter().enumerate().filter(|(_, value)| value.is_kept());
        let values = kept.map(|(id, value)| {
            let name = locals.fresh(&name_of(&value.ty, value.origin));
            (id, Held { slot: locals.fresh(&format!("kept_{name}")), name })
        });
        let values = values.collect();
        let mut named = |entity: &Entity| locals.fresh(&name_of(&entity.ty, Origin::Local));
        let streams =
            frames.streams.iter().map(|it| named(&app.model.aggregates[it.aggregate])).collect();
        let sagas = frames.sagas.iter().map(|it| named(&app.model.sagas[it.saga])).collect();
        let mut parameters = BTreeMap::new();
        for stream in &frames.streams {
            if let Source::Parameter(name) = &stream.id {
                parameters.entry(name.as_str()).or_insert_with(|| locals.fresh(&snake(name)));
            }
        }
        Self {
            emitter,
            chain,
            frames,
            imports,
            locals,
            message,
            sessions,
            values,
            streams,
            sagas,
            parameters,
            allowed: BTreeSet::new(),
        }
    }

    /// The reply's type, and the aliases that define it if `cfg` decides what it is.
    fn reply(&self) -> (TokenStream, Vec<TokenStream>) {
        let alias = |ty: TokenStream, cfg: &Cfg| {
            let cfg = tokens::cfg(cfg, &self.chain.cfg);
            quote!(#cfg type Reply = #ty;)
        };
        match &self.frames.replies[..] {
            _ if self.chain.endpoint().is_some() => (quote!(glue::http::Response), Vec::new()),
            [] => (quote!(()), Vec::new()),
            [(id, ty)] if self.chain.cfg.implies(&self.frames.values[*id].cfg) => {
                (self.imports.ty(ty), Vec::new())
            }
            replies => {
                let cfg_of = |(id, _): &(ValueId, Spelled)| self.frames.values[*id].cfg.clone();
                let without = Cfg::any(replies.iter().map(cfg_of)).negated();
                let unit = without.overlaps(&self.chain.cfg).then(|| alias(quote!(()), &without));
                let aliases =
                    replies.iter().map(|reply| alias(tokens::ty(&reply.1), &cfg_of(reply)));
                (quote!(Reply), aliases.chain(unit).collect())
            }
        }
    }

    fn function(&mut self, message: Option<&TokenStream>, reply: &TokenStream) -> TokenStream {
        let frames = self.frames;
        let slots = self.slots();
        let phases: Vec<_> = Phase::ALL
            .into_iter()
            .filter(|&it| it != Phase::Finally)
            .map(|it| self.phase(it))
            .collect();
        let (rollback, finally) = (self.rollback(), self.phase(Phase::Finally));
        let finally = self.unless_dropped(finally);

        let (answer, streams) = (self.answer(), self.new_streams());
        let mut result = if answer.is_some() { quote!(response) } else { quote!(()) };
        let mut joins = Vec::new();
        for (id, _) in &frames.replies {
            let (value, Held { name, slot }) = (&frames.values[*id], &self.values[id]);
            match value.has_slot {
                true => {
                    joins.push((tokens::cfg(&value.cfg, &self.chain.cfg), quote!(done.and(#slot))))
                }
                false => result = quote!(#name),
            }
        }
        let gap = gap();
        let end = match &joins[..] {
            [] if rollback.is_empty() && finally.is_empty() => quote!(run.attempt(attempt).await),
            _ => {
                let done = match &joins[..] {
                    [(cfg, join)] if cfg.is_empty() => join.clone(),
                    _ => joins
                        .iter()
                        .map(|(cfg, join)| quote!(#cfg let done = #join;))
                        .chain([quote!(done)])
                        .collect(),
                };
                quote!(let done = run.attempt(attempt).await; #rollback #finally #gap #done)
            }
        };

        if frames.calls().any(|call| !self.chain.cfg.implies(&call.cfg)) {
            self.allowed.extend(["clippy::let_and_return", "unused_mut", "unused_variables"]);
        }
        let is_shared = |it: &Argument| matches!(it, Argument::Service(..) | Argument::Pool(..));
        let pools = &self.emitter.app.plan.pools;
        let uses_services = self.own_sessions().iter().any(|it| pools.contains_key(&it.provider))
            || frames.calls().flat_map(|it| &it.arguments).any(is_shared);
        let services = format_ident!("{}services", if uses_services { "" } else { "_" });
        let name = &self.message;
        let inputs = match message {
            Some(message) if self.chain.is_batch() => vec![quote!(#name: &[#message])],
            Some(message) => vec![quote!(#name: &#message)],
            None => self.requested(),
        };
        self.allowed.extend((inputs.len() > 5).then_some("clippy::too_many_arguments"));
        quote! {
            async fn chain(#services: &Services, run: &glue::Run #(, #inputs)*) -> Option<#reply> {
                #slots
                let attempt = async { #answer #streams #(#phases)* #gap Ok(#result) };
                #end
            }
        }
    }

    /// What has to outlive the attempt, because a rollback or a later hook needs it.
    fn slots(&self) -> TokenStream {
        let mut slots = TokenStream::new();
        for session in self.own_sessions() {
            let (cfg, slot) = (
                tokens::cfg(&session.cfg, &self.chain.cfg),
                &self.sessions[&session.provider].slot,
            );
            slots.extend(quote!(#cfg let mut #slot = glue::Slot::empty();));
        }
        slots.extend(self.unloaded());
        if self.keeps_batches() {
            slots.extend(quote!(let mut batches = Vec::new();));
        }
        for (id, value) in self.frames.values.iter().enumerate().filter(|(_, value)| value.has_slot)
        {
            let (cfg, slot) = (tokens::cfg(&value.cfg, &self.chain.cfg), &self.values[&id].slot);
            let empty = if value.is_per_batch {
                quote!(std::collections::BTreeMap::new())
            } else {
                quote!(None)
            };
            slots.extend(quote!(#cfg let mut #slot = #empty;));
        }
        slots
    }

    fn keeps_batches(&self) -> bool {
        self.frames
            .of(Phase::Finally)
            .iter()
            .any(|frame| matches!(frame, Frame::Call(call) if call.is_per_batch))
    }

    fn phase(&mut self, phase: Phase) -> TokenStream {
        let (mut statements, mut heading) = (TokenStream::new(), "");
        for frame in self.frames.of(phase) {
            let own_heading = match frame {
                Frame::Begin(provider) | Frame::Guard(provider) if self.is_lazy(*provider) => {
                    continue;
                }
                Frame::SaveOutbox(_) if self.shares_commit() => continue,
                Frame::Commit(_) if self.shares_commit() => "outbox, commit",
                Frame::Begin(_) => "begin",
                Frame::Split(_) => "batch",
                Frame::LoadStream(_) | Frame::ClaimTimeout(_) | Frame::LoadSaga(_) => "load",
                _ => phase.name(),
            };
            if std::mem::replace(&mut heading, own_heading) != own_heading {
                statements.extend(comment(heading));
            }
            let (cfg, own) = match frame {
                Frame::Call(call) => {
                    (tokens::cfg(&call.cfg, &self.chain.cfg), self.call(call, phase))
                }
                Frame::Split(batcher) => (TokenStream::new(), vec![self.split(batcher)]),
                Frame::LoadStream(stream) => self.load_stream(*stream),
                Frame::ClaimTimeout(saga) => self.claim_timeout(*saga),
                Frame::LoadSaga(saga) => self.load_saga(*saga),
                Frame::ExpectSaga(saga) => self.expect_saga(*saga),
                Frame::AppendEvents => self.append_events(),
                Frame::SaveSaga(saga) => self.save_saga(*saga),
                Frame::Begin(provider) => (self.cfg_of(*provider), self.begin(*provider)),
                Frame::Guard(provider) => (self.cfg_of(*provider), self.guard(*provider)),
                Frame::SaveOutbox(provider) => {
                    (TokenStream::new(), vec![self.save_outbox(*provider)])
                }
                Frame::Commit(provider) => (self.cfg_of(*provider), vec![self.commit(*provider)]),
                Frame::Flush => (TokenStream::new(), vec![quote!(run.flush();)]),
            };
            statements.extend(own.iter().map(|statement| quote!(#cfg #statement)));
        }
        statements.extend(self.finish_answer(phase));
        statements
    }

    fn split(&self, batcher: &Spelled) -> TokenStream {
        let (batcher, runtime, members) =
            (self.imports.ty(batcher), &self.emitter.runtime, &self.message);
        let split = quote!(<#batcher as #runtime::Batcher>::batch(#members.to_vec()));
        if self.keeps_batches() {
            quote!(batches.append(&mut #split);)
        } else {
            quote!(let batches = #split;)
        }
    }
}
