//! A generated chain, and the same statements written by hand. Calls are made one at a time.

use std::time::Instant;

use anyhow::{Result, ensure};
use harness::Figures;
use serde::{Deserialize, Serialize};
use sqlx::Executor;

use super::{Store, insert};
use crate::{BEGIN, Connection, Pool};

#[derive(Serialize, Deserialize)]
pub struct Save {
    id: i64,
}

#[wolverine::handler]
pub async fn save(save: &Save, db: &mut Connection) -> sqlx::Result<()> {
    insert(save.id, db).await
}

pub(super) async fn generated(store: Store, count: i64) -> Result<Figures> {
    let app = store.start().await?;
    let start = Instant::now();
    for id in 0..count {
        app.invoke(Save { id }).await?;
    }
    let figures = Figures::of_calls(count, start.elapsed());
    app.shutdown().await?;
    Ok(figures)
}

pub(super) async fn by_hand(pool: Pool, count: i64) -> Result<Figures> {
    let glue = include_str!(concat!(env!("OUT_DIR"), "/wolverine/save.rs"));
    ensure!(glue.contains(&format!("{BEGIN:?}")), "the glue no longer begins with {BEGIN:?}");
    let start = Instant::now();
    for id in 0..count {
        let mut tx = pool.begin_with(BEGIN).await?;
        save(&Save { id }, &mut tx).await?;
        tx.execute("RELEASE SAVEPOINT wolverine").await?;
        tx.commit().await?;
    }
    Ok(Figures::of_calls(count, start.elapsed()))
}
