//! Prints the frames that load and save a chain's streams and sagas.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::chain::Body;
use super::tokens;
use crate::cfg::Cfg;
use crate::chain::frames::{Call, LoadedSagaId, StreamId};
use crate::chain::state::{Source, When};

/// A `cfg` attribute, and the statements that each carry it.
type Printed = (TokenStream, Vec<TokenStream>);

impl Body<'_> {
    /// The streams and sagas, which outlive the attempt.
    pub(super) fn unloaded(&self) -> TokenStream {
        let streams = self.frames.streams.iter().zip(&self.streams).map(|(stream, name)| {
            let cfg = self.under(&stream.cfg);
            let ty = self.imports.ty(&stream.spelled);
            quote!(#cfg let mut #name = glue::Stream::<#ty>::unloaded();)
        });
        let sagas = self.frames.sagas.iter().zip(&self.sagas).map(|(saga, name)| {
            let cfg = self.under(&saga.cfg);
            let ty = self.imports.ty(&saga.spelled);
            let takes = match (saga.has_start, saga.has_handle) {
                (true, true) => quote!(StartOrHandle),
                (true, false) => quote!(Start),
                (false, _) => quote!(Handle),
            };
            let stored = &self.emitter.app.model.sagas[saga.saga].name.text;
            quote!(#cfg let mut #name = glue::Saga::<#ty>::unloaded(#stored, glue::Takes::#takes);)
        });
        streams.chain(sagas).chain(self.reservations()).collect()
    }

    /// A chain takes turns with others on its sagas, and on its streams unless it only reads them.
    fn reservations(&self) -> impl Iterator<Item = TokenStream> {
        let appends = self.frames.calls().any(Call::appends);
        let streams = self.frames.streams.iter().map(|stream| (&stream.cfg, &stream.id));
        let sagas = self.frames.sagas.iter().map(|saga| (&saga.cfg, &saga.id));
        let all = streams.zip(&self.streams).filter(move |_| appends).chain(sagas.zip(&self.sagas));
        all.map(|((cfg, id), name)| {
            let cfg = self.under(cfg);
            let id = self.source(id);
            quote!(#cfg #name.reserve(run, &#id);)
        })
    }

    pub(super) fn new_streams(&self) -> Option<TokenStream> {
        let runtime = &self.emitter.runtime;
        self.frames
            .calls()
            .any(Call::appends)
            .then(|| quote!(let mut streams = #runtime::Streams::new();))
    }

    pub(super) fn load_stream(&self, index: StreamId) -> Printed {
        let stream = &self.frames.streams[index];
        let name = &self.streams[index];
        let session = self.state_provider();
        let (id, version) =
            (self.source(&stream.id), stream.expected_version.as_ref().map(|it| self.source(it)));
        let load = quote!(#name.load(run, #session, &#id).await?;);
        (
            self.under(&stream.cfg),
            std::iter::once(load).chain(version.map(|it| quote!(#name.expect(&#it)?;))).collect(),
        )
    }

    pub(super) fn claim_timeout(&self, index: LoadedSagaId) -> Printed {
        let saga = &self.frames.sagas[index];
        let name = &self.sagas[index];
        let id = self.source(&saga.id);
        (self.under(&saga.cfg), vec![quote!(#name.claim_timeout(run, &#id);)])
    }

    pub(super) fn load_saga(&self, index: LoadedSagaId) -> Printed {
        let saga = &self.frames.sagas[index];
        let name = &self.sagas[index];
        let session = self.state_provider();
        let id = self.source(&saga.id);
        let drop = (saga.is_alone && saga.can_drop())
            .then(|| quote!(if #name.is_stale_timeout() { return run.stop(); }));
        (
            self.under(&saga.cfg),
            std::iter::once(quote!(#name.load(run, #session, &#id).await?;)).chain(drop).collect(),
        )
    }

    pub(super) fn expect_saga(&self, index: LoadedSagaId) -> Printed {
        let saga = &self.frames.sagas[index];
        let name = &self.sagas[index];
        let expect = if saga.has_start { quote!(expect_missing) } else { quote!(expect_found) };
        (self.under(&saga.cfg), vec![quote!(#name.#expect()?;)])
    }

    pub(super) fn append_events(&self) -> Printed {
        let session = self.state_provider();
        (TokenStream::new(), vec![quote!(run.append_events(#session, streams).await?;)])
    }

    pub(super) fn save_saga(&self, index: LoadedSagaId) -> Printed {
        let name = &self.sagas[index];
        let session = self.state_provider();
        (self.under(&self.frames.sagas[index].cfg), vec![quote!(#name.save(#session).await?;)])
    }

    /// The `finally` hooks, which do not run for a timeout that ended the whole chain.
    pub(super) fn unless_dropped(&self, hooks: TokenStream) -> TokenStream {
        match (&self.frames.sagas.raw[..], &self.sagas.raw[..]) {
            ([saga], [name]) if saga.is_alone && saga.can_drop() && !hooks.is_empty() => {
                quote!(if #name.is_stale_timeout() { return Err(glue::Abort::ENDED); } #hooks)
            }
            _ => hooks,
        }
    }

    /// The test for the path that a saga's step is on.
    pub(super) fn is_on_path(&self, (saga, when): (LoadedSagaId, When)) -> TokenStream {
        let name = &self.sagas[saga];
        match when {
            When::Found => quote!(#name.was_found()),
            When::Missing => quote!(#name.was_missing()),
            When::Live | When::Sometimes => quote!(!#name.is_stale_timeout()),
        }
    }

    fn source(&self, source: &Source) -> TokenStream {
        let (holder, field) = match source {
            Source::Field(field) => (self.message.clone(), Some(field)),
            Source::Parameter(name) => (self.parameters[name.as_str()].clone(), None),
            Source::Extractor(id, field) => {
                let (name, field) =
                    (&self.values[id].name, field.iter().map(|it| tokens::field(it)));
                return quote!(#name.0 #(.#field)*);
            }
        };
        let field = field.into_iter().map(|it| tokens::field(it));
        quote!(#holder #(.#field)*)
    }

    fn state_provider(&self) -> &Ident {
        &self.sessions[&self.emitter.app.config.state_provider()].name
    }

    pub(super) fn under(&self, cfg: &Cfg) -> TokenStream {
        tokens::cfg(cfg, &self.chain.cfg)
    }
}
