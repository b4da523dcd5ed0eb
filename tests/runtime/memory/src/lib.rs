//! Runs the tests of `support::state` with no store.

#[cfg(not(packaged))]
wolverine::include_generated!(pub);

#[cfg(test)]
support::state_tests!([] crate::hosts);

#[cfg(test)]
async fn hosts() -> Vec<support::state::Host<generated::Services>> {
    let trace = std::sync::Arc::default();
    let services = generated::Services { trace: std::sync::Arc::clone(&trace) };
    let app = generated::app(services).start().await.unwrap();
    let writers = support::state::Writers::Optimistic;
    vec![support::state::Host { app, trace, writers, another: None }]
}
