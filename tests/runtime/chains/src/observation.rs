//! What tests and dashboards see of the app.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use metrics::{
    Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};
use wolverine::{Delayed, OutgoingMessages};

use crate::delivery::{Bill, FlakyWork, Stumble, Trace, Traced, Wake};

use crate::world::{DURABLE_AND_NOT, World};

#[tokio::test]
async fn tracking_shows_what_was_handled_sent_and_dead_lettered() {
    for profile in DURABLE_AND_NOT {
        let World { app, .. } = &World::new(profile).await;
        app.publish(FlakyWork { failures: 9 }).await.unwrap();

        let (reply, activity) = app.track(app.invoke(Trace)).await.unwrap();
        let [(_, cascade)] = activity.handled::<Traced>().collect::<Vec<_>>()[..] else {
            panic!("{activity:?}")
        };
        assert_eq!(cascade.causation_id(), Some(reply.unwrap().id()));
        assert_eq!((activity.handled::<Trace>().count(), activity.dead_letters().len()), (1, 0));

        let bills = [true, false].map(|is_valid| Bill { is_valid });
        let (_, activity) = app.track(app.publish_all(bills.into_iter().collect())).await.unwrap();
        assert_eq!(
            activity.handled().map(|(bill, _): (&Bill, _)| bill.is_valid).collect::<Vec<_>>(),
            [true]
        );
        assert_eq!(
            activity.sent().iter().map(|it| it.json()).collect::<Vec<_>>(),
            [r#"{"cents":250}"#]
        );
        assert_eq!(activity.dead_letters().iter().map(|it| &it.name).collect::<Vec<_>>(), ["bill"]);
    }
}

#[derive(Default)]
struct Cells(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Cells {
    fn at(&self, name: &str) -> Arc<AtomicU64> {
        self.0.lock().unwrap().entry(name.into()).or_default().clone()
    }

    fn of(&self, key: &Key) -> Arc<AtomicU64> {
        self.at(&key.labels().fold(key.name().to_owned(), |text, label| text + " " + label.value()))
    }
}

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, seconds: f64) {
        self.0.fetch_add(u64::from(seconds > 0.0), SeqCst);
    }
}

impl Recorder for Cells {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.of(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.of(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Samples(self.of(key)).into())
    }
}

#[tokio::test]
async fn the_metrics_count_what_happened() {
    for profile in DURABLE_AND_NOT {
        let (world, cells) = (World::new(profile).await, Cells::default());
        let _recorder = metrics::set_default_local_recorder(&cells);
        let later = || Delayed::by(Duration::from_secs(3600), Wake);
        let messages =
            OutgoingMessages::new().with(FlakyWork { failures: 1 }).with(FlakyWork { failures: 9 });
        world.app.publish_all(messages.with(later()).with(later())).await.unwrap();
        world.app.invoke(Stumble).await.unwrap_err();
        world.idle().await;

        let counts = [
            "handled_total",
            "failed_total",
            "retried_total",
            "dead_lettered_total",
            "attempt_seconds",
        ]
        .map(|name| cells.at(&format!("wolverine_{name} flaky message default")).load(SeqCst));
        assert_eq!(counts, [1, 4, 3, 1, 5]);
        assert_eq!(
            cells.at("wolverine_failed_hooks_total stumble message default").load(SeqCst),
            1
        );
        let depth = || f64::from_bits(cells.at("wolverine_queue_depth default").load(SeqCst));
        support::eventually("a depth of 2", || async { depth() == 2.0 }).await;
    }
}

#[tokio::test]
async fn a_duplicate_is_counted_and_its_key_is_removed_in_time() {
    let (world, cells) = (World::new(crate::generated::Profile::Default).await, Cells::default());
    let _recorder = metrics::set_default_local_recorder(&cells);
    let beats = [1, 2].map(|id| support::policy::webhooks::Heartbeat { id });
    world.app.publish_all(beats.into_iter().collect()).await.unwrap();
    for _ in 0..3 {
        world.app.publish(support::policy::webhooks::Webhook::of("a")).await.unwrap();
    }
    world.idle().await;
    for kind in ["message", "separate"] {
        let name = format!("wolverine_duplicates_total webhook {kind} default");
        assert_eq!(cells.at(&name).load(SeqCst), 2);
    }
    // Those of the webhook's two chains last for a week.
    let keys = || world.count("select count(*) from wolverine_dedupe_keys");
    support::eventually("the removal", || async { keys().await == 2 }).await;
}

#[tokio::test]
async fn every_counter_is_there_before_it_counts() {
    let cells = Cells::default();
    let _recorder = metrics::set_default_local_recorder(&cells);
    let _world = World::new(crate::generated::Profile::Default).await;
    for name in ["dead_lettered_total flaky message default", "failed_total portfolio projection "]
    {
        let cell = cells.0.lock().unwrap().get(&format!("wolverine_{name}")).cloned();
        assert_eq!(cell.map(|cell| cell.load(SeqCst)), Some(0), "{name}");
    }
}
