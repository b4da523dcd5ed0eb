//! Fallbacks, from the scan and from crates that are not scanned.

use serde::{Deserialize, Serialize};

use crate::batches::{Retire, Tick};
use crate::probe::Probe;

#[derive(Serialize, Deserialize)]
pub struct Orphan;

#[derive(Clone, Serialize, Deserialize)]
pub struct Unscanned(pub u32);

#[wolverine::fallback]
pub fn adopt(_: &Orphan, probe: &Probe) {
    probe.note("fallback");
}

#[wolverine::fallback]
pub fn instead_of_a_handler(_: &Retire, probe: &Probe) {
    probe.note("fallback");
}

#[wolverine::fallback]
pub fn instead_of_a_batch(_: &Tick, probe: &Probe) {
    probe.note("fallback");
}

#[cfg(test)]
mod tests {
    use wolverine::OutgoingMessages;

    use super::*;
    use crate::generated::Profile;
    use crate::world::{DURABLE_AND_NOT, World, builder};

    #[tokio::test]
    async fn a_fallback_runs_only_where_nothing_else_handles_its_message() {
        let world = World::new(Profile::Default).await;
        world
            .app
            .publish_all(OutgoingMessages::new().with(Retire { key: 1 }).with(Tick(1)))
            .await
            .unwrap();
        assert!(!world.log().await.contains(&"fallback".into()));
        world.app.invoke(Orphan).await.unwrap();
        assert_eq!(world.log().await, ["fallback"]);
    }

    #[tokio::test]
    async fn an_extension_can_ask_and_then_install_a_fallback() {
        for profile in DURABLE_AND_NOT {
            let world = World::new(profile).await;
            world.app.shutdown().await.unwrap();
            let probe = world.probe.clone();
            let app = builder(&world.pool, &world.probe, &world.ledger)
                .profile(profile)
                .on_handlers_discovered(|handlers| {
                    assert!(
                        handlers.handles::<Tick>()
                            && handlers.handles::<Orphan>()
                            && !handlers.handles::<Unscanned>()
                    );
                    handlers.fallback("unscanned", move |Unscanned(number), _| {
                        probe.note(format!("extension {number}"));
                        async { Ok(()) }
                    })
                });
            let app = app.start().await.unwrap();
            app.publish_all(OutgoingMessages::new().with(Unscanned(7))).await.unwrap();
            app.idle().await;
            assert_eq!(world.probe.take(), ["extension 7"]);
        }
    }

    #[tokio::test]
    async fn a_fallback_over_a_batch_fails_the_start() {
        let world = World::new(Profile::Default).await;
        let app = builder(&world.pool, &world.probe, &world.ledger);
        let app = app.on_handlers_discovered(|handlers| {
            handlers.fallback("tick", |_: Tick, _| async { Ok(()) })
        });
        let error = app.start().await.unwrap_err().to_string();
        assert_eq!(
            error,
            "a fallback cannot be installed for `runtime_chains::batches::Tick`, which has a handler"
        );
    }
}
