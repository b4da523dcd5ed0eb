//! What the statements on deliveries take and return.

use std::time::{Duration, SystemTime};

use super::{Result, Tables};
use crate::error::{Fault, Kind};

/// Where a delivery is filed, and by which rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filing {
    pub(crate) queue: String,
    /// The partition field, `*` on a sequential queue, and empty on an unordered one.
    pub(crate) keyed_by: String,
    /// `message`, `batch` or `route:NAME`.
    pub(crate) chain: String,
    pub(crate) name: String,
}

impl Filing {
    /// The text by which statements pick out, within a queue, the deliveries that the app takes.
    pub(crate) fn kind(&self) -> String {
        format!("{} {} {}", self.chain, self.name, self.keyed_by)
    }

    /// The same, with the queue in front.
    pub(crate) fn place(&self) -> String {
        format!("{} {}", self.queue, self.kind())
    }
}

/// An unclaimed delivery, as much of it as filing needs.
pub struct Filed {
    pub(crate) id: i64,
    pub(crate) body: String,
}

/// A waiting delivery whose time has come.
pub struct Due {
    pub(crate) id: i64,
    /// Whether it waits between two attempts, and is not just delayed.
    pub(crate) is_retry: bool,
}

/// A delivery to append.
#[derive(Clone)]
pub struct NewRow {
    pub(crate) filing: Filing,
    pub(crate) lane: Option<String>,
    pub(crate) body: String,
    pub(crate) envelope: String,
    pub(crate) delay: Duration,
}

/// A claimed delivery.
pub struct Row {
    pub(crate) id: i64,
    pub(crate) filing: Filing,
    pub(crate) lane: Option<String>,
    pub(crate) body: String,
    pub(crate) envelope: String,
    pub(crate) attempts: u32,
    pub(crate) crashes: u32,
    /// What is left of the wait before its retry.
    pub(crate) wait: Duration,
}

/// A stored dead letter.
pub struct DeadRow {
    pub(crate) id: i64,
    pub(crate) filing: Filing,
    pub(crate) body: String,
    pub(crate) envelope: String,
    pub(crate) attempts: u32,
    pub(crate) error: String,
    pub(crate) failed_at: SystemTime,
}

/// Which deliveries a node has room for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub(crate) node: &'a str,
    pub(crate) queue: &'a str,
    pub(crate) kinds: &'a [String],
    pub(crate) full_lanes: &'a [String],
    pub(crate) limit: usize,
    /// A hint: the store may pass over the deliveries up to this id.
    pub(crate) above: i64,
}

/// A node, and the fresh token under which it takes lanes.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub(crate) node: &'a str,
    pub(crate) token: &'a str,
}

/// A node's hold on one delivery.
#[derive(Clone)]
pub struct Claim {
    pub(crate) id: i64,
    pub(crate) token: std::sync::Arc<str>,
}

/// A node's hold on one lane.
#[derive(Clone)]
pub struct Lease {
    pub(crate) lane: String,
    pub(crate) token: String,
}

/// A failed attempt that is to be repeated.
pub struct Retry<'a> {
    pub(crate) attempts: u32,
    pub(crate) error: &'a str,
    pub(crate) wait: Duration,
    /// Whether the claim is given up for the wait. One that blocks a lane is not.
    pub(crate) release: bool,
}

/// What a chain must still hold when it commits.
#[derive(Clone, Default)]
pub(crate) struct Receipt {
    pub(crate) claims: Vec<Claim>,
    /// The queue and lane of an `invoke`, which has no delivery whose claim could stand for it.
    pub(crate) lanes: Vec<(&'static str, Lease)>,
}

impl Receipt {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.lanes.is_empty()
    }

    /// Trades the incoming deliveries for the outgoing ones, unless another node took them over.
    pub(crate) async fn exchange(&self, tables: &mut dyn Tables, rows: &[NewRow]) -> Result<()> {
        let mut held = true;
        for (queue, lease) in &self.lanes {
            held = held && tables.confirm_lane(queue, lease).await?;
        }
        match held && tables.exchange(&self.claims, rows).await? {
            true => Ok(()),
            false => Err(Kind::Store(Fault::ClaimLost.into()).into()),
        }
    }
}

impl<'a> FromIterator<&'a Self> for Receipt {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(receipts: I) -> Self {
        let mut all = Self::default();
        for Self { claims, lanes } in receipts {
            all.claims.extend_from_slice(claims);
            all.lanes.extend_from_slice(lanes);
        }
        all.claims.sort_unstable_by(|a, b| (&a.token, a.id).cmp(&(&b.token, b.id)));
        all
    }
}
