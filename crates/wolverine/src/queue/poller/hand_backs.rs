//! Gives the jobs that cannot go on now back to the store, with all that waits behind them.
//!
//! So a retry costs no memory while it waits, and any node can take it up. Only the poller fills a lane, so
//! nothing follows a job once its lanes have been emptied here.

use std::sync::Arc;

use crate::base::Error;
use crate::base::error::Kind;
use crate::message::Lane;
use crate::queue::schedule::Job;
use crate::queue::{Queues, Turn};
use crate::store::{Claim, Retry, Tables};

/// A job that keeps its lanes until this is stored.
pub(in crate::queue) struct HandBack {
    pub(in crate::queue) job: Job,
    pub(in crate::queue) until: Until,
}

/// What a job waits for.
pub(in crate::queue) enum Until {
    Retry(Retry),
    /// A node that knows this event.
    KnownEvent(String),
}

pub(super) struct HandBacks {
    queues: Arc<Queues>,
    queue: usize,
    jobs: Vec<HandBack>,
    /// What was buffered on the lanes of those.
    followers: Vec<Claim>,
}

impl HandBacks {
    pub(super) fn new(queues: Arc<Queues>, queue: usize) -> Self {
        Self { queues, queue, jobs: Vec::new(), followers: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.jobs.iter().flat_map(|hand_back| &hand_back.job.lanes)
    }

    /// Returns the `invoke`s that were behind the job, and have to wait for it again.
    pub(super) fn accept(&mut self, hand_back: HandBack) -> Vec<Turn> {
        let mut turns = Vec::new();
        self.queues.update(self.queue, |schedule| {
            let followers;
            (followers, turns) = schedule.take_followers(&hand_back.job);
            self.followers.extend(followers.into_iter().filter_map(|delivery| delivery.claim));
        });
        if matches!(hand_back.until, Until::KnownEvent(_)) {
            for turn in turns.drain(..) {
                turn.grant.send(Err(Kind::BlockedByUnknown.into())).ok();
            }
        }
        self.jobs.push(hand_back);
        turns
    }

    pub(super) async fn write(&mut self, write: &mut dyn Tables) -> Result<(), Error> {
        for HandBack { job, until } in &self.jobs {
            match until {
                Until::Retry(retry) => write.postpone(&job.claims(), retry).await?,
                Until::KnownEvent(event) => write.hand_back(&job.claims(), Some(event)).await?,
            }
        }
        self.followers.sort_unstable_by(|a, b| (&a.token, a.id).cmp(&(&b.token, b.id)));
        write.hand_back(&self.followers, None).await
    }

    /// Frees the lanes of the jobs, once their round has committed or the poller has ended.
    pub(super) fn finish(&mut self) {
        self.followers.clear();
        for HandBack { job, until } in self.jobs.drain(..) {
            self.queues.update(self.queue, |schedule| schedule.finish(&job));
            match until {
                Until::Retry(_) => self.queues.poller.announce_delayed(),
                Until::KnownEvent(_) => self.queues.poller.announce_to_all(),
            }
        }
    }
}
