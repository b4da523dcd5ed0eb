//! x
#![allow(dead_code)]
mod cfg;
mod config;
mod diagnostic;
mod error;
mod ident;
mod index;
mod source;
mod workspace;
pub use diagnostic::Diagnostic;
pub use error::Error;
