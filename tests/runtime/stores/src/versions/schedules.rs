//! A message that only the version `ticking` has a schedule for.

use serde::{Deserialize, Serialize};

use crate::handlers::Journal;

#[derive(Default, Serialize, Deserialize)]
pub struct Chime;

#[wolverine::handler]
pub fn chime(_: &Chime, journal: &Journal) {
    journal.note("chime");
}

#[cfg(test)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn three_nodes_publish_each_tick_once() {
    for &server in crate::drivers::SERVERS {
        let world = crate::world::World::new(server).await;
        let began = std::time::Instant::now();
        let start = || async { super::ticking::start(&world).await.unwrap() };
        let apps: [_; 3] = tokio::join!(start(), start(), start()).into();
        for (app, chimes) in apps.iter().zip([10, 12, 14]) {
            world.until("chime", chimes).await;
            app.shutdown().await.unwrap();
        }
        let ticks = began.elapsed().as_millis() / 300;
        assert!(world.count("chime") as u128 <= ticks, "{server:?}: more than {ticks}");
    }
}
