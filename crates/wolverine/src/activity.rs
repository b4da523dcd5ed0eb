//! What an app did while a test watched.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::engine::{Engine, Role, current};
use crate::error::Kind;
use crate::values::Payload;
use crate::{DeadLetter, DeadLetters, Envelope, Error, RoutedMessage};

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
    turn: tokio::sync::Mutex<()>,
}

impl Tracker {
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    pub(crate) fn note(
        &self,
        name: &'static str,
        role: Role,
        message: Payload,
        envelope: Envelope,
    ) {
        if !self.is_on() || name == MEMBERSHIP {
            return;
        }
        let mut activity = self.activity.lock();
        if role != Role::Route {
            activity.handled.push((name, message, envelope));
        } else if let Ok(json) = message.downcast() {
            activity.sent.push(RoutedMessage { name, json: *json, envelope });
        }
    }
}

/// Ends the tracking, even if the test stops waiting.
struct Tracking<'a>(&'a Tracker);

impl Drop for Tracking<'_> {
    fn drop(&mut self) {
        self.0.is_on.store(false, SeqCst);
    }
}

impl Engine {
    pub(crate) async fn track<T>(
        self: &Arc<Self>,
        action: impl Future<Output = T>,
    ) -> Result<(T, Activity), Error> {
        if current::inside_chain() {
            return Err(Kind::InsideChain("track").into());
        }
        let tracker = &self.tracker;
        let _turn = tracker.turn.lock().await;
        self.idle().await;
        let earlier: HashSet<_> = self.all_dead_letters().await?.iter().map(|it| it.id).collect();
        *tracker.activity.lock() = Activity::default();
        tracker.is_on.store(true, SeqCst);
        let _tracking = Tracking(tracker);

        let output = action.await;
        self.idle().await;
        let mut dead_letters = self.all_dead_letters().await?;
        dead_letters.retain(|letter| !earlier.contains(&letter.id));
        let activity = std::mem::take(&mut *tracker.activity.lock());
        Ok((output, Activity { dead_letters, ..activity }))
    }

    async fn all_dead_letters(self: &Arc<Self>) -> Result<Vec<DeadLetter>, Error> {
        let (letters, mut all) = (DeadLetters::new(self), Vec::new());
        let mut page = letters.list().await?;
        while let Some(last) = page.last().map(|letter| letter.id) {
            all.append(&mut page);
            page = letters.list_after(last).await?;
        }
        Ok(all)
    }
}
