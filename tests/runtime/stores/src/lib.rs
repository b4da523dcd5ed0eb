//! The handlers and tests that run on every store.

#[cfg(test)]
mod commits;
pub mod drivers;
#[cfg(test)]
mod faults;
#[cfg(all(test, any(feature = "mongodb", feature = "mysql", feature = "postgres")))]
mod frozen;
pub mod handlers;
pub mod load;
#[cfg(test)]
mod nodes;
#[cfg(test)]
mod queues;
pub mod steps;
#[cfg(test)]
mod upgrade;
pub mod versions;
#[cfg(test)]
mod world;

// `Pool` and `Session`. They are behind no feature, since the glue would then have a form for each.
include!(concat!(env!("CARGO_MANIFEST_DIR"), "/types.rs"));
wolverine::include_generated!(pub);

#[cfg(test)]
support::suite_tests!([ignore = "needs scripts/with-servers"] crate::world::hosts);
