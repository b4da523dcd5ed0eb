//! The runtime for wolverine's generated glue.
//!
//! You write plain functions, and `wolverine codegen` writes the glue that calls them: transaction,
//! handler, outbox, commit, and only then the after-commit hooks. This crate runs that glue. It has
//! the queues, retries and dead letters, and the few types that handlers take and return.
//!
//! - [`App`] invokes and publishes messages. `generated::app(services).start()` makes one.
//! - [`Reply`], [`Local`], [`Delayed`] and [`OutgoingMessages`] are what steps return.
//! - [`Envelope`] and [`Outcome`] are what steps can ask for.
//! - [`EventsToAppend`], [`Streams`] and [`Slice`] are for aggregates and projections, and
//!   [`Completed`] ends a saga.
//! - The attributes mark what names alone do not say.
//!
//! Each provider, with its store, is a feature: `sqlite`, `postgres` and `mysql` on sqlx, `sea-orm`,
//! `diesel` and `mongodb`. Endpoints need `http`, and hubs `signalr`. None is on by default.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql", feature = "signalr")),
    allow(dead_code, reason = "no feature needs all that the features share")
)]

mod activity;
mod app;
mod dead_letters;
mod engine;
mod envelope;
mod error;
mod glue;
mod handlers;
mod json;
mod metadata;
#[cfg(feature = "__store")]
mod providers;
pub mod schema;
mod sender;
#[cfg(feature = "signalr")]
pub mod signalr;
mod stable_hash;
mod state;
mod store;
mod values;

pub use activity::Activity;
pub use app::{App, AppBuilder};
pub use dead_letters::{DeadLetter, DeadLetterId, DeadLetters, UnknownMessages};
pub use engine::ProjectionStatus;
pub use envelope::Envelope;
pub use error::{BoxError, Error, Outcome};
#[cfg(feature = "http")]
pub use glue::http::Commit;
pub use handlers::Handlers;
pub use metadata::MessageMetadata;
pub use sender::{RoutedMessage, Sender, Sending};
pub use state::{
    Completed, Deleted, Documents, Event, EventsToAppend, RecordedEvent, Referenced, Slice,
    StateError, Streams, Updated,
};
pub use values::{Batcher, Delayed, Local, OutgoingMessages, Reply};
pub use wolverine_macros::{
    Event, after, after_commit, aggregate, allow_lint, before, delete, effect, fallback, finally,
    get, handler, message, middleware, patch, post, projection, put, read_only, saga, skip, writes,
};

/// What only generated code calls. It changes between versions, together with the generator.
#[doc(hidden)]
pub mod __glue {
    pub use crate::glue::*;
    #[cfg(feature = "__store")]
    pub use crate::providers::*;
    pub use crate::{__partition_key as key, __require_version as require_version};
}

/// Stands in for `mod generated;` when `build.rs` calls `wolverine_codegen::build()`.
///
/// `include_generated!(pub)` makes the module public.
#[macro_export]
macro_rules! include_generated {
    ($visibility:vis) => {
        /// The glue that wolverine generated.
        $visibility mod generated {
            ::core::include!(::core::concat!(
                ::core::env!("OUT_DIR", "`include_generated!` needs a build.rs that calls `wolverine_codegen::build()`"),
                "/wolverine/mod.rs"
            ));
        }
    };
    () => {
        $crate::include_generated!(pub(self));
    };
}
