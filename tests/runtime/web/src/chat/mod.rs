//! Handlers that push to every kind of destination.

#[cfg(test)]
mod coalescing_tests;
#[cfg(test)]
mod delivery_tests;
#[cfg(test)]
mod guard_tests;
#[cfg(test)]
mod node_tests;
#[cfg(test)]
mod peers;
#[cfg(test)]
mod protocol_tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use wolverine::signalr::{Membership, Push};
use wolverine::{BoxError, Delayed, Envelope, OutgoingMessages};

use support::Trace;

#[derive(Serialize)]
pub struct Said(pub String);

#[derive(Serialize)]
pub struct Ticked(pub u32);

/// It has a handler too.
#[derive(Serialize, Deserialize)]
pub struct Noticed;

#[derive(Serialize, Deserialize)]
pub enum Do {
    Shout(String),
    Join(String),
    Seat(String),
    Leave(String),
    Tell(String, String),
    WhoAmI,
    DoomTheCommit,
    Fail,
}

/// It reaches its caller by way of a stored cascade.
#[derive(Serialize, Deserialize)]
#[wolverine::message(aliases = ["forward"])]
pub struct Relay(pub String);

#[derive(Serialize, Deserialize)]
pub struct Relayed(pub String);

#[derive(Serialize, Deserialize)]
pub struct Typed;

/// Joins a group by way of a stored cascade, on a sequential queue.
#[derive(Serialize, Deserialize)]
pub struct Seat(pub Option<String>);

pub struct ChatHandler;

impl ChatHandler {
    pub async fn handle(
        what: &Do,
        envelope: &Envelope,
        db: &mut SqliteConnection,
        outgoing: &mut OutgoingMessages,
    ) -> Result<(Option<Membership>, Option<Push<Said>>), BoxError> {
        match what {
            Do::Join(group) => return Ok((Some(Membership::join(group)), None)),
            Do::Seat(group) => outgoing.push(Seat(Some(group.clone()))),
            Do::Leave(group) => return Ok((Some(Membership::leave(group)), None)),
            Do::Tell(group, text) => {
                return Ok((None, Some(Push::to_group(group, Said(text.clone())))));
            }
            Do::WhoAmI => {
                let id = envelope.connection_id().unwrap_or_default();
                return Ok((None, Some(Push::to_caller(Said(id.into())))));
            }
            Do::Shout(text) => outgoing.push(Said(text.clone())),
            Do::DoomTheCommit => {
                outgoing.push(Said("doomed".into()));
                sqlx::query("insert into child values (404)").execute(db).await?;
            }
            Do::Fail => {
                outgoing.push(Said("failed".into()));
                return Err("the password is hunter2".into());
            }
        }
        Ok((None, None))
    }

    pub async fn handle_seat(seat: &Seat, trace: &Trace) -> Option<Membership> {
        trace.note("seating");
        trace.pass("seats").await;
        seat.0.as_ref().map(Membership::join)
    }

    pub fn handle_noticed(_: &Noticed, trace: &Trace) {
        trace.note("noticed");
    }

    pub fn handle_relay(relay: &Relay) -> Relayed {
        Relayed(relay.0.clone())
    }

    pub fn handle_relayed(relayed: &Relayed) -> Delayed<Push<Said>> {
        Delayed::by(Duration::from_millis(1), Push::to_caller(Said(relayed.0.clone())))
    }

    pub fn handle_typed(typed: &[Typed], envelope: &Envelope, trace: &Trace) {
        trace.note(format!(
            "typed {} {:?} {}",
            typed.len(),
            envelope.tenant(),
            envelope.correlation_id()
        ));
    }
}
