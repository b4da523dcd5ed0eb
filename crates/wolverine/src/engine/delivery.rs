//! Turns a message into deliveries: one for each chain or route that takes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::registry::{Chain, Registry, Role};
use crate::error::Kind;
use crate::store::{Claim, NewRow};
use crate::values::{AnyMessage, Payload};
use crate::{Envelope, Error};

pub(super) type Lane = Arc<str>;

/// One message on its way to one chain.
pub(crate) struct Delivery {
    pub(super) chain: Arc<Chain>,
    pub(super) message: Payload,
    pub(super) envelope: Envelope,
    pub(super) lane: Option<Lane>,
    /// Set on a durable queue.
    pub(super) claim: Option<Claim>,
    /// The node's tenure in which the claim was made.
    pub(super) tenure: u64,
    pub(super) failures: u32,
    /// How many processes have died with it in hand.
    pub(super) crashes: u32,
    /// Whether a batch member runs as a batch of one.
    pub(super) alone: bool,
    /// The end of a wait between attempts that an earlier process began.
    pub(super) not_before: Option<Instant>,
    /// Its place on a bounded queue, if an outside publisher put it there.
    pub(super) room: Option<OwnedSemaphorePermit>,
}

impl Delivery {
    pub(super) fn new(
        chain: &Arc<Chain>,
        message: Payload,
        envelope: Envelope,
        lane: Option<String>,
    ) -> Self {
        Self {
            chain: chain.clone(),
            message,
            envelope,
            lane: lane.map(Lane::from),
            claim: None,
            tenure: 0,
            failures: 0,
            crashes: 0,
            alone: false,
            not_before: None,
            room: None,
        }
    }

    /// The same delivery with no attempts behind it.
    pub(crate) fn afresh(self) -> Self {
        Self { failures: 0, alone: false, ..self }
    }
}

/// Deliveries that are not to start before a commit.
#[derive(Default)]
pub(crate) struct Outbox {
    /// Those for durable queues, until they are written.
    pub(crate) rows: Vec<NewRow>,
    /// Those for queues in memory, each with its delay.
    pub(super) local: Vec<(Duration, Delivery)>,
    pub(super) wrote_rows: bool,
    pub(super) wrote_delayed: bool,
    pub(crate) wrote_events: bool,
}

impl Outbox {
    pub(crate) fn append(&mut self, mut other: Self) {
        self.rows.append(&mut other.rows);
        self.local.append(&mut other.local);
    }

    pub(crate) fn take_rows(&mut self) -> Vec<NewRow> {
        self.wrote_rows |= !self.rows.is_empty();
        self.wrote_delayed |= self.rows.iter().any(|row| !row.delay.is_zero());
        std::mem::take(&mut self.rows)
    }
}

impl Registry {
    /// The deliveries of a message, bare or in its wrappers.
    pub(crate) fn address(&self, message: AnyMessage, envelope: Envelope) -> Result<Outbox, Error> {
        let AnyMessage { value, type_name } = message;
        let form = self.form_of(&value).ok_or(Kind::Unrouted(type_name))?;
        let kind = &self.messages[form.message];
        let (delay, value) = match form.undelay {
            Some(undelay) => undelay(value),
            None => (Duration::ZERO, value),
        };
        let (envelope, message) = match form.direct {
            Some(direct) => {
                let undeliverable = |why| Kind::Undeliverable { name: kind.name, why };
                let (destination, message) = direct(value, &envelope).map_err(undeliverable)?;
                (envelope.bound_for(destination), message)
            }
            None => (envelope, value),
        };
        // What is meant for some connections reaches no handler and no other route.
        let takers =
            kind.chains.iter().filter(|c| form.direct.is_none() || self.queues[c.queue].is_hub);
        // The first chain that needs the value gets the value itself, and the others get copies.
        let keeper = takers.clone().find(|c| c.role != Role::Route && !self.is_durable(c));
        let others = takers.filter(|c| !keeper.is_some_and(|keeper| Arc::ptr_eq(c, keeper)));
        let mut outbox = self.address_copies(others, &message, &envelope, delay)?;
        if let Some(chain) = keeper {
            let lane = self.lane(chain, &message)?;
            outbox.local.insert(0, (delay, Delivery::new(chain, message, envelope, lane)));
        }
        Ok(outbox)
    }

    /// The deliveries of `message` to some of its chains.
    pub(super) fn address_copies<'a>(
        &self,
        chains: impl Iterator<Item = &'a Arc<Chain>>,
        message: &Payload,
        envelope: &Envelope,
        delay: Duration,
    ) -> Result<Outbox, Error> {
        let mut outbox = Outbox::default();
        for chain in chains {
            let (kind, lane) = (&self.messages[chain.message], self.lane(chain, message)?);
            if self.is_durable(chain) {
                let (filing, body) = (chain.filing.clone(), kind.to_json(message)?);
                let envelope = envelope.encode().map_err(|error| Kind::Store(error.into()))?;
                outbox.rows.push(NewRow { filing, lane, body, envelope, delay });
            } else {
                let copy = match chain.role {
                    Role::Route => Box::new(kind.to_json(message)?),
                    Role::Plain | Role::Batch { .. } => kind.copy(message)?,
                };
                outbox.local.push((delay, Delivery::new(chain, copy, envelope.clone(), lane)));
            }
        }
        Ok(outbox)
    }
}
