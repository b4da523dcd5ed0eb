//! Three sagas that take one type of timeout, under the same ids.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wolverine::{Completed, Delayed, OutgoingMessages};

use crate::Trace;

/// Starts a loan and its cover at once. Only the loan lapses soon.
#[derive(Serialize, Deserialize)]
pub struct Lend {
    pub id: u32,
    pub rate: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Lapse {
    pub id: u32,
}

/// The cover delays it for the loan, and does not take it.
#[derive(Serialize, Deserialize)]
pub struct Review {
    pub id: u32,
}

const SOON: Duration = Duration::from_millis(1);
const NEVER: Duration = Duration::from_secs(86_400);

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Loan {
    pub rate: Option<f64>,
}

impl Loan {
    pub fn start(lend: &Lend) -> Self {
        Self { rate: lend.rate.as_ref().and_then(|rate| rate.parse().ok()) }
    }

    pub fn handle_review(&mut self, review: &Review, outgoing: &mut OutgoingMessages) {
        outgoing.push(Delayed::by(SOON, Lapse { id: review.id }));
    }

    pub fn handle_lapse(&mut self, _: &Lapse, trace: &Trace) -> Completed {
        trace.note("lapse of the loan");
        Completed
    }
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Cover;

impl Cover {
    pub fn start(&Lend { id, .. }: &Lend) -> (Self, Delayed<Lapse>, Delayed<Review>) {
        (Self, Delayed::by(NEVER, Lapse { id }), Delayed::by(SOON, Review { id }))
    }

    pub fn handle(&mut self, _: &Lapse, trace: &Trace) -> Completed {
        trace.note("lapse of the cover");
        Completed
    }
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Collection;

impl Collection {
    pub fn start(_: &Lapse, trace: &Trace) -> Self {
        trace.note("lapse starts a collection");
        Self
    }
}

/// Starts two sagas in one chain, which each set a timeout of the same type.
#[derive(Serialize, Deserialize)]
pub struct Race {
    pub id: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Finish {
    pub id: u32,
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Hare;

impl Hare {
    pub fn start(&Race { id }: &Race) -> (Self, Delayed<Finish>) {
        (Self, Delayed::by(SOON, Finish { id }))
    }

    pub fn handle(&mut self, _: &Finish, trace: &Trace) {
        trace.note("finish of the hare");
    }
}

#[wolverine::saga]
#[derive(Serialize, Deserialize)]
pub struct Tortoise;

impl Tortoise {
    pub fn start(&Race { id }: &Race) -> (Self, Delayed<Finish>) {
        (Self, Delayed::by(NEVER, Finish { id }))
    }

    pub fn handle(&mut self, _: &Finish, trace: &Trace) {
        trace.note("finish of the tortoise");
    }
}
