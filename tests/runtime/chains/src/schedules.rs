//! A schedule whose ticks the tests move into the past.

use serde::{Deserialize, Serialize};

use crate::probe::Probe;

#[derive(Default, Serialize, Deserialize)]
pub struct Toast;

#[wolverine::handler]
pub fn toast(_: &Toast, probe: &Probe) {
    probe.note("toast");
}

#[cfg(test)]
mod tests {
    use crate::generated::Profile;
    use crate::world::World;

    const SINCE_1970: &str = "update wolverine_metadata set value = json_set(value, '$.at', 0) where name = 'schedule leap_day'";

    async fn toasts_of_three_starts(world: &World) -> usize {
        let start = || world.another(Profile::Nodes);
        let apps: [_; 3] = tokio::join!(start(), start(), start()).into();
        for app in apps {
            app.idle().await;
            app.shutdown().await.unwrap();
        }
        world.probe.take_only("toast").len()
    }

    #[tokio::test]
    async fn missed_ticks_become_one_and_a_start_adds_none() {
        let world = World::new(Profile::Nodes).await;
        world.app.shutdown().await.unwrap();
        assert_eq!(toasts_of_three_starts(&world).await, 0);
        world.execute(SINCE_1970).await;
        assert_eq!(toasts_of_three_starts(&world).await, 1);
        assert_eq!(toasts_of_three_starts(&world).await, 0);
    }

    #[tokio::test]
    async fn a_changed_timetable_has_missed_nothing() {
        let world = World::new(Profile::Nodes).await;
        world.app.shutdown().await.unwrap();
        world.execute(SINCE_1970).await;
        world
            .execute("update wolverine_metadata set value = replace(value, 'Tokyo', 'Seoul')")
            .await;
        assert_eq!(toasts_of_three_starts(&world).await, 0);
    }
}
