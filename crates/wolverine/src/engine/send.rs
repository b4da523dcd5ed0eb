//! Puts deliveries on their queues.

use std::sync::Arc;

use super::delivery::{Delivery, Outbox};
use super::{Engine, current, later};
use crate::error::Kind;
use crate::store::{Gate, Receipt, Tables};
use crate::values::AnyMessage;
use crate::{Envelope, Error, MessageMetadata, OutgoingMessages};

impl Engine {
    pub(crate) async fn publish(
        self: &Arc<Self>,
        messages: OutgoingMessages,
        metadata: &MessageMetadata,
    ) -> Result<(), Error> {
        let call = self.admit()?;
        let mut outbox = Outbox::default();
        for message in messages.0 {
            outbox.append(self.registry.address(message, Envelope::new(metadata.clone(), None))?);
        }
        // A chain that waited for room could be the one that has to make it.
        if !current::inside_chain() {
            self.make_room(&mut outbox).await?;
        }
        if outbox.rows.is_empty() {
            self.release(outbox);
            return Ok(());
        }
        Gate::check_reentry()?;
        self.detached(async move { call.0.send(outbox, &Receipt::default()).await }).await
    }

    pub(crate) async fn publish_in(
        self: &Arc<Self>,
        tables: &mut dyn Tables,
        message: AnyMessage,
        metadata: MessageMetadata,
    ) -> Result<(), Error> {
        let _call = self.admit()?;
        let type_name = message.type_name;
        let outbox = self.registry.address(message, Envelope::new(metadata, None))?;
        if !outbox.local.is_empty() {
            return Err(Kind::NotDurable(type_name).into());
        }
        tables.insert(&outbox.rows).await
    }

    /// Writes `outbox` and the acknowledgement in a transaction of their own, and releases it.
    pub(crate) async fn send(
        self: &Arc<Self>,
        mut outbox: Outbox,
        receipt: &Receipt,
    ) -> Result<(), Error> {
        let rows = outbox.take_rows();
        if !rows.is_empty() || !receipt.is_empty() {
            let mut write = self.gate()?.write().await?;
            receipt.exchange(&mut *write, &rows).await?;
            write.commit().await?;
        }
        self.release(outbox);
        Ok(())
    }

    /// Lets the deliveries of a committed outbox start. It cannot fail and does not wait.
    pub(crate) fn release(self: &Arc<Self>, outbox: Outbox) {
        for (delay, delivery) in outbox.local {
            if delay.is_zero() {
                self.enqueue(delivery);
            } else {
                self.update(delivery.chain.queue, |queue| queue.push_at(later(delay), delivery));
            }
        }
        if outbox.wrote_rows {
            self.feed.announce();
        }
    }

    pub(crate) fn enqueue(self: &Arc<Self>, delivery: Delivery) {
        self.update(delivery.chain.queue, |queue| queue.push(delivery));
    }

    /// Takes places queue by queue, always in one order, so that publishers cannot deadlock.
    async fn make_room(&self, outbox: &mut Outbox) -> Result<(), Error> {
        let mut deliveries: Vec<_> =
            outbox.local.iter_mut().map(|(_, delivery)| delivery).collect();
        deliveries.sort_by_key(|delivery| delivery.chain.queue);
        for group in deliveries.chunk_by_mut(|a, b| a.chain.queue == b.chain.queue) {
            let queue = group[0].chain.queue;
            let places = group.len().min(self.registry.queues[queue].capacity);
            let places = u32::try_from(places).unwrap_or(u32::MAX);
            let room = self.queues[queue].room.clone().acquire_many_owned(places).await;
            let mut room = room.map_err(|_| Kind::ShutDown)?;
            for delivery in group.iter_mut().rev() {
                delivery.room = room.split(1);
            }
        }
        Ok(())
    }
}
