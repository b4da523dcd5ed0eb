//! Knows whether the current task is running a chain, so that a call which would deadlock can be refused.

use std::sync::Arc;

use super::Lifecycle;

/// What the lower layers need to know of the attempt that is calling them.
pub(crate) trait RunningChain: Send + Sync {
    /// The life cycle of the chain's app.
    fn lifecycle(&self) -> &Lifecycle;

    /// Whether the chain has a transaction open on the store.
    fn holds_store(&self) -> bool;
}

tokio::task_local! {
    static CHAIN: Arc<dyn RunningChain>;
}

pub(crate) async fn scope<T>(chain: Arc<dyn RunningChain>, work: impl Future<Output = T>) -> T {
    CHAIN.scope(chain, work).await
}

pub(crate) fn inside_chain() -> bool {
    CHAIN.try_with(|_| ()).is_ok()
}

/// Whether the current task is running a chain of this app, and not of another.
pub(crate) fn inside_chain_of(app: &Lifecycle) -> bool {
    CHAIN.try_with(|chain| std::ptr::eq(chain.lifecycle(), app)).unwrap_or(false)
}

pub(crate) fn holds_store() -> bool {
    CHAIN.try_with(|chain| chain.holds_store()).unwrap_or(false)
}
