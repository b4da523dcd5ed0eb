//! What generated code calls and implements.

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "signalr")]
pub mod hub;
mod key;
mod projection;
mod run;
mod saga;
mod slot;
mod stream;
mod wiring;

pub use key::{ByDisplay, ByHash, BySerde, KeyField, PartitionKey};
pub use projection::{Document, Ids, ProjectFn, Projection};
pub use run::{Halt, Run};
pub use saga::{Saga, Takes};
pub use slot::Slot;
pub use stream::Stream;
pub use wiring::{Batch, Intake, Queue, Wiring};

pub use crate::store::InMemory;
use crate::{AppBuilder, Delayed, OutgoingMessages};

/// Implemented by the generated `Services`.
pub trait Glue: Send + Sync + Sized + 'static {
    /// The generated `Profile`.
    type Profile: Copy + Default + Send;
    /// The store's pool, or `()`.
    type Store;

    /// Registers the store, the queues and the chains of one profile.
    fn wire(&self, wiring: &mut Wiring<'_, Self>, profile: Self::Profile);
}

/// The app has a handler or a route for `M`.
#[diagnostic::on_unimplemented(
    message = "nothing in this app handles or routes `{M}`",
    label = "this message would go nowhere",
    note = "if it has a handler, run `wolverine codegen`; `wolverine describe NAME` says why one is not found"
)]
pub trait Accepts<M> {}

#[diagnostic::do_not_recommend]
impl<S: Accepts<M>, M> Accepts<Delayed<M>> for S {}

/// The app has a plain chain for `M`, which replies with `R`.
///
/// `R` is a parameter because an associated type could not be less visible than `M`.
#[diagnostic::on_unimplemented(
    message = "`{M}` has no plain handler in this app, or it does not reply with this type",
    label = "cannot be invoked",
    note = "a message that is only batched or routed can be published; after adding a handler, run `wolverine codegen`"
)]
pub trait Answers<M, R> {}

/// Passes on what a step returned. If the step's type has changed since the glue was generated,
/// this does not compile: run `wolverine codegen`.
pub fn typed<T>(value: T) -> T {
    value
}

/// Adds `more` to the end of `messages`.
pub fn append(messages: &mut OutgoingMessages, more: OutgoingMessages) {
    messages.0.extend(more.0);
}

/// The body of the generated `app`.
pub fn app<S: Glue>(services: S) -> AppBuilder<S> {
    AppBuilder::new(services)
}

/// Fails to compile glue that was generated for another version of this module.
#[doc(hidden)]
#[macro_export]
macro_rules! __require_version {
    (2) => {};
    ($other:tt) => {
        ::core::compile_error!(
            "this glue was generated for another version of the wolverine runtime; \
             run `wolverine codegen` with the generator that matches it"
        );
    };
}
