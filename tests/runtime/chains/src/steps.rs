//! The order of steps, the values between them, and the ways to stop.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use wolverine::{Local, Outcome, OutgoingMessages, Reply};

use crate::delivery::Wake;
use crate::probe::{Probe, insert};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Withdraw {
    Allowed,
    Refused,
    Cached,
    Reported,
}

#[derive(Clone)]
pub struct Stopwatch(&'static str);
pub struct Account(u32);
pub struct Remark(&'static str);

pub struct Audit;

impl Audit {
    pub fn before(probe: &Probe) -> Stopwatch {
        probe.note("audit before");
        Stopwatch("started")
    }

    pub fn after_commit(probe: &Probe) {
        probe.note("audit after_commit");
    }

    pub fn finally(stopwatch: Stopwatch, outcome: &Outcome, probe: &Probe) {
        probe.note(format!("audit finally {} {outcome:?}", stopwatch.0));
    }
}

#[wolverine::middleware(Audit)]
pub struct WithdrawHandler;

impl WithdrawHandler {
    /// Runs after `load`, because it takes that hook's value.
    pub fn validate(
        command: &Withdraw,
        _: &Account,
        out: &mut OutgoingMessages,
    ) -> ControlFlow<()> {
        out.push(Wake);
        if *command == Withdraw::Refused { Break(()) } else { Continue(()) }
    }

    pub async fn load(db: &mut SqliteConnection) -> sqlx::Result<Account> {
        insert(db, 1).await.map(|()| Account(100))
    }

    #[wolverine::before]
    pub fn cache(command: Withdraw) -> ControlFlow<Reply<u32>> {
        if command == Withdraw::Cached { Break(Reply(7)) } else { Continue(()) }
    }

    #[wolverine::before]
    pub fn report(command: &Withdraw) -> ControlFlow<OutgoingMessages> {
        if *command == Withdraw::Reported {
            Break(OutgoingMessages::new().with(Wake))
        } else {
            Continue(())
        }
    }

    pub fn handle(
        _: &Withdraw,
        account: &mut Account,
        stopwatch: &mut Stopwatch,
    ) -> (Local<Remark>, Reply<u32>) {
        (account.0, stopwatch.0) = (account.0 - 30, "lapped");
        (Local(Remark("noted")), Reply(account.0))
    }

    pub fn after_commit(account: &Account, remark: &Remark, left: &u32, probe: &Probe) {
        probe.note(format!("hook {} {} {left}", account.0, remark.0));
    }

    pub fn finally(remark: &Remark, probe: &Probe) {
        probe.note(format!("finally {}", remark.0));
    }
}

#[cfg(test)]
mod tests {
    use super::Withdraw;
    use crate::generated::Profile;
    use crate::world::{DURABLE_AND_NOT, World};

    const STOPPED: [&str; 2] = ["audit before", "audit finally started Stopped"];

    #[tokio::test]
    async fn middleware_wraps_the_owner_and_values_reach_later_steps() {
        let world = World::new(Profile::Default).await;
        assert_eq!(world.app.invoke(Withdraw::Allowed).await.unwrap(), 70);
        let (woken, log): (Vec<_>, Vec<_>) =
            world.log().await.into_iter().partition(|it| it == "awake");
        assert_eq!(
            log,
            [
                "audit before",
                "hook 70 noted 70",
                "audit after_commit",
                "finally noted",
                "audit finally lapped Succeeded"
            ]
        );
        assert_eq!((woken.len(), world.items().await), (1, vec![1]));
    }

    #[tokio::test]
    async fn a_stop_rolls_back_and_is_acknowledged_without_a_retry() {
        for profile in DURABLE_AND_NOT {
            let world = World::new(profile).await;
            assert!(world.app.invoke(Withdraw::Refused).await.unwrap_err().is_stopped());
            world.app.publish(Withdraw::Refused).await.unwrap();
            assert_eq!(world.log().await, [STOPPED, STOPPED].concat());
            assert!(world.items().await.is_empty() && world.dead_letters().await.is_empty());
            assert_eq!(world.count("select count(*) from wolverine_deliveries").await, 0);
        }
    }

    #[tokio::test]
    async fn a_stop_can_reply_or_send_and_sends_nothing_else() {
        for profile in DURABLE_AND_NOT {
            let world = World::new(profile).await;
            assert_eq!(world.app.invoke(Withdraw::Cached).await.unwrap(), 7);
            assert_eq!(world.log().await, STOPPED);
            world.app.publish(Withdraw::Reported).await.unwrap();
            assert_eq!(world.log().await, [&STOPPED[..], &["awake"]].concat());
            assert_eq!(world.items().await, [0; 0]);
        }
    }
}
