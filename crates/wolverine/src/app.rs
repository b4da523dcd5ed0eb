//! The handle to a running app, and the builder that starts it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::{Engine, Registry};
use crate::error::Kind;
use crate::glue::{Accepts, Answers, Glue, Wiring};
use crate::state::id_text;
use crate::store::Session;
use crate::values::AnyMessage;
use crate::{
    Activity, DeadLetters, Error, Handlers, MessageMetadata, OutgoingMessages, ProjectionStatus,
    RecordedEvent, UnknownMessages,
};

type Discovered = Box<dyn FnOnce(&mut Handlers<'_>) -> Result<(), Error> + Send>;

/// An app that has not started yet. `generated::app` makes one.
#[must_use = "an app does nothing until it is started"]
pub struct AppBuilder<S: Glue> {
    services: S,
    profile: S::Profile,
    discovered: Vec<Discovered>,
}

impl<S: Glue> AppBuilder<S> {
    pub(crate) fn new(services: S) -> Self {
        Self { services, profile: S::Profile::default(), discovered: Vec::new() }
    }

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

    /// Creates the runtime's tables if they are missing, takes up what the last run left, and
    /// starts the queues on the current tokio runtime.
    ///
    /// # Errors
    /// If the store fails, or a newer version of wolverine made its tables.
    pub async fn start(self) -> Result<App<S>, Error> {
        let services = Arc::new(self.services);
        let mut registry = Registry::default();
        services.wire(&mut Wiring::new(&services, &mut registry), self.profile);
        for callback in self.discovered {
            callback(&mut Handlers::new(&mut registry))?;
        }
        let engine = Engine::start(registry).await?;
        Ok(App { engine, metadata: MessageMetadata::new(), services })
    }
}

impl<S: Glue> fmt::Debug for AppBuilder<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AppBuilder").finish_non_exhaustive()
    }
}

/// A handle to a running app, known to the glue as `generated::App`. Clones share the app.
///
/// The app runs until [`shutdown`](Self::shutdown), even if every handle is dropped.
pub struct App<S> {
    pub(crate) engine: Arc<Engine>,
    pub(crate) metadata: MessageMetadata,
    pub(crate) services: Arc<S>,
}

impl<S> App<S> {
    /// A handle that attaches `metadata` to every message sent through it.
    #[must_use]
    pub fn with(&self, metadata: MessageMetadata) -> Self {
        Self { metadata: self.metadata.clone().overlaid_with(metadata), ..self.clone() }
    }

    /// Runs the message's chain now, once, and returns its [`Reply`](crate::Reply), or else `()`.
    ///
    /// On a sequential or partitioned queue it waits for its turn behind queued work. If the
    /// message also has a batch handler or a route, it goes there when the chain commits.
    ///
    /// Once the chain has started, it runs to its end even if this future is dropped. A `shutdown`
    /// can refuse a call that still waits behind stored messages.
    ///
    /// # Errors
    /// If the chain stops or fails, if the app has been shut down, or if it is called from inside
    /// a chain. [`Error::may_have_committed`] says whether the call is safe to repeat.
    pub async fn invoke<M, R>(&self, message: M) -> Result<R, Error>
    where
        S: Answers<M, R>,
        M: Any + Send + Sync,
        R: Any + Send,
    {
        let reply = self.engine.invoke(AnyMessage::new(message), self.metadata.clone()).await?;
        Ok(*reply.downcast().map_err(|_| Kind::Miswired("a reply has another type"))?)
    }

    /// Queues a message or a [`Delayed`](crate::Delayed) one.
    ///
    /// On a durable queue the message is stored when this returns. A full queue in memory makes
    /// the caller wait for room.
    ///
    /// # Errors
    /// If the message cannot be stored, or the app has been shut down.
    pub async fn publish<M>(&self, message: M) -> Result<(), Error>
    where
        S: Accepts<M>,
        M: Any + Send + Sync,
    {
        self.publish_all(OutgoingMessages::new().with(message)).await
    }

    /// Queues all of `messages` or none, with their types checked at run time.
    ///
    /// # Errors
    /// As for [`publish`](Self::publish), and if nothing takes one of the messages.
    pub async fn publish_all(&self, messages: OutgoingMessages) -> Result<(), Error> {
        self.engine.publish(messages, &self.metadata).await
    }

    /// Queues a message in the caller's own transaction on the store, so that it is sent only if
    /// that transaction commits. The app notices it within 100 ms of the commit.
    ///
    /// `transaction` is the store's transaction, or a connection that is inside one.
    ///
    /// # Errors
    /// As for [`publish`](Self::publish), and if the message's queue is not durable.
    pub async fn publish_in<M, T>(&self, transaction: &mut T, message: M) -> Result<(), Error>
    where
        S: Glue + Accepts<M>,
        M: Any + Send + Sync,
        T: Session<Pool = S::Store>,
    {
        let message = AnyMessage::new(message);
        self.engine.publish_in(transaction, message, self.metadata.clone()).await
    }

    /// Rebuilds an aggregate of this handle's tenant, and returns it with its stream's version.
    ///
    /// # Errors
    /// If `A` is no aggregate of this app, if the store fails, or if an event cannot be applied.
    pub async fn aggregate<A: Any + Default>(
        &self,
        id: impl Serialize,
    ) -> Result<Option<(A, u64)>, Error> {
        self.engine.aggregate(self.metadata.given_tenant(), id_text(&id)?).await
    }

    /// All events of one of this handle's tenant's streams of the aggregate `A`, oldest first.
    ///
    /// # Errors
    /// If `A` is no aggregate of this app, or if the store fails.
    pub async fn events<A: Any>(&self, id: impl Serialize) -> Result<Vec<RecordedEvent>, Error> {
        self.engine.events::<A>(self.metadata.given_tenant(), id_text(&id)?).await
    }

    /// One of this handle's tenant's sagas `T`, unless it has completed or was never started.
    ///
    /// # Errors
    /// If `T` is no saga of this app, if the store fails, or if the state does not decode.
    pub async fn saga<T: Any + DeserializeOwned>(
        &self,
        id: impl Serialize,
    ) -> Result<Option<T>, Error> {
        self.engine.saga(self.metadata.given_tenant(), id_text(&id)?).await
    }

    /// One of this handle's tenant's documents of the projection `D`.
    ///
    /// # Errors
    /// If `D` is no projection of this app, if the store fails, or if the document does not decode.
    pub async fn document<D: Any + DeserializeOwned>(
        &self,
        id: impl Serialize,
    ) -> Result<Option<D>, Error> {
        self.engine.document(self.metadata.given_tenant(), id_text(&id)?).await
    }

    /// Deletes all tenants' documents of the projection `D` and of the other stages of its
    /// composite, and makes them anew from the events. No message is sent a second time.
    ///
    /// # Errors
    /// If `D` is no projection of this app, if it or the store fails, or if the app is shut down.
    /// A background projection goes on from where it stopped, and an inline one is unchanged.
    pub async fn rebuild<D: Any>(&self) -> Result<(), Error> {
        self.engine.rebuild::<D>().await
    }

    /// How each background projection is doing.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn projections(&self) -> Result<Vec<ProjectionStatus>, Error> {
        self.engine.projections().await
    }

    /// Returns when nothing that is due is queued, batched, retrying or running, and each background
    /// projection is current or has failed three times in a row.
    ///
    /// Inside a chain that moment would never come, so there it logs an error and returns.
    pub async fn idle(&self) {
        self.engine.idle().await;
    }

    /// For tests: runs `action`, waits until the app is [`idle`](Self::idle), and returns the
    /// action's output with all that the app did meanwhile.
    ///
    /// It first waits for earlier work, and calls take turns. What other tasks send meanwhile is
    /// tracked too, and what other nodes handle is not.
    ///
    /// # Errors
    /// If the store fails, or if it is called from inside a chain.
    pub async fn track<T>(&self, action: impl Future<Output = T>) -> Result<(T, Activity), Error> {
        self.engine.track(action).await
    }

    /// Refuses new work, lets running chains end, flushes waiting batches and drains the queues in
    /// memory. What is left on durable queues stays in the store for the next start.
    ///
    /// # Errors
    /// If the store fails, or if it is called from inside a chain.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.engine.shutdown().await
    }

    /// The messages that failed for good.
    pub fn dead_letters(&self) -> DeadLetters<'_> {
        DeadLetters::new(&self.engine)
    }

    /// The stored messages that this version of the app does not take. They stay in the store.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn unknown_messages(&self) -> Result<Vec<UnknownMessages>, Error> {
        self.engine.unknown_messages().await
    }
}

impl<S> Clone for App<S> {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            metadata: self.metadata.clone(),
            services: self.services.clone(),
        }
    }
}

impl<S> fmt::Debug for App<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("App").field("metadata", &self.metadata).finish_non_exhaustive()
    }
}
