//! Runs one chain for a caller who waits for its reply.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Instrument;

use super::delivery::Lane;
use super::registry::{Chain, Role};
use super::schedule::Turn;
use super::{Engine, current};
use crate::error::{Kind, report};
use crate::store::{Lease, Receipt};
use crate::values::AnyMessage;
use crate::{Envelope, Error, MessageMetadata, Outcome};

thread_local! {
    static ENDED_AT_ONCE: Cell<u8> = const { Cell::new(0) };
}

type Answer = Box<dyn Any + Send>;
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
    pub(crate) async fn invoke(
        self: &Arc<Self>,
        message: AnyMessage,
        metadata: MessageMetadata,
    ) -> Result<Answer, Error> {
        if current::inside_chain() {
            return Err(Kind::InsideChain("invoke").into());
        }
        let AnyMessage { value: message, type_name } = message;
        let form = self.registry.form_of(&message).ok_or(Kind::Unrouted(type_name))?;
        let kind = &self.registry.messages[form.message];
        let plain = kind.chains.split_first().filter(|(first, _)| first.role == Role::Plain);
        let (chain, others) = plain.ok_or(Kind::Unrouted(type_name))?;
        let envelope = Envelope::new(metadata, None);
        let mut outbox =
            self.registry.address_copies(others.iter(), &message, &envelope, Duration::ZERO)?;
        let lane = self.registry.lane(chain, &message)?;

        if !outbox.local.is_empty() {
            self.make_room(&mut outbox).await?;
        }
        let call = self.admit()?;
        // Not in the task, so that calls line up in their order, and ahead of a later `shutdown`.
        let turn = lane.map(|lane| self.line_up(chain, lane.into()));

        let span = chain.monitor.span(&envelope);
        let invocation = async move {
            let engine = &call.0;
            let kind = &engine.registry.messages[form.message];
            let (chain, mut messages) = (&kind.chains[0], vec![message]);
            let (_held, receipt) = match turn {
                Some(turn) => engine.take_turn(chain, turn).await?,
                None => (None, Receipt::default()),
            };
            let tracked = engine.tracker.is_on().then(|| envelope.clone());
            let ended = engine.attempt(chain, envelope, receipt, &mut messages, outbox).await;
            if let Some(envelope) = tracked.filter(|_| ended.is_committed())
                && let Some(message) = messages.pop()
            {
                engine.note_done(chain, message, envelope);
            }
            match (ended.error, ended.reply) {
                (Some(error), _) => Err(error),
                (None, Some(reply)) => Ok(reply),
                (None, None) if ended.outcome == Outcome::Stopped => {
                    Err(Kind::Stopped(kind.name).into())
                }
                (None, None) => Err(Kind::Miswired("a chain gave no reply").into()),
            }
        };
        let mut invocation = Box::pin(invocation.instrument(span));

        // It starts here, and moves to a task of its own when it first waits. So neither dropping
        // nor parking the caller can hold it up.
        let started = {
            let _runtime = self.runtime.enter();
            invocation.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        };
        if let Poll::Ready(result) = started {
            // A loop of chains that never wait must still let other tasks run. To yield can wake
            // another thread, which costs as much as many such chains.
            if ENDED_AT_ONCE.replace(ENDED_AT_ONCE.get().wrapping_add(1)).is_multiple_of(16) {
                tokio::task::coop::consume_budget().await;
            }
            return result;
        }
        let (answer, answered) = oneshot::channel();
        self.runtime.spawn(async move {
            if let Err(Err(error)) = answer.send(invocation.await)
                && !error.is_stopped()
            {
                tracing::error!(error = report(&error), "an `invoke` failed after its caller left");
            }
        });
        answered.await.map_err(|error| Kind::Interrupted(error.into()))?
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
        (lane, granted): (Lane, Granted),
    ) -> Result<(Option<HeldLane<'_>>, Receipt), Error> {
        let queue = chain.queue;
        let lease = granted.await.map_err(|_| Kind::ShutDown)??;
        let name = self.registry.queues[queue].name;
        let lanes = lease.map(|lease| (name, lease)).into_iter().collect();
        let receipt = Receipt { claims: Vec::new(), lanes };
        Ok((Some(HeldLane { engine: self, queue, lane }), receipt))
    }
}
