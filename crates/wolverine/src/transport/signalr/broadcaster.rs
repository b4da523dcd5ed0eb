//! The sender of a hub's route: takes committed messages, and hands them to the connections.
//!
//! One lock covers adding to a buffer, and a flush up to the connections' writers. So a flush by the
//! timer and one by size cannot overtake each other.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::clients::Clients;
use super::push::Destination;
use super::relay::RelayQueue;
use super::writer::Writer;
use super::{Change, document};
use crate::base::BoxError;
use crate::message::{BatchSettings, RoutedMessage, Sender, Sending};

const MESSAGE_LIMIT: usize = 1 << 20;

type Tenant = Option<String>;

/// One thing for a hub's connections. Its serde form is part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) hub: Cow<'static, str>,
    tenant: Tenant,
    destination: Destination,
    action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
enum Action {
    Push(String),
    Change(Change),
}

impl Item {
    /// About its size in bytes.
    pub(super) fn size(&self) -> usize {
        256 + if let Action::Push(document) = &self.action { document.len() } else { 0 }
    }
}

pub(crate) struct Broadcaster {
    pub(super) path: &'static str,
    /// Set if the app has a store.
    pub(super) relay: OnceLock<Arc<RelayQueue>>,
    coalescing: Option<BatchSettings>,
    /// A destination never reaches outside its tenant.
    by_tenant: Arc<Mutex<HashMap<Tenant, Clients>>>,
    /// Each connection holds a receiver until it has ended.
    pub(super) is_closed: watch::Sender<bool>,
}

/// Keeps a connection among its tenant's clients until it is dropped.
pub(super) struct Registration<'a> {
    broadcaster: &'a Broadcaster,
    tenant: Tenant,
    id: &'a str,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut by_tenant = self.broadcaster.by_tenant.lock();
        let Some(clients) = by_tenant.get_mut(&self.tenant) else { return };
        clients.remove(self.id);
        if clients.is_empty() {
            by_tenant.remove(&self.tenant);
        }
    }
}

impl Broadcaster {
    pub(super) fn new(path: &'static str, coalescing: Option<BatchSettings>) -> Self {
        Self {
            path,
            relay: OnceLock::new(),
            coalescing,
            by_tenant: Arc::default(),
            is_closed: watch::Sender::new(false),
        }
    }

    /// Adds a connection, unless its id is taken. It gets `welcome` first, and misses nothing later.
    pub(super) fn register<'a>(
        &'a self,
        tenant: Option<&str>,
        id: &'a str,
        writer: &Writer,
        welcome: &'static str,
    ) -> Option<Registration<'a>> {
        let tenant = tenant.map(String::from);
        let mut by_tenant = self.by_tenant.lock();
        let clients = by_tenant.entry(tenant.clone()).or_default();
        if clients.has(&Destination::Connection(id.into())) {
            return None;
        }
        writer.send(welcome);
        clients.add(id, writer.clone());
        Some(Registration { broadcaster: self, tenant, id })
    }

    pub(super) async fn close(&self) {
        self.by_tenant.lock().values_mut().for_each(Clients::flush_all);
        self.is_closed.send_replace(true);
        self.is_closed.closed().await;
    }

    fn submit(&self, message: &RoutedMessage, action: Action) -> Result<(), BoxError> {
        let tenant = message.envelope().tenant().map(String::from);
        let item = Item {
            hub: self.path.into(),
            tenant,
            destination: Destination::of(message).clone(),
            action,
        };
        let now = match self.relay.get() {
            Some(relay) => relay.offer(item)?,
            None => Some(item),
        };
        now.into_iter().for_each(|item| self.deliver(item));
        Ok(())
    }

    /// Hands an item to the connections of this process.
    pub(super) fn deliver(&self, Item { tenant, destination, action, .. }: Item) {
        match (action, &destination) {
            (Action::Push(document), _) => self.push(tenant, &destination, document),
            (Action::Change(Change { group, joins }), Destination::Connection(id)) => {
                if let Some(clients) = self.by_tenant.lock().get_mut(&tenant) {
                    clients.set_membership(id, group, joins);
                }
            }
            (Action::Change(_), _) => {}
        }
    }

    fn push(&self, tenant: Tenant, destination: &Destination, document: String) {
        let mut by_tenant = self.by_tenant.lock();
        match (by_tenant.get_mut(&tenant).filter(|it| it.has(destination)), self.coalescing) {
            (None, _) => tracing::debug!(?destination, "nobody is connected there"),
            (Some(clients), None) => clients.send(destination, &[document]),
            (Some(clients), Some(batch)) => {
                clients.buffer(destination, document, batch.size, || {
                    let by_tenant = self.by_tenant.clone();
                    let destination = destination.clone();
                    let timer = tokio::spawn(async move {
                        tokio::time::sleep(batch.wait()).await;
                        if let Some(clients) = by_tenant.lock().get_mut(&tenant) {
                            clients.flush_on_time(&destination);
                        }
                    });
                    timer.abort_handle()
                });
            }
        }
    }
}

impl Sender for Broadcaster {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        Box::pin(async move {
            if message.json().len() > MESSAGE_LIMIT {
                return Err("a hub pushes no message that is larger than 1 MiB".into());
            }
            self.submit(&message, Action::Push(document::print(&message, self.path)?))
        })
    }
}

/// Takes the changes to groups, which share the hub's queue so that they keep their order with its messages.
pub(crate) struct Memberships(pub(crate) Arc<Broadcaster>);

impl Sender for Memberships {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        Box::pin(async move {
            self.0.submit(&message, Action::Change(serde_json::from_str(message.json())?))
        })
    }
}
