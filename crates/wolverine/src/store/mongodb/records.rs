//! Events, documents and checkpoints as MongoDB collections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mongodb::ClientSession;
use mongodb::bson::{Document, doc};

use super::access::{
    Order, answer, collection, find, insert_unless_taken, integer, remove, take_ids, text, update,
};
use super::{CHECKPOINTS, DOCUMENTS, EVENTS, HELD_TENANTS, MISSED, transactions};
use crate::store::{
    Address, Checkpoint, EventRow, Lock, Mode, Records, Result, Revision, Sequence,
};

/// A transaction lives for 60 s at most.
const DELETION_PAGE: usize = 2000;

#[async_trait]
impl Records for ClientSession {
    async fn events(
        &mut self,
        sequence: Sequence<'_>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, EventRow)>> {
        let (by, mut among) = match sequence {
            Sequence::Stream(at) => ("version", stream(at)),
            Sequence::Inserted => ("_id", doc! {}),
            Sequence::Positioned => ("place", doc! {}),
        };
        among.insert(by, doc! { "$gt": after });
        let found = find(self, EVENTS, among, Order { by: (by, 1), limit, whole: true }).await?;
        let row = |it: &Document| EventRow {
            stream: Address {
                kind: text(it, "aggregate"),
                tenant: text(it, "tenant"),
                id: text(it, "stream"),
            },
            version: integer(it, "version"),
            name: text(it, "name"),
            body: text(it, "body"),
            correlation_id: it.get_str("correlation_id").ok().map(String::from),
            causation_id: it.get_str("causation_id").ok().map(String::from),
            recorded_at: integer(it, "recorded_at"),
        };
        Ok(found.iter().map(|it| (integer(it, by), row(it))).collect())
    }

    async fn lock(&mut self, locks: &[Lock], _: Duration) -> Result<()> {
        transactions::lock(self, locks).await
    }

    async fn stream_version(&mut self, at: &Address) -> Result<i64> {
        let last = Order { by: ("version", -1), ..Order::oldest(1) };
        Ok(find(self, EVENTS, stream(at), last)
            .await?
            .first()
            .map_or(0, |it| integer(it, "version")))
    }

    async fn append(&mut self, events: &[Arc<EventRow>]) -> Result<bool> {
        let first = take_ids(self, EVENTS, events.len()).await?;
        let documents = events.iter().zip(first..).map(|(it, id)| {
            let mut document = doc! {
                "_id": id,
                "place": null,
                "version": it.version,
                "name": &it.name,
                "body": &it.body,
                "correlation_id": &it.correlation_id,
                "causation_id": &it.causation_id,
                "recorded_at": it.recorded_at,
            };
            document.extend(stream(&it.stream));
            document
        });
        insert_unless_taken(self, EVENTS, documents.collect()).await
    }

    async fn last_event(&mut self) -> Result<i64> {
        let last =
            find(self, EVENTS, doc! {}, Order { by: ("_id", -1), ..Order::oldest(1) }).await?;
        Ok(last.first().map_or(0, |it| integer(it, "_id")))
    }

    async fn without_position(&mut self, limit: usize) -> Result<Vec<i64>> {
        let lowest = find(self, EVENTS, doc! { "place": null }, Order::oldest(limit)).await?;
        Ok(lowest.iter().map(|it| integer(it, "_id")).collect())
    }

    async fn assign_positions(&mut self, ids: &[i64], offset: i64) -> Result<()> {
        let stages = vec![doc! { "$set": { "place": { "$add": ["$_id", offset] } } }];
        let events = collection(self, EVENTS)?;
        let placed = events.update_many(doc! { "_id": { "$in": ids } }, stages).session(self);
        answer(placed).await.map(drop)
    }

    async fn document(&mut self, at: &Address, _: bool) -> Result<Option<(Revision, String)>> {
        let found =
            find(self, DOCUMENTS, document(at), Order { whole: true, ..Order::ALL }).await?;
        Ok(found.first().map(|it| {
            let revision =
                Revision { instance: text(it, "instance"), version: integer(it, "version") };
            (revision, text(it, "body"))
        }))
    }

    async fn insert_document(&mut self, at: &Address, instance: &str, body: &str) -> Result<bool> {
        let mut new = doc! { "instance": instance, "version": 1_i64, "body": body };
        new.extend(document(at));
        insert_unless_taken(self, DOCUMENTS, vec![new]).await
    }

    async fn update_document(&mut self, at: &Address, was: &Revision, body: &str) -> Result<bool> {
        let change = doc! { "$set": { "body": body }, "$inc": { "version": 1_i64 } };
        update(self, DOCUMENTS, unchanged(at, was), change).await
    }

    async fn delete_document(&mut self, at: &Address, was: &Revision) -> Result<bool> {
        remove(self, DOCUMENTS, unchanged(at, was)).await
    }

    async fn delete_documents(&mut self, kind: &str) -> Result<bool> {
        let order = Order { by: ("kind", 1), ..Order::oldest(DELETION_PAGE) };
        let page = find(self, DOCUMENTS, doc! { "kind": kind }, order).await?;
        let ids: Vec<_> = page.iter().filter_map(|document| document.get("_id")).collect();
        remove(self, DOCUMENTS, doc! { "_id": { "$in": ids } }).await?;
        Ok(page.len() < DELETION_PAGE)
    }

    async fn held_tenants(&mut self, projection: &str) -> Result<BTreeMap<String, Checkpoint>> {
        let found = find(self, HELD_TENANTS, doc! { "projection": projection }, Order::ALL).await?;
        let entry = |it| {
            (text(it, "tenant"), Checkpoint::of_tenant(integer(it, "reached"), integer(it, "sent")))
        };
        Ok(found.iter().map(entry).collect())
    }

    async fn set_held_tenant(
        &mut self,
        projection: &str,
        tenant: &str,
        checkpoint: Option<Checkpoint>,
    ) -> Result<()> {
        let mut entry = doc! { "projection": projection, "tenant": tenant };
        remove(self, HELD_TENANTS, entry.clone()).await?;
        if let Some(Checkpoint { reached, sent, .. }) = checkpoint {
            entry.extend(doc! { "reached": reached, "sent": sent });
            insert_unless_taken(self, HELD_TENANTS, vec![entry]).await?;
        }
        Ok(())
    }

    async fn add_missed(&mut self, projection: &str, at: &Address, first: i64) -> Result<()> {
        let mut new = stream(at);
        new.insert("version", doc! { "$gte": first });
        let events = find(self, EVENTS, new, Order::ALL).await?;
        let missed = events
            .iter()
            .map(|event| doc! { "projection": projection, "event": integer(event, "_id") });
        insert_unless_taken(self, MISSED, missed.collect()).await.map(drop)
    }

    async fn add_one_missed(&mut self, projection: &str, event: i64) -> Result<()> {
        insert_unless_taken(self, MISSED, vec![doc! { "projection": projection, "event": event }])
            .await
            .map(drop)
    }

    async fn missed(&mut self, projection: &str, after: i64, limit: usize) -> Result<Vec<i64>> {
        let above = doc! { "projection": projection, "event": { "$gt": after } };
        let found =
            find(self, MISSED, above, Order { by: ("event", 1), ..Order::oldest(limit) }).await?;
        Ok(found.iter().map(|missed| integer(missed, "event")).collect())
    }

    async fn delete_missed(&mut self, projection: &str, events: &[i64]) -> Result<bool> {
        let chosen = doc! { "projection": projection, "event": { "$in": events } };
        let deleted = answer(collection(self, MISSED)?.delete_many(chosen).session(self)).await?;
        Ok(deleted.deleted_count == events.len() as u64)
    }

    async fn checkpoint(&mut self, name: &str) -> Result<Checkpoint> {
        let found = find(self, CHECKPOINTS, doc! { "_id": name }, Order::ALL).await?;
        Ok(found.first().map_or_else(Checkpoint::default, |it| Checkpoint {
            mode: Mode::named(&text(it, "mode")),
            reached: integer(it, "reached"),
            sent: integer(it, "sent"),
        }))
    }

    async fn lock_checkpoint(&mut self, name: &str) -> Result<()> {
        let checkpoints = collection(self, CHECKPOINTS)?;
        let write =
            checkpoints.update_one(doc! { "_id": name }, doc! { "$inc": { "writes": 1_i64 } });
        answer(write.upsert(true).session(self)).await.map(drop)
    }

    async fn set_checkpoint(&mut self, name: &str, to: Checkpoint) -> Result<()> {
        let fields = doc! { "mode": to.mode.name(), "reached": to.reached, "sent": to.sent };
        update(self, CHECKPOINTS, doc! { "_id": name }, doc! { "$set": fields }).await.map(drop)
    }
}

fn stream(at: &Address) -> Document {
    doc! { "aggregate": &at.kind, "tenant": &at.tenant, "stream": &at.id }
}

fn document(at: &Address) -> Document {
    doc! { "kind": &at.kind, "tenant": &at.tenant, "id": &*at.stored_id() }
}

fn unchanged(at: &Address, was: &Revision) -> Document {
    let mut filter = document(at);
    filter.extend(doc! { "instance": &was.instance, "version": was.version });
    filter
}
