//! Makes stored deliveries ready when their time has come.
//!
//! Claims go by id. So a delayed message gets a new id when it is due, and joins the end of its
//! queue as it does in memory. A retry keeps its id, and with it its position.

use std::time::Duration;

use crate::base::Error;
use crate::store::{Due, Store, Tables, retry_on_conflict};

/// How many deliveries one transaction wakes.
const PAGE: usize = 512;

/// Wakes the earliest due deliveries, and returns them.
pub(super) async fn wake_page(tables: &mut dyn Tables) -> Result<Vec<Due>, Error> {
    let due = tables.due(PAGE).await?;
    let ids = |is_retry: bool| -> Vec<i64> {
        due.iter().filter(|row| row.is_retry == is_retry).map(|row| row.id).collect()
    };
    let retries = ids(true);
    let delayed = ids(false);
    if !retries.is_empty() {
        tables.wake_in_place(&retries).await?;
    }
    if !delayed.is_empty() {
        tables.wake_at_end(&delayed).await?;
    }
    Ok(due)
}

/// Wakes all that came due while the app was down, so that nothing sent later overtakes it.
pub(crate) async fn wake_overdue(store: &Store) -> Result<(), Error> {
    let page = || async {
        let mut write = store.write().await?;
        wake_page(&mut *write).await?;
        write.commit().await
    };
    // Another node may have taken a page, so an empty one is not the end.
    while store.read().await?.next_due().await? == Some(Duration::ZERO) {
        retry_on_conflict(page).await?;
    }
    Ok(())
}
