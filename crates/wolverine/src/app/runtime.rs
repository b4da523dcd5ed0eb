//! Puts the layers together, in the order of the start and of the shutdown.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::wiring::Parts;
use crate::attempt::Runner;
use crate::base::error::{Kind, report};
use crate::base::{Error, Lifecycle, Phase, current};
use crate::queue::{POLL, Poller, Queues, has_stored_work, wake_overdue};
use crate::services::{
    DepthReporter, LeaseKeeper, Projections, StatisticsRefresher, Sweeper, UnknownMessages,
};
use crate::state::StateStore;
use crate::store::{Node, Store};
#[cfg(feature = "signalr")]
use crate::transport::signalr::{self, RunningHub};

pub(super) struct Runtime {
    pub(super) queues: Arc<Queues>,
    pub(super) projections: Projections,
    #[cfg(feature = "signalr")]
    pub(super) hubs: Vec<Arc<RunningHub>>,
    sweeper: Option<Sweeper>,
    poller: Mutex<Option<JoinHandle<()>>>,
}

impl Runtime {
    pub(super) async fn start(mut parts: Parts) -> Result<Self, Error> {
        if let Some(error) = parts.error.or(parts.catalog.clash.take().map(Error::from)) {
            return Err(error);
        }
        parts.registry.finish()?;
        let registry = Arc::new(parts.registry);
        let lifecycle = Arc::new(Lifecycle::new()?);
        let node = match parts.store {
            Some(backend) => {
                let store = Arc::new(Store::open(backend).await?);
                Some(Arc::new(Node::join(store, parts.multi_node).await?))
            }
            None => None,
        };
        let store = node.as_ref().map(|node| node.store.clone());
        let state = Arc::new(StateStore::new(parts.catalog, store.clone()));
        let runner =
            Runner::new(lifecycle.clone(), registry.clone(), state, store.clone(), parts.bodies);
        let queues = Arc::new(Queues::new(runner.into(), node.clone()));

        // Before anything runs, the store is put in order.
        let sweeper = store.map(|store| Sweeper { store, registry });
        let lease = node.map(|node| LeaseKeeper { node, queues: queues.clone() });
        if let Some((lease, sweeper)) = lease.as_ref().zip(sweeper.as_ref()) {
            lease.recover_earlier_runs().await?;
            sweeper.sweep().await?;
            wake_overdue(&sweeper.store).await?;
        }
        let projections = Projections::start(queues.clone()).await?;

        let mut poller = None;
        if let Some((lease, sweeper)) = lease.zip(sweeper.clone()) {
            poller = Some(
                lifecycle.runtime.spawn(Poller::new(queues.clone(), lease.node.clone()).run()),
            );
            spawn_until_stopped(&lifecycle, StatisticsRefresher(sweeper.store.clone()).run());
            spawn_until_stopped(&lifecycle, sweeper.run());
            spawn_until_stopped(&lifecycle, lease.run());
        }
        queues.start_timers();
        lifecycle.runtime.spawn(DepthReporter(queues.clone()).run());
        Ok(Self {
            queues,
            projections,
            #[cfg(feature = "signalr")]
            hubs: parts.hubs.into_iter().map(Arc::new).collect(),
            sweeper,
            poller: Mutex::new(poller),
        })
    }

    pub(super) async fn unknown_messages(&self) -> Result<Vec<UnknownMessages>, Error> {
        match &self.sweeper {
            Some(sweeper) => sweeper.unknown_messages().await,
            None => Ok(Vec::new()),
        }
    }

    pub(super) async fn idle(&self) {
        let lifecycle = self.queues.lifecycle();
        if current::inside_chain_of(lifecycle) {
            return tracing::error!("`idle` was called from inside a chain, and cannot wait there");
        }
        let watcher = lifecycle.watch();
        while lifecycle.phase() < Phase::Stopped {
            let seen = watcher.until_idle(|| self.queues.is_idle()).await;
            let changed = watcher.changed();
            match self.has_stored_work().await {
                Ok(false) if watcher.changes() == seen => return,
                Ok(false) => {}
                Ok(true) => {
                    self.queues.poller.announce();
                    // Another node may be doing the work, and would not say when it is done.
                    timeout(POLL, changed).await.ok();
                }
                Err(error) => {
                    tracing::warn!(error = report(&error), "`idle` cannot read the store");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    pub(super) async fn shutdown(self: &Arc<Self>) -> Result<(), Error> {
        let lifecycle = self.queues.lifecycle();
        if current::inside_chain_of(lifecycle) {
            return Err(Kind::InsideChain("shutdown").into());
        }
        if lifecycle.begin_closing() {
            lifecycle.detached(self.clone().wind_down()).await
        } else {
            lifecycle.reaches(Phase::Stopped).await;
            Ok(())
        }
    }

    async fn has_stored_work(&self) -> Result<bool, Error> {
        // Projections first: a page that ends between the two looks leaves its messages in the store.
        if self.projections.have_work().await? {
            return Ok(true);
        }
        match &self.queues.node {
            Some(node) => has_stored_work(node, self.queues.registry()).await,
            None => Ok(false),
        }
    }

    async fn wind_down(self: Arc<Self>) -> Result<(), Error> {
        let queues = &self.queues;
        queues.refuse_publishers();
        let poller = self.poller.lock().take();
        if let Some(poller) = poller {
            poller.await.ok();
        }
        queues.close();
        let watcher = queues.lifecycle().watch();
        loop {
            // Twice, since a delayed message may have come due just before it was dropped.
            for _ in 0..2 {
                watcher.until_idle(|| queues.is_idle()).await;
                queues.drop_delayed();
            }
            // Last, or a message that delays itself again could feed a projection for ever.
            if !self.projections.drain().await {
                break;
            }
        }
        #[cfg(feature = "signalr")]
        signalr::close(&self.hubs).await;
        let left = match &queues.node {
            Some(node) => node.leave().await,
            None => Ok(()),
        };
        queues.lifecycle().stop();
        left
    }
}

fn spawn_until_stopped(
    lifecycle: &Arc<Lifecycle>,
    duty: impl Future<Output = ()> + Send + 'static,
) {
    let own = lifecycle.clone();
    lifecycle.runtime.spawn(async move {
        tokio::select! {
            () = duty => {}
            () = own.reaches(Phase::Stopped) => {}
        }
    });
}
