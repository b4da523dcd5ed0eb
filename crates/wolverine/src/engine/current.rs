//! Knows whether the current task is running a chain.

use std::sync::Arc;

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

/// Whether the current chain has a transaction open on the store.
pub(crate) fn holds_store() -> bool {
    RUN.try_with(|run| run.holds_store()).unwrap_or(false)
}
