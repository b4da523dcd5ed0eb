//! The time from a chain's commit to the start of its cascade's handler, on an idle app.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use harness::{Figure, Figures, percentile, tally};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::{Store, insert};
use crate::Connection;

/// Lets the app's tasks and threads go to sleep between samples.
const REST: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Ping {
    id: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Pong {
    id: i64,
}

pub struct Stopwatch {
    commits: UnboundedSender<Instant>,
    starts: UnboundedSender<Instant>,
}

pub(super) struct Readings {
    commits: UnboundedReceiver<Instant>,
    starts: UnboundedReceiver<Instant>,
}

impl Stopwatch {
    pub(super) fn new() -> (Self, Readings) {
        let (commits, starts) = (unbounded_channel(), unbounded_channel());
        (
            Self { commits: commits.0, starts: starts.0 },
            Readings { commits: commits.1, starts: starts.1 },
        )
    }
}

impl Readings {
    async fn next(&mut self) -> Option<Duration> {
        let commit = self.commits.recv().await?;
        Some(self.starts.recv().await?.saturating_duration_since(commit))
    }
}

pub struct PingHandler;

impl PingHandler {
    pub async fn handle(ping: &Ping, db: &mut Connection) -> sqlx::Result<Pong> {
        insert(ping.id, db).await?;
        Ok(Pong { id: ping.id })
    }

    /// This is the first code of ours after the commit, and nothing is awaited in between.
    pub fn after_commit(_: &Ping, stopwatch: &Stopwatch) {
        stopwatch.commits.send(Instant::now()).ok();
    }
}

#[wolverine::handler]
pub fn pong(pong: &Pong, stopwatch: &Stopwatch) {
    stopwatch.starts.send(Instant::now()).ok();
    tally::record(pong.id);
}

pub(super) async fn measure(store: Store, count: i64) -> Result<Figures> {
    let (stopwatch, mut readings) = Stopwatch::new();
    let app = store.start_with(stopwatch).await?;
    let mut seconds = Vec::new();
    for id in 0..count {
        sleep(REST).await;
        app.invoke(Ping { id }).await?;
        let latency = timeout(PATIENCE, readings.next()).await.ok().flatten();
        seconds.push(latency.context("a cascade never ran")?.as_secs_f64());
        app.idle().await;
    }
    app.shutdown().await?;
    tally::check(count)?;
    let figures = [(Figure::MedianLatency, 50), (Figure::TailLatency, 99)];
    Ok(Figures(figures.map(|(figure, percent)| (figure, percentile(&seconds, percent))).into()))
}
