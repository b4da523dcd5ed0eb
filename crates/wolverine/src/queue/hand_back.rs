//! Gives a job that cannot go on now back to the store, with all that waits behind it.
//!
//! So a retry costs no memory while it waits, and any node can take it up. The job keeps its lanes until that
//! is stored. Its own worker writes it, so a row that is locked holds up no claim.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::record::{Letter, Note, record};
use super::schedule::Job;
use super::{Queues, Turn};
use crate::base::error::Kind;
use crate::base::{AppState, Error};
use crate::message::Lane;
use crate::store::{Claim, Retry, Tables};

/// What a job waits for.
pub(super) enum Until<'a> {
    Retry(Retry),
    /// The replay of its dead letter.
    Replay(Letter<'a>),
    /// A node that knows this event.
    KnownEvent(String),
}

/// Asks the poller to empty a job's lanes. Only the poller fills a lane, so if it does this between two
/// rounds, nothing follows the job afterwards.
pub(super) struct EmptyLanes {
    lanes: Vec<Lane>,
    refuses_turns: bool,
    followers: oneshot::Sender<Vec<Claim>>,
}

impl EmptyLanes {
    /// Returns the `invoke`s that were behind the job, and have to wait for it again.
    pub(super) fn carry_out(self, queues: &Arc<Queues>, queue: usize) -> Vec<Turn> {
        let mut taken = (Vec::new(), Vec::new());
        queues.update(queue, |schedule| taken = schedule.take_followers(&self.lanes));
        let (followers, mut turns) = taken;
        self.followers
            .send(followers.into_iter().filter_map(|delivery| delivery.claim).collect())
            .ok();
        if self.refuses_turns {
            turns.drain(..).for_each(|turn| turn.refuse(Kind::BlockedByUnknown));
        }
        turns
    }
}

/// What one transaction writes.
pub(super) struct HandBack<'a> {
    until: Until<'a>,
    followers: Vec<Claim>,
    queue: &'static str,
    released_lanes: Vec<String>,
}

impl HandBack<'_> {
    /// Returns what [`Letter::write`] does.
    pub(super) async fn write(
        &self,
        write: &mut dyn Tables,
        job: &Job,
        node: &str,
    ) -> Result<Vec<i64>, Error> {
        let mut lost = Vec::new();
        match &self.until {
            Until::Retry(retry) => write.postpone(&job.claims(), retry).await?,
            Until::Replay(letter) => lost = letter.write(write, job).await?,
            Until::KnownEvent(event) => write.hand_back(&job.claims(), Some(event)).await?,
        }
        write.hand_back(&self.followers, None).await?;
        write.release_lanes(self.queue, &self.released_lanes, node).await?;
        Ok(lost)
    }
}

/// Returns whether it is stored, and whether the job's lanes are free for what comes next. If not, the app is closing.
pub(super) async fn hand_back(
    queues: &Queues,
    queue: usize,
    job: &mut Job,
    until: Until<'_>,
) -> (bool, bool) {
    let is_retry = matches!(until, Until::Retry(_));
    let refuses_turns = matches!(until, Until::KnownEvent(_));
    let mut followers = Vec::new();
    if !job.lanes.is_empty() {
        let (sender, taken) = oneshot::channel();
        let request = EmptyLanes { lanes: job.lanes.clone(), refuses_turns, followers: sender };
        queues.poller.empty_lanes(queue, request);
        followers = taken.await.unwrap_or_default();
        followers.sort_unstable_by(|a, b| (&a.token, a.id).cmp(&(&b.token, b.id)));
    }
    // A shutdown drops followers that are still claimed, so their lanes must stay until the node leaves.
    let is_running = queues.lifecycle().state() == AppState::Running;
    let lanes = if is_running { &job.lanes[..] } else { &[] };
    let released_lanes = lanes.iter().map(|lane| lane.to_string()).collect();
    let name = queues.registry().queues[queue].name;
    let note = Note::HandBack(HandBack { until, followers, queue: name, released_lanes });
    let is_stored = record(queues, job, &note).await;
    if is_retry {
        queues.poller.announce_delayed();
    } else {
        queues.poller.announce_to_all();
    }
    (is_stored, is_stored && is_running)
}
