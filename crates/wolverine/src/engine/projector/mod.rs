//! Runs the background projections: each composite in a task of its own, one page at a time.
//!
//! Ids are drawn ahead of the commit, so a cursor over them would skip an event that commits late.
//! Pages therefore follow *places*, which are given to events that have committed, under one lock.

mod rebuild;

use std::any::TypeId;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::feed::POLL;
use super::monitor::Count;
use super::{Engine, Life, Monitor, Outbox};
use crate::Error;
use crate::error::{Fault, Kind, report};
use crate::state::{Catalog, Page, Projection, RecordedEvent};
use crate::store::{Checkpoint, Mode, Records, Result, Sequence, despite_conflicts};

const PAGE: usize = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The checkpoint that holds the last place that was given.
const HEAD: &str = "events";
/// After this many failures in a row, `idle` stops waiting for a projection.
const STALLED: u32 = 3;

/// How a background projection is doing, from [`App::projections`](crate::App::projections).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProjectionStatus {
    /// The name that it is stored under.
    pub name: String,
    /// Whether it has applied every event that has committed.
    pub is_current: bool,
    /// Why its last page failed in this process, until that page succeeds.
    pub error: Option<String>,
}

/// Projections that feed one another, or a single one. They move together.
pub(super) struct Composite {
    /// Positions among the catalog's projections, earlier stages first.
    stages: Vec<usize>,
    is_background: bool,
    wake: Notify,
    /// How many events a page takes. It shrinks for a projection that is slow.
    page: AtomicUsize,
    /// How many pages have failed in a row, and why the last did.
    failures: Mutex<(u32, Option<String>)>,
}

impl Composite {
    pub(super) fn all(catalog: &Catalog) -> Vec<Self> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, stage) in catalog.projections.iter().enumerate() {
            let is_earlier = |id: TypeId| stage.notices.iter().any(|(_, earlier)| *earlier == id);
            let feeds_it = |group: &mut Vec<usize>| {
                group.iter().any(|&it| is_earlier(catalog.projections[it].id))
            };
            let mut joined: Vec<_> =
                groups.extract_if(.., feeds_it).flatten().chain([index]).collect();
            joined.sort_unstable();
            groups.push(joined);
        }
        let composites = groups.into_iter().map(|stages| {
            let is_background = stages.iter().all(|&it| catalog.projections[it].is_background);
            Self::new(stages, is_background)
        });
        composites.collect()
    }

    fn new(stages: Vec<usize>, is_background: bool) -> Self {
        let (wake, page, failures) = (Notify::new(), AtomicUsize::new(PAGE), Mutex::default());
        Self { stages, is_background, wake, page, failures }
    }
}

impl Engine {
    pub(super) fn start_projections(self: &Arc<Self>) {
        for (index, _) in self.composites.iter().enumerate().filter(|(_, it)| it.is_background) {
            self.runtime.spawn(self.clone().follow(index));
        }
    }

    /// Says that events have committed.
    pub(super) fn wake_projections(&self) {
        self.background().for_each(|composite| composite.wake.notify_one());
    }

    /// Whether a background projection that has not stalled has events to apply.
    pub(super) async fn projections_have_work(&self) -> Result<bool> {
        for composite in self.background() {
            if composite.failures.lock().0 < STALLED && self.is_behind(composite).await? {
                composite.wake.notify_one();
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a page of each background projection that has events in memory, since those would be
    /// lost at shutdown. Returns whether there was one.
    pub(super) async fn drain_projections(self: &Arc<Self>) -> bool {
        let mut has_run = false;
        for composite in self.background().filter(|_| self.store.is_none()) {
            if !self.is_behind(composite).await.unwrap_or(true) {
                continue;
            }
            match self.next_page(composite).await {
                Ok(()) => has_run = true,
                Err(error) => tracing::error!(
                    name = self.name_of(composite),
                    error = report(&error),
                    "a background projection failed at shutdown, and its events in memory are lost"
                ),
            }
        }
        has_run
    }

    pub(crate) async fn projections(&self) -> Result<Vec<ProjectionStatus>> {
        let mut all = Vec::new();
        for composite in self.background() {
            let is_current = !self.is_behind(composite).await?;
            let error = composite.failures.lock().1.clone();
            let status = |name: &str| ProjectionStatus {
                name: name.into(),
                is_current,
                error: error.clone(),
            };
            all.extend(self.stages(composite).into_iter().map(|stage| status(stage.name)));
        }
        Ok(all)
    }

    fn background(&self) -> impl Iterator<Item = &Composite> {
        self.composites.iter().filter(|composite| composite.is_background)
    }

    fn stages(&self, composite: &Composite) -> Vec<&Projection> {
        composite.stages.iter().map(|&index| &self.registry.catalog.projections[index]).collect()
    }

    fn name_of(&self, composite: &Composite) -> &'static str {
        self.stages(composite).last().map_or("", |stage| stage.name)
    }

    async fn follow(self: Arc<Self>, index: usize) {
        let composite = &self.composites[index];
        while self.life() == Life::Running {
            let failures = match self.advance(composite).await {
                Ok(true) => continue,
                Ok(false) => 0,
                Err(_) => composite.failures.lock().0,
            };
            let pause = match failures {
                0 => POLL,
                _ => Duration::from_millis(25 << failures.min(8)),
            };
            tokio::select! {
                () = composite.wake.notified(), if failures == 0 => {}
                () = sleep(pause) => {}
                () = self.reaches(Life::Closing) => {}
            }
        }
    }

    /// Runs one page, and returns whether there was one. A page that fails is never skipped.
    async fn advance(self: &Arc<Self>, composite: &Composite) -> Result<bool> {
        let advanced = async {
            if !self.is_behind(composite).await? {
                return Ok(false);
            }
            let Ok(_call) = self.admit() else { return Ok(false) };
            self.next_page(composite).await.map(|()| true)
        };
        let advanced = advanced.await;
        let mut failures = composite.failures.lock();
        *failures = match &advanced {
            Ok(_) => (0, None),
            Err(error) => {
                let error = report(error);
                let name = self.name_of(composite);
                tracing::error!(
                    name,
                    error,
                    "a background projection failed, and will try its page again"
                );
                Monitor::new(name, "projection", "").count(Count::Failed, 1);
                (failures.0.saturating_add(1), Some(error))
            }
        };
        advanced
    }

    async fn next_page(self: &Arc<Self>, composite: &Composite) -> Result<()> {
        despite_conflicts(|| self.place_events()).await?;
        let (start, size) = (Instant::now(), composite.page.load(SeqCst));
        let ran = despite_conflicts(|| self.run_page(composite, size)).await;
        let is_slow = start.elapsed() >= PAGE_TIMEOUT / 4;
        composite.page.store(if is_slow { size.div_ceil(4) } else { PAGE.min(size * 2) }, SeqCst);
        ran
    }

    async fn is_behind(&self, composite: &Composite) -> Result<bool> {
        let mut access = self.read_state().await?;
        let records = access.records();
        // In the order in which work moves, so that none slips between two looks.
        if !records.unplaced(1).await?.is_empty() {
            return Ok(true);
        }
        let head = records.checkpoint(HEAD).await?.reached;
        for stage in self.stages(composite) {
            if records.checkpoint(&stage.kind).await?.reached < head {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives places to a page of events. Returns the last place, and whether there may be more.
    async fn place_events(&self) -> Result<(i64, bool)> {
        let mut access = self.write_state().await?;
        let records = access.records();
        let (mut head, ids) = (lock(records, HEAD).await?, records.unplaced(PAGE).await?);
        if let Some((first, last)) = ids.first().zip(ids.last()) {
            let offset = head.reached + 1 - first;
            head.reached = last + offset;
            records.place(&ids, offset).await?;
            records.set_checkpoint(HEAD, head).await?;
        }
        access.commit(&mut Outbox::default()).await?;
        Ok((head.reached, ids.len() == PAGE))
    }

    /// Documents, messages and checkpoints commit together, and the lock keeps other nodes out.
    async fn run_page(self: &Arc<Self>, composite: &Composite, size: usize) -> Result<()> {
        let (mut access, stages) = (self.write_state().await?, self.stages(composite));
        let (records, mut outbox) = (access.records(), Outbox::default());
        // Another node that is starting may have made it inline by now.
        for stage in stages.iter().filter(|_| !composite.is_background) {
            if lock(records, &stage.kind).await?.mode != Mode::Background {
                return Ok(());
            }
        }
        let checkpoints = self.align(records, &stages, false).await?;
        let from = checkpoints.first().map_or(0, |it| it.reached);
        let mut events = records.events(Sequence::Placed, from, size).await?;
        // A page is all old or all new to a stage, so that a slice's messages are too.
        let ends = checkpoints.iter().map(|it| it.sent);
        if let Some(end) = ends.filter(|&sent| events.first().is_some_and(|it| it.0 <= sent)).min()
        {
            events.retain(|(place, _)| *place <= end);
        }
        let reached = events.last().map_or(from, |(place, _)| *place);

        let events = events.into_iter().map(|(_, row)| RecordedEvent::appended(row.into()));
        let mut page = Page::new(&self.registry.catalog, events.collect());
        for (stage, checkpoint) in stages.into_iter().zip(checkpoints) {
            let published = supervised(stage, page.run(records, stage)).await?;
            if reached > checkpoint.sent {
                self.address_all(published, &mut outbox)?;
            }
            let sent = checkpoint.sent.max(reached);
            records.set_checkpoint(&stage.kind, Checkpoint { reached, sent, ..checkpoint }).await?;
        }
        access.commit(&mut outbox).await?;
        self.release(outbox);
        Ok(())
    }
}

async fn lock(records: &mut dyn Records, name: &str) -> Result<Checkpoint> {
    records.lock_checkpoint(name).await?;
    records.checkpoint(name).await
}

/// A stage that panics or hangs fails like any other.
async fn supervised<T>(stage: &Projection, work: impl Future<Output = Result<T>>) -> Result<T> {
    let source = match timeout(PAGE_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(done)) => return done,
        Ok(Err(panic)) => Fault::panicked(&*panic),
        Err(_) => Fault::TimedOut(PAGE_TIMEOUT).into(),
    };
    Err(Error::from(Kind::Projection { name: stage.name, on: "a page".into(), source }))
}
