//! What the glue registered: the message types, their chains and the queues.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Monitor;
use super::message_type::{Direct, Fallible, Form, MessageType, forms};
use crate::Error;
use crate::error::{Kind, shielded};
use crate::glue::Run;
use crate::stable_hash::StableHasher;
use crate::state::Catalog;
use crate::store::{Filing, Store};
use crate::values::Payload;

pub(crate) type Running<'a> = BoxFuture<'a, Option<Box<dyn Any + Send>>>;

/// A chain's glue with its types erased.
pub(crate) trait Body: Send + Sync {
    /// Returns the reply, and leaves the messages in place.
    fn run<'a>(&'a self, run: &'a Run, messages: &'a mut Vec<Payload>) -> Running<'a>;
}

type KeyFn = dyn Fn(&Payload) -> Fallible<String> + Send + Sync;

/// A lane that every store can index and compare exactly. Two keys that end up alike only take turns.
fn storable(key: String) -> String {
    if key.len() <= 200 && !key.ends_with(' ') && !key.contains(char::is_control) {
        return key;
    }
    format!("#{:016x}", StableHasher::hash_of_bytes(key.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Plain,
    Batch { size: usize, wait: Duration },
    Route,
}

pub(crate) struct Key {
    /// The field, as stored rows name it.
    pub(crate) keyed_by: String,
    pub(crate) of: Box<KeyFn>,
}

/// One taker of a message type: a plain chain, a batch chain or a route.
pub(crate) struct Chain {
    pub(crate) role: Role,
    pub(super) message: usize,
    pub(super) queue: usize,
    pub(super) filing: Filing,
    pub(super) body: Box<dyn Body>,
    pub(super) monitor: Monitor,
    key: Option<Key>,
}

impl Chain {
    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

pub(crate) struct QueueSettings {
    pub(crate) name: &'static str,
    pub(crate) durable: bool,
    pub(crate) sequential: bool,
    pub(crate) is_hub: bool,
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
    #[cfg(feature = "signalr")]
    pub(crate) hubs: Vec<crate::signalr::Served>,
    by_type: HashMap<TypeId, Form>,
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
        body: Box<dyn Body>,
    ) {
        let Some(queue_index) = self.queues.iter().position(|known| known.name == queue) else {
            self.miswired = Some(Kind::Miswired("a chain has no queue"));
            return;
        };
        let keyed_by = match &key {
            _ if self.queues[queue_index].sequential => "*",
            Some(key) => &key.keyed_by,
            None => "",
        };
        let (kind, chain) = match role {
            Role::Plain => ("message", "message"),
            Role::Batch { .. } => ("batch", "batch"),
            Role::Route => ("route", queue),
        };
        let monitor = Monitor::new(new.name, kind, queue);
        let index = self.merge(new);
        let message = &mut self.messages[index];
        let [queue, keyed_by, chain, name] =
            [queue, keyed_by, chain, message.name].map(String::from);
        let filing = Filing { queue, keyed_by, chain, name };
        let chain = Chain { role, message: index, queue: queue_index, filing, body, monitor, key };
        message.chains.push(Arc::new(chain));
        message.chains.sort_by_key(|chain| chain.role);
    }

    /// Lets a `W` stand for the message `M`, which has been added.
    pub(crate) fn add_wrapper<W: Any + Send + Sync, M: Any>(&mut self, direct: Direct) {
        let message = self.by_type.get(&TypeId::of::<M>()).map(|form| form.message);
        self.by_type.extend(message.into_iter().flat_map(|it| forms::<W>(it, Some(direct))));
    }

    fn merge(&mut self, new: MessageType) -> usize {
        let Some(&Form { message: index, .. }) = self.by_type.get(&new.id) else {
            let index = self.messages.len();
            self.by_type.extend((new.forms)(index, None));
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
        self.by_type.get(&id).into_iter().flat_map(|form| &self.messages[form.message].chains)
    }

    pub(super) fn chains_on(&self, queue: usize) -> impl Iterator<Item = &Arc<Chain>> {
        self.messages.iter().flat_map(|m| &m.chains).filter(move |chain| chain.queue == queue)
    }

    pub(super) fn form_of(&self, value: &Payload) -> Option<Form> {
        self.by_type.get(&(**value).type_id()).copied()
    }

    /// An endpoint runs on no queue, and has the timeout of the one called `default`.
    pub(crate) fn default_timeout(&self) -> Duration {
        self.queues.iter().find(|it| it.name == "default").map_or(Duration::MAX, |it| it.timeout)
    }

    pub(crate) fn is_delayed(&self, message: &Payload) -> bool {
        self.form_of(message).is_some_and(|form| form.undelay.is_some())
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
