//! Runs one chain for a caller who waits for its reply.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Instrument;

use super::delivery::Lane;
use super::registry::{Chain, Role};
use super::schedule::Turn;
use super::worker::span;
use super::{Engine, current};
use crate::error::{Kind, report};
use crate::store::{Lease, Receipt};
use crate::values::AnyMessage;
use crate::{Envelope, Error, MessageMetadata, Outcome};

type Granted = oneshot::Receiver<Result<Option<Lease>, Error>>;

/// Holds a lane until it is dropped.
struct HeldLane<'a> {
    engine: &'a Arc<Engine>,
    queue: usize,
    lane: Lane,
}

impl Drop for HeldLane<'_> {
    fn drop(&mut self) {
        self.engine.update(self.queue, |queue| queue.end_turn(&self.lane));
    }
}

impl Engine {
    pub(crate) async fn invoke<R: Any + Send>(
        self: &Arc<Self>,
        message: AnyMessage,
        metadata: MessageMetadata,
    ) -> Result<R, Error> {
        if current::inside_chain() {
            return Err(Kind::InsideChain("invoke").into());
        }
        let AnyMessage { value: message, type_name } = message;
        let kind = self.registry.type_of(&message).ok_or(Kind::Unrouted(type_name))?;
        let chain = kind.chains.iter().find(|chain| chain.role == Role::Plain);
        let envelope = Envelope::new(metadata, None);
        let mut outbox =
            self.registry.address_copies(kind, chain, &message, &envelope, Duration::ZERO)?;
        let (name, chain) = (kind.name, chain.ok_or(Kind::Unrouted(type_name))?.clone());
        let lane = self.registry.lane(&chain, &message)?;

        self.make_room(&mut outbox).await?;
        let call = self.admit()?;
        // Not in the task, so that calls line up in their order, and ahead of a later `shutdown`.
        let turn = lane.map(|lane| self.line_up(&chain, lane.into()));

        let span = span(chain.labels(), &envelope);
        let (answer, answered) = oneshot::channel();
        let invocation = async move {
            let engine = &call.0;
            let result = async {
                let (_held, receipt) = engine.take_turn(&chain, turn).await?;
                let ended =
                    engine.attempt(&chain, envelope, receipt, &mut vec![message], outbox).await;
                match (ended.error, ended.reply) {
                    (Some(error), _) => Err(error),
                    (None, Some(reply)) => Ok(reply),
                    (None, None) if ended.outcome == Outcome::Stopped => {
                        Err(Kind::Stopped(name).into())
                    }
                    (None, None) => Err(Kind::Miswired("a chain gave no reply").into()),
                }
            };
            if let Err(Err(error)) = answer.send(result.await)
                && !error.is_stopped()
            {
                tracing::error!(error = report(&error), "an `invoke` failed after its caller left");
            }
        };
        // Its own task, so that neither dropping nor parking the caller can hold up the chain.
        self.runtime.spawn(invocation.instrument(span));
        let reply = answered.await.map_err(|error| Kind::Interrupted(error.into()))??;
        let reply = reply.downcast().map_err(|_| Kind::Miswired("a reply has another type"))?;
        Ok(*reply)
    }

    /// Takes a place behind the work that is queued on `lane`.
    fn line_up(self: &Arc<Self>, chain: &Chain, lane: Lane) -> (Lane, Granted) {
        let (grant, granted) = oneshot::channel();
        let turn = Turn { lane: lane.clone(), message: chain.message, lease: None, grant };
        if self.registry.is_durable(chain) {
            self.feed.request(chain.queue, turn);
        } else {
            self.update(chain.queue, |schedule| schedule.push_turn(turn));
        }
        (lane, granted)
    }

    async fn take_turn(
        self: &Arc<Self>,
        chain: &Chain,
        turn: Option<(Lane, Granted)>,
    ) -> Result<(Option<HeldLane<'_>>, Receipt), Error> {
        let Some((lane, granted)) = turn else { return Ok((None, Receipt::default())) };
        let queue = chain.queue;
        let lease = granted.await.map_err(|_| Kind::ShutDown)??;
        let name = self.registry.queues[queue].name;
        let receipt = Receipt { claims: Vec::new(), lane: lease.map(|lease| (name, lease)) };
        Ok((Some(HeldLane { engine: self, queue, lane }), receipt))
    }
}
