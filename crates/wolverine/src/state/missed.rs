//! Keeps inline projections whole while a version of the app that lacks one appends events.
//!
//! Such a version records, in the transaction of each append, that the projection has missed the
//! events. A version that has the projection applies them: in the background, and before each append
//! of its own, so that a document still gets a stream's events in order.

use std::collections::BTreeSet;

use super::{Catalog, Page, Projection, Published, RecordedEvent};
use crate::base::StateError;
use crate::store::{Records, Result, Sequence};

const PAGE: usize = 100;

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
    match missed_by_all(records, stages).await? {
        None => return Ok(CatchUp::NeedsRebuild),
        Some(ids) if ids.is_empty() => return Ok(CatchUp::Done),
        Some(_) => {}
    }
    for stage in stages {
        records.lock_checkpoint(&stage.kind).await?;
    }
    // Read again, since whoever had the lock may have applied them.
    let Some(ids) = missed_by_all(records, stages).await? else { return Ok(CatchUp::NeedsRebuild) };
    let mut events = Vec::new();
    for id in &ids {
        let found = records.events(Sequence::Inserted, id - 1, 1).await?;
        events.extend(
            found
                .into_iter()
                .filter(|(own, _)| own == id)
                .map(|(_, row)| RecordedEvent::appended(row.into())),
        );
    }
    let mut page = Page::new(catalog, events);
    let mut published = Vec::new();
    for stage in stages {
        if !records.delete_missed(&stage.kind, &ids).await? {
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

/// The ids of a page of missed events, or `None` if the stages have missed different ones.
async fn missed_by_all(
    records: &mut dyn Records,
    stages: &[&Projection],
) -> Result<Option<Vec<i64>>> {
    // An append can commit between the reads for two stages, so one difference proves nothing.
    for _ in 0..3 {
        let mut pages = Vec::new();
        for stage in stages {
            pages.push(records.missed(&stage.kind, 0, PAGE).await?);
        }
        pages.dedup();
        if pages.len() < 2 {
            return Ok(Some(pages.pop().unwrap_or_default()));
        }
    }
    Ok(None)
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
        let page = records.missed(&stage.kind, after, PAGE).await?;
        after = page.get(PAGE - 1).copied().unwrap_or(i64::MAX);
        found.extend(page.into_iter().filter(|id| ids.binary_search(id).is_ok()));
    }
    Ok(found)
}
