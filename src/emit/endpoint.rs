//! Prints what stands around an endpoint's chain: its extractors, its response, and the router.

use proc_macro2::TokenStream;
use quote::quote;

use super::chain::Body;
use super::layout::comment;
use super::{Emitter, tokens};
use crate::cfg::Cfg;
use crate::chain::frames::{Call, Sink};
use crate::discover::endpoints::spellings;
use crate::discover::model::Phase;
use crate::ident::ident;

impl Body<'_> {
    /// The parameters of the chain's function that come from the request.
    pub(super) fn requested(&self) -> Vec<TokenStream> {
        let parameters = self.parameters.values().map(|name| quote!(#name: String));
        let extractors = self.frames.extractors.iter().map(|extractor| {
            let (value, name) =
                (&self.frames.values[extractor.value], &self.values[&extractor.value].name);
            let (cfg, change) = (self.under(&value.cfg), value.is_mutated.then(|| quote!(mut)));
            let ty = self.imports.ty(&extractor.spelled);
            quote!(#cfg #change #name: #ty)
        });
        parameters.chain(extractors).collect()
    }

    /// The statement that starts the response, if the chain is an endpoint's.
    pub(super) fn answer(&self) -> Option<TokenStream> {
        self.chain.endpoint()?;
        let mut sinks = self.frames.calls().flat_map(Call::sinks);
        let has_body = sinks.any(|it| matches!(it, Sink::Body(_)));
        let change = self.frames.responds_in.map(|_| quote!(mut));
        let new = if has_body { quote!(with_body) } else { quote!(without_body) };
        Some(quote!(let #change response = glue::http::Answer::#new();))
    }

    /// The statement that completes the response, if `phase` is the last that can add to it.
    pub(super) fn finish_answer(&self, phase: Phase) -> Option<TokenStream> {
        self.chain.endpoint()?;
        let last = self.frames.responds_in.map_or(Phase::Handle, |last| last.max(Phase::Handle));
        let heading = comment("respond: a 4xx or a 5xx rolls back");
        (phase == last).then(|| quote!(#heading let response = response.finish()?;))
    }

    pub(super) fn endpoint(&self) -> TokenStream {
        let mut statements = Vec::new();
        let mut arguments = Vec::new();
        for (parameter, name) in &self.parameters {
            statements.push(quote!(let #name = request.parameter(#parameter).await?;));
            arguments.push(quote!(#name));
        }
        for extractor in &self.frames.extractors {
            let cfg = self.under(&self.frames.values[extractor.value].cfg);
            let name = &self.values[&extractor.value].name;
            let ty = self.imports.ty(&extractor.spelled);
            let extract =
                if extractor.may_read_body { quote!(extract_last) } else { quote!(extract) };
            statements.push(quote!(#cfg let #name: #ty = request.#extract().await?;));
            arguments.push(quote!(#cfg #name));
        }
        let (name, change) = (&self.chain.name, (!statements.is_empty()).then(|| quote!(mut)));
        quote! {
            pub(super) async fn endpoint(#change request: glue::http::Request<Services>) -> glue::http::EndpointResult {
                #(#statements)*
                request.run(#name, move |run| Box::pin(chain(run #(, #arguments)*))).await
            }
        }
    }
}

impl Emitter<'_> {
    /// The function `router`, if there is an endpoint or a hub.
    pub(super) fn router(&self) -> Option<TokenStream> {
        let chains = self.app.model.chains.iter().zip(&self.modules.chains);
        let endpoints: Vec<_> =
            chains.filter_map(|(chain, module)| Some((chain, chain.endpoint()?, module))).collect();
        let has_hub = self.app.model.hubs().next().is_some();
        let hubs = has_hub.then(|| quote!(let router = glue::mount_hubs(router, app);));
        let cfgs = endpoints.iter().map(|(chain, ..)| chain.cfg.clone());
        let any = if has_hub { Cfg::ALWAYS } else { Cfg::either(cfgs) };
        let routes = endpoints.iter().flat_map(|(chain, endpoint, module)| {
            let cfg = tokens::cfg(&chain.cfg, &any);
            let method = ident(endpoint.method);
            let module = ident(module);
            let serve = quote!(glue::http::#method(glue::entry(app), #module::endpoint));
            let routes = spellings(&endpoint.route).into_iter();
            routes.map(move |route| quote!(#cfg let router = router.route(#route, #serve);))
        });
        let cfg = tokens::cfg(&any, &Cfg::ALWAYS);
        (has_hub || !endpoints.is_empty()).then(|| {
            quote! {
                #cfg
                pub fn router(app: &App) -> glue::http::Router {
                    let router = glue::http::Router::new();
                    #(#routes)*
                    #hubs
                    router
                }
            }
        })
    }
}
