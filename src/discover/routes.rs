//! Gives the routes and the hubs their messages, and checks that those can travel as JSON.

use std::collections::BTreeSet;

use super::model::{Hub, MessageId, Order, Queue, Route};
use super::{Discovery, missing_bounds};
use crate::cfg::Cfg;
use crate::config;
use crate::diagnostic::errors::{DUPLICATE_NAME, INVALID_CONFIG};
use crate::ident::snake;
use crate::index::Bound;
use crate::index::ty::Ty;

impl Discovery<'_, '_> {
    pub(super) fn add_routes(&mut self) {
        let config = self.config;
        let providers = config.providers.iter().map(|provider| snake(&provider.name.text));
        let mut fields: BTreeSet<_> = providers.chain(["store".to_owned()]).collect();
        for route in &config.routes {
            let field = snake(&route.name.text);
            if !fields.insert(field.clone()) {
                let error = DUPLICATE_NAME
                    .at(&route.name.span, format!("`Services` cannot have a second `{field}`"));
                self.errors.push(error.help("give this route another name"));
            }
            let mut messages = Vec::new();
            for name in &route.messages {
                match self.find_type(name) {
                    Ok(ty) => {
                        let cfg = Cfg::all(
                            ty.walk().filter_map(Ty::path).map(|it| self.resolver.existence_of(it)),
                        );
                        messages.push(self.add_message(&ty, &name.span, &cfg));
                    }
                    Err(error) => self.errors.push(error),
                }
            }
            messages.sort_unstable();
            messages.dedup();
            let queue = Queue { order: Order::Sequential, ..self.queue_with(&route.delivery) };
            let hub = route.hub.as_ref().map(|hub| self.hub(hub));
            self.model.routes.push(Route { name: route.name.clone(), messages, queue, hub });
        }
    }

    fn hub(&mut self, hub: &config::Hub) -> Hub {
        let incoming: BTreeSet<_> =
            self.find_messages(&hub.incoming).into_iter().map(|(id, _)| id).collect();
        Hub {
            path: hub.path.clone(),
            incoming: incoming.into_iter().collect(),
            coalesce: hub.coalesce,
        }
    }

    /// Returns the messages that go by their names outside the app.
    pub(super) fn check_routes(&mut self) -> BTreeSet<MessageId> {
        let (mut named, pushed) = (BTreeSet::new(), self.model.pushed());
        for (route, hub) in self.model.hubs() {
            for message in hub
                .incoming
                .iter()
                .filter(|it| pushed.contains(it))
                .map(|&it| &self.model.messages[it])
            {
                let error = INVALID_CONFIG.at(
                    &route.name.span,
                    format!("`{:#}` is both incoming and pushed", message.ty),
                );
                let error = error.label("whatever one client sent would go to everyone");
                self.errors.push(
                    error.help("let its handler return another type, and list that in `messages`"),
                );
            }
        }
        for route in &self.model.routes {
            let outgoing = route.messages.iter().map(|id| (id, Bound::Serialize, "sends"));
            let incoming = route.hub.iter().flat_map(|hub| &hub.incoming);
            for (&id, bound, verb) in
                outgoing.chain(incoming.map(|id| (id, Bound::Deserialize, "takes")))
            {
                let (message, why) = (
                    &self.model.messages[id],
                    format!("the route `{}` {verb} it as JSON", route.name),
                );
                self.errors.extend(missing_bounds(
                    self.resolver,
                    &message.ty,
                    &[bound],
                    &message.span,
                    &why,
                ));
                named.insert(id);
            }
        }
        named
    }
}
