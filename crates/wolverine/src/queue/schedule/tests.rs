use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::Instant;

use super::{Job, Schedule};
use crate::message::{
    BatchSettings, Chain, Envelope, LocalMessage, MessageMetadata, QueueSettings, Registry, Role,
    Subscription,
};
use crate::queue::Delivery;

const WAIT: Duration = Duration::from_millis(100);

/// A schedule with a plain chain, and a batch chain of three. Each message is its own number.
struct Bench {
    schedule: Schedule,
    plain: Arc<Chain>,
    batch: Arc<Chain>,
    sent: u32,
}

impl Bench {
    fn new(concurrency: usize) -> Self {
        let mut registry = Registry::default();
        registry.queues.push(QueueSettings {
            name: "q",
            durable: false,
            sequential: false,
            concurrency,
            capacity: 1,
            retry: crate::message::RetryPolicy::Waits(&[]),
            holds_keys: false,
            dedupe_for_ms: 0,
            timeout_ms: 1,
        });
        let batch = Role::Batch(BatchSettings { size: 3, wait_ms: 100 });
        Self {
            schedule: Schedule::new(concurrency, false, Instant::now()),
            plain: registry.add(Subscription::<u8>::new("plain", "q"), Role::Plain).unwrap(),
            batch: registry.add(Subscription::<u16>::new("member", "q"), batch).unwrap(),
            sent: 0,
        }
    }

    fn send(&mut self, lane: Option<&str>, is_member: bool) {
        self.sent += 1;
        self.schedule.push(Delivery::new(LocalMessage {
            chain: if is_member { &self.batch } else { &self.plain }.clone(),
            lane: lane.map(String::from),
            message: Box::new(self.sent),
            envelope: Envelope::new(MessageMetadata::new(), None),
            delay: Duration::ZERO,
            permit: None,
        }));
    }

    fn pass(&mut self, time: Duration) {
        self.schedule.set_time(self.schedule.now + time);
        self.schedule.fire_timers();
    }

    /// Starts what can start, which must be these messages.
    fn expect(&mut self, expected: &[&[u32]]) -> Vec<Job> {
        let jobs = self.schedule.take_runnable();
        let started: Vec<Vec<_>> =
            jobs.iter().map(|job| job.deliveries.iter().map(number).collect()).collect();
        assert_eq!(started, expected);
        jobs
    }
}

fn number(delivery: &Delivery) -> u32 {
    *delivery.message.downcast_ref().unwrap()
}

#[test]
fn a_retry_holds_its_lane_and_frees_its_worker() {
    let mut bench = Bench::new(1);
    for lane in ["a", "a", "b"] {
        bench.send(Some(lane), false);
    }
    let first = bench.expect(&[&[1]]).remove(0);
    bench.schedule.retry(first, WAIT);
    let other = bench.expect(&[&[3]]);
    bench.schedule.finish(&other[0]);
    bench.expect(&[]);
    bench.pass(WAIT);
    let again = bench.expect(&[&[1]]);
    bench.schedule.finish(&again[0]);
    bench.expect(&[&[2]]);
}

#[test]
fn a_batch_closes_at_its_size_or_after_its_wait() {
    let mut bench = Bench::new(4);
    (0..4).for_each(|_| bench.send(None, true));
    bench.expect(&[&[1, 2, 3]]);
    bench.pass(WAIT / 2);
    bench.expect(&[]);
    bench.pass(WAIT / 2);
    bench.expect(&[&[4]]);
}

#[test]
fn another_message_on_a_members_lane_closes_the_batch_and_waits_for_it() {
    let mut bench = Bench::new(4);
    bench.send(Some("a"), true);
    bench.send(Some("a"), false);
    let batch = bench.expect(&[&[1]]);
    bench.schedule.finish(&batch[0]);
    bench.expect(&[&[2]]);
}

#[test]
fn closing_ends_the_wait_of_a_batch() {
    let mut bench = Bench::new(1);
    bench.send(None, true);
    bench.schedule.close();
    bench.expect(&[&[1]]);
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Send { lane: Option<u8>, is_member: bool },
    Finish(usize),
    Retry(usize),
    Split(usize),
    Tick,
}

fn event() -> impl Strategy<Value = Event> {
    let send = (prop::option::weighted(0.9, 0..4u8), any::<bool>());
    prop_oneof![
        4 => send.prop_map(|(lane, is_member)| Event::Send { lane, is_member }),
        2 => (0..4usize).prop_map(Event::Finish),
        1 => (0..4usize).prop_map(Event::Retry),
        1 => (0..4usize).prop_map(Event::Split),
        1 => Just(Event::Tick),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_message_ends_once_and_each_lane_runs_alone_and_in_order(
        concurrency in 1..4usize,
        events in prop::collection::vec(event(), 0..80),
    ) {
        let mut bench = Bench::new(concurrency);
        let mut running: Vec<Job> = Vec::new();
        let mut ended: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        let draining = [Event::Tick, Event::Finish(0)].into_iter().cycle().take(400);
        for event in events.into_iter().chain(draining) {
            match event {
                Event::Send { lane, is_member } => bench.send(lane.map(|lane| lane.to_string()).as_deref(), is_member),
                Event::Tick => bench.pass(WAIT),
                Event::Finish(job) | Event::Retry(job) | Event::Split(job) if job >= running.len() => {}
                Event::Retry(job) => bench.schedule.retry(running.remove(job), WAIT),
                Event::Split(job) => bench.schedule.split(running.remove(job)),
                Event::Finish(job) => {
                    let job = running.remove(job);
                    bench.schedule.finish(&job);
                    for delivery in &job.deliveries {
                        ended.entry(delivery.lane.clone()).or_default().push(number(delivery));
                    }
                }
            }
            running.extend(bench.schedule.take_runnable());
            prop_assert!(running.len() <= concurrency);
            let mut busy = BTreeSet::new();
            for job in &running {
                let lanes: BTreeSet<_> = job.deliveries.iter().filter_map(|delivery| delivery.lane.clone()).collect();
                prop_assert!(lanes.into_iter().all(|lane| busy.insert(lane)), "a lane runs twice");
            }
        }

        prop_assert!(bench.schedule.is_idle(bench.schedule.now));
        prop_assert!(ended.iter().all(|(lane, numbers)| lane.is_none() || numbers.is_sorted()), "{ended:?}");
        let mut all: Vec<_> = ended.into_values().flatten().collect();
        all.sort_unstable();
        prop_assert_eq!(all, Vec::from_iter(1..=bench.sent));
    }
}
