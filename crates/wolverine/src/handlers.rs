//! What an extension crate sees of the app's handlers when it starts.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::{Registry, Role};
use crate::error::Kind;
use crate::glue::{Intake, Run, Wiring};
use crate::{BoxError, Envelope, Error};

/// The app's handlers, as given to
/// [`AppBuilder::on_handlers_discovered`](crate::AppBuilder::on_handlers_discovered).
pub struct Handlers<'a>(&'a mut Registry);

impl<'a> Handlers<'a> {
    pub(crate) fn new(registry: &'a mut Registry) -> Self {
        Self(registry)
    }

    /// Whether `M` has a handler: a plain one, a batch handler, or a fallback installed earlier.
    pub fn handles<M: Any>(&self) -> bool {
        self.0.chains_of(TypeId::of::<M>()).any(|chain| chain.role != Role::Route)
    }

    /// Installs `handler` for `M` on the queue `default`, where `M` is stored as `name`.
    ///
    /// The generator does not know of it, so such messages are sent in
    /// [`OutgoingMessages`](crate::OutgoingMessages).
    ///
    /// # Errors
    /// If `M` has a handler already.
    pub fn fallback<M, F, Done>(&mut self, name: &'static str, handler: F) -> Result<(), Error>
    where
        M: Any + Clone + Send + Sync + Serialize + DeserializeOwned,
        F: Fn(M, Envelope) -> Done + Send + Sync + 'static,
        Done: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        if self.handles::<M>() {
            return Err(Kind::AlreadyHandled(type_name::<M>()).into());
        }
        let intake = Intake::<M>::new(name, "default").stored();
        Wiring::new(&Arc::new(handler), self.0).chain(intake, call::<M, F, Done>);
        Ok(())
    }
}

async fn call<M, F, Done>(handler: &F, run: &Run, message: &M) -> Option<()>
where
    M: Clone,
    F: Fn(M, Envelope) -> Done,
    Done: Future<Output = Result<(), BoxError>>,
{
    run.without_session(async { handler(message.clone(), run.envelope().clone()).await }).await
}

impl fmt::Debug for Handlers<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handlers").finish_non_exhaustive()
    }
}
