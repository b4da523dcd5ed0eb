//! The runtime for wolverine's generated glue.
//!
//! You write plain functions, and `wolverine codegen` writes the glue that calls them: transaction,
//! handler, outbox, commit, and only then the after-commit hooks. This crate runs that glue. It has
//! the queues, retries and dead letters, and the few types that handlers take and return.
//!
//! - [`App`] invokes and publishes messages. `generated::app(services).start()` makes one.
//! - [`Reply`], [`Local`], [`Delayed`] and [`OutgoingMessages`] are what steps return.
//! - [`Envelope`] and [`Outcome`] are what steps can ask for.
//! - The attributes mark what names alone do not say.
//!
//! Each provider, with its store, is a feature: `sqlite`, `postgres` and `mysql` on sqlx, `sea-orm`,
//! `diesel` and `mongodb`. None is on by default.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql")),
    allow(dead_code, reason = "no store needs all that the stores share")
)]

mod app;
mod dead_letters;
mod engine;
mod envelope;
mod error;
mod glue;
mod handlers;
#[cfg(feature = "__store")]
mod providers;
pub mod schema;
mod sender;
mod store;
mod values;

pub use app::{App, AppBuilder};
pub use dead_letters::{DeadLetter, DeadLetterId, DeadLetters, UnknownMessages};
pub use envelope::{Envelope, MessageMetadata};
pub use error::{BoxError, Error, Outcome};
pub use handlers::Handlers;
pub use sender::{RoutedMessage, Sender, Sending};
pub use values::{Batcher, Delayed, Local, OutgoingMessages, Reply};
pub use wolverine_macros::{
    after, after_commit, allow_lint, before, fallback, finally, handler, message, middleware,
    read_only, skip, writes,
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
