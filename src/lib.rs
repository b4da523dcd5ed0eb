//! Generates the glue of a wolverine app: for each message a transaction, its handlers, the
//! outbox, the commit, and only then the after-commit hooks.
//!
//! Most apps run the `wolverine` binary and commit the glue. This library is for build scripts and tests:
//!
//! - [`check`] fails a build whose committed glue is stale.
//! - [`build`] generates the glue in a build script.
//! - [`generate`] returns it in memory, for a snapshot test.
//!
//! None needs the binary's dependencies, which `default-features = false` leaves out.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "only the CLI reads some of the model")
)]

mod cfg;
mod chain;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod compat;
mod config;
mod describe;
mod diagnostic;
mod discover;
mod disk;
mod effects;
mod emit;
mod error;
mod id;
mod ident;
mod index;
mod json;
mod lint;
mod output;
mod pipeline;
mod script;
mod source;
mod stored;
mod workspace;

pub use describe::Model;
pub use diagnostic::Diagnostic;
pub use emit::File;
pub use error::Error;
pub use pipeline::{Glue, generate};
pub use script::{BuildScript, build, check};
