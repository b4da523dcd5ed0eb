//! Times a queue from the start of its workers until its backlog is handled and acknowledged.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::tally::{self, PATIENCE, POLL};
use crate::{Database, Figure, Figures, Run, Step};

/// A contender's durable queue. The last handler of each message calls [`tally::record`].
pub trait Queue {
    /// The table that holds the backlog.
    const TABLE: &str;
    /// Counts the messages that are waiting, running or dead.
    const UNFINISHED: &str;

    /// Creates the tables, and stores `count` messages without handling any.
    fn fill(&self, count: i64) -> impl Future<Output = Result<()>>;

    /// Runs the workers. It returns only if they fail.
    fn work(&self) -> impl Future<Output = Result<()>>;

    /// Whether each message leaves a row in `item`.
    fn inserts(&self) -> bool {
        true
    }
}

pub async fn drain<Q: Queue>(run: &Run, queue: Q) -> Result<()> {
    let mut database = Database::connect(&run.url).await?;
    if run.step == Step::Prepare {
        queue.fill(run.count).await?;
        return database.settle(Q::TABLE).await;
    }
    let backlog = database.number(Q::UNFINISHED).await?;
    ensure!(backlog == run.count, "the backlog is {backlog}, and not {}", run.count);

    let start = Instant::now();
    let measure = async {
        tally::reach(run.count).await?;
        acknowledged::<Q>(&mut database).await?;
        let rate = run.count as f64 / start.elapsed().as_secs_f64();
        let figures = Figures([(Figure::Rate, rate), (Figure::PeakMemory, peak_memory()?)].into());
        database.check_items(if queue.inserts() { run.count } else { 0 }).await?;
        tally::check(run.count)?;
        figures.print()
    };
    tokio::select! {
        measured = measure => measured,
        ended = queue.work() => {
            ended?;
            bail!("the workers stopped early")
        }
    }
}

/// Some queues acknowledge long after the handler, and that is part of their work.
async fn acknowledged<Q: Queue>(database: &mut Database) -> Result<()> {
    let start = Instant::now();
    while let left @ 1.. = database.number(Q::UNFINISHED).await? {
        ensure!(start.elapsed() < PATIENCE, "{left} messages were never acknowledged");
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn peak_memory() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("this needs Linux")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}
