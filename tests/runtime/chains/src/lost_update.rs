//! The hazard that `unsequenced-batch` is about, and its cure.

use serde::{Deserialize, Serialize};
use sqlx::{SqliteConnection, SqlitePool};

use crate::probe::{Probe, items};

/// Both its handlers add to one total.
#[derive(Clone, Serialize, Deserialize)]
pub struct Add {
    pub key: u32,
}

pub struct Total(i64);

#[wolverine::allow_lint(unsequenced_batch)]
pub struct AddHandler;

impl AddHandler {
    /// Reads ahead of the transaction, as a cache would. SQLite's one lock does not cover that.
    pub async fn load(pool: &SqlitePool, probe: &Probe) -> Total {
        let total = items(pool).await[0];
        probe.pass("loaded").await;
        Total(total)
    }

    pub async fn handle(_: &Add, total: &Total, db: &mut SqliteConnection) -> sqlx::Result<()> {
        save(db, total.0 + 1).await
    }

    pub async fn handle_all(
        _: &[Add],
        total: &Total,
        db: &mut SqliteConnection,
    ) -> sqlx::Result<()> {
        save(db, total.0 + 1).await
    }
}

async fn save(db: &mut SqliteConnection, total: i64) -> sqlx::Result<()> {
    sqlx::query("update item set id = ?").bind(total).execute(db).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::Add;
    use crate::generated::Profile;
    use crate::world::World;

    /// Holds whoever has read the total until `readers` have, and whoever else can.
    async fn total_after_one_message(profile: Profile, readers: usize) -> i64 {
        let world = World::new(profile).await;
        world.execute("insert into item values (0)").await;
        world.probe.hold("loaded");
        world.app.publish(Add { key: 1 }).await.unwrap();
        let mut seen = 0;
        while seen < readers {
            world.probe.until("loaded").await;
            seen += world.probe.take().len();
        }
        world.fence().await;
        world.probe.release("loaded");
        world.idle().await;
        world.items().await[0]
    }

    #[tokio::test]
    async fn a_batch_on_a_sequential_queue_of_its_own_loses_an_update() {
        assert_eq!(total_after_one_message(Profile::Hazard, 2).await, 1);
    }

    #[tokio::test]
    async fn the_same_handlers_on_one_partitioned_queue_lose_none() {
        for profile in crate::world::DURABLE_AND_NOT {
            assert_eq!(total_after_one_message(profile, 1).await, 2);
        }
    }
}
