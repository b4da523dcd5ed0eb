//! On a partitioned queue, one key's work runs one at a time and in order.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wolverine::Envelope;

use crate::probe::Probe;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub key: u32,
    pub number: u32,
    pub failures: u32,
}

impl Job {
    pub fn new(key: u32, number: u32) -> Self {
        Self { key, number, failures: 0 }
    }
}

pub struct JobHandler;

impl JobHandler {
    pub async fn handle(job: &Job, envelope: &Envelope, probe: &Probe) -> Result<()> {
        probe.pass(format!("job {}.{}", job.key, job.number)).await;
        tokio::task::yield_now().await;
        ensure!(envelope.attempt() > job.failures, "not yet");
        Ok(())
    }

    pub async fn finally(job: &Job, probe: &Probe) {
        probe.pass(format!("end {}.{}", job.key, job.number)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::Job;
    use crate::generated::Profile;
    use crate::world::{DURABLE_AND_NOT, World};

    fn assert_in_order(log: &[String], keys: u32, numbers: u32) {
        for key in 0..keys {
            let own: Vec<_> =
                log.iter().filter(|entry| entry.contains(&format!(" {key}."))).cloned().collect();
            let expected =
                (0..numbers).flat_map(|it| [format!("job {key}.{it}"), format!("end {key}.{it}")]);
            assert_eq!(own, expected.collect::<Vec<_>>());
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_key_runs_in_order_with_its_hooks() {
        for profile in DURABLE_AND_NOT {
            let world = World::new(profile).await;
            for number in 0..50 {
                world
                    .app
                    .publish_all((0..8).map(|key| Job::new(key, number)).collect())
                    .await
                    .unwrap();
            }
            assert_in_order(&world.log().await, 8, 50);
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn two_nodes_keep_each_keys_order() {
        let world = World::new(Profile::Nodes).await;
        let apps = [world.app.clone(), world.another(Profile::Nodes).await];
        for (number, app) in (0..30).zip(apps.iter().cycle()) {
            app.publish_all((0..4).map(|key| Job::new(key, number)).collect()).await.unwrap();
            if number % 10 == 9 {
                apps[0].idle().await;
            }
        }
        apps[1].idle().await;
        assert_in_order(&world.log().await, 4, 30);
    }

    #[tokio::test]
    async fn a_busy_key_holds_up_itself_and_invoke_and_no_other_key() {
        for profile in [Profile::Default, Profile::Memory, Profile::Nodes] {
            let world = World::new(profile).await;
            world.probe.hold("end 1.0");
            // More than a node claims at once, so that the other key lies far behind in the store.
            world
                .app
                .publish_all((0..300).map(|number| Job::new(1, number)).collect())
                .await
                .unwrap();
            let app = world.app.clone();
            let invoked = tokio::spawn(async move { app.invoke(Job::new(1, 300)).await });
            world.app.publish(Job::new(2, 0)).await.unwrap();
            world.probe.until("end 2.0").await;
            world.probe.until("end 1.0").await;
            world.fence().await;
            assert_eq!(world.probe.take_only("job 1"), ["job 1.0"]);

            world.probe.release("end 1.0");
            invoked.await.unwrap().unwrap();
            assert_eq!(
                world.probe.take_only("job"),
                (1..=300).map(|it| format!("job 1.{it}")).collect::<Vec<_>>()
            );
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn invokes_on_one_key_run_in_the_order_of_their_calls() {
        for profile in [Profile::Default, Profile::Memory, Profile::Nodes] {
            let world = World::new(profile).await;
            let mut calls: Vec<_> =
                (0..100).map(|number| Box::pin(world.app.invoke(Job::new(0, number)))).collect();
            calls.retain_mut(|call| {
                call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
            });
            for call in calls {
                call.await.unwrap();
            }
            assert_in_order(&world.log().await, 1, 100);
        }
    }

    #[tokio::test]
    async fn many_busy_keys_with_backlogs_hold_up_no_other_key() {
        let world = World::new(Profile::Default).await;
        (0..15).for_each(|key| world.probe.hold(&format!("job {key}.0")));
        let backlogs = (0..40).flat_map(|number| (0..15).map(move |key| Job::new(key, number)));
        world.app.publish_all(backlogs.chain([Job::new(99, 0)]).collect()).await.unwrap();
        world.probe.until("end 99.0").await;
    }

    #[tokio::test]
    async fn shutdown_lets_an_invoke_that_has_lined_up_run() {
        let world = World::new(Profile::Default).await;
        let (invoked, stopped) =
            tokio::join!(biased; world.app.invoke(Job::new(1, 0)), world.app.shutdown());
        assert!(invoked.is_ok() && stopped.is_ok(), "{invoked:?} {stopped:?}");
    }

    #[tokio::test]
    async fn a_node_that_was_taken_over_starts_none_of_its_old_work() {
        let world = World::new(Profile::Nodes).await;
        world.probe.hold("end 1.0");
        world.app.publish_all((0..3).map(|number| Job::new(1, number)).collect()).await.unwrap();
        world.probe.until("end 1.0").await;
        let (queued, ()) = tokio::join!(biased; world.app.invoke(Job::new(1, 3)), async {
            world.fence().await;
            world.execute("begin immediate; delete from wolverine_nodes; delete from wolverine_lanes; delete from wolverine_deliveries; commit").await;
            world.app.invoke(Job::new(2, 0)).await.unwrap();
            world.probe.release("end 1.0");
        });
        assert!(queued.is_err_and(|error| {
            format!("{error:?}").contains("another process took this work over")
        }));
        world.idle().await;
        assert_eq!(world.probe.take_only("job 1"), ["job 1.0"]);
    }

    #[tokio::test]
    async fn invoke_gives_up_on_a_key_that_another_node_keeps() {
        let world = World::new(Profile::Nodes).await;
        world.probe.hold("end 1.0");
        world.app.publish(Job::new(1, 0)).await.unwrap();
        world.probe.until("end 1.0").await;
        let error =
            world.another(Profile::Impatient).await.invoke(Job::new(1, 1)).await.unwrap_err();
        assert!(
            error.to_string().starts_with("another node has been busy")
                && !error.may_have_committed()
        );
    }

    #[tokio::test]
    async fn a_running_invoke_holds_its_key_on_every_node() {
        let world = World::new(Profile::Nodes).await;
        let app = world.app.clone();
        let other = world.another(Profile::Nodes).await;
        world.probe.hold("end 1.0");
        let invoked = tokio::spawn(async move { app.invoke(Job::new(1, 0)).await });
        world.probe.until("end 1.0").await;
        other.publish(Job::new(1, 1)).await.unwrap();
        world.fence_on(&other).await;
        assert_eq!(world.probe.take(), ["job 1.0", "end 1.0"]);

        world.probe.release("end 1.0");
        invoked.await.unwrap().unwrap();
        world.probe.until("end 1.1").await;
    }

    #[tokio::test]
    async fn a_retrying_message_blocks_its_key_until_it_succeeds_or_dies() {
        for profile in DURABLE_AND_NOT {
            let world = World::new(profile).await;
            let jobs = [1, 9, 0].into_iter().zip(0..).map(|(failures, number)| Job {
                key: 1,
                number,
                failures,
            });
            world.app.publish_all(jobs.collect()).await.unwrap();
            world.idle().await;
            assert_eq!(
                world.probe.take_only("job"),
                ["job 1.0", "job 1.0", "job 1.1", "job 1.1", "job 1.1", "job 1.2"]
            );
            assert_eq!(world.dead_letters().await.len(), 1);
        }
    }

    #[tokio::test]
    async fn a_restart_goes_on_in_order() {
        let world = World::new(Profile::Default).await;
        world.app.publish_all((0..200).map(|number| Job::new(0, number)).collect()).await.unwrap();
        world.probe.until("job 0.5").await;
        world.app.shutdown().await.unwrap();
        world.another(Profile::Default).await.idle().await;
        assert_in_order(&world.probe.take(), 1, 200);
    }

    #[tokio::test]
    async fn the_store_forgets_a_key_whose_work_is_done() {
        let world = World::new(Profile::Default).await;
        world.app.publish_all((0..300).map(|key| Job::new(key, 0)).collect()).await.unwrap();
        assert_eq!(world.log().await.len(), 600);
        let is_empty = || async { world.count("select count(*) from wolverine_lanes").await == 0 };
        support::eventually("the release of all keys", is_empty).await;
    }
}
