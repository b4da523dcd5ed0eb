//! Gives the routes and the hubs their messages, and checks that those can travel as JSON.

use std::collections::BTreeSet;

use super::model::{Hub, Model, Order, Queue, Route};
use super::{Lookup, Scan, missing_bounds};
use crate::cfg::Cfg;
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{DUPLICATE_NAME, INVALID_CONFIG};
use crate::ident::snake;
use crate::index::ty::Ty;
use crate::index::{Bound, Resolver};

pub(super) fn find(
    scan: Scan<'_, '_>,
    lookup: &mut Lookup<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Route> {
    let config = scan.config;
    let mut routes = Vec::new();
    let providers = config.providers.iter().map(|provider| snake(&provider.name.text));
    let mut fields: BTreeSet<_> = providers.chain(["store".to_owned()]).collect();
    for route in &config.routes {
        let field = snake(&route.name.text);
        if !fields.insert(field.clone()) {
            let error = DUPLICATE_NAME
                .at(&route.name.span, format!("`Services` cannot have a second `{field}`"));
            errors.push(error.help("give this route another name"));
        }
        let mut messages = Vec::new();
        for name in &route.messages {
            match lookup.find_type(name) {
                Ok(ty) => {
                    let cfg = Cfg::all(
                        ty.walk().filter_map(Ty::path).map(|it| scan.resolver.existence_of(it)),
                    );
                    messages.push(lookup.add(&ty, &name.span, &cfg));
                }
                Err(error) => errors.push(error),
            }
        }
        messages.sort_unstable();
        messages.dedup();
        let queue_of = |settings: &config::QueueSettings| Queue {
            order: Order::Sequential,
            settings: settings.clone(),
        };
        let in_profiles = config.profiles.iter().filter_map(|(profile, layer)| {
            let (_, settings) =
                layer.routes.iter().find(|(name, _)| name.text == route.name.text)?;
            Some((profile.text.clone(), queue_of(settings)))
        });
        let (queue, queue_in_profile) = (queue_of(&route.settings), in_profiles.collect());
        let hub = route.hub.as_ref().map(|own| hub(own, lookup, errors));
        routes.push(Route { name: route.name.clone(), messages, queue, queue_in_profile, hub });
    }
    routes
}

fn hub(hub: &config::Hub, lookup: &Lookup<'_, '_>, errors: &mut Vec<Diagnostic>) -> Hub {
    let incoming: BTreeSet<_> =
        lookup.find_messages(&hub.incoming, errors).into_iter().map(|(id, _)| id).collect();
    Hub { path: hub.path.clone(), incoming: incoming.into_iter().collect(), coalesce: hub.coalesce }
}

pub(super) fn check(resolver: &Resolver<'_>, model: &Model) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let pushed = model.pushed();
    for (route, hub) in model.hubs() {
        for message in
            hub.incoming.iter().filter(|it| pushed.contains(it)).map(|&it| &model.messages[it])
        {
            let error = INVALID_CONFIG
                .at(&route.name.span, format!("`{:#}` is both incoming and pushed", message.ty));
            let error = error.label("whatever one client sent would go to everyone");
            errors.push(
                error.help("let its handler return another type, and list that in `messages`"),
            );
        }
    }
    for route in &model.routes {
        let outgoing = route.messages.iter().map(|id| (id, Bound::Serialize, "sends"));
        let incoming = route.hub.iter().flat_map(|hub| &hub.incoming);
        for (&id, bound, verb) in
            outgoing.chain(incoming.map(|id| (id, Bound::Deserialize, "takes")))
        {
            let message = &model.messages[id];
            let why = format!("the route `{}` {verb} it as JSON", route.name);
            errors.extend(missing_bounds(resolver, &message.ty, &[bound], &message.span, &why));
        }
    }
    errors
}
