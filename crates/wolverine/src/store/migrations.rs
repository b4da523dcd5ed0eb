//! Brings the tables to this version's format, one numbered migration after the other.
//!
//! Migration N leads from format N - 1 to format N, and an empty database has format 0. The SQL is in
//! `migrations/DIALECT`, and MongoDB's steps are in its `migrate_to`. A released migration never changes.

use std::ops::RangeInclusive;

use super::{Result, Store};
use crate::base::error::Kind;

/// The format of the tables that this version uses.
pub(super) const FORMAT: i64 = 1;

pub(super) async fn run(store: &Store) -> Result<()> {
    let mut write = store.write().await?;
    for format in pending(write.format().await?.unwrap_or(0), FORMAT)? {
        write.migrate_to(format).await?;
    }
    write.commit().await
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
