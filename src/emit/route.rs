//! Prints the file of one route or hub.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::quote;

use super::allow::{Allow, UNUSED_MUT, UNUSED_VARIABLES};
use super::imports::Imports;
use super::print::Printer;
use super::wire::{batch, subscription};
use super::{Emitter, File, tokens};
use crate::Error;
use crate::cfg::Cfg;
use crate::discover::endpoints::spellings;
use crate::discover::model::Route;
use crate::ident::{ident, snake};

impl Emitter<'_> {
    pub(super) fn route_files(&self) -> impl Iterator<Item = Result<File, Error>> {
        let routes = self.app.model.routes.iter().zip(&self.modules.routes);
        routes.map(|(route, module)| self.route_file(route).finish(module))
    }

    fn route_file(&self, route: &Route) -> Printer {
        let model = self.app.model;
        let outgoing = route.messages.iter().map(|&id| (id, &model.messages[id].taken));
        let incoming = route
            .hub
            .iter()
            .flat_map(|hub| &hub.incoming)
            .map(|&id| (id, &model.messages[id].handled));
        let (always, sometimes): (Vec<_>, Vec<_>) =
            outgoing.chain(incoming).partition(|(_, cfg)| cfg.is_always());
        let types = always.iter().map(|&(id, _)| &self.app.plan.messages[id]).collect();
        let imports = Imports::among(self.app, types, &[]);

        let may_be_empty = always.is_empty() || !sometimes.is_empty();
        let allowed: &[Allow] = if may_be_empty { &[UNUSED_MUT, UNUSED_VARIABLES] } else { &[] };
        let mut file = Printer::new(&allowed.iter().copied().collect::<BTreeSet<_>>());
        let (import, parameter) = differs_by_profile(route)
            .then(|| (quote!(Profile,), quote!(, profile: Profile)))
            .unzip();
        file.lines(imports.lines().into_iter().chain([quote!(
            use super::{DEFAULTS, #import Services, glue};
        )]));
        let statements = self.wire_route(route, &imports);
        file.item(
            &format!("Registers the route `{}`.", route.name),
            quote!(pub(super) fn wire(app: &mut glue::Wiring<'_, Services>, services: &Services #parameter) { #statements }),
        );
        file
    }

    fn wire_route(&self, route: &Route, imports: &Imports) -> TokenStream {
        let queue = format!("route:{}", route.name);
        let field = ident(&snake(&route.name.text));
        let mut statements = self.by_profile(
            |profile| route.queue_in_profile.get(&profile.name).unwrap_or(&route.queue),
            |own| self.queue(&queue, own),
        );
        statements.extend(quote!(let queue = #queue;));
        if let Some(hub) = &route.hub {
            let paths = spellings(&hub.path.text);
            let coalesce =
                hub.coalesce.map(batch).map_or(quote!(None), |batch| quote!(Some(#batch)));
            statements.extend(quote! {
                let coalesce = #coalesce;
                let mut hub = app.hub(&[#(#paths),*], queue, &services.#field, coalesce);
            });
            for &id in &hub.incoming {
                let message = &self.app.model.messages[id];
                let ty = imports.ty(&self.app.plan.messages[id]);
                let names = message.stored_names().map(|name| &name.text);
                let cfg = tokens::cfg(&message.handled, &Cfg::ALWAYS);
                statements.extend(quote!(#cfg hub.incoming::<#ty>(&[#(#names),*]);));
            }
        }
        for &id in &route.messages {
            let message = &self.app.model.messages[id];
            let ty = imports.ty(&self.app.plan.messages[id]);
            let messages = subscription(message, &quote!(::<#ty>), quote!(queue));
            let cfg = tokens::cfg(&message.taken, &Cfg::ALWAYS);
            statements.extend(match route.hub {
                Some(_) => quote!(#cfg hub.outgoing(#messages);),
                None => quote!(#cfg let messages = #messages; #cfg app.route(messages, &services.#field);),
            });
        }
        statements
    }
}

pub(super) fn differs_by_profile(route: &Route) -> bool {
    route.queue_in_profile.values().any(|queue| *queue != route.queue)
}
