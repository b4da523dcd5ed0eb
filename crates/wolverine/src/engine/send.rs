//! Puts deliveries on their queues.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::delivery::{Delivery, Outbox};
use super::{Engine, current, later};
use crate::error::Kind;
use crate::store::{Gate, Receipt, Tables};
use crate::values::AnyMessage;
use crate::{Envelope, Error, MessageMetadata, OutgoingMessages};

const HOOK_RETRY_MS: [u64; 5] = [50, 250, 1000, 4000, 10_000];

impl Engine {
    pub(crate) async fn publish(
        self: &Arc<Self>,
        messages: OutgoingMessages,
        metadata: &MessageMetadata,
    ) -> Result<(), Error> {
        let mut outbox = Outbox::default();
        for message in messages.0 {
            outbox.append(self.registry.address(message, Envelope::new(metadata.clone(), None))?);
        }
        // A chain that waited for room could be the one that has to make it.
        if !current::inside_chain_of(self) {
            self.make_room(&mut outbox).await?;
        }
        let call = self.admit()?;
        if outbox.rows.is_empty() {
            self.release(outbox);
            return Ok(());
        }
        Gate::check_reentry()?;
        self.detached(async move {
            call.0.write_alone(outbox.take_rows(), Receipt::default()).await?;
            call.0.release(outbox);
            Ok(())
        })
        .await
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
        tables.insert(&outbox.rows).await?;
        // No id is given, so that this node wakes too.
        if self.registry.multi_node { tables.notify("").await } else { Ok(()) }
    }

    /// Sends what a hook returned. No retry of the chain would send it again, so this has its own.
    pub(crate) async fn send_for_hook(self: &Arc<Self>, mut outbox: Outbox) -> Result<(), Error> {
        let rows = outbox.take_rows();
        let write = || self.write_alone(rows.clone(), Receipt::default());
        let mut written = write().await;
        for wait in HOOK_RETRY_MS {
            if written.as_ref().is_err_and(|error| !error.may_have_committed()) {
                sleep(Duration::from_millis(wait)).await;
                written = write().await;
            }
        }
        self.release(outbox);
        written
    }

    /// Lets the deliveries of a committed outbox start. It cannot fail and does not wait.
    pub(crate) fn release(self: &Arc<Self>, mut outbox: Outbox) {
        // All of one queue's go in at once, or the first could cascade ahead of the last.
        while let Some(queue) = outbox.local.first().map(|(_, delivery)| delivery.chain.queue) {
            let own = outbox.local.extract_if(.., |(_, delivery)| delivery.chain.queue == queue);
            self.update(queue, |schedule| {
                for (delay, delivery) in own {
                    if delay.is_zero() {
                        schedule.push(delivery)
                    } else {
                        schedule.push_at(later(delay), delivery)
                    }
                }
            });
        }
        if outbox.wrote_delayed {
            self.feed.announce_delayed();
        }
        if outbox.wrote_rows {
            self.feed.announce_to_all();
        }
        if outbox.wrote_events {
            self.wake_projections();
        }
    }

    pub(crate) fn enqueue(self: &Arc<Self>, delivery: Delivery) {
        self.update(delivery.chain.queue, |queue| queue.push(delivery));
    }

    /// Takes places queue by queue, always in one order, so that publishers cannot deadlock.
    pub(super) async fn make_room(&self, outbox: &mut Outbox) -> Result<(), Error> {
        let rooms = outbox
            .local
            .iter_mut()
            .map(|(delay, it)| ((it.chain.queue, usize::from(!delay.is_zero())), it));
        let mut deliveries: Vec<_> = rooms.collect();
        deliveries.sort_by_key(|(room, _)| *room);
        for group in deliveries.chunk_by_mut(|a, b| a.0 == b.0) {
            let (queue, room) = group[0].0;
            let places = group.len().min(self.registry.queues[queue].capacity);
            let places = u32::try_from(places).unwrap_or(u32::MAX);
            let room = self.queues[queue].rooms[room].clone().acquire_many_owned(places).await;
            let mut room = room.map_err(|_| Kind::ShutDown)?;
            for (_, delivery) in group.iter_mut().rev() {
                delivery.room = room.split(1);
            }
        }
        Ok(())
    }
}
