//! What an app did while a test watched.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::{DeadLetter, DeadLetters};
use crate::base::error::Kind;
use crate::base::{Error, current};
use crate::message::{Chain, Envelope, Payload, Registry, Role, RoutedMessage};

/// The name under which a change to a hub's group travels. It is no message of the app's.
pub(crate) const MEMBERSHIP: &str = "wolverine:membership";

/// What was handled, sent and dead-lettered during [`App::track`](crate::App::track), each in the
/// order in which that ended.
#[derive(Default)]
pub struct Activity {
    handled: Vec<(&'static str, Payload, Envelope)>,
    sent: Vec<RoutedMessage>,
    dead_letters: Vec<DeadLetter>,
}

impl Activity {
    /// The messages of one type whose chains committed. One that has a plain handler and a batch
    /// is there twice.
    pub fn handled<M: Any>(&self) -> impl Iterator<Item = (&M, &Envelope)> {
        self.handled
            .iter()
            .filter_map(|(_, message, envelope)| Some((message.downcast_ref()?, envelope)))
    }

    /// The messages that routes and hubs took.
    pub fn sent(&self) -> &[RoutedMessage] {
        &self.sent
    }

    /// The new dead letters.
    pub fn dead_letters(&self) -> &[DeadLetter] {
        &self.dead_letters
    }
}

impl fmt::Debug for Activity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Activity")
            .field("handled", &self.handled.iter().map(|(name, ..)| name).collect::<Vec<_>>())
            .field("sent", &self.sent)
            .field("dead_letters", &self.dead_letters)
            .finish()
    }
}

#[derive(Default)]
pub(crate) struct Tracker {
    is_on: AtomicBool,
    activity: Mutex<Activity>,
    exclusive: tokio::sync::Mutex<()>,
}

impl Tracker {
    pub(super) fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    /// Notes a message whose chain has committed, if a test is watching.
    pub(super) fn note(
        &self,
        registry: &Registry,
        chain: &Chain,
        message: Payload,
        envelope: Envelope,
    ) {
        let name = registry.message_of(chain).name;
        if !self.is_on() || name == MEMBERSHIP {
            return;
        }
        let mut activity = self.activity.lock();
        if chain.role != Role::Route {
            activity.handled.push((name, message, envelope));
        } else if let Ok(body) = message.downcast() {
            activity.sent.push(RoutedMessage { name, body: *body, envelope });
        }
    }

    /// Runs `action` between two waits for `idle`, and returns what happened meanwhile.
    pub(crate) async fn track<T, Idle: Future<Output = ()>>(
        &self,
        action: impl Future<Output = T>,
        idle: impl Fn() -> Idle,
        letters: DeadLetters<'_>,
    ) -> Result<(T, Activity), Error> {
        if current::inside_chain() {
            return Err(Kind::InsideChain("track").into());
        }
        let _exclusive = self.exclusive.lock().await;
        idle().await;
        let earlier: HashSet<_> = letters.all().await?.iter().map(|letter| letter.id).collect();
        *self.activity.lock() = Activity::default();
        self.is_on.store(true, SeqCst);
        let _tracking = Tracking(self);

        let output = action.await;
        idle().await;
        let mut dead_letters = letters.all().await?;
        dead_letters.retain(|letter| !earlier.contains(&letter.id));
        let activity = std::mem::take(&mut *self.activity.lock());
        Ok((output, Activity { dead_letters, ..activity }))
    }
}

/// Ends the tracking, even if the test stops waiting.
struct Tracking<'a>(&'a Tracker);

impl Drop for Tracking<'_> {
    fn drop(&mut self) {
        self.0.is_on.store(false, SeqCst);
    }
}
