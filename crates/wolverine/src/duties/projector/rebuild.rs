//! Makes a projection's documents anew: when the app asks, and when they cannot be whole because
//! the projection is new, has a new stage, or has moved between inline and background.

use super::composite::Projector;
use super::held::{self, Held, PAGE};
use super::pages::{align, assign_positions, lock, supervised};
use crate::state::{Page, Rebuild, RecordedEvent, missed_among};
use crate::store::{Checkpoint, Mode, Result, Sequence, retry_on_conflict};

/// What a start has to do for one composite.
pub(super) async fn prepare(projector: &Projector) -> Result<()> {
    if projector.is_background {
        return start_over(projector, false).await;
    }
    // Stages that ran in the background until now may have messages left to send.
    while let Some(stages) = left_in_background(projector).await?
        && stages.advance().await?
    {}
    retry_on_conflict(|| rebuild_inline(projector, false)).await
}

/// The rebuild that the app has asked for.
pub(super) async fn force(projector: &Projector) -> Result<()> {
    let lifecycle = projector.queues.lifecycle();
    if !projector.is_background {
        let unless_closing = || async {
            let _call = lifecycle.admit()?;
            rebuild_inline(projector, true).await
        };
        return retry_on_conflict(unless_closing).await;
    }
    start_over(projector, true).await?;
    while is_rebuilding(projector).await? {
        // A shutdown ends it, and the caller is told so.
        lifecycle.admit()?;
        if !projector.advance().await? {
            break;
        }
    }
    Ok(())
}

async fn start_over(projector: &Projector, mut is_forced: bool) -> Result<()> {
    while !retry_on_conflict(|| reset(projector, is_forced)).await? {
        is_forced = false;
    }
    Ok(())
}

async fn left_in_background(projector: &Projector) -> Result<Option<Projector>> {
    let mut access = projector.state().read().await?;
    let mut left = Vec::new();
    for (&index, stage) in projector.stages.iter().zip(projector.stages()) {
        if access.records().checkpoint(&stage.kind).await?.mode == Mode::Background {
            left.push(index);
        }
    }
    Ok((!left.is_empty()).then(|| Projector::new(projector.queues.clone(), left, false)))
}

async fn is_rebuilding(projector: &Projector) -> Result<bool> {
    let mut access = projector.state().read().await?;
    for stage in projector.stages() {
        let checkpoint = access.records().checkpoint(&stage.kind).await?;
        if checkpoint.reached < checkpoint.sent
            || !access.records().held_tenants(&stage.kind).await?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns whether the old documents are gone.
async fn reset(projector: &Projector, is_forced: bool) -> Result<bool> {
    let state = projector.state();
    let stages = projector.stages();
    let mut was_inline = Vec::new();
    for stage in &stages {
        if state.read().await?.records().checkpoint(&stage.kind).await?.mode == Mode::Inline {
            was_inline.push(&stage.kind);
        }
    }
    // An inline projection has sent the messages of all the events that there are.
    let mut sent = 0;
    let mut has_more = !was_inline.is_empty();
    while has_more {
        (sent, has_more) = assign_positions(state).await?;
    }
    let mut access = state.write().await?;
    let records = access.records();
    for kind in was_inline {
        if lock(records, kind).await?.mode == Mode::Inline {
            records.set_checkpoint(kind, Checkpoint { sent, ..Checkpoint::default() }).await?;
        }
    }
    let is_done = align(records, &stages, is_forced).await?.is_some();
    access.commit(&[]).await.map(|()| is_done)
}

/// It takes one transaction, since appends go on writing the same documents.
pub(super) async fn rebuild_inline(projector: &Projector, is_forced: bool) -> Result<()> {
    let stages = projector.stages();
    let mut access = projector.state().write().await?;
    let records = access.records();
    let mut is_needed = is_forced;
    for stage in &stages {
        is_needed |= lock(records, &stage.kind).await?.mode != Mode::Inline;
    }
    if !is_needed {
        return access.commit(&[]).await;
    }
    for tenant in Held::read(records, &stages).await?.tenants() {
        held::set(records, &stages, &tenant, None).await?;
    }
    for stage in &stages {
        while !records.delete_documents(&stage.kind).await? {}
        let inline = Checkpoint { mode: Mode::Inline, ..Checkpoint::default() };
        records.set_checkpoint(&stage.kind, inline).await?;
    }
    // Read after the deletions, so that each later event has been applied to new documents only.
    let start = records.last_event().await?;
    let mut after = Some(0);
    let mut rebuild = Rebuild::default();
    while let Some(id) = after {
        let mut events = records.events(Sequence::Inserted, id, PAGE).await?;
        rebuild.is_past_start = id >= start;
        if rebuild.is_past_start {
            after = events.get(PAGE - 1).map(|(id, _)| *id);
        } else {
            events.retain(|(id, _)| *id <= start);
            after = Some(events.last().map_or(start, |(id, _)| *id));
        }
        let ids: Vec<_> = events.iter().map(|(id, _)| *id).collect();
        for stage in &stages {
            let missed = missed_among(records, stage, &ids).await?;
            if rebuild.is_past_start {
                // No append has applied these, so they are left for `mend`.
                events.retain(|(id, _)| !missed.contains(id));
            } else if !missed.is_empty() {
                records.delete_missed(&stage.kind, &missed).await?;
            }
        }
        let events = events.into_iter().map(|(_, row)| RecordedEvent::appended(row.into()));
        let mut page = Page::new(&projector.state().catalog, events.collect()).within(&mut rebuild);
        for stage in &stages {
            supervised(stage, page.run(records, stage)).await?;
        }
    }
    access.commit(&[]).await
}
