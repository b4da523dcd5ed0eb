//! Decides what follows a failed attempt. It does no IO, and reads no clock.

use std::time::Duration;

use crate::base::Error;
use crate::message::QueueSettings;
use crate::store::{CONFLICT_LIMIT, is_contention, pause_after_conflict};

/// All that matters about a failed attempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    /// How many earlier attempts have failed and counted.
    pub(super) earlier_failures: u32,
    /// How many earlier attempts have not counted, because they only met another transaction.
    pub(super) earlier_conflicts: u32,
    /// Set if this one only met another transaction.
    pub(super) conflict: Option<Conflict>,
    pub(super) may_have_committed: bool,
    /// Whether it met a stored event that this version of the app does not know.
    pub(super) is_unknown_event: bool,
    /// How many deliveries it had. Only a batch has several.
    pub(super) members: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conflict {
    /// The database has rolled it back, as after a deadlock. That never counts.
    RolledBack,
    /// A stream or a document had changed. A step can return that error too, so it counts after 100 s.
    LostRace,
}

impl Conflict {
    pub(super) fn of(error: &Error) -> Option<Self> {
        if is_contention(error) {
            return Some(Self::RolledBack);
        }
        error.lost_race().then_some(Self::LostRace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Try again after this pause. The attempt does not count.
    RetryUncounted(Duration),
    Retry(Duration),
    /// Run the members of the batch singly, to find the bad one.
    Split,
    /// Leave it in the store for a node that knows the event. The attempt does not count.
    HandBack,
    DeadLetter,
}

pub(super) fn decide(queue: &QueueSettings, failure: Failure) -> Decision {
    let is_free = match failure.conflict {
        Some(Conflict::RolledBack) => true,
        Some(Conflict::LostRace) => failure.earlier_conflicts < CONFLICT_LIMIT,
        None => false,
    };
    if is_free && !failure.may_have_committed {
        return Decision::RetryUncounted(pause_after_conflict(failure.earlier_conflicts));
    }
    if failure.is_unknown_event && queue.durable && failure.members == 1 {
        return Decision::HandBack;
    }
    // A stored delivery that did commit is gone, so its retry is safe. One in memory would run twice.
    if failure.may_have_committed && !queue.durable {
        return Decision::DeadLetter;
    }
    match queue.retry_ms.get(failure.earlier_failures as usize) {
        Some(&wait) => Decision::Retry(Duration::from_millis(wait)),
        None if failure.members > 1 => Decision::Split,
        None => Decision::DeadLetter,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const QUEUE: QueueSettings = QueueSettings {
        name: "default",
        durable: true,
        sequential: false,
        concurrency: 1,
        capacity: 1,
        retry_ms: &[50, 1000],
        timeout_ms: 1,
    };
    const FIRST: Failure = Failure {
        earlier_failures: 0,
        earlier_conflicts: 0,
        conflict: None,
        may_have_committed: false,
        is_unknown_event: false,
        members: 1,
    };

    #[test]
    fn each_retry_has_its_wait_and_then_a_batch_splits_and_a_message_is_given_up() {
        let after = |earlier_failures, members| {
            decide(&QUEUE, Failure { earlier_failures, members, ..FIRST })
        };
        assert_eq!(after(0, 1), Decision::Retry(Duration::from_millis(50)));
        assert_eq!(after(1, 5), Decision::Retry(Duration::from_secs(1)));
        assert_eq!(after(2, 5), Decision::Split);
        assert_eq!(after(2, 1), Decision::DeadLetter);
    }

    #[test]
    fn a_conflict_does_not_count_even_on_the_last_attempt() {
        let after = |conflict, earlier_conflicts| {
            decide(
                &QUEUE,
                Failure {
                    earlier_failures: 2,
                    conflict: Some(conflict),
                    earlier_conflicts,
                    ..FIRST
                },
            )
        };
        assert_eq!(
            after(Conflict::LostRace, 0),
            Decision::RetryUncounted(Duration::from_millis(1))
        );
        assert_eq!(
            after(Conflict::RolledBack, 9999),
            Decision::RetryUncounted(Duration::from_secs(1))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_may_have_committed_in_memory_never_runs_again(
            earlier_failures in 0..4u32, is_conflict: bool, members in 1..4usize,
        ) {
            let conflict = is_conflict.then_some(Conflict::RolledBack);
            let failure = Failure { earlier_failures, conflict, members, may_have_committed: true, ..FIRST };
            prop_assert_eq!(decide(&QueueSettings { durable: false, ..QUEUE }, failure), Decision::DeadLetter);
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
                match decide(&QUEUE, failure) {
                    Decision::RetryUncounted(_) => failure.earlier_conflicts += 1,
                    Decision::Retry(_) => failure.earlier_failures += 1,
                    Decision::Split => failure.members = 1,
                    Decision::DeadLetter | Decision::HandBack => break,
                }
            }
            prop_assert_eq!((failure.earlier_failures, failure.members), (2, 1));
        }
    }
}
