//! The statements for what an app keeps: events, the documents of sagas and projections, and
//! checkpoints. An app without a store has them too, in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::base::stable_hash::{StableHasher, sha256};

/// The statements of one store. A write that returns `false` has lost a race, and has perhaps ended
/// the transaction.
#[async_trait]
pub trait Records: Send {
    /// Events that have a number above `after` in the sequence, in its order.
    async fn events(
        &mut self,
        sequence: Sequence<'_>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, EventRow)>>;
    /// Waits until no other transaction has any of `locks`, which are sorted, and keeps them until this
    /// one ends. The server frees them if it is idle for `idle_limit`.
    async fn lock(&mut self, locks: &[Lock], idle_limit: Duration) -> Result<()>;

    /// The version of a stream's last event, or zero.
    async fn stream_version(&mut self, stream: &Address) -> Result<i64>;
    /// Appends events, unless one of their versions is taken.
    async fn append(&mut self, events: &[Arc<EventRow>]) -> Result<bool>;
    /// The highest id of an event, or zero.
    async fn last_event(&mut self) -> Result<i64>;
    /// The lowest ids of the events that have no position.
    async fn without_position(&mut self, limit: usize) -> Result<Vec<i64>>;
    /// Gives each of these events the position `id + offset`.
    async fn assign_positions(&mut self, ids: &[i64], offset: i64) -> Result<()>;

    /// Reads a document. If it `locks`, it reads the latest, and keeps other writers waiting.
    async fn document(&mut self, at: &Address, locks: bool) -> Result<Option<(Revision, String)>>;
    /// Writes a document that does not exist, at version 1.
    async fn insert_document(&mut self, at: &Address, instance: &str, body: &str) -> Result<bool>;
    /// Writes the next version of a document that is still at `was`.
    async fn update_document(&mut self, at: &Address, was: &Revision, body: &str) -> Result<bool>;
    /// Deletes a document that is still at `was`.
    async fn delete_document(&mut self, at: &Address, was: &Revision) -> Result<bool>;
    /// Deletes the documents of one kind, and returns whether none is left. A store whose transactions
    /// must be short deletes one page.
    async fn delete_documents(&mut self, kind: &str) -> Result<bool>;

    /// The tenants that a background projection has left behind, each with its own checkpoint.
    async fn held_tenants(&mut self, projection: &str) -> Result<BTreeMap<String, Checkpoint>>;

    /// Writes or deletes one of those. This transaction has locked the projection's checkpoint.
    async fn set_held_tenant(
        &mut self,
        projection: &str,
        tenant: &str,
        checkpoint: Option<Checkpoint>,
    ) -> Result<()>;

    /// Records that an inline projection has not seen the events of a stream from the version `first`
    /// on. These four have nothing to do in memory, which only one version of the app can reach.
    async fn add_missed(
        &mut self,
        _projection: &str,
        _stream: &Address,
        _first: i64,
    ) -> Result<()> {
        Ok(())
    }
    /// The same for one event.
    async fn add_one_missed(&mut self, _projection: &str, _event: i64) -> Result<()> {
        Ok(())
    }
    /// The lowest ids above `after` of the events that a projection has missed.
    async fn missed(&mut self, _projection: &str, _after: i64, _limit: usize) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }
    /// Deletes those records, and returns whether they were all there.
    async fn delete_missed(&mut self, _projection: &str, _events: &[i64]) -> Result<bool> {
        Ok(true)
    }

    /// Reads a checkpoint. One that has never been written is the default.
    async fn checkpoint(&mut self, name: &str) -> Result<Checkpoint>;
    /// Keeps every other transaction from locking this checkpoint until this one ends.
    async fn lock_checkpoint(&mut self, name: &str) -> Result<()>;
    /// Writes a checkpoint that this transaction has locked.
    async fn set_checkpoint(&mut self, name: &str, checkpoint: Checkpoint) -> Result<()>;
}

/// An order in which events are numbered.
#[derive(Clone, Copy)]
pub enum Sequence<'a> {
    /// One stream's, by version.
    Stream(&'a Address),
    /// All, by id. One that commits late appears among those that have been read.
    Inserted,
    /// Those that have a position, which the column `place` holds. It is given after the commit, and is
    /// above all earlier ones.
    Positioned,
}

/// Names one stream or one document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// An aggregate's name, `saga:NAME` or `projection:NAME`.
    pub(crate) kind: String,
    /// Empty if there is none.
    pub(crate) tenant: String,
    pub(crate) id: String,
}

impl Address {
    /// The most bytes of a tenant or an id that are stored as they are. MariaDB's indexes hold little more.
    pub(crate) const LIMIT: usize = 200;

    /// The id as a store holds it. A projection's can be any text, and one that does not fit is
    /// replaced by its start and its hash. That is longer than any id that fits.
    pub(super) fn stored_id(&self) -> Cow<'_, str> {
        if self.id.len() <= Self::LIMIT && !self.id.contains('\0') {
            return Cow::Borrowed(&self.id);
        }
        let start = self.id[..self.id.floor_char_boundary(140)].replace('\0', " ");
        let hash = sha256(&self.id);
        format!("{start}{}{hash}", "#".repeat(141 - start.len())).into()
    }
}

/// The lock of a stream or a saga. Each is a row that stays, so there is a fixed number of them, and two
/// addresses that share one only take turns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock(pub(super) i64);

impl Lock {
    /// Sorted, so that two transactions cannot wait for each other.
    pub(crate) fn of_all<'a>(addresses: impl Iterator<Item = &'a Address>) -> Vec<Self> {
        let of = |Address { kind, tenant, id }: &Address| {
            let hash = StableHasher::hash_of_bytes(format!("{kind}\0{tenant}\0{id}").as_bytes());
            Self(((hash ^ (hash >> 32)) % (1 << 22)).cast_signed())
        };
        let mut locks: Vec<_> = addresses.map(of).collect();
        locks.sort_unstable();
        locks.dedup();
        locks
    }
}

/// A stored event.
#[derive(Clone, Debug)]
pub struct EventRow {
    pub(crate) stream: Address,
    pub(crate) version: i64,
    pub(crate) name: String,
    pub(crate) body: String,
    pub(crate) correlation_id: Option<String>,
    pub(crate) causation_id: Option<String>,
    /// Milliseconds since the Unix epoch.
    pub(crate) recorded_at: i64,
}

/// One state of a document.
#[derive(Clone, PartialEq, Eq)]
pub struct Revision {
    /// Tells this document from a deleted one that had the same address.
    pub(crate) instance: String,
    pub(crate) version: i64,
}

/// How far a projection has come, by the positions of events.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub(crate) mode: Mode,
    pub(crate) reached: i64,
    /// Up to here its messages have been sent. During a rebuild this is ahead of `reached`.
    pub(crate) sent: i64,
}

impl Checkpoint {
    pub(crate) fn of_tenant(reached: i64, sent: i64) -> Self {
        Self { mode: Mode::Background, reached, sent }
    }
}

/// How a projection's documents have been kept.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    New,
    Inline,
    Background,
}

impl Mode {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Inline => "inline",
            Self::Background => "background",
        }
    }

    pub(super) fn named(name: &str) -> Self {
        [Self::Inline, Self::Background]
            .into_iter()
            .find(|it| it.name() == name)
            .unwrap_or_default()
    }
}
