//! What this version of the app cannot run on one queue, and leaves to another.
//!
//! A delivery is unknown if its kind is, or if it needs an event that this version does not have. Nothing
//! may run past one on its lane. To leave those out of a claim is slow, so a queue first claims without
//! that, and checks the rows. If one is unknown, the round rolls back and the queue is careful for a while.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::Error;
use crate::base::error::{Fault, Kind};
use crate::base::time::later;
use crate::queue::Queues;
use crate::queue::schedule::Job;
use crate::store::{Claim, Known, Row, Tables};

const CAREFUL_FOR: Duration = Duration::from_secs(30);

/// A job that has met an event which this version does not know. It keeps its lane until it is stored.
pub(in crate::queue) struct HandBack {
    pub(in crate::queue) job: Job,
    pub(in crate::queue) event: String,
}

pub(super) struct Unknowns {
    queues: Arc<Queues>,
    queue: usize,
    kinds: Vec<String>,
    events: Vec<String>,
    careful_until: Option<Instant>,
    hand_backs: Vec<HandBack>,
    /// What was buffered on the lanes of those.
    followers: Vec<Claim>,
}

impl Unknowns {
    pub(super) fn new(queues: Arc<Queues>, queue: usize) -> Self {
        let name = queues.registry().queues[queue].name;
        let own = queues.registry().takes().filter(|routing| routing.queue == name);
        Self {
            kinds: own.map(|routing| routing.kind()).collect(),
            events: queues.runner.state.catalog.event_names(),
            queues,
            queue,
            careful_until: None,
            hand_backs: Vec::new(),
            followers: Vec::new(),
        }
    }

    pub(super) fn known(&self) -> Known<'_> {
        Known { kinds: &self.kinds, events: &self.events }
    }

    pub(super) fn is_careful(&self) -> bool {
        self.careful_until.is_some()
    }

    /// Starts a round, and returns whether it has jobs to hand back.
    pub(super) fn plan(&mut self) -> bool {
        self.careful_until.take_if(|until| *until <= Instant::now());
        !self.hand_backs.is_empty()
    }

    /// Fails the round if a claimed row is unknown.
    pub(super) fn check(&mut self, rows: &[Row]) -> Result<(), Error> {
        let is_known = |row: &Row| {
            self.kinds.contains(&row.routing.kind())
                && row.needs.as_ref().is_none_or(|event| self.events.contains(event))
        };
        if rows.iter().all(is_known) {
            return Ok(());
        }
        self.careful_until = Some(later(CAREFUL_FOR));
        self.queues.poller.found_unknown.notify_one();
        Err(Error::of_store(true, Fault::UnknownDelivery))
    }

    /// Only the poller fills a lane, so nothing follows the job once its lanes have been emptied here.
    pub(super) fn accept(&mut self, hand_back: HandBack) {
        let (followers, turns) =
            self.queues.all[self.queue].schedule.lock().take_followers(&hand_back.job);
        self.followers.extend(followers.into_iter().filter_map(|delivery| delivery.claim));
        for turn in turns {
            turn.grant.send(Err(Kind::BlockedByUnknown.into())).ok();
        }
        self.hand_backs.push(hand_back);
    }

    pub(super) async fn write(&mut self, write: &mut dyn Tables) -> Result<(), Error> {
        for HandBack { job, event } in &self.hand_backs {
            self.careful_until = Some(later(CAREFUL_FOR));
            for claim in job.deliveries.iter().filter_map(|delivery| delivery.claim.as_ref()) {
                write.hand_back(claim, Some(event)).await?;
            }
        }
        for claim in &self.followers {
            write.hand_back(claim, None).await?;
        }
        Ok(())
    }

    /// Frees the lanes of the jobs, once their round has committed or the poller has ended.
    pub(super) fn finish(&mut self) {
        self.followers.clear();
        for HandBack { job, .. } in self.hand_backs.drain(..) {
            self.queues.update(self.queue, |schedule| schedule.finish(&job));
            self.queues.poller.announce_to_all();
        }
    }
}
