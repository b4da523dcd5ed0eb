use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const LIST: QueueSettings = QueueSettings {
    name: "default",
    durable: true,
    sequential: false,
    concurrency: 1,
    capacity: 1,
    retry: RetryPolicy::Waits(&[50, 1000]),
    holds_keys: false,
    dedupe_for_ms: 1,
    timeout_ms: 1,
};
const DOUBLING: QueueSettings = QueueSettings {
    retry: RetryPolicy::Doubling { first_ms: 50, max_ms: 60_000, give_up_after_ms: Some(600_000) },
    ..LIST
};
const FIRST: Failure = Failure {
    earlier: Failures { count: 0, lasted: None },
    earlier_conflicts: 0,
    took: Duration::ZERO,
    conflict: None,
    advice: None,
    may_have_committed: false,
    is_unknown_event: false,
    members: 1,
    is_shutting_down: false,
    jitter: 0.0,
};

/// The waits of a message that always fails in one way, in milliseconds. A split is a wait of zero.
fn waits(queue: &QueueSettings, mut failure: Failure) -> Vec<u128> {
    let mut waits = Vec::new();
    while waits.len() < 100 {
        let (wait, failures) = match decide(queue, failure) {
            Decision::Retry(wait, failures) => (wait, failures),
            Decision::Split(failures) => {
                failure.members = 1;
                (Duration::ZERO, failures)
            }
            _ => break,
        };
        failure.earlier = failures;
        waits.push(wait.as_millis());
    }
    waits
}

#[test]
fn each_retry_of_a_list_has_its_wait_and_then_a_batch_splits_and_a_message_is_given_up() {
    assert_eq!(waits(&LIST, FIRST), [50, 1000]);
    assert_eq!(waits(&LIST, Failure { members: 5, ..FIRST }), [50, 1000, 0]);
}

#[test]
fn waits_double_up_to_the_longest_and_the_last_attempt_is_at_the_end_of_the_time() {
    let all = waits(&DOUBLING, FIRST);
    assert_eq!(all[..4], [50, 100, 200, 400]);
    assert_eq!((all.iter().max(), all.iter().sum::<u128>()), (Some(&60_000), 600_000));
    assert_eq!(waits(&DOUBLING, Failure { jitter: 1.0, ..FIRST })[1..3], [75, 150]);
    // Slow attempts use the time up too, but for the first.
    assert_eq!(waits(&DOUBLING, Failure { took: Duration::from_secs(300), ..FIRST }), [50, 100]);

    let never = RetryPolicy::Doubling { first_ms: 50, max_ms: 60_000, give_up_after_ms: None };
    assert_eq!(waits(&QueueSettings { retry: never, ..LIST }, FIRST)[99], 60_000);
}

#[test]
fn a_batch_splits_within_seconds_and_its_members_keep_the_rest_of_their_retries() {
    let batch = Failure { members: 5, ..FIRST };
    let all = waits(&DOUBLING, batch);
    assert_eq!(all[..7], [50, 100, 200, 400, 800, 0, 3200]);
    assert_eq!(all.iter().sum::<u128>(), 600_000);
    let slow = QueueSettings { retry: RetryPolicy::Waits(&[60_000, 300_000]), ..LIST };
    assert_eq!(waits(&slow, batch), [0, 300_000]);
}

#[test]
fn advice_gives_up_at_once_or_sets_a_wait_that_costs_only_time() {
    let advised = |advice| Failure { advice: Some(advice), ..FIRST };
    assert_eq!(waits(&DOUBLING, advised(Advice::GiveUp)), [0; 0]);
    assert_eq!(waits(&DOUBLING, Failure { members: 5, ..advised(Advice::GiveUp) }), [0]);
    for queue in [&LIST, &DOUBLING] {
        assert_eq!(waits(queue, advised(Advice::Wait(Duration::from_secs(250)))), [250_000; 2]);
        assert_eq!(waits(queue, advised(Advice::Wait(Duration::MAX))), [0; 0]);
    }
    let lasted = Some(SHORTEST_WAIT);
    let decision = decide(&LIST, advised(Advice::Wait(Duration::ZERO)));
    assert_eq!(decision, Decision::Retry(SHORTEST_WAIT, Failures { count: 0, lasted }));
}

#[test]
fn a_member_that_is_always_throttled_leaves_its_batch() {
    let advice = Some(Advice::Wait(Duration::from_secs(1)));
    let all = waits(&DOUBLING, Failure { advice, members: 5, ..FIRST });
    assert_eq!(all[..5], [1000, 1000, 1000, 0, 1000]);
}

#[test]
fn a_shutdown_waits_only_seconds_for_the_retries_in_memory() {
    let closing = Failure { is_shutting_down: true, ..FIRST };
    let in_memory = QueueSettings { durable: false, ..DOUBLING };
    assert_eq!(waits(&in_memory, closing).iter().sum::<u128>(), 3000);
    let advice = Some(Advice::Wait(Duration::from_secs(30)));
    assert_eq!(waits(&in_memory, Failure { advice, ..closing }), [0; 0]);
    assert_eq!(waits(&DOUBLING, closing).iter().sum::<u128>(), 600_000);
}

#[test]
fn a_conflict_does_not_count_even_on_the_last_attempt() {
    let earlier = Failures { count: 2, lasted: Some(Duration::MAX) };
    let after = |conflict, earlier_conflicts| {
        decide(&LIST, Failure { earlier, conflict: Some(conflict), earlier_conflicts, ..FIRST })
    };
    assert_eq!(after(Conflict::LostRace, 0), Decision::RetryUncounted(Duration::from_millis(1)));
    assert_eq!(after(Conflict::RolledBack, 9999), Decision::RetryUncounted(Duration::from_secs(1)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_may_have_committed_in_memory_never_runs_again(
        count in 0..4u32, is_conflict: bool, is_advised: bool, members in 1..4usize,
    ) {
        let failure = Failure {
            earlier: Failures { count, lasted: None },
            conflict: is_conflict.then_some(Conflict::RolledBack),
            advice: is_advised.then_some(Advice::Wait(Duration::ZERO)),
            members,
            may_have_committed: true,
            ..FIRST
        };
        let decision = decide(&QueueSettings { durable: false, ..LIST }, failure);
        prop_assert!(matches!(decision, Decision::DeadLetter(_)));
    }

    #[test]
    fn any_run_of_failures_uses_all_retries_and_then_ends(
        conflicts in prop::collection::vec(prop::bool::weighted(0.97), 200), members in 1..4usize,
    ) {
        let mut failure = Failure { members, ..FIRST };
        let mut conflicts = conflicts.into_iter();
        loop {
            let is_conflict = conflicts.next().ok_or(TestCaseError::fail("it never ends"))?;
            failure.conflict = is_conflict.then_some(Conflict::LostRace);
            match decide(&LIST, failure) {
                Decision::RetryUncounted(_) => failure.earlier_conflicts += 1,
                Decision::Retry(_, failures) => failure.earlier = failures,
                Decision::Split(_) => failure.members = 1,
                Decision::DeadLetter(_) | Decision::HandBack => break,
            }
        }
        prop_assert_eq!((failure.earlier.count, failure.members), (2, 1));
    }
}
