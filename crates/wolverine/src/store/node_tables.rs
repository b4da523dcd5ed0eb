//! The statements on what the nodes of a store share: their leases, the store's metadata, and pushes.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

use super::Result;

/// The statements of one dialect.
#[async_trait]
pub trait NodeTables: Send {
    /// Records that `node` lives for `lease` more. Returns whether it was known.
    async fn renew(&mut self, node: &str, lease: Duration) -> Result<bool>;
    /// The other nodes, each with what is left of its lease.
    async fn other_nodes(&mut self, node: &str) -> Result<Vec<(String, Duration)>>;
    /// Removes `node` from the nodes, and returns whether it did.
    async fn remove_node(&mut self, node: &str, only_if_expired: bool) -> Result<bool>;
    /// Frees the lanes and deliveries of `node`, and drops the pushes for all nodes that have been
    /// removed.
    async fn free_work(&mut self, node: &str) -> Result<()>;

    /// Tells the other nodes that `node` has written something for them, if the store can.
    async fn notify(&mut self, node: &str) -> Result<()>;
    /// The database's file, if it is one.
    async fn file(&mut self) -> Result<Option<PathBuf>>;

    /// Reads one entry of the metadata.
    async fn metadata(&mut self, name: &str) -> Result<Option<String>>;
    /// Writes or deletes an entry, which no other transaction may be writing.
    async fn set_metadata(&mut self, name: &str, value: Option<&str>) -> Result<()>;
    /// The kinds that have a stream or a document.
    async fn stored_kinds(&mut self) -> Result<Vec<String>>;
    /// The kinds of the projections that are kept inline.
    async fn inline_projections(&mut self) -> Result<Vec<String>>;

    /// Appends a batch of pushes for `node`.
    async fn add_pushes(&mut self, node: &str, body: &str) -> Result<()>;
    /// The oldest batches for `node`, each with its id.
    async fn pushes(&mut self, node: &str, limit: usize) -> Result<Vec<(i64, String)>>;
    /// Deletes batches.
    async fn delete_pushes(&mut self, ids: &[i64]) -> Result<()>;
}
