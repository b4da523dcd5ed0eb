//! Brings the tables to this version's format, one numbered migration after the other.
//!
//! Migration N leads from format N - 1 to format N, and an empty database has format 0. The SQL is in
//! `migrations/DIALECT`, and MongoDB's steps are in its `migrate_to`. A released migration never changes.

use std::ops::RangeInclusive;

use super::peers::{LeaseWatch, PEER_POLL};
use super::{Result, Store};
use crate::base::error::Kind;

/// The format of the tables that this version uses.
pub(super) const FORMAT: i64 = 2;

pub(super) async fn run(store: &Store) -> Result<()> {
    wait_for_format_1_nodes(store).await?;
    let mut write = store.write().await?;
    let found = write.format().await?.unwrap_or(0);
    for format in pending(found, FORMAT)? {
        write.migrate_to(format).await.map_err(|error| {
            if error.is_conflict() {
                return error;
            }
            Kind::Migration { format, fix: write.migration_advice(found), source: error.into() }
                .into()
        })?;
    }
    write.commit().await
}

/// A node of format 1 takes no lease for an `invoke`, and runs past what it does not know. So it must
/// have ended. One that has a single node's config shows that it lives only while it has work.
async fn wait_for_format_1_nodes(store: &Store) -> Result<()> {
    let mut leases = LeaseWatch::default();
    loop {
        let mut read = store.read().await?;
        if read.format().await? != Some(1) {
            return Ok(());
        }
        let nodes = read.other_nodes("").await?;
        // Or these could be nodes that have started since, after a migration of their own.
        if read.format().await? != Some(1) || nodes.iter().all(|(_, left)| left.is_zero()) {
            return Ok(());
        }
        if nodes.iter().any(|(id, left)| leases.has_renewed(id, *left)) {
            return Err(Kind::OldFormatInUse.into());
        }
        drop(read);
        tokio::time::sleep(PEER_POLL).await;
    }
}

fn pending(found: i64, known: i64) -> Result<RangeInclusive<i64>> {
    if found > known {
        return Err(Kind::NewerFormat { found, known }.into());
    }
    Ok(found.max(0) + 1..=known)
}

#[cfg(test)]
mod tests {
    use super::pending;

    #[test]
    fn only_the_missing_migrations_run_and_a_newer_format_is_refused() {
        let run = |found| pending(found, 3).map(Vec::from_iter).ok();
        assert_eq!(run(0), Some(vec![1, 2, 3]));
        assert_eq!(run(2), Some(vec![3]));
        assert_eq!(run(3), Some(vec![]));
        assert_eq!(run(4), None);
    }
}
