//! Knows whether the current task is running a chain.

use std::sync::Arc;

use super::Engine;
use crate::glue::Run;

tokio::task_local! {
    static RUN: Arc<Run>;
}

pub(super) async fn scope<T>(run: Arc<Run>, chain: impl Future<Output = T>) -> T {
    RUN.scope(run, chain).await
}

pub(crate) fn inside_chain() -> bool {
    RUN.try_with(|_| ()).is_ok()
}

/// Whether the current task is running a chain of this app, and not of another.
pub(super) fn inside_chain_of(engine: &Engine) -> bool {
    RUN.try_with(|run| run.belongs_to(engine)).unwrap_or(false)
}

/// Whether the current chain has a transaction open on the store.
pub(crate) fn holds_store() -> bool {
    RUN.try_with(|run| run.holds_store()).unwrap_or(false)
}
