//! Takes one composite through the events, one page at a time.
//!
//! Ids are drawn before the commit, so a cursor over them would skip an event that commits late.
//! Pages therefore follow *positions*, which are given to committed events under one lock.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::attempt::{Count, Dispatch, Monitor};
use crate::base::error::{Fault, Kind, report};
use crate::base::{AppState, Error};
use crate::message::Outbox;
use crate::queue::{POLL, Queues};
use crate::state::{Page, Projection, RecordedEvent, StateStore};
use crate::store::{Checkpoint, Mode, Records, Result, Sequence, retry_on_conflict};

pub(super) const PAGE: usize = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The checkpoint that holds the last position that was given.
const HEAD: &str = "events";
/// After this many failures in a row, `idle` stops waiting for a projection.
const STALLED: u32 = 3;

#[derive(Default)]
struct Failures {
    in_a_row: u32,
    last: Option<String>,
}

pub(super) struct Projector {
    pub(super) queues: Arc<Queues>,
    /// Indexes into the catalog's projections, earlier stages first.
    pub(super) stages: Vec<usize>,
    pub(super) is_background: bool,
    /// How many events a page takes. It shrinks for a projection that is slow.
    page_size: AtomicUsize,
    failures: Mutex<Failures>,
}

impl Projector {
    pub(super) fn new(queues: Arc<Queues>, stages: Vec<usize>, is_background: bool) -> Self {
        Self { queues, stages, is_background, page_size: PAGE.into(), failures: Mutex::default() }
    }

    pub(super) fn state(&self) -> &StateStore {
        &self.queues.runner.state
    }

    pub(super) fn stages(&self) -> Vec<&Projection> {
        self.stages.iter().map(|&index| &self.state().catalog.projections[index]).collect()
    }

    pub(super) fn name(&self) -> &'static str {
        self.stages().last().map_or("", |stage| stage.name)
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.failures.lock().in_a_row >= STALLED
    }

    pub(super) fn last_error(&self) -> Option<String> {
        self.failures.lock().last.clone()
    }

    pub(super) async fn run(self: Arc<Self>) {
        let lifecycle = self.queues.lifecycle();
        let mut new_events = self.state().new_events.subscribe();
        while lifecycle.state() == AppState::Running {
            let failures = match self.advance().await {
                Ok(true) => continue,
                Ok(false) => 0,
                Err(_) => self.failures.lock().in_a_row,
            };
            let pause = match failures {
                0 => POLL,
                _ => Duration::from_millis(25 << failures.min(8)),
            };
            tokio::select! {
                _ = new_events.changed(), if failures == 0 => {}
                () = sleep(pause) => {}
                () = lifecycle.reaches(AppState::Closing) => {}
            }
        }
    }

    /// Runs one page, and returns whether there was one. A page that fails is never skipped.
    pub(super) async fn advance(&self) -> Result<bool> {
        let advanced = async {
            if !self.is_behind().await? {
                return Ok(false);
            }
            let Ok(_call) = self.queues.lifecycle().admit() else { return Ok(false) };
            self.next_page().await.map(|()| true)
        };
        let advanced = advanced.await;
        let mut failures = self.failures.lock();
        *failures = match &advanced {
            Ok(_) => Failures::default(),
            Err(error) => {
                let error = report(error);
                let name = self.name();
                tracing::error!(
                    name,
                    error,
                    "a background projection failed, and will try its page again"
                );
                Monitor::new(name, "projection", "").count(Count::Failed, 1);
                Failures { in_a_row: failures.in_a_row.saturating_add(1), last: Some(error) }
            }
        };
        advanced
    }

    pub(super) async fn next_page(&self) -> Result<()> {
        retry_on_conflict(|| assign_positions(self.state())).await?;
        let start = Instant::now();
        let size = self.page_size.load(SeqCst);
        let ran = retry_on_conflict(|| self.run_page(size)).await;
        let is_slow = start.elapsed() >= PAGE_TIMEOUT / 4;
        self.page_size.store(if is_slow { size.div_ceil(4) } else { PAGE.min(size * 2) }, SeqCst);
        ran
    }

    pub(super) async fn is_behind(&self) -> Result<bool> {
        let mut access = self.state().read().await?;
        let records = access.records();
        // In the order in which work moves, so that none slips between two looks.
        if !records.without_position(1).await?.is_empty() {
            return Ok(true);
        }
        let head = records.checkpoint(HEAD).await?.reached;
        for stage in self.stages() {
            if records.checkpoint(&stage.kind).await?.reached < head {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Documents, messages and checkpoints commit together, and the lock keeps other nodes out.
    async fn run_page(&self, size: usize) -> Result<()> {
        let stages = self.stages();
        let mut access = self.state().write().await?;
        let records = access.records();
        if !self.is_background {
            // Another node that is starting may have made it inline by now.
            for stage in &stages {
                if lock(records, &stage.kind).await?.mode != Mode::Background {
                    return Ok(());
                }
            }
        }
        let checkpoints = align(records, &stages, false).await?;
        let from = checkpoints.first().map_or(0, |checkpoint| checkpoint.reached);
        let mut events = records.events(Sequence::Positioned, from, size).await?;
        // During a rebuild, a page ends where a stage's messages have been sent up to. So a slice has
        // sent all of its messages before, or none.
        let first = events.first().map_or(i64::MAX, |(position, _)| *position);
        let ends = checkpoints.iter().map(|checkpoint| checkpoint.sent);
        if let Some(end) = ends.filter(|&sent| first <= sent).min() {
            events.retain(|(position, _)| *position <= end);
        }
        let reached = events.last().map_or(from, |(position, _)| *position);
        let events = events.into_iter().map(|(_, row)| RecordedEvent::appended(row.into()));
        let mut page = Page::new(&self.state().catalog, events.collect());
        let mut outbox = Outbox::default();
        for (stage, checkpoint) in stages.into_iter().zip(checkpoints) {
            let published = supervised(stage, page.run(records, stage)).await?;
            if reached > checkpoint.sent {
                for (message, envelope) in published {
                    outbox.append(Outbox::of(self.queues.registry(), message, envelope)?);
                }
            }
            let sent = checkpoint.sent.max(reached);
            records.set_checkpoint(&stage.kind, Checkpoint { reached, sent, ..checkpoint }).await?;
        }
        access.commit(&outbox.take_rows()).await?;
        self.queues.clone().dispatch(outbox);
        Ok(())
    }
}

/// Gives positions to a page of events. Returns the last position, and whether there may be more.
pub(super) async fn assign_positions(state: &StateStore) -> Result<(i64, bool)> {
    let mut access = state.write().await?;
    let records = access.records();
    let mut head = lock(records, HEAD).await?;
    let ids = records.without_position(PAGE).await?;
    if let Some((first, last)) = ids.first().zip(ids.last()) {
        let offset = head.reached + 1 - first;
        head.reached = last + offset;
        records.assign_positions(&ids, offset).await?;
        records.set_checkpoint(HEAD, head).await?;
    }
    access.commit(&[]).await?;
    Ok((head.reached, ids.len() == PAGE))
}

/// Locks the checkpoints of a background composite, and starts it over unless they all agree.
pub(super) async fn align(
    records: &mut dyn Records,
    stages: &[&Projection],
    is_forced: bool,
) -> Result<Vec<Checkpoint>> {
    let mut checkpoints = Vec::new();
    for stage in stages {
        checkpoints.push(lock(records, &stage.kind).await?);
    }
    let agrees = |checkpoint: &Checkpoint| {
        checkpoint.mode == Mode::Background && checkpoint.reached == checkpoints[0].reached
    };
    if is_forced || !checkpoints.iter().all(agrees) {
        for (stage, checkpoint) in stages.iter().zip(&mut checkpoints) {
            checkpoint.mode = Mode::Background;
            checkpoint.reached = 0;
            records.delete_documents(&stage.kind).await?;
            records.set_checkpoint(&stage.kind, *checkpoint).await?;
        }
    }
    Ok(checkpoints)
}

pub(super) async fn lock(records: &mut dyn Records, name: &str) -> Result<Checkpoint> {
    records.lock_checkpoint(name).await?;
    records.checkpoint(name).await
}

/// A stage that panics or hangs fails like any other.
pub(super) async fn supervised<T>(
    stage: &Projection,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let source = match timeout(PAGE_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(done)) => return done,
        Ok(Err(panic)) => Fault::panicked(&*panic),
        Err(_) => Fault::TimedOut(PAGE_TIMEOUT).into(),
    };
    Err(Error::from(Kind::Projection { name: stage.name, on: "a page".into(), source }))
}
