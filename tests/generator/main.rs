//! Tests of the binary and the library, on real packages. They are one binary, since linking is slow.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test, as it should")]

mod bad_input;
mod build_script;
mod codegen;
mod compat;
mod dependencies;
mod describe;
mod diagnostics;
mod discovery;
mod docs;
mod hazards;
mod init;
mod interleavings;
mod openapi;
mod order;
mod project;
mod providers;
mod published;
mod real_code;
mod rust;
mod sequencing;
mod stages;
mod stale;
