//! Applies the events that an inline composite has missed, outside any chain.

use super::composite::Projector;
use super::pages::supervised;
use super::rebuild::rebuild_inline;
use crate::attempt::Dispatch;
use crate::message::Outbox;
use crate::state::{CatchUp, MISSED_PAGE, catch_up, known_set_aside, set_aside_kind};
use crate::store::{Mode, Result, retry_on_conflict};

/// Applies a page of what an inline composite has missed, and returns its length.
pub(super) async fn mend(projector: &Projector) -> Result<usize> {
    let stages = projector.stages();
    let mut missed = 0;
    let mut is_whole = true;
    let mut access = projector.state().read().await?;
    for stage in &stages {
        missed = missed.max(access.records().missed(&stage.kind, 0, MISSED_PAGE).await?.len());
        is_whole &= access.records().checkpoint(&stage.kind).await?.mode != Mode::New;
    }
    drop(access);
    if !is_whole {
        retry_on_conflict(|| rebuild_inline(projector, false)).await?;
    } else if missed > 0 && !retry_on_conflict(|| apply_missed(projector)).await? {
        retry_on_conflict(|| rebuild_inline(projector, true)).await?;
    }
    Ok(missed.max(usize::from(!is_whole)))
}

/// Returns false if only a rebuild can apply them.
async fn apply_missed(projector: &Projector) -> Result<bool> {
    let stages = projector.stages();
    let Some(last) = stages.last() else { return Ok(true) };
    let mut access = projector.state().write().await?;
    let published =
        match supervised(last, catch_up(access.records(), &projector.state().catalog, &stages))
            .await?
        {
            CatchUp::Applied(published) => published,
            CatchUp::Done => return Ok(true),
            CatchUp::NeedsRebuild => return Ok(false),
        };
    let mut outbox = Outbox::default();
    for (message, envelope) in published {
        outbox.append(Outbox::of(projector.queues.registry(), message, envelope)?);
    }
    access.commit(&outbox.take_rows()).await?;
    projector.queues.clone().dispatch(outbox);
    Ok(true)
}

/// Rebuilds a composite whose events were set aside, if this version knows them all.
pub(super) async fn take_up_set_aside(projector: &Projector) -> Result<()> {
    let state = projector.state();
    for stage in projector.stages() {
        let ids = known_set_aside(state.read().await?.records(), &state.catalog, stage).await?;
        if !ids.is_empty() {
            retry_on_conflict(|| rebuild_inline(projector, true)).await?;
            let mut access = state.write().await?;
            for page in ids.chunks(MISSED_PAGE) {
                access.records().delete_missed(&set_aside_kind(stage), page).await?;
            }
            access.commit(&[]).await?;
        }
    }
    Ok(())
}
