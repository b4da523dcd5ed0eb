//! Keeps inline projections whole while a version of the app that lacks one appends events.
//!
//! Such a version records, in the transaction of each append, that the projection has missed the
//! events. A version that has the projection applies them: in the background, and before each append
//! of its own, so that a document still gets a stream's events in order.
//!
//! A missed event that this version does not know is set aside. A version that knows it rebuilds.

use std::collections::BTreeSet;

use super::{Catalog, Page, Projection, Published, RecordedEvent};
use crate::base::StateError;
use crate::store::{Records, Result, Sequence};

pub(crate) const MISSED_PAGE: usize = 100;

/// What an append has to do for the other versions of the app.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct OtherVersions {
    /// The kinds of the inline projections that this version lacks.
    pub(crate) lacking: BTreeSet<String>,
    /// Whether this version's inline projections may have missed events.
    pub(crate) may_have_missed: bool,
}

impl OtherVersions {
    pub(crate) async fn record_missed(
        &self,
        records: &mut dyn Records,
        events: &[RecordedEvent],
    ) -> Result<()> {
        for projection in &self.lacking {
            let mut streams = BTreeSet::new();
            for first in events.iter().filter(|event| streams.insert(&event.row.stream)) {
                records.add_missed(projection, &first.row.stream, first.row.version).await?;
            }
        }
        Ok(())
    }
}

pub(crate) enum CatchUp {
    Done,
    /// One page has been applied, and has published these.
    Applied(Vec<Published>),
    /// Only some stages have missed an event. The others cannot apply it again to feed them.
    NeedsRebuild,
}

/// Applies the next events that a composite has missed.
pub(crate) async fn catch_up(
    records: &mut dyn Records,
    catalog: &Catalog,
    stages: &[&Projection],
) -> Result<CatchUp> {
    if next_missed(records, stages).await?.is_empty() {
        return Ok(CatchUp::Done);
    }
    for stage in stages {
        records.lock_checkpoint(&stage.kind).await?;
    }
    // Read again, since whoever had the lock may have applied them.
    let ids = next_missed(records, stages).await?;
    for stage in stages {
        if missed_among(records, stage, &ids).await? != ids {
            return Ok(CatchUp::NeedsRebuild);
        }
    }
    let mut events = Vec::new();
    for &id in &ids {
        let Some(event) = event_of(records, id).await? else { continue };
        if catalog.check_stored(&event).is_ok() {
            events.push(event);
            continue;
        }
        let kind = &event.row.stream.kind;
        for stage in stages.iter().filter(|stage| stage.stream.is_none_or(|own| own == kind)) {
            tracing::warn!(
                projection = stage.name,
                event = event.name(),
                "the projection gets this event from the next version to start that knows it"
            );
            records.add_one_missed(&set_aside_kind(stage), id).await?;
        }
    }
    let mut page = Page::new(catalog, events);
    let mut published = Vec::new();
    for stage in stages {
        if !ids.is_empty() && !records.delete_missed(&stage.kind, &ids).await? {
            return Err(StateError::Conflict {
                name: stage.name.into(),
                id: "its missed events".into(),
            }
            .into());
        }
        published.extend(page.run(records, stage).await?);
    }
    Ok(CatchUp::Applied(published))
}

/// The first page of the ids that some stage has missed.
async fn next_missed(records: &mut dyn Records, stages: &[&Projection]) -> Result<Vec<i64>> {
    let mut ids = BTreeSet::new();
    for stage in stages {
        ids.extend(records.missed(&stage.kind, 0, MISSED_PAGE).await?);
    }
    Ok(ids.into_iter().take(MISSED_PAGE).collect())
}

async fn event_of(records: &mut dyn Records, id: i64) -> Result<Option<RecordedEvent>> {
    let found = records.events(Sequence::Inserted, id - 1, 1).await?.pop();
    Ok(found.filter(|(own, _)| *own == id).map(|(_, row)| RecordedEvent::appended(row.into())))
}

pub(crate) fn set_aside_kind(stage: &Projection) -> String {
    format!("set aside for {}", stage.name)
}

/// The events that were set aside for a projection, or none unless this version knows them all.
pub(crate) async fn known_set_aside(
    records: &mut dyn Records,
    catalog: &Catalog,
    stage: &Projection,
) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    loop {
        let after = ids.last().copied().unwrap_or(0);
        let page = records.missed(&set_aside_kind(stage), after, MISSED_PAGE).await?;
        if page.is_empty() {
            return Ok(ids);
        }
        for &id in &page {
            if event_of(records, id)
                .await?
                .is_some_and(|event| catalog.check_stored(&event).is_err())
            {
                return Ok(Vec::new());
            }
        }
        ids.extend(page);
    }
}

/// Those of `ids`, which are sorted, that a projection has missed.
pub(crate) async fn missed_among(
    records: &mut dyn Records,
    stage: &Projection,
    ids: &[i64],
) -> Result<Vec<i64>> {
    let mut found = Vec::new();
    let Some((mut after, last)) = ids.first().map(|first| first - 1).zip(ids.last()) else {
        return Ok(found);
    };
    while after < *last {
        let page = records.missed(&stage.kind, after, MISSED_PAGE).await?;
        after = page.get(MISSED_PAGE - 1).copied().unwrap_or(i64::MAX);
        found.extend(page.into_iter().filter(|id| ids.binary_search(id).is_ok()));
    }
    Ok(found)
}
