//! Runs projections over some events. Inline ones, background ones and rebuilds all come here.

use std::collections::{BTreeMap, BTreeSet};

use super::recorded::Source;
use super::{
    Catalog, Documents, LoadedDocument, Projection, RecordedEvent, Slice, SliceResult, Synthetic,
};
use crate::base::BoxError;
use crate::base::error::Kind;
use crate::message::AnyMessage;
use crate::message::Envelope;
use crate::store::{Address, Records, Result};

pub(crate) type Published = (AnyMessage, Envelope);

/// The events of one transaction, or a page of the log, on their way through the stages.
pub(crate) struct Page<'a> {
    catalog: &'a Catalog,
    /// The appended events, and then the notices of the stages that have run.
    events: Vec<RecordedEvent>,
    rebuild: Option<&'a mut Rebuild>,
    /// The tenant that it is working for. After a failure, that is the one to blame.
    pub(crate) tenant: Option<String>,
}

/// What a rebuild that runs beside appends carries from page to page.
#[derive(Default)]
pub(crate) struct Rebuild {
    /// The documents that it has written, which no append can change until it ends.
    own: BTreeSet<Address>,
    /// Whether it has come to the events that were appended since it began. Their own transactions
    /// have applied them, except to the documents that they could not see.
    pub(crate) is_past_start: bool,
}

impl<'a> Page<'a> {
    pub(crate) fn new(catalog: &'a Catalog, events: Vec<RecordedEvent>) -> Self {
        Self { catalog, events, rebuild: None, tenant: None }
    }

    pub(crate) fn within(self, rebuild: &'a mut Rebuild) -> Self {
        Self { rebuild: Some(rebuild), ..self }
    }

    /// Runs one stage, and returns what it has published.
    pub(crate) async fn run(
        &mut self,
        records: &mut dyn Records,
        stage: &Projection,
    ) -> Result<Vec<Published>> {
        let mut published = Vec::new();
        let keep = |message| {
            published.push(message);
            Ok(())
        };
        self.run_with(records, stage, keep).await?;
        Ok(published)
    }

    /// Runs one stage, and hands what it publishes to `send`.
    pub(crate) async fn run_with(
        &mut self,
        records: &mut dyn Records,
        stage: &Projection,
        mut send: impl FnMut(Published) -> Result<()>,
    ) -> Result<()> {
        for (address, events) in self.slices(stage)? {
            self.tenant = Some(address.tenant.clone());
            let slice = || Slice::new(address.clone(), events.clone());
            // The writers of two streams need not fail because they share a document. After a
            // deadlock there is no transaction to try again in: MariaDB would commit the write.
            let done = match self.project(records, stage, slice(), false).await {
                Err(error) if error.lost_to_commit() && self.rebuild.is_none() => {
                    let again = self.project(records, stage, slice(), true).await;
                    again.map_err(|later| if later.is_of_store() { error } else { later })
                }
                done => done,
            };
            done?.into_published().try_for_each(&mut send)?;
        }
        self.tenant = None;
        Ok(())
    }

    /// The events of each document, in the order in which the documents first appear.
    fn slices(&mut self, stage: &Projection) -> Result<Vec<(Address, Vec<RecordedEvent>)>> {
        let (mut slices, mut positions) = (Vec::<(Address, Vec<_>)>::new(), BTreeMap::new());
        for event in &self.events {
            self.tenant.get_or_insert_default().clone_from(&event.row.stream.tenant);
            let mut ids = self.ids(stage, event)?;
            ids.sort();
            ids.dedup();
            for id in ids {
                let address = Address::of_document(&stage.kind, event.tenant(), id)?;
                let position = *positions.entry(address.clone()).or_insert(slices.len());
                if position == slices.len() {
                    slices.push((address, Vec::new()));
                }
                slices[position].1.push(event.clone());
            }
        }
        Ok(slices)
    }

    fn ids(&self, stage: &Projection, event: &RecordedEvent) -> Result<Vec<String>> {
        let is_for_it = match event.source {
            Source::Appended => stage.stream.is_none_or(|it| it == event.row.stream.kind),
            Source::Synthetic(kind, document) => stage.notices.contains(&(kind, document)),
        };
        if !is_for_it {
            return Ok(Vec::new());
        }
        if event.is_appended() {
            self.catalog.check_stored(event)?;
        }
        let named =
            (stage.identify)(event).map_err(|source| failure(stage, event.title(), source))?;
        Ok(named.unwrap_or_else(|| {
            stage.stream.map(|_| event.stream_id().into()).into_iter().collect()
        }))
    }

    async fn project(
        &mut self,
        records: &mut dyn Records,
        stage: &Projection,
        mut slice: Slice,
        locks: bool,
    ) -> Result<Slice> {
        let foreign = self.rebuild.as_deref().filter(|it| !it.own.contains(&slice.address));
        // A synthetic event is the rebuild's own, so no append has applied it.
        if foreign.is_some_and(|it| it.is_past_start)
            && slice.events().iter().all(RecordedEvent::is_appended)
        {
            return Ok(slice);
        }
        let loaded = LoadedDocument::load(records, slice.address.clone(), locks).await?;
        let at = &loaded.address;
        // An append has made it, and it has some of the events in it already.
        if foreign.is_some() && loaded.json().is_some() {
            return Err(at.conflict());
        }
        let documents = Documents { records, catalog: self.catalog, tenant: at.tenant() };
        let sliced = (stage.project)(&mut slice, &loaded, documents).await;
        let sliced =
            sliced.map_err(|source| failure(stage, format!("the document `{}`", at.id), source))?;
        let SliceResult::Changed(json) = sliced else { return Ok(slice) };
        loaded.save(records, json.as_deref()).await?;
        if let Some(Rebuild { own, .. }) = &mut self.rebuild {
            if json.is_some() {
                own.insert(at.clone());
            } else {
                own.remove(at);
            }
        }

        let (kind, json) = match (json, loaded.json()) {
            (Some(json), _) => (Synthetic::Updated, json),
            (None, Some(last)) => (Synthetic::Deleted, last.into()),
            (None, None) => return Ok(slice),
        };
        let notice = (kind, stage.id);
        if self.catalog.projections.iter().any(|later| later.notices.contains(&notice)) {
            let flow = slice.flow().map(String::from);
            self.events.push(RecordedEvent::synthetic(notice, at.clone(), json, flow));
        }
        Ok(slice)
    }
}

fn failure(stage: &Projection, on: String, source: BoxError) -> crate::base::Error {
    Kind::Projection { name: stage.name, on, source }.into()
}
