//! Carries pushes and changes to groups between the nodes of a store.
//!
//! While other nodes have hubs, a node writes its items in batches: one row for each node, itself
//! included, under one lock. So every node hands all items to its connections in the same order.
//! A node that is alone hands them over at once, and writes nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::broadcaster::{Broadcaster, Item};
use crate::base::error::report;
use crate::base::{BoxError, Error};
use crate::store::{Node, PEER_POLL, Peer, retry_on_conflict};

/// A node trusts what it has read of the others for this long. So a node that starts waits as long
/// before it takes connections.
const TRUSTED_FOR: Duration = Duration::from_millis(250);
const BATCH_BYTES: usize = 1 << 20;
const WAITING_BYTES: usize = 64 << 20;
const PAGE: usize = 8;
const LOCK: &str = "pushes";

/// One row. Its serde form is part of the stored format.
#[derive(Serialize, Deserialize)]
struct Batch<I> {
    sender: String,
    /// Rises with each batch of its sender, so that a write or a read that is repeated does no harm.
    number: u64,
    items: Vec<I>,
}

struct Outgoing {
    item: Item,
    /// Whether this node's connections have got it already.
    is_delivered: bool,
}

#[derive(Default)]
struct Waiting {
    items: VecDeque<Outgoing>,
    bytes: usize,
    /// Whether some of this node's own items have yet to come back from the store.
    has_own_rows: bool,
    is_closing: bool,
}

/// Where the hubs of a node put their items.
pub(crate) struct RelayQueue {
    node: Arc<Node>,
    waiting: Mutex<Waiting>,
    wake: Notify,
}

impl RelayQueue {
    /// Returns the item if this node's connections are to get it at once.
    pub(super) fn offer(&self, item: Item) -> Result<Option<Item>, BoxError> {
        let mut waiting = self.waiting.lock();
        let is_trusted = self.node.age_of_peers() < TRUSTED_FOR;
        let is_alone = !waiting.has_own_rows && !self.node.peers.borrow().iter().any(has_hubs);
        if is_alone && (is_trusted || waiting.bytes > WAITING_BYTES) {
            return Ok(Some(item));
        }
        if waiting.bytes > WAITING_BYTES {
            return Err("64 MiB of pushes are waiting for the store already".into());
        }
        let now = is_alone.then(|| item.clone());
        waiting.bytes += item.size();
        waiting.has_own_rows |= !is_alone;
        waiting.items.push_back(Outgoing { item, is_delivered: is_alone });
        self.wake.notify_one();
        Ok(now)
    }

    /// Has the relay end once all that waits has been written.
    pub(crate) fn close(&self) {
        self.waiting.lock().is_closing = true;
        self.wake.notify_one();
    }
}

pub(crate) struct Relay {
    pub(crate) queue: Arc<RelayQueue>,
    hubs: Vec<Arc<Broadcaster>>,
    /// The batch that is being written. It stays the same until it has committed.
    batch: Vec<Outgoing>,
    number: u64,
    /// The number of each sender's last batch.
    received: HashMap<String, u64>,
}

impl Relay {
    pub(crate) async fn start(node: Arc<Node>, hubs: Vec<Arc<Broadcaster>>) -> Self {
        if node.peers.borrow().iter().any(has_hubs) {
            sleep(TRUSTED_FOR).await;
        }
        let queue = Arc::new(RelayQueue { node, waiting: Mutex::default(), wake: Notify::new() });
        for hub in &hubs {
            hub.relay.get_or_init(|| queue.clone());
        }
        Self { queue, hubs, batch: Vec::new(), number: 0, received: HashMap::new() }
    }

    pub(crate) async fn run(mut self) {
        let queue = self.queue.clone();
        let mut peers = queue.node.peers.subscribe();
        loop {
            let is_closing = queue.waiting.lock().is_closing;
            match self.exchange().await {
                Ok(true) => continue,
                Ok(false) if is_closing => return,
                Ok(false) => {}
                Err(error) => {
                    tracing::error!(
                        error = report(&error),
                        "cannot carry pushes through the store"
                    );
                    sleep(5 * PEER_POLL).await;
                    continue;
                }
            }
            tokio::select! {
                () = queue.wake.notified() => {}
                () = queue.node.heard.notified() => {}
                _ = peers.changed() => {}
                () = sleep(PEER_POLL), if queue.node.has_peers() => {}
            }
        }
    }

    /// Writes one batch, and reads one page. Returns whether there was either.
    async fn exchange(&mut self) -> Result<bool, Error> {
        let has_sent = self.send().await?;
        let has_received = self.receive().await?;
        let mut waiting = self.queue.waiting.lock();
        if !has_sent && !has_received && waiting.items.is_empty() {
            waiting.has_own_rows = false;
        }
        Ok(has_sent || has_received)
    }

    async fn send(&mut self) -> Result<bool, Error> {
        if self.batch.is_empty() {
            let mut waiting = self.queue.waiting.lock();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(next) = waiting.items.pop_front()
            {
                bytes += next.item.size();
                self.batch.push(next);
            }
            waiting.bytes -= bytes;
        }
        if self.batch.is_empty() {
            return Ok(false);
        }
        let node = &self.queue.node;
        if node.age_of_peers() >= TRUSTED_FOR {
            node.refresh_peers().await?;
        }
        let others: Vec<_> = node
            .peers
            .borrow()
            .iter()
            .filter(|peer| has_hubs(peer))
            .map(|peer| peer.id.clone())
            .collect();
        let encode = |is_wanted: fn(&Outgoing) -> bool| {
            let items: Vec<_> = self
                .batch
                .iter()
                .filter(|outgoing| is_wanted(outgoing))
                .map(|outgoing| &outgoing.item)
                .collect();
            let batch = (!items.is_empty()).then(|| Batch {
                sender: node.id.clone(),
                number: self.number + 1,
                items,
            });
            batch
                .map(|batch| serde_json::to_string(&batch))
                .transpose()
                .map_err(|error| Error::of_store(false, error))
        };
        let own = encode(|outgoing| !outgoing.is_delivered)?;
        let all = if others.is_empty() { None } else { encode(|_| true)? };
        let mut rows: Vec<_> = others.iter().zip(all.iter().cycle()).collect();
        rows.extend(own.iter().map(|body| (&node.id, body)));
        if !rows.is_empty() {
            retry_on_conflict(|| write(node, &rows)).await?;
        }
        self.number += 1;
        self.batch.clear();
        Ok(true)
    }

    async fn receive(&mut self) -> Result<bool, Error> {
        let node = &self.queue.node;
        let page = node.store.read().await?.pushes(&node.id, PAGE).await?;
        for (_, body) in &page {
            let Ok(Batch::<Item> { sender, number, items }) = serde_json::from_str(body) else {
                tracing::error!(
                    "a batch of pushes from another node cannot be decoded, and is dropped"
                );
                continue;
            };
            let last = self.received.entry(sender).or_default();
            if number > *last {
                *last = number;
                for item in items {
                    // Another version may have a hub that this one lacks, with no connection here.
                    if let Some(hub) = self.hubs.iter().find(|hub| hub.path == item.hub) {
                        hub.deliver(item);
                    }
                }
            }
        }
        let ids: Vec<_> = page.iter().map(|(id, _)| *id).collect();
        if !ids.is_empty() {
            let mut write = node.store.write().await?;
            write.delete_pushes(&ids).await?;
            write.commit().await?;
        }
        Ok(!ids.is_empty())
    }
}

/// Each of `rows` is a node and a body.
async fn write(node: &Node, rows: &[(&String, &String)]) -> Result<(), Error> {
    let mut write = node.store.write().await?;
    write.lock_checkpoint(LOCK).await?;
    for (recipient, body) in rows {
        write.add_pushes(recipient, body).await?;
    }
    write.notify(&node.id).await?;
    write.commit().await
}

fn has_hubs(peer: &Peer) -> bool {
    peer.version.as_ref().is_some_and(|version| version.has_hubs)
}
