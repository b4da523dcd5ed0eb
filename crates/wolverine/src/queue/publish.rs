//! Puts messages from outside a chain on their queues.

use std::sync::Arc;

use super::Queues;
use crate::attempt::Dispatch;
use crate::base::error::Kind;
use crate::base::{Error, current};
use crate::message::{
    AnyMessage, Envelope, LocalMessage, MessageMetadata, Outbox, OutgoingMessages,
};
use crate::store::{Ack, Store, Tables};

pub(crate) async fn publish(
    queues: &Arc<Queues>,
    messages: OutgoingMessages,
    metadata: &MessageMetadata,
) -> Result<(), Error> {
    let mut outbox = prepare(queues, messages, metadata).await?;
    let lifecycle = queues.lifecycle();
    let call = lifecycle.admit()?;
    let queues = queues.clone();
    if outbox.rows.is_empty() {
        queues.dispatch(outbox);
        return Ok(());
    }
    Store::check_reentry()?;
    let write = async move {
        let _call = call;
        queues.runner.commit_rows(outbox.take_rows(), Ack::default()).await?;
        queues.dispatch(outbox);
        Ok(())
    };
    lifecycle.detached(write).await
}

/// The copies of the messages, once there is room for them.
pub(crate) async fn prepare(
    queues: &Queues,
    messages: OutgoingMessages,
    metadata: &MessageMetadata,
) -> Result<Outbox, Error> {
    let mut outbox = Outbox::default();
    for message in messages.0 {
        let envelope = Envelope::new(metadata.clone(), None);
        outbox.append(Outbox::of(queues.registry(), message, envelope)?);
    }
    // A chain that waited for capacity could be the one that has to free it.
    if !current::inside_chain_of(queues.lifecycle()) {
        reserve_capacity(queues, &mut outbox).await?;
    }
    Ok(outbox)
}

/// Inserts a message in the caller's own transaction.
pub(crate) async fn publish_in(
    queues: &Queues,
    tables: &mut dyn Tables,
    message: AnyMessage,
    metadata: MessageMetadata,
) -> Result<(), Error> {
    let _call = queues.lifecycle().admit()?;
    let type_name = message.type_name;
    let outbox = Outbox::of(queues.registry(), message, Envelope::new(metadata, None))?;
    if !outbox.local.is_empty() {
        return Err(Kind::NotDurable(type_name).into());
    }
    tables.insert(&outbox.rows).await?;
    if queues.node.as_ref().is_some_and(|node| node.has_peers()) {
        // No node's id is given, so that this node wakes too.
        tables.notify("").await?;
    }
    Ok(())
}

/// Takes permits queue by queue, always in one order, so that publishers cannot deadlock.
pub(super) async fn reserve_capacity(queues: &Queues, outbox: &mut Outbox) -> Result<(), Error> {
    let limit_of = |message: &LocalMessage| (message.chain.queue, !message.delay.is_zero());
    let mut messages: Vec<_> = outbox.local.iter_mut().collect();
    messages.sort_by_key(|message| limit_of(message));
    for group in messages.chunk_by_mut(|a, b| limit_of(a) == limit_of(b)) {
        let (index, is_delayed) = limit_of(group[0]);
        let queue = &queues.all[index];
        let capacity = if is_delayed { &queue.delayed_capacity } else { &queue.capacity };
        let count = group.len().min(queues.registry().queues[index].capacity);
        let permits = capacity.clone().acquire_many_owned(count.try_into().unwrap_or(u32::MAX));
        let mut permits = permits.await.map_err(|_| Kind::ShutDown)?;
        for message in group.iter_mut().rev() {
            message.permit = permits.split(1);
        }
    }
    Ok(())
}
