//! The far end of a hub's route: takes committed messages, and hands them to the connections.
//!
//! One lock covers adding to a buffer, and a flush up to the connections' lines. So a flush by the
//! timer and one by size cannot overtake each other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::audience::Audience;
use super::line::Line;
use super::{Change, document};
use crate::envelope::Destination;
use crate::{BoxError, RoutedMessage, Sender, Sending};

const MESSAGE_LIMIT: usize = 1 << 20;

type Tenant = Option<String>;

#[derive(Clone, Copy)]
pub(crate) struct Coalescing {
    pub(crate) size: usize,
    pub(crate) interval: Duration,
}

pub(crate) struct Outlet {
    source: &'static str,
    coalescing: Option<Coalescing>,
    /// No destination means anything outside its tenant's audience.
    audiences: Arc<Mutex<HashMap<Tenant, Audience>>>,
    /// Each connection holds a receiver until it has ended.
    pub(super) is_closed: watch::Sender<bool>,
}

/// A connection's place in its audience, until it is dropped.
pub(super) struct Seat<'a> {
    outlet: &'a Outlet,
    tenant: Tenant,
    id: &'a str,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut audiences = self.outlet.audiences.lock();
        let Some(audience) = audiences.get_mut(&self.tenant) else { return };
        audience.remove(self.id);
        if audience.is_empty() {
            audiences.remove(&self.tenant);
        }
    }
}

impl Outlet {
    pub(super) fn new(source: &'static str, coalescing: Option<Coalescing>) -> Self {
        Self { source, coalescing, audiences: Arc::default(), is_closed: watch::Sender::new(false) }
    }

    /// Adds a connection, unless its id is taken. It gets `welcome` first, and misses nothing later.
    pub(super) fn seat<'a>(
        &'a self,
        tenant: Option<&str>,
        id: &'a str,
        line: &Line,
        welcome: &'static str,
    ) -> Option<Seat<'a>> {
        let (tenant, mut audiences) = (tenant.map(String::from), self.audiences.lock());
        let audience = audiences.entry(tenant.clone()).or_default();
        if audience.has(&Destination::Connection(id.into())) {
            return None;
        }
        line.send(welcome);
        audience.add(id, line.clone());
        Some(Seat { outlet: self, tenant, id })
    }

    pub(super) async fn close(&self) {
        self.audiences.lock().values_mut().for_each(Audience::flush_all);
        self.is_closed.send_replace(true);
        self.is_closed.closed().await;
    }

    fn push(&self, message: &RoutedMessage) -> Result<(), BoxError> {
        if message.json().len() > MESSAGE_LIMIT {
            return Err("a hub pushes no message that is larger than 1 MiB".into());
        }
        let (tenant, destination) = (tenant_of(message), message.envelope().destination());
        let document = document::print(message, self.source)?;
        let mut audiences = self.audiences.lock();
        match (audiences.get_mut(&tenant).filter(|it| it.has(destination)), self.coalescing) {
            (None, _) => tracing::debug!(?destination, "nobody is connected there"),
            (Some(audience), None) => audience.send(destination, &[document]),
            (Some(audience), Some(Coalescing { size, interval })) => {
                audience.buffer(destination, document, size, || {
                    let (audiences, destination) = (self.audiences.clone(), destination.clone());
                    let timer = tokio::spawn(async move {
                        tokio::time::sleep(interval).await;
                        if let Some(audience) = audiences.lock().get_mut(&tenant) {
                            audience.flush_on_time(&destination);
                        }
                    });
                    timer.abort_handle()
                });
            }
        }
        Ok(())
    }
}

impl Sender for Outlet {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        Box::pin(async move { self.push(&message) })
    }
}

/// Takes the changes to groups, which share the hub's queue so that they keep their place in it.
pub(crate) struct Memberships(pub(crate) Arc<Outlet>);

impl Sender for Memberships {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        Box::pin(async move {
            let Change { group, joins } = serde_json::from_str(message.json())?;
            if let Destination::Connection(id) = message.envelope().destination()
                && let Some(audience) = self.0.audiences.lock().get_mut(&tenant_of(&message))
            {
                audience.set_membership(id, group, joins);
            }
            Ok(())
        })
    }
}

fn tenant_of(message: &RoutedMessage) -> Tenant {
    message.envelope().tenant().map(String::from)
}
