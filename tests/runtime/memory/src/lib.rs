//! Runs the tests of `support` with no store.

pub mod schedules;
pub mod tenants;

#[cfg(not(packaged))]
wolverine::include_generated!(pub);

#[cfg(test)]
support::suite_tests!([] crate::hosts);

#[cfg(test)]
async fn hosts() -> Vec<support::Host<generated::Services>> {
    let trace = std::sync::Arc::default();
    let services = generated::Services { trace: std::sync::Arc::clone(&trace) };
    let app = generated::app(services).start().await.unwrap();
    let writers = support::Writers::Optimistic;
    vec![support::Host { app, trace, writers, another: None }]
}
