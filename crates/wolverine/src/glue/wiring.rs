//! How the glue registers its store, queues, chains and routes.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{PartitionKey, ProjectFn, Projection, Run};
use crate::engine::{Body, Key, MessageType, QueueSettings, Registry, Role, Running};
use crate::store::Store;
use crate::values::Payload;
use crate::{BoxError, Event, RecordedEvent, RoutedMessage, Sender, json};

/// One queue's settings in one profile.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// What it is called in the config and in the store.
    pub name: &'static str,
    /// Whether its messages are kept in the store.
    pub durable: bool,
    /// Whether it runs one message at a time.
    pub sequential: bool,
    /// How many chains it runs at once.
    pub concurrency: usize,
    /// How many messages outside publishers can put on it, if it is in memory.
    pub capacity: usize,
    /// The wait before each retry.
    pub retry_ms: &'static [u64],
    /// The time that an attempt has to reach its commit.
    pub timeout_ms: u64,
}

/// When a batch closes.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// At this many members.
    pub size: usize,
    /// This long after its first member.
    pub wait_ms: u64,
}

/// How one chain or route takes in messages of type `M`.
#[must_use]
pub struct Intake<M> {
    message: MessageType,
    queue: &'static str,
    key: Option<Key>,
    marker: PhantomData<fn(M)>,
}

impl<M: Any + Send + Sync> Intake<M> {
    /// Messages called `name`, on `queue`.
    pub fn new(name: &'static str, queue: &'static str) -> Self {
        Self { message: MessageType::new::<M>(name), queue, key: None, marker: PhantomData }
    }

    /// Older names that stored messages may have.
    pub fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.message.aliases = aliases;
        self
    }

    /// The messages can be stored.
    pub fn stored(mut self) -> Self
    where
        M: Serialize + DeserializeOwned,
    {
        self.message.encode = Some(|message| json::encode_readable(typed::<M>(message)?));
        self.message.decode = Some(|json| Ok(Box::new(serde_json::from_str::<M>(json)?)));
        self
    }

    /// The messages can be copied, because two chains in memory each need one.
    pub fn cloned(mut self) -> Self
    where
        M: Clone,
    {
        self.message.clone = Some(|message| Ok(Box::new(typed::<M>(message)?.clone())));
        self
    }

    /// The queue is partitioned, by this field of the messages.
    pub fn partition_by(mut self, field: &'static str, key: PartitionKey<M>) -> Self {
        let keyed_by = key.keyed_by(field);
        self.key = Some(Key { keyed_by, of: Box::new(move |message| key.of(typed(message)?)) });
        self
    }
}

/// A generated `async fn chain`, which borrows its arguments.
pub trait ChainFn<'a, S: 'a, M: ?Sized + 'a, R>:
    Fn(&'a S, &'a Run, &'a M) -> <Self as ChainFn<'a, S, M, R>>::Running
{
    /// The function's future.
    type Running: Future<Output = Option<R>> + Send + 'a;
}

impl<'a, S: 'a, M: ?Sized + 'a, R, F, Running> ChainFn<'a, S, M, R> for F
where
    F: Fn(&'a S, &'a Run, &'a M) -> Running,
    Running: Future<Output = Option<R>> + Send + 'a,
{
    type Running = Running;
}

/// Collects what the glue registers.
pub struct Wiring<'a, S> {
    services: Arc<S>,
    pub(super) registry: &'a mut Registry,
}

impl<'a, S: Send + Sync + 'static> Wiring<'a, S> {
    pub(crate) fn new(services: &Arc<S>, registry: &'a mut Registry) -> Self {
        Self { services: services.clone(), registry }
    }

    /// Keeps the runtime's tables behind `pool`.
    pub fn store(&mut self, pool: &(impl Store + Clone)) {
        self.registry.store = Some(Arc::new(pool.clone()));
    }

    /// Other processes share the store.
    pub fn multi_node(&mut self) {
        self.registry.multi_node = true;
    }

    /// Adds a queue, ahead of the chains that run on it.
    pub fn queue(&mut self, queue: Queue) {
        self.registry.queues.push(QueueSettings {
            name: queue.name,
            durable: queue.durable,
            sequential: queue.sequential,
            is_hub: false,
            concurrency: queue.concurrency,
            capacity: queue.capacity,
            retry: queue.retry_ms.iter().copied().map(Duration::from_millis).collect(),
            timeout: Duration::from_millis(queue.timeout_ms),
        });
    }

    /// Adds the plain chain of `M`.
    pub fn chain<M, R, F>(&mut self, intake: Intake<M>, chain: F)
    where
        M: Any + Send + Sync,
        R: Any + Send,
        F: for<'r> ChainFn<'r, S, M, R> + Copy + Send + Sync + 'static,
    {
        self.add(intake, Role::Plain, self.services.clone(), move |services, run, messages| {
            Box::pin(async move {
                let message = messages.first()?.downcast_ref()?;
                let reply = run.contain(chain(services, run, message)).await?;
                Some(Box::new(reply) as Box<dyn Any + Send>)
            })
        });
    }

    /// Adds the batch chain of `M`.
    pub fn batch<M, F>(&mut self, intake: Intake<M>, Batch { size, wait_ms }: Batch, chain: F)
    where
        M: Any + Send + Sync,
        F: for<'r> ChainFn<'r, S, [M], ()> + Copy + Send + Sync + 'static,
    {
        let role = Role::Batch { size, wait: Duration::from_millis(wait_ms) };
        self.add(intake, role, self.services.clone(), move |services, run, messages| {
            Box::pin(async move {
                // The members move into a slice and back, so they need not be `Clone`.
                let members: Vec<M> =
                    messages.drain(..).flat_map(Payload::downcast).map(|m| *m).collect();
                let done = run.contain(chain(services, run, &members)).await;
                messages.extend(members.into_iter().map(|m| Box::new(m) as Payload));
                Some(Box::new(done?) as Box<dyn Any + Send>)
            })
        });
    }

    /// Sends `M` out through `sender`.
    pub fn route<M>(&mut self, mut intake: Intake<M>, sender: &Arc<dyn Sender>)
    where
        M: Any + Send + Sync + Serialize,
    {
        intake.message.encode = Some(|message| json::encode(typed::<M>(message)?));
        let name = intake.message.name;
        self.add(intake, Role::Route, sender.clone(), move |sender, run, messages| {
            Box::pin(async move {
                let json = messages.first()?.downcast_ref::<String>()?.clone();
                let message = RoutedMessage { name, json, envelope: run.envelope().clone() };
                run.without_session(async { sender.send(message).await }).await?;
                Some(Box::new(()) as Box<dyn Any + Send>)
            })
        });
    }

    /// Adds an aggregate whose streams are stored under `name`.
    pub fn aggregate<A: Any>(
        &mut self,
        name: &'static str,
        apply: fn(&mut A, &RecordedEvent) -> Result<(), BoxError>,
    ) {
        self.registry.catalog.add_aggregate(name, apply);
    }

    /// Adds a saga that is stored under `name`.
    pub fn saga<T: Any>(&mut self, name: &'static str) {
        self.registry.catalog.sagas.insert(TypeId::of::<T>(), name);
    }

    /// Adds a projection, behind the stages that feed it.
    pub fn projection<D, F>(&mut self, projection: Projection<D>, project: F)
    where
        D: Any + Default + Send + Serialize + DeserializeOwned,
        F: for<'r> ProjectFn<'r, S, D> + Copy + Send + Sync + 'static,
    {
        self.registry.catalog.projections.push(projection.erased(self.services.clone(), project));
    }

    /// Adds an event that some function takes.
    pub fn event<E: Event>(&mut self) {
        self.registry.catalog.add_event::<E>();
    }

    /// Adds the names and aliases of all events. The glue need not see the types that nothing takes.
    pub fn events_named(&mut self, names: &[&'static str]) {
        names.iter().for_each(|name| self.registry.catalog.add_event_name(name));
    }

    fn add<M, T, F>(&mut self, intake: Intake<M>, role: Role, shared: Arc<T>, call: F)
    where
        T: ?Sized + Send + Sync + 'static,
        F: for<'r> Fn(&'r T, &'r Run, &'r mut Vec<Payload>) -> Running<'r> + Send + Sync + 'static,
    {
        let Intake { message, queue, key, .. } = intake;
        self.registry.add(message, queue, role, key, Box::new(Lending { shared, call }));
    }
}

/// Lends the services or the sender to each attempt.
struct Lending<T: ?Sized, F> {
    shared: Arc<T>,
    call: F,
}

impl<T, F> Body for Lending<T, F>
where
    T: ?Sized + Send + Sync,
    F: for<'r> Fn(&'r T, &'r Run, &'r mut Vec<Payload>) -> Running<'r> + Send + Sync,
{
    fn run<'a>(&'a self, run: &'a Run, messages: &'a mut Vec<Payload>) -> Running<'a> {
        (self.call)(&self.shared, run, messages)
    }
}

fn typed<M: Any>(message: &Payload) -> Result<&M, BoxError> {
    message.downcast_ref().ok_or_else(|| "the message has another type than its chain".into())
}
