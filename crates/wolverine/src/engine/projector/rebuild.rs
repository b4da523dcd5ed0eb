//! Makes a projection's documents anew: when the app asks, and when they cannot be whole because
//! the projection is new, has a new stage, or has moved between inline and background.

use std::any::Any;
use std::sync::Arc;

use super::{Composite, PAGE, lock, supervised};
use crate::engine::{Engine, Outbox};
use crate::error::Kind;
use crate::state::{Page, Projection, Rebuild, RecordedEvent};
use crate::store::{Checkpoint, Mode, Records, Result, Sequence, despite_conflicts};

impl Engine {
    pub(in crate::engine) async fn prepare_projections(self: &Arc<Self>) -> Result<()> {
        for composite in &self.composites {
            if composite.is_background {
                despite_conflicts(|| self.reset(composite, false)).await?;
                continue;
            }
            // One that ran in the background until now may have messages left to send.
            while let Some(stages) = self.left_in_background(composite).await?
                && self.advance(&stages).await?
            {}
            despite_conflicts(|| self.rebuild_inline(composite, false)).await?;
        }
        Ok(())
    }

    async fn left_in_background(&self, composite: &Composite) -> Result<Option<Composite>> {
        let (mut access, mut left) = (self.read_state().await?, Vec::new());
        for (&index, stage) in composite.stages.iter().zip(self.stages(composite)) {
            if access.records().checkpoint(&stage.kind).await?.mode == Mode::Background {
                left.push(index);
            }
        }
        Ok((!left.is_empty()).then(|| Composite::new(left, false)))
    }

    pub(crate) async fn rebuild<D: Any>(self: &Arc<Self>) -> Result<()> {
        let wanted = self.registry.catalog.projection::<D>()?.id;
        let holds_it = |it: &Composite| self.stages(it).iter().any(|stage| stage.id == wanted);
        let index = self.composites.iter().position(holds_it);
        let index = index.ok_or(Kind::Miswired("a projection is in no composite"))?;
        crate::store::Gate::check_reentry()?;
        let call = self.admit()?;
        self.detached(async move {
            let (engine, composite) = (&call.0, &call.0.composites[index]);
            if !composite.is_background {
                let unless_closing = || async {
                    let _call = engine.admit()?;
                    engine.rebuild_inline(composite, true).await
                };
                return despite_conflicts(unless_closing).await;
            }
            despite_conflicts(|| engine.reset(composite, true)).await?;
            while engine.is_rebuilding(composite).await? {
                if !engine.advance(composite).await? {
                    engine.admit()?;
                    break;
                }
            }
            Ok(())
        })
        .await
    }

    async fn is_rebuilding(&self, composite: &Composite) -> Result<bool> {
        let mut access = self.read_state().await?;
        for stage in self.stages(composite) {
            let checkpoint = access.records().checkpoint(&stage.kind).await?;
            if checkpoint.reached < checkpoint.sent {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn reset(&self, composite: &Composite, is_forced: bool) -> Result<()> {
        let (stages, mut was_inline) = (self.stages(composite), Vec::new());
        for stage in &stages {
            if self.read_state().await?.records().checkpoint(&stage.kind).await?.mode
                == Mode::Inline
            {
                was_inline.push(&stage.kind);
            }
        }
        // An inline projection has sent the messages of all the events that there are.
        let (mut sent, mut has_more) = (0, !was_inline.is_empty());
        while has_more {
            (sent, has_more) = self.place_events().await?;
        }
        let mut access = self.write_state().await?;
        let records = access.records();
        for kind in was_inline {
            if lock(records, kind).await?.mode == Mode::Inline {
                records.set_checkpoint(kind, Checkpoint { sent, ..Checkpoint::default() }).await?;
            }
        }
        self.align(records, &stages, is_forced).await?;
        access.commit(&mut Outbox::default()).await
    }

    /// Locks the checkpoints of a background composite, and starts it over unless they all agree.
    pub(super) async fn align(
        &self,
        records: &mut dyn Records,
        stages: &[&Projection],
        is_forced: bool,
    ) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        for stage in stages {
            checkpoints.push(lock(records, &stage.kind).await?);
        }
        let fits =
            |it: &Checkpoint| it.mode == Mode::Background && it.reached == checkpoints[0].reached;
        if is_forced || !checkpoints.iter().all(fits) {
            for (stage, checkpoint) in stages.iter().zip(&mut checkpoints) {
                (checkpoint.mode, checkpoint.reached) = (Mode::Background, 0);
                records.delete_documents(&stage.kind).await?;
                records.set_checkpoint(&stage.kind, *checkpoint).await?;
            }
        }
        Ok(checkpoints)
    }

    /// It takes one transaction, since appends go on writing the same documents.
    async fn rebuild_inline(&self, composite: &Composite, is_forced: bool) -> Result<()> {
        let (mut access, stages) = (self.write_state().await?, self.stages(composite));
        let (records, mut is_needed) = (access.records(), is_forced);
        for stage in &stages {
            is_needed |= lock(records, &stage.kind).await?.mode != Mode::Inline;
        }
        for stage in stages.iter().filter(|_| is_needed) {
            records.delete_documents(&stage.kind).await?;
            let inline = Checkpoint { mode: Mode::Inline, ..Checkpoint::default() };
            records.set_checkpoint(&stage.kind, inline).await?;
        }
        // Read behind the deletions, so that each later event has been applied to new documents only.
        let start = records.last_event().await?;
        let (mut after, mut rebuild) = (is_needed.then_some(0), Rebuild::default());
        while let Some(id) = after {
            let mut events = records.events(Sequence::Inserted, id, PAGE).await?;
            rebuild.is_past_start = id >= start;
            if rebuild.is_past_start {
                after = events.get(PAGE - 1).map(|(id, _)| *id);
            } else {
                events.retain(|(id, _)| *id <= start);
                after = Some(events.last().map_or(start, |(id, _)| *id));
            }
            let events = events.into_iter().map(|(_, row)| RecordedEvent::appended(row.into()));
            let mut page = Page::new(&self.registry.catalog, events.collect()).within(&mut rebuild);
            for stage in &stages {
                supervised(stage, page.run(records, stage)).await?;
            }
        }
        access.commit(&mut Outbox::default()).await
    }
}
