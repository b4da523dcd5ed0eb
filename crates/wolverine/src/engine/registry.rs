//! What the glue registered: the message types, their chains and the queues.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::error::{Fault, Kind};
use crate::glue::Run;
use crate::state::Catalog;
use crate::store::{Filing, Store};
use crate::values::Payload;
use crate::{BoxError, Delayed, Error};

/// A chain's glue with its types erased. It returns the reply, and leaves the messages in place.
pub(crate) type Body = Box<
    dyn for<'a> Fn(&'a Run, &'a mut Vec<Payload>) -> BoxFuture<'a, Option<Box<dyn Any + Send>>>
        + Send
        + Sync,
>;

type Fallible<T> = Result<T, BoxError>;
type KeyFn = dyn Fn(&Payload) -> Fallible<String> + Send + Sync;

pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) encode: Option<fn(&Payload) -> Fallible<String>>,
    pub(crate) decode: Option<fn(&str) -> Fallible<Payload>>,
    pub(crate) clone: Option<fn(&Payload) -> Fallible<Payload>>,
    /// The plain chain first, then the batch chain, then the routes.
    pub(super) chains: Vec<Arc<Chain>>,
    id: TypeId,
    delayed_id: TypeId,
    type_name: &'static str,
    undelay: fn(Payload) -> (Duration, Payload),
}

impl MessageType {
    pub(crate) fn new<M: Any + Send + Sync>(name: &'static str) -> Self {
        Self {
            name,
            aliases: &[],
            encode: None,
            decode: None,
            clone: None,
            chains: Vec::new(),
            id: TypeId::of::<M>(),
            delayed_id: TypeId::of::<Delayed<M>>(),
            type_name: type_name::<M>(),
            undelay: |message| match message.downcast::<Delayed<M>>() {
                Ok(delayed) => (delayed.delay, Box::new(delayed.message)),
                Err(message) => (Duration::ZERO, message),
            },
        }
    }

    pub(super) fn undelay(&self, message: Payload) -> (Duration, Payload) {
        (self.undelay)(message)
    }

    pub(super) fn to_json(&self, message: &Payload) -> Result<String, Error> {
        let encode = self.encode.ok_or(Kind::Miswired("a stored message has no encoder"))?;
        self.blamed(shielded(|| encode(message)))
    }

    pub(super) fn parse(&self, json: &str) -> Fallible<Payload> {
        let decode = self.decode.ok_or("the message has no decoder")?;
        shielded(|| decode(json))
    }

    pub(super) fn copy(&self, message: &Payload) -> Result<Payload, Error> {
        let clone = self.clone.ok_or(Kind::Miswired("a shared message cannot be cloned"))?;
        self.blamed(shielded(|| clone(message)))
    }

    fn blamed<T>(&self, result: Fallible<T>) -> Result<T, Error> {
        result.map_err(|source| Kind::Encode { name: self.name, source }.into())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// A lane that every store can index and compare exactly. Two keys that end up alike only take turns.
fn storable(key: String) -> String {
    if key.len() <= 200 && !key.ends_with(' ') && !key.contains(char::is_control) {
        return key;
    }
    // FNV-1a, since lanes are stored, and std's hash may change.
    let hash = key.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("#{hash:016x}")
}

/// Calls a user's trait method, whose panic must not take a queue down.
fn shielded<T>(call: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| Err(Fault::panicked(&*panic)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Plain,
    Batch { size: usize, wait: Duration },
    Route,
}

pub(crate) struct Key {
    pub(crate) field: &'static str,
    pub(crate) of: Box<KeyFn>,
}

/// One taker of a message type: a plain chain, a batch chain or a route.
pub(crate) struct Chain {
    pub(crate) role: Role,
    pub(super) message: usize,
    pub(super) queue: usize,
    pub(super) filing: Filing,
    pub(super) body: Body,
    key: Option<Key>,
}

impl Chain {
    /// Its name, its kind and its queue, for a span.
    pub(super) fn labels(&self) -> [&str; 3] {
        [&self.filing.name, &self.filing.chain, &self.filing.queue]
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

pub(crate) struct QueueSettings {
    pub(crate) name: &'static str,
    pub(crate) durable: bool,
    pub(crate) sequential: bool,
    pub(crate) concurrency: usize,
    pub(crate) capacity: usize,
    pub(crate) retry: Vec<Duration>,
    pub(crate) timeout: Duration,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) multi_node: bool,
    pub(crate) queues: Vec<QueueSettings>,
    pub(crate) catalog: Catalog,
    pub(super) messages: Vec<MessageType>,
    /// Holds each `M` and its `Delayed<M>`.
    by_type: HashMap<TypeId, usize>,
    /// The names of the messages that are stored or routed, aliases too.
    by_name: HashMap<&'static str, usize>,
    miswired: Option<Kind>,
}

impl Registry {
    pub(crate) fn add(
        &mut self,
        new: MessageType,
        queue: &'static str,
        role: Role,
        key: Option<Key>,
        body: Body,
    ) {
        let Some(queue_index) = self.queues.iter().position(|known| known.name == queue) else {
            self.miswired = Some(Kind::Miswired("a chain has no queue"));
            return;
        };
        let keyed_by = match &key {
            _ if self.queues[queue_index].sequential => "*",
            Some(key) => key.field,
            None => "",
        };
        let chain = match role {
            Role::Plain => "message",
            Role::Batch { .. } => "batch",
            Role::Route => queue,
        };
        let index = self.merge(new);
        let message = &mut self.messages[index];
        let [queue, keyed_by, chain, name] =
            [queue, keyed_by, chain, message.name].map(String::from);
        let filing = Filing { queue, keyed_by, chain, name };
        let chain = Chain { role, message: index, queue: queue_index, filing, body, key };
        message.chains.push(Arc::new(chain));
        message.chains.sort_by_key(|chain| chain.role);
    }

    fn merge(&mut self, new: MessageType) -> usize {
        let Some(&index) = self.by_type.get(&new.id) else {
            let index = self.messages.len();
            self.by_type.extend([(new.id, index), (new.delayed_id, index)]);
            self.messages.push(new);
            return index;
        };
        let known = &mut self.messages[index];
        known.encode = known.encode.or(new.encode);
        known.decode = known.decode.or(new.decode);
        known.clone = known.clone.or(new.clone);
        index
    }

    /// Ends the registration. The generator has checked its own names, but not the fallbacks'.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        if let Some(kind) = self.miswired.take().or(self.catalog.clash.take()) {
            return Err(kind.into());
        }
        for (index, message) in self.messages.iter().enumerate() {
            if !message.chains.iter().any(|chain| self.is_durable(chain)) {
                continue;
            }
            for name in message.names() {
                if let Some(first) = self.by_name.insert(name, index).filter(|&at| at != index) {
                    let (first, second) = (self.messages[first].type_name, message.type_name);
                    return Err(Kind::DuplicateName { name, first, second }.into());
                }
            }
        }
        Ok(())
    }

    pub(crate) fn chains_of(&self, id: TypeId) -> impl Iterator<Item = &Arc<Chain>> {
        self.by_type.get(&id).into_iter().flat_map(|&index| &self.messages[index].chains)
    }

    pub(super) fn chains_on(&self, queue: usize) -> impl Iterator<Item = &Arc<Chain>> {
        self.messages.iter().flat_map(|m| &m.chains).filter(move |chain| chain.queue == queue)
    }

    pub(super) fn type_of(&self, message: &Payload) -> Option<&MessageType> {
        self.by_type.get(&(**message).type_id()).map(|&index| &self.messages[index])
    }

    /// An endpoint runs on no queue, and has the timeout of the one called `default`.
    pub(crate) fn default_timeout(&self) -> Duration {
        self.queues.iter().find(|it| it.name == "default").map_or(Duration::MAX, |it| it.timeout)
    }

    pub(crate) fn is_delayed(&self, message: &Payload) -> bool {
        self.type_of(message).is_some_and(|kind| kind.delayed_id == (**message).type_id())
    }

    /// The durable chain that takes a stored delivery, wherever that is filed now.
    pub(super) fn taker_of(&self, filing: &Filing) -> Option<&Arc<Chain>> {
        let chains = &self.messages[*self.by_name.get(filing.name.as_str())?].chains;
        chains.iter().find(|chain| chain.filing.chain == filing.chain && self.is_durable(chain))
    }

    pub(super) fn is_durable(&self, chain: &Chain) -> bool {
        self.queues[chain.queue].durable
    }

    /// The lane that `message` takes its turn in, if the chain's queue keeps an order.
    pub(super) fn lane(&self, chain: &Chain, message: &Payload) -> Result<Option<String>, Error> {
        match &chain.key {
            _ if self.queues[chain.queue].sequential => Ok(Some(String::new())),
            Some(key) => self.messages[chain.message]
                .blamed(shielded(|| (key.of)(message)))
                .map(storable)
                .map(Some),
            None => Ok(None),
        }
    }

    /// What the chain takes, from a stored body. A route takes the JSON itself.
    pub(super) fn decode(&self, chain: &Chain, body: &str) -> Fallible<Payload> {
        match chain.role {
            Role::Route => {
                serde_json::from_str::<serde::de::IgnoredAny>(body)?;
                Ok(Box::new(body.to_owned()))
            }
            Role::Plain | Role::Batch { .. } => self.messages[chain.message].parse(body),
        }
    }
}
