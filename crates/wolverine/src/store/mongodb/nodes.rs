//! Leases, metadata and pushes as MongoDB collections.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use mongodb::ClientSession;
use mongodb::bson::{Bson, doc};

use super::access::{
    Order, answer, collection, find, integer, now, remove, take_ids, text, update,
};
use super::filters::freed;
use super::{CHECKPOINTS, DELIVERIES, DOCUMENTS, EVENTS, LANES, METADATA, NODES, PUSHES, orphans};
use crate::store::{NodeTables, Result, duration, millis};

#[async_trait]
impl NodeTables for ClientSession {
    async fn renew(&mut self, node: &str, lease: Duration) -> Result<bool> {
        let change = doc! { "$set": { "expires_at": now(self).await? + millis(lease), "sessions": orphans::recent() }, "$inc": { "writes": 1_i64 } };
        let nodes = collection(self, NODES)?;
        Ok(answer(nodes.update_one(doc! { "_id": node }, change).upsert(true).session(self))
            .await?
            .matched_count
            > 0)
    }

    async fn other_nodes(&mut self, node: &str) -> Result<Vec<(String, Duration)>> {
        let nodes = find(self, NODES, doc! { "_id": { "$ne": node } }, Order::ALL).await?;
        let now = if nodes.is_empty() { 0 } else { now(self).await? };
        Ok(nodes
            .iter()
            .map(|it| (text(it, "_id"), duration(integer(it, "expires_at") - now)))
            .collect())
    }

    async fn remove_node(&mut self, node: &str, only_if_expired: bool) -> Result<bool> {
        let ceiling = if only_if_expired { now(self).await? } else { i64::MAX };
        let gone = doc! { "_id": node, "expires_at": { "$lte": ceiling } };
        if only_if_expired {
            for node in find(self, NODES, gone.clone(), Order::ALL).await? {
                let own = Bson::from(self.id());
                let sessions = node.get_array("sessions").into_iter().flatten();
                let sessions: Vec<_> = sessions.filter(|id| **id != own).cloned().collect();
                // Without that, the takeover waits until the server ends them.
                orphans::kill(&self.client(), &sessions).await.ok();
            }
        }
        remove(self, NODES, gone).await
    }

    async fn free_work(&mut self, node: &str) -> Result<()> {
        let free = doc! { "$set": freed("ready") };
        update(self, DELIVERIES, doc! { "state": "claimed", "node": node }, free).await?;
        let live: Vec<_> = find(self, NODES, doc! {}, Order::ALL)
            .await?
            .iter()
            .map(|node| text(node, "_id"))
            .collect();
        remove(self, PUSHES, doc! { "node": { "$nin": live } }).await?;
        remove(self, LANES, doc! { "node": node }).await.map(drop)
    }

    async fn notify(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn file(&mut self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    async fn metadata(&mut self, name: &str) -> Result<Option<String>> {
        let found = find(self, METADATA, doc! { "_id": name }, Order::ALL).await?;
        Ok(found.first().map(|entry| text(entry, "value")))
    }

    async fn set_metadata(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let Some(value) = value else {
            return remove(self, METADATA, doc! { "_id": name }).await.map(drop);
        };
        let metadata = collection(self, METADATA)?;
        answer(
            metadata
                .replace_one(doc! { "_id": name }, doc! { "value": value })
                .upsert(true)
                .session(self),
        )
        .await
        .map(drop)
    }

    async fn stored_kinds(&mut self) -> Result<Vec<String>> {
        let mut kinds = Vec::new();
        for (name, field) in [(EVENTS, "aggregate"), (DOCUMENTS, "kind")] {
            let distinct = answer(collection(self, name)?.distinct(field, doc! {})).await?;
            kinds.extend(distinct.iter().filter_map(|kind| kind.as_str()).map(String::from));
        }
        Ok(kinds)
    }

    async fn inline_projections(&mut self) -> Result<Vec<String>> {
        let found = find(self, CHECKPOINTS, doc! { "mode": "inline" }, Order::ALL).await?;
        Ok(found.iter().map(|checkpoint| text(checkpoint, "_id")).collect())
    }

    async fn add_pushes(&mut self, node: &str, body: &str) -> Result<()> {
        let batch = doc! { "_id": take_ids(self, PUSHES, 1).await?, "node": node, "body": body };
        answer(collection(self, PUSHES)?.insert_one(batch).session(self)).await.map(drop)
    }

    async fn pushes(&mut self, node: &str, limit: usize) -> Result<Vec<(i64, String)>> {
        let page = find(
            self,
            PUSHES,
            doc! { "node": node },
            Order { whole: true, ..Order::oldest(limit) },
        )
        .await?;
        Ok(page.iter().map(|batch| (integer(batch, "_id"), text(batch, "body"))).collect())
    }

    async fn delete_pushes(&mut self, ids: &[i64]) -> Result<()> {
        remove(self, PUSHES, doc! { "_id": { "$in": ids } }).await.map(drop)
    }
}
