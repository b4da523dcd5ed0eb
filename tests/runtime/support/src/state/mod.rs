//! Aggregates, projections and sagas that run unchanged on every store, and their tests.
//!
//! An app that depends on this crate has these handlers. [`suite_tests!`](crate::suite_tests) runs
//! the tests on it.

pub mod accounts;
pub mod checkouts;
pub mod frozen;
pub mod loans;
pub mod projection_tests;
pub mod projections;
pub mod saga_tests;
pub mod stream_tests;
