//! Takes one composite through the events, one page at a time.
//!
//! Ids are drawn before the commit, so a cursor over them would skip an event that commits late.
//! Pages therefore follow *positions*, which are given to committed events under one lock.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::composite::Projector;
use super::held::{self, Held, PAGE};
use crate::attempt::Dispatch;
use crate::base::Error;
use crate::base::error::{Fault, Kind};
use crate::message::Outbox;
use crate::state::{Page, Projection, RecordedEvent, StateStore};
use crate::store::{Checkpoint, Mode, Records, Result, Sequence, deadline, is_contention};

pub(super) const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The checkpoint that holds the last position that was given.
pub(super) const HEAD: &str = "events";

/// A page that has failed on one tenant's events, and has changed nothing.
pub(super) struct Blame {
    pub(super) tenant: String,
    pub(super) error: Error,
    /// How long the stages ran.
    pub(super) took: Duration,
}

/// Runs a page of one held `tenant`, or else of all that are not held.
///
/// Documents, messages and checkpoints commit together, and the lock keeps other nodes out.
pub(super) async fn run(
    projector: &Projector,
    tenant: Option<&str>,
    size: usize,
) -> Result<Option<Blame>> {
    let stages = projector.stages();
    let mut access = projector.state().write().await?;
    let records = access.records();
    let Some(common) = lock_checkpoints(projector, records).await? else {
        return access.commit(&[]).await.map(|()| None);
    };
    let held = Held::read(records, &stages).await?;
    let held_tenants = held.tenants();
    let mut checkpoints = match tenant {
        // Another node has let it catch up.
        Some(tenant) if !held_tenants.contains(tenant) => {
            return access.commit(&[]).await.map(|()| None);
        }
        Some(tenant) => held.checkpoints_of(tenant, &common),
        None => common.clone(),
    };
    let from = checkpoints.first().map_or(0, |checkpoint| checkpoint.reached);
    let mut events = records.events(Sequence::Positioned, from, size).await?;
    // During a rebuild, a page ends where a stage's messages have been sent up to. So a slice has
    // sent all of its messages before, or none. And a held tenant never passes the others.
    let first = events.first().map_or(i64::MAX, |(position, _)| *position);
    let ends = checkpoints.iter().map(|checkpoint| checkpoint.sent).filter(|&sent| first <= sent);
    if let Some(end) = ends.chain(tenant.and(common.first()).map(|others| others.reached)).min() {
        events.retain(|(position, _)| *position <= end);
    }
    let reached = events.last().map_or(from, |(position, _)| *position);
    events.retain(|(_, row)| match tenant {
        Some(tenant) => row.stream.tenant == tenant,
        None => !held_tenants.contains(&row.stream.tenant),
    });

    let events = events.into_iter().map(|(_, row)| RecordedEvent::appended(row.into()));
    let mut page = Page::new(&projector.state().catalog, events.collect());
    let mut outbox = Outbox::default();
    let start = Instant::now();
    for (stage, checkpoint) in stages.iter().zip(&mut checkpoints) {
        let is_new = reached > checkpoint.sent;
        let send = |(message, envelope)| {
            if is_new {
                outbox.append(Outbox::of(projector.queues.registry(), message, envelope)?);
            }
            Ok(())
        };
        if let Err(error) = supervised(stage, page.run_with(records, stage, send)).await {
            return match page.tenant {
                Some(tenant) if !is_contention(&error) && !error.lost_race() => {
                    Ok(Some(Blame { tenant, error, took: start.elapsed() }))
                }
                _ => Err(error),
            };
        }
        *checkpoint = Checkpoint { reached, sent: checkpoint.sent.max(reached), ..*checkpoint };
    }

    if let Some(tenant) = tenant {
        let mut pairs = checkpoints.iter().zip(&common);
        let is_behind =
            pairs.any(|(own, others)| own.reached < others.reached || own.sent < others.sent);
        held::set(records, &stages, tenant, is_behind.then_some(&checkpoints)).await?;
    } else {
        for (stage, checkpoint) in stages.iter().zip(checkpoints) {
            records.set_checkpoint(&stage.kind, checkpoint).await?;
        }
    }
    access.commit(&outbox.take_rows()).await?;
    projector.queues.clone().dispatch(outbox);
    Ok(None)
}

/// Leaves a tenant where the others are now, so that they can go on without it.
pub(super) async fn hold(projector: &Projector, tenant: &str) -> Result<()> {
    let stages = projector.stages();
    let mut access = projector.state().write().await?;
    let records = access.records();
    if let Some(common) = lock_checkpoints(projector, records).await? {
        let own = Held::read(records, &stages).await?.checkpoints_of(tenant, &common);
        held::set(records, &stages, tenant, Some(&own)).await?;
    }
    access.commit(&[]).await
}

/// `None` if no page can run in this transaction.
async fn lock_checkpoints(
    projector: &Projector,
    records: &mut dyn Records,
) -> Result<Option<Vec<Checkpoint>>> {
    let stages = projector.stages();
    if !projector.is_background {
        // Another node that is starting may have made it inline by now.
        for stage in &stages {
            if lock(records, &stage.kind).await?.mode != Mode::Background {
                return Ok(None);
            }
        }
    }
    align(records, &stages, false).await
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
///
/// It returns `None` if old documents are left. The next transaction then goes on deleting them.
pub(super) async fn align(
    records: &mut dyn Records,
    stages: &[&Projection],
    is_forced: bool,
) -> Result<Option<Vec<Checkpoint>>> {
    let mut checkpoints = Vec::new();
    for stage in stages {
        checkpoints.push(lock(records, &stage.kind).await?);
    }
    let agrees = |checkpoint: &Checkpoint| {
        checkpoint.mode == Mode::Background && checkpoint.reached == checkpoints[0].reached
    };
    if !is_forced && checkpoints.iter().all(agrees) {
        return Ok(Some(checkpoints));
    }
    let mut is_empty = true;
    for stage in stages {
        is_empty &=
            deadline::with(deadline::PATIENT, records.delete_documents(&stage.kind)).await?;
    }
    let held = Held::read(records, stages).await?;
    for tenant in held.tenants() {
        // It keeps its own `sent`, since the messages of its later events have yet to be sent.
        let mut own = held.checkpoints_of(&tenant, &checkpoints);
        own.iter_mut().for_each(|checkpoint| checkpoint.reached = 0);
        held::set(records, stages, &tenant, Some(&own)).await?;
    }
    for (stage, checkpoint) in stages.iter().zip(&mut checkpoints) {
        checkpoint.mode = if is_empty { Mode::Background } else { Mode::New };
        checkpoint.reached = 0;
        records.set_checkpoint(&stage.kind, *checkpoint).await?;
    }
    Ok(is_empty.then_some(checkpoints))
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
