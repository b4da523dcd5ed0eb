//! Prints what registers the queues, chains and routes with the runtime, for each profile.

use std::collections::BTreeSet;
use std::time::Duration;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::{Emitter, tokens};
use crate::cfg::Cfg;
use crate::discover::endpoints::spellings;
use crate::discover::model::{ChainId, Message, Order, Placement, Profile, Queue, Route};
use crate::ident::{ident, snake, upper_camel};

pub(super) fn variant(profile: &Profile) -> Ident {
    ident(&upper_camel(&profile.name))
}

impl Emitter<'_> {
    pub(super) fn differs_by_profile(&self, chain: ChainId) -> bool {
        let settings = |it: &'_ Profile| {
            let Placement { queue, key, batch, .. } = it.placements.get(chain)?.clone();
            Some((queue, key.map(|key| key.field), batch))
        };
        self.app.model.profiles.windows(2).any(|pair| settings(&pair[0]) != settings(&pair[1]))
    }

    /// The function `wire` of a chain's module.
    pub(super) fn wire_chain(
        &self,
        id: ChainId,
        message: &Message,
        ty: &TokenStream,
    ) -> TokenStream {
        let chain = &self.app.model.chains[id];
        let statements = self.by_profile(|profile| {
            let Placement { queue, key, batch: settings, .. } = &profile.placements[id];
            let intake = intake(message, ty, queue);
            let (stored, cloned) = (
                chain.is_stored.then(|| quote!(.stored())),
                chain.is_cloned.then(|| quote!(.cloned())),
            );
            let key = key.as_ref().map(|key| {
                let (name, field) = (&key.field, tokens::field(&key.field));
                quote!(.partition_by(#name, self::glue::key!(#ty, #field)))
            });
            let register = match settings.map(batch) {
                Some(batch) => quote!(let batch = #batch; app.batch(intake, batch, chain);),
                None => quote!(app.chain(intake, chain);),
            };
            quote!(let intake = #intake #stored #cloned #key; #register)
        });
        let profile = self.differs_by_profile(id).then(|| quote!(, profile: Profile));
        let allow = self.allow(&BTreeSet::new());
        quote!(#allow pub(super) fn wire(app: &mut glue::Wiring<'_, Services> #profile) { #statements })
    }

    /// The method `wire` of `Services`.
    pub(super) fn wire_app(&self) -> TokenStream {
        let model = self.app.model;
        let store = self.app.config.store.map(|_| quote!(app.store(&self.store);));
        let is_shared = |name: &String, queue: &Queue| {
            model.profiles.iter().all(|it| it.queues.get(name) == Some(queue))
        };
        let queues = |profile: &Profile, shared: bool| -> TokenStream {
            let own =
                profile.queues.iter().filter(|(name, queue)| is_shared(name, queue) == shared);
            own.map(|(name, settings)| queue(name, settings)).collect()
        };
        let shared = model.profiles.first().map(|profile| queues(profile, true));
        let own = self.by_profile(|profile| {
            let (nodes, queues) =
                (profile.multi_node.then(|| quote!(app.multi_node();)), queues(profile, false));
            quote!(#nodes #queues)
        });

        let chains = model.queued().map(|(id, chain, _)| {
            let (cfg, module) = (tokens::cfg(&chain.cfg, &Cfg::ALWAYS), ident(&self.modules[id]));
            let profile = self.differs_by_profile(id).then(|| quote!(, profile));
            quote!(#cfg #module::wire(app #profile);)
        });
        let names: BTreeSet<_> =
            model.events.iter().flat_map(|it| &it.names).map(|it| &it.text).collect();
        let events = (!names.is_empty()).then(|| quote!(app.events_named(&[#(#names),*]);));
        let folds = self.folds().map(|(entity, module)| {
            let (cfg, module) = (tokens::cfg(&entity.cfg, &Cfg::ALWAYS), ident(module));
            quote!(#cfg #module::wire(app);)
        });
        let sagas = model.sagas.iter().zip(&self.app.plan.sagas).filter_map(|(saga, used)| {
            let ((ty, cfg), name) = (used.as_ref()?, &saga.name.text);
            let (cfg, ty) = (tokens::cfg(cfg, &Cfg::ALWAYS), tokens::ty(ty));
            Some(quote!(#cfg app.saga::<#ty>(#name);))
        });
        let routes = model.routes.iter().map(|route| self.wire_route(route));
        quote! {
            #[allow(unused_variables)]
            fn wire(&self, app: &mut glue::Wiring<'_, Self>, profile: Profile) {
                #store #shared #own #(#chains)* #(#routes)* #(#sagas)* #events #(#folds)*
            }
        }
    }

    fn wire_route(&self, route: &Route) -> TokenStream {
        let (model, plan) = (self.app.model, self.app.plan);
        let (name, field) = (format!("route:{}", route.name), ident(&snake(&route.name.text)));
        let mut statements = queue(&name, &route.queue);
        if let Some(hub) = &route.hub {
            let paths = spellings(&hub.path.text);
            let batch = hub.coalesce.map(batch);
            let coalesce = batch.map_or(quote!(None), |batch| quote!(Some(#batch)));
            statements.extend(quote! {
                let coalesce = #coalesce;
                #[allow(unused_mut)]
                let mut hub = app.hub(&[#(#paths),*], #name, &self.#field, coalesce);
            });
            for &id in &hub.incoming {
                let (message, ty) = (&model.messages[id], tokens::ty(&plan.messages[id]));
                let names = std::iter::once(&message.stored_name)
                    .chain(&message.aliases)
                    .map(|it| &it.text);
                let cfg = tokens::cfg(&message.handled, &Cfg::ALWAYS);
                statements.extend(quote!(#cfg hub.incoming::<#ty>(&[#(#names),*]);));
            }
        }
        for &id in &route.messages {
            let intake = intake(&model.messages[id], &tokens::ty(&plan.messages[id]), &name);
            let cfg = tokens::cfg(&model.messages[id].taken, &Cfg::ALWAYS);
            statements.extend(match route.hub {
                Some(_) => quote!(#cfg hub.outgoing(#intake);),
                None => quote!(#cfg app.route(#intake, &self.#field);),
            });
        }
        statements
    }

    /// The statements of each profile, in a `match` only if they differ.
    fn by_profile(&self, statements: impl Fn(&Profile) -> TokenStream) -> TokenStream {
        let mut arms: Vec<(String, TokenStream, Vec<Ident>)> = Vec::new();
        for profile in &self.app.model.profiles {
            let statements = statements(profile);
            let text = statements.to_string();
            match arms.iter_mut().find(|(known, ..)| *known == text) {
                Some((.., variants)) => variants.push(variant(profile)),
                None => arms.push((text, statements, vec![variant(profile)])),
            }
        }
        if let [(_, only, _)] = &arms[..] {
            return only.clone();
        }
        let arms = arms
            .iter()
            .map(|(_, statements, variants)| quote!(#(Profile::#variants)|* => { #statements }));
        quote!(match profile { #(#arms)* })
    }
}

fn intake(message: &Message, ty: &TokenStream, queue: &str) -> TokenStream {
    let (name, aliases) = (&message.stored_name.text, message.aliases.iter().map(|it| &it.text));
    let aliases = (!message.aliases.is_empty()).then(|| quote!(.aliases(&[#(#aliases),*])));
    quote!(glue::Intake::<#ty>::new(#name, #queue) #aliases)
}

fn batch((size, wait): (usize, Duration)) -> TokenStream {
    let (size, wait) = (tokens::count(size), tokens::millis(wait));
    quote!(glue::Batch { size: #size, wait_ms: #wait })
}

fn queue(name: &str, queue: &Queue) -> TokenStream {
    let (durable, sequential) = (queue.durable, queue.order == Order::Sequential);
    let [concurrency, capacity] = [queue.concurrency, queue.capacity].map(tokens::count);
    let (retry, timeout) =
        (queue.retry.iter().copied().map(tokens::millis), tokens::millis(queue.timeout));
    quote! {
        app.queue(glue::Queue {
            name: #name,
            durable: #durable,
            sequential: #sequential,
            concurrency: #concurrency,
            capacity: #capacity,
            retry_ms: &[#(#retry),*],
            timeout_ms: #timeout,
        });
    }
}
