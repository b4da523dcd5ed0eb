//! Sagas: one that has its messages to itself, and one that shares them with a plain handler.

use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wolverine::{BoxError, Completed, Delayed, Outcome, OutgoingMessages, Reply};

use crate::Trace;

/// A total of zero needs no payment.
#[derive(Serialize, Deserialize)]
pub struct Begin {
    pub checkout_id: u32,
    pub total: i64,
    pub patience_ms: u64,
}

impl Begin {
    pub fn of(checkout_id: u32, total: i64) -> Self {
        Self { checkout_id, total, patience_ms: 3_600_000 }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AddItem {
    pub id: u32,
    pub cents: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Pay {
    pub id: String,
    pub order: u32,
    pub cents: i64,
}

impl Pay {
    pub fn of(order: u32, cents: i64) -> Self {
        Self { id: "of the payment".into(), order, cents }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub id: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Expire {
    pub checkout_id: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Added(pub i64);

#[wolverine::saga(id = "order")]
#[derive(Serialize, Deserialize)]
pub struct Checkout {
    pub due: i64,
}

impl Checkout {
    pub async fn start(begin: &Begin, trace: &Trace) -> (Self, Option<Completed>, Delayed<Expire>) {
        trace.pass("starting").await;
        let expire = Delayed::by(
            Duration::from_millis(begin.patience_ms),
            Expire { checkout_id: begin.checkout_id },
        );
        (Self { due: begin.total }, (begin.total == 0).then_some(Completed), expire)
    }

    #[wolverine::handler(id = "id")]
    pub fn start_with(add: &AddItem) -> (Reply<i64>, Self, Added) {
        (Reply(add.cents), Self { due: add.cents }, Added(add.cents))
    }

    #[wolverine::handler(id = "id")]
    pub async fn handle_add(&mut self, add: &AddItem, trace: &Trace) -> (Added, Reply<i64>) {
        trace.pass("adding").await;
        self.due += add.cents;
        (Added(add.cents), Reply(self.due))
    }

    pub fn validate(&self, pay: &Pay) -> ControlFlow<()> {
        if pay.cents > self.due { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn handle_pay(&mut self, pay: &Pay) -> Option<Completed> {
        self.due -= pay.cents;
        (self.due == 0).then_some(Completed)
    }

    pub fn after(pay: &Pay) -> Result<(), BoxError> {
        if pay.cents < 0 { Err("a payment is positive".into()) } else { Ok(()) }
    }

    #[wolverine::handler(id = "id")]
    pub fn handle_ask(&self, _: &Ask) -> Reply<Option<i64>> {
        Reply(Some(self.due))
    }

    pub fn not_found(_: &Ask) -> Reply<Option<i64>> {
        Reply(None)
    }

    pub fn handle_expire(&mut self, expire: &Expire, trace: &Trace) -> Completed {
        trace.note(format!("saga expired {}", expire.checkout_id));
        Completed
    }

    pub fn before(_: &Expire, trace: &Trace) {
        trace.note("saga before");
    }

    pub fn after_commit(&self, _: &AddItem, added: &Added, trace: &Trace) {
        trace.note(format!("saga added {}, due {}", added.0, self.due));
    }

    pub fn finally(_: &Expire, outcome: &Outcome, trace: &Trace) {
        trace.note(format!("saga finally {outcome:?}"));
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetAlarm {
    pub id: u32,
    pub is_over: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Ring {
    pub id: u32,
}

#[wolverine::saga(name = "alarm_clock")]
#[derive(Serialize, Deserialize)]
pub struct Alarm;

impl Alarm {
    pub fn start(
        &SetAlarm { id, is_over }: &SetAlarm,
        outgoing: &mut OutgoingMessages,
    ) -> Option<Self> {
        outgoing.push(Delayed::by(Duration::from_millis(1), Ring { id }));
        (!is_over).then_some(Self)
    }

    pub fn handle(&mut self, ring: &Ring, trace: &Trace) -> Completed {
        trace.note(format!("ring {} in the saga", ring.id));
        Completed
    }

    pub fn after_commit(ring: &Ring, trace: &Trace) {
        trace.note(format!("ring {} in its hook", ring.id));
    }
}

pub struct BystanderHandler;

impl BystanderHandler {
    pub fn handle(ring: &Ring, trace: &Trace) {
        trace.note(format!("ring {} beside it", ring.id));
    }

    pub fn handle_added(_: &Added) {}

    #[wolverine::fallback]
    pub fn unhandled(_: &Ask) {
        panic!("a saga counts as a handler");
    }
}
