//! Pushes messages to browsers, and takes theirs, over SignalR's JSON protocol on WebSockets.
//!
//! A hub is a `[route.NAME]` with a `hub` path, and `generated::router` serves it. A bare message
//! goes to all of its tenant's connections, and a [`Push`] to fewer. Like every outgoing message, it
//! leaves only after the commit. If the app has a store, a hub reaches the connections of all its nodes.

mod broadcaster;
mod client;
mod clients;
mod connection;
mod document;
mod protocol;
mod push;
mod relay;
mod routes;
mod tokens;
mod writer;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use self::broadcaster::Broadcaster;
pub(crate) use self::broadcaster::Memberships;
pub use self::client::{Client, ClientError};
pub use self::document::Received;
pub(crate) use self::push::Change;
pub use self::push::{Membership, Push};
use self::relay::{Relay, RelayQueue};
pub(crate) use self::routes::mount;
use self::tokens::Tokens;
use crate::base::BoxError;
use crate::message::{AnyMessage, BatchSettings};
use crate::store::Node;

/// How long a shutdown waits for clients to take what is left.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);

/// The settings of a hub that differ between deployments. `Services` has one for each hub.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Hub {
    origins: Vec<String>,
}

impl Hub {
    /// A hub that refuses pages from other origins.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets pages from one more origin connect, such as `https://app.example.com`. There are no
    /// wildcards, since such a page connects with its visitor's cookies.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into().trim_end_matches('/').to_ascii_lowercase());
        self
    }
}

type Decode = fn(&str) -> Result<AnyMessage, BoxError>;

/// A hub of a running app.
pub(crate) struct RunningHub {
    path: &'static str,
    /// The same path in each spelling that a request can have.
    paths: &'static [&'static str],
    settings: Hub,
    tokens: Tokens,
    incoming: HashMap<&'static str, Decode>,
    pub(crate) broadcaster: Arc<Broadcaster>,
}

impl RunningHub {
    pub(crate) fn new(
        paths: &'static [&'static str],
        settings: Hub,
        coalescing: Option<BatchSettings>,
    ) -> Self {
        let path = paths.first().copied().unwrap_or_default();
        let broadcaster = Arc::new(Broadcaster::new(path, coalescing));
        Self { path, paths, settings, tokens: Tokens::new(), incoming: HashMap::new(), broadcaster }
    }

    pub(crate) fn accept<M: Any + Send + Sync + DeserializeOwned>(&mut self, name: &'static str) {
        self.incoming.insert(name, |json| Ok(AnyMessage::new(serde_json::from_str::<M>(json)?)));
    }
}

/// The hubs of a running app.
pub(crate) struct Hubs {
    pub(crate) all: Vec<Arc<RunningHub>>,
    relay: Mutex<Option<(Arc<RelayQueue>, JoinHandle<()>)>>,
}

impl Hubs {
    pub(crate) async fn start(hubs: Vec<RunningHub>, node: Option<Arc<Node>>) -> Self {
        let mut relay = None;
        if let Some(node) = node.filter(|_| !hubs.is_empty()) {
            let started =
                Relay::start(node, hubs.iter().map(|hub| hub.broadcaster.clone()).collect()).await;
            relay = Some((started.queue.clone(), tokio::spawn(started.run())));
        }
        Self { all: hubs.into_iter().map(Arc::new).collect(), relay: Mutex::new(relay) }
    }

    /// Passes on what is left for other nodes, flushes all buffers, and then closes all connections.
    pub(crate) async fn close(&self) {
        let relay = self.relay.lock().take();
        if let Some((queue, mut task)) = relay {
            queue.close();
            if timeout(SHUTDOWN_LIMIT, &mut task).await.is_err() {
                task.abort();
                tracing::warn!("some pushes did not get through the store before the shutdown");
            }
        }
        let closed = join_all(self.all.iter().map(|hub| hub.broadcaster.close()));
        if timeout(SHUTDOWN_LIMIT, closed).await.is_err() {
            tracing::warn!("some clients did not take their last messages before the shutdown");
        }
    }
}
