//! How the glue registers a hub, and puts it on the router.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Batch, Intake, Wiring};
use crate::Sender;
use crate::activity::MEMBERSHIP;
pub use crate::signalr::routes::mount;
use crate::signalr::{Change, Coalescing, Hub, Membership, Memberships, Push, Served};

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
        coalesce: Option<Batch>,
    ) -> HubWiring<'_, 'a, S> {
        let coalescing = coalesce
            .map(|it| Coalescing { size: it.size, interval: Duration::from_millis(it.wait_ms) });
        let hub = Served::new(paths, settings.clone(), coalescing);
        self.registry.queues.iter_mut().for_each(|it| it.is_hub |= it.name == queue);
        let memberships: Arc<dyn Sender> = Arc::new(Memberships(hub.outlet.clone()));
        self.route(Intake::<Change>::new(MEMBERSHIP, queue), &memberships);
        self.registry.add_wrapper::<Membership, Change>(Membership::direct);
        let sender = hub.outlet.clone();
        self.registry.hubs.push(hub);
        HubWiring { app: self, sender }
    }
}

impl<S: Send + Sync + 'static> HubWiring<'_, '_, S> {
    /// The hub pushes `M`.
    pub fn outgoing<M: Any + Send + Sync + Serialize>(&mut self, intake: Intake<M>) {
        self.app.route(intake, &self.sender);
        self.app.registry.add_wrapper::<Push<M>, M>(Push::<M>::direct);
    }

    /// Clients can send `M`, under any of `names`.
    pub fn incoming<M: Any + Send + Sync + DeserializeOwned>(&mut self, names: &[&'static str]) {
        if let Some(hub) = self.app.registry.hubs.last_mut() {
            names.iter().for_each(|name| hub.accept::<M>(name));
        }
    }
}
