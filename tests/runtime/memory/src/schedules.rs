//! A schedule that no store remembers.

#[derive(Default)]
pub struct Chime;

#[wolverine::handler]
pub fn chime(_: &Chime, trace: &support::Trace) {
    trace.note("chime");
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn an_interval_counts_from_the_start_and_ends_with_the_shutdown() {
    let minutes = |count: u64| tokio::time::sleep(std::time::Duration::from_secs(60 * count));
    let host = &crate::hosts().await[0];
    minutes(59).await;
    assert!(host.log("chime").await.is_empty());
    minutes(122).await;
    assert_eq!(host.log("chime").await.len(), 3);
    host.app.shutdown().await.unwrap();
    minutes(120).await;
    assert!(host.trace.take().is_empty());
}
