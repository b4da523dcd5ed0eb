//! Prints the frames that begin, guard and end a chain's sessions.

use proc_macro2::TokenStream;
use quote::quote;

use super::chain::{Body, Held};
use super::print::comment;
use super::provider::{self, Fitted};
use super::tokens;
use crate::chain::frames::Session;
use crate::discover::model::ProviderId;
use crate::ident::ident;

impl<'e> Body<'e> {
    pub(super) fn begin(&self, provider: ProviderId) -> Vec<TokenStream> {
        let app = self.emitter.app;
        let Held { name, slot } = &self.sessions[&provider];
        let pool = app.plan.pools.get(&provider).map(|pool| ident(&pool.name));
        let begun = provider::tried(&app.config.providers[provider].begin, &quote!(services.#pool));
        let wait =
            (app.config.store == Some(provider)).then(|| quote!(run.wait_for_store().await?;));
        wait.into_iter()
            .chain([quote!(let #name = #begun;), quote!(let #name = #slot.set(#name);)])
            .collect()
    }

    pub(super) fn guard(&self, provider: ProviderId) -> Vec<TokenStream> {
        let session = &self.sessions[&provider].name;
        let guard = self.emitter.app.config.providers[provider].guard.iter();
        guard
            .map(|template| template.fill(&quote!(#session)))
            .map(|it| quote!(run.guard(#it)?;))
            .collect()
    }

    pub(super) fn save_outbox(&self, store: ProviderId) -> TokenStream {
        let session = &self.sessions[&store].name;
        let save = quote!(run.save_outbox(#session).await?;);
        if !self.is_lazy(store) {
            return save;
        }
        let (begin, guard) = (self.begin(store), self.guard(store));
        quote!(if run.needs_outbox() { #(#begin)* #(#guard)* #save })
    }

    pub(super) fn commit(&mut self, id: ProviderId) -> TokenStream {
        if self.shares_commit() {
            return quote!(run.commit_outbox().await?;);
        }
        let (Held { name, slot }, provider) =
            (&self.sessions[&id], &self.emitter.app.config.providers[id]);
        let refused =
            provider.refused.as_ref().map_or(quote!(|_| false), |it| it.fill(&TokenStream::new()));
        let Fitted { tokens, may_waste_mut } = provider::commit(&provider.commit, slot, name);
        self.allowed.extend(may_waste_mut.then_some("unused_mut"));
        let commit = quote!(run.commit(#tokens, #refused).await?;);
        if self.is_lazy(id) { quote!(if #slot.is_open() { #commit }) } else { commit }
    }

    pub(super) fn rollback(&mut self) -> TokenStream {
        let mut statements =
            if self.own_sessions().is_empty() { TokenStream::new() } else { comment("rollback") };
        for session in self.own_sessions() {
            let (Held { name, slot }, cfg) =
                (&self.sessions[&session.provider], self.cfg_of(session.provider));
            let template = &self.emitter.app.config.providers[session.provider].rollback;
            let Fitted { tokens, may_waste_mut } = provider::rollback(template, slot, name);
            self.allowed.extend(may_waste_mut.then_some("unused_mut"));
            statements.extend(quote!(#cfg #tokens));
        }
        statements
    }

    /// Whether no step takes a session. The runtime then commits the outbox, with those of others.
    pub(super) fn shares_commit(&self) -> bool {
        matches!(&self.frames.sessions[..], [only] if only.is_lazy)
    }

    /// The sessions that the glue itself begins and ends.
    pub(super) fn own_sessions(&self) -> &'e [Session] {
        if self.shares_commit() { &[] } else { &self.frames.sessions }
    }

    pub(super) fn is_lazy(&self, provider: ProviderId) -> bool {
        self.frames.session(provider).is_some_and(|session| session.is_lazy)
    }

    pub(super) fn cfg_of(&self, provider: ProviderId) -> TokenStream {
        self.frames
            .session(provider)
            .map(|it| tokens::cfg(&it.cfg, &self.chain.cfg))
            .unwrap_or_default()
    }
}
