//! Collects an app's parts, and starts it.

use std::fmt;
use std::sync::Arc;

use super::wiring::Parts;
use super::{App, Glue, Handlers, Runtime, Wiring};
use crate::base::Error;
use crate::message::MessageMetadata;
use crate::store::deadline;
use crate::transport::Entry;

type Discovered = Box<dyn FnOnce(&mut Handlers<'_>) -> Result<(), Error> + Send>;

/// An app that has not started yet. `generated::app` makes one.
#[must_use = "an app does nothing until it is started"]
pub struct AppBuilder<S: Glue> {
    services: S,
    profile: S::Profile,
    discovered: Vec<Discovered>,
}

impl<S: Glue> AppBuilder<S> {
    /// Picks one of the profiles of `wolverine.toml`.
    pub fn profile(mut self, profile: S::Profile) -> Self {
        self.profile = profile;
        self
    }

    /// Lets a crate that is not scanned ask what is handled, and install fallbacks for the rest.
    ///
    /// Callbacks run in [`start`](Self::start), in the order in which they were added. An error
    /// from one of them fails the start.
    pub fn on_handlers_discovered(
        mut self,
        callback: impl FnOnce(&mut Handlers<'_>) -> Result<(), Error> + Send + 'static,
    ) -> Self {
        self.discovered.push(Box::new(callback));
        self
    }

    /// Creates or upgrades the runtime's tables, joins the store's other nodes, and starts
    /// the queues on the current tokio runtime.
    ///
    /// # Errors
    /// If the store fails, belongs to another app or has a newer format, if a rename would hide stored
    /// state, or if a version of the app that this one cannot run beside is running.
    pub async fn start(self) -> Result<App<S>, Error> {
        let services = Arc::new(self.services);
        let mut parts = Parts::default();
        services.wire(&mut Wiring { services: services.clone(), parts: &mut parts }, self.profile);
        for callback in self.discovered {
            callback(&mut Handlers(&mut parts))?;
        }
        let runtime =
            Arc::new(deadline::with(deadline::PATIENT, Box::pin(Runtime::start(parts))).await?);
        let entry =
            Entry { queues: runtime.queues.clone(), metadata: MessageMetadata::new(), services };
        Ok(App { runtime, entry })
    }
}

impl<S: Glue> fmt::Debug for AppBuilder<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AppBuilder").finish_non_exhaustive()
    }
}

/// The body of the generated `app`.
pub fn app<S: Glue>(services: S) -> AppBuilder<S> {
    AppBuilder { services, profile: S::Profile::default(), discovered: Vec::new() }
}
