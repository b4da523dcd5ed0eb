//! How the glue registers a hub, and puts it on the router.

use std::any::Any;
use std::sync::Arc;

use axum::Router;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{App, Wiring};
use crate::message::{BatchSettings, Sender, Subscription};
use crate::queue::MEMBERSHIP;
use crate::transport::signalr::{self, Change, Hub, Membership, Memberships, Push, RunningHub};

/// Adds the routes of all the app's hubs.
pub fn mount_hubs<S>(router: Router, app: &App<S>) -> Router {
    signalr::mount(router, &app.entry, &app.runtime.hubs.all)
}

/// Collects the messages of one hub.
pub struct HubWiring<'w, 'a, S> {
    app: &'w mut Wiring<'a, S>,
    sender: Arc<dyn Sender>,
}

impl<'a, S: Send + Sync + 'static> Wiring<'a, S> {
    /// Adds a hub that is served at each of `paths`, and fed from `queue`.
    pub fn hub(
        &mut self,
        paths: &'static [&'static str],
        queue: &'static str,
        settings: &Hub,
        coalesce: Option<BatchSettings>,
    ) -> HubWiring<'_, 'a, S> {
        let hub = RunningHub::new(paths, settings.clone(), coalesce);
        let memberships: Arc<dyn Sender> = Arc::new(Memberships(hub.broadcaster.clone()));
        self.route(Subscription::<Change>::new(MEMBERSHIP, queue).with_recipients(), &memberships);
        self.parts.registry.add_wrapper::<Membership, Change>(Membership::unwrap);
        let sender = hub.broadcaster.clone();
        self.parts.hubs.push(hub);
        HubWiring { app: self, sender }
    }
}

impl<S: Send + Sync + 'static> HubWiring<'_, '_, S> {
    /// The hub pushes `M`.
    pub fn outgoing<M: Any + Send + Sync + Serialize>(&mut self, messages: Subscription<M>) {
        self.app.route(messages.with_recipients(), &self.sender);
        self.app.parts.registry.add_wrapper::<Push<M>, M>(Push::<M>::unwrap);
    }

    /// Clients can send `M`, under any of `names`.
    pub fn incoming<M: Any + Send + Sync + DeserializeOwned>(&mut self, names: &[&'static str]) {
        if let Some(hub) = self.app.parts.hubs.last_mut() {
            names.iter().for_each(|name| hub.accept::<M>(name));
        }
    }
}
