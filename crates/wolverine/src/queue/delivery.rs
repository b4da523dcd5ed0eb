//! One message on its way to one chain, while this process holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use crate::base::BoxError;

use crate::message::{Chain, Envelope, Lane, LocalMessage, Payload, Registry, RouteBody};
use crate::store::{Claim, Row};

/// A delivery that has been in flight during this many crashes is a suspect. A queue runs one at a time.
pub(super) const SUSPECT_AT: u32 = 2;
/// After this many, it is taken for their cause. Ahead of the last, no other stored job runs beside it.
pub(super) const CRASH_LIMIT: u32 = 5;

/// A delivery's part of the memory that its queue may use, until it is dropped.
pub(super) struct Weight {
    of_queue: Arc<AtomicUsize>,
    pub(super) bytes: usize,
}

impl Weight {
    pub(super) fn new(of_queue: Arc<AtomicUsize>, bytes: usize) -> Self {
        of_queue.fetch_add(bytes, SeqCst);
        Self { of_queue, bytes }
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        self.of_queue.fetch_sub(self.bytes, SeqCst);
    }
}

pub(super) struct Delivery {
    pub(super) chain: Arc<Chain>,
    pub(super) message: Payload,
    pub(super) envelope: Envelope,
    pub(super) lane: Option<Lane>,
    /// Set on a durable queue.
    pub(super) claim: Option<Claim>,
    /// The node's epoch when the claim was made.
    pub(super) epoch: u64,
    pub(super) failures: u32,
    /// How many processes have died while it may have been running.
    pub(super) crashes: u32,
    /// Whether a batch member runs as a batch of one.
    pub(super) alone: bool,
    /// Set on a durable queue.
    pub(super) weight: Option<Weight>,
    /// Its share of the capacity of a queue in memory.
    pub(super) permit: Option<OwnedSemaphorePermit>,
}

impl Delivery {
    pub(super) fn new(
        LocalMessage { chain, lane, message, envelope, permit, .. }: LocalMessage,
    ) -> Self {
        Self {
            chain,
            message,
            envelope,
            lane: lane.map(Lane::from),
            claim: None,
            epoch: 0,
            failures: 0,
            crashes: 0,
            alone: false,
            weight: None,
            permit,
        }
    }

    /// The delivery that a claimed row holds. An error means that no retry can help.
    pub(super) fn restore(
        registry: &Registry,
        row: &Row,
        claim: Claim,
        epoch: u64,
    ) -> Result<Self, BoxError> {
        if row.crashes >= CRASH_LIMIT {
            return Err(format!("the process died {} times while handling it", row.crashes).into());
        }
        let chain = registry.chain_for(&row.routing).ok_or("nothing takes it")?;
        let undecodable = |error| format!("it cannot be decoded: {error}");
        let message = LocalMessage {
            chain: chain.clone(),
            lane: row.lane.clone(),
            message: registry.decode(chain, &row.body).map_err(undecodable)?,
            envelope: Envelope::decode(&row.envelope).map_err(|error| undecodable(error.into()))?,
            delay: Duration::ZERO,
            permit: None,
        };
        let retries = registry.queue_of(chain).retry_ms.len();
        Ok(Self {
            claim: Some(claim),
            epoch,
            failures: row.attempts,
            crashes: row.crashes,
            alone: row.attempts as usize > retries || row.crashes >= SUSPECT_AT,
            ..Self::new(message)
        })
    }

    /// `None` if the message has no serde form.
    pub(super) fn json(&self, registry: &Registry) -> Option<String> {
        match self.message.downcast_ref::<RouteBody>() {
            Some(body) => Some(body.json.clone()),
            None => registry.message_of(&self.chain).to_json(&self.message).ok(),
        }
    }

    /// The same delivery with all its retries.
    pub(super) fn reset(self) -> Self {
        Self { failures: 0, alone: false, ..self }
    }
}
