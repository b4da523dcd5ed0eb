//! A running app, as the shared tests see it.

use std::pin::Pin;
use std::sync::Arc;

use wolverine::{App, MessageMetadata};

use crate::{PATIENCE, Trace};

/// How far two transactions can run side by side.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Writers {
    OneAtATime,
    /// Until their first writes.
    Optimistic,
    Parallel,
}

pub type Starting<S> = Pin<Box<dyn Future<Output = App<S>>>>;

pub struct Host<S> {
    pub app: App<S>,
    pub trace: Arc<Trace>,
    pub writers: Writers,
    /// Starts another node on the same store, if there is a store.
    pub another: Option<Box<dyn Fn() -> Starting<S>>>,
}

impl<S> Host<S> {
    pub fn flow(&self, tenant: &str, correlation_id: &str) -> App<S> {
        self.app.with(MessageMetadata::new().tenant(tenant).correlation_id(correlation_id))
    }

    /// Four callers on this node, and four on another if there is a store.
    pub async fn callers(&self) -> Vec<App<S>> {
        let other = match &self.another {
            Some(start) => start().await,
            None => self.app.clone(),
        };
        [&self.app, &other].repeat(4).into_iter().cloned().collect()
    }

    /// A new node in place of this one. Without a store, it is the same.
    pub async fn restarted(&self) -> App<S> {
        let Some(start) = &self.another else { return self.app.clone() };
        self.app.shutdown().await.unwrap();
        start().await
    }

    /// Takes the log once all work is done, and keeps the entries that start with `prefix`.
    pub async fn log(&self, prefix: &str) -> Vec<String> {
        self.log_of(&self.app, prefix).await
    }

    pub async fn log_of(&self, app: &App<S>, prefix: &str) -> Vec<String> {
        tokio::time::timeout(PATIENCE, app.idle()).await.expect("the app is still busy");
        let log = self.trace.take();
        log.into_iter().filter(|entry| entry.starts_with(prefix)).collect()
    }
}
