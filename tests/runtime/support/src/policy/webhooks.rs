//! Messages that come twice, and one that learns its tenant.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wolverine::{Delayed, Envelope, MessageMetadata, Permanent, WithMetadata};

use crate::Trace;

#[derive(Clone, Serialize, Deserialize)]
#[wolverine::message(dedupe_by = "event_id")]
pub struct Webhook {
    pub event_id: Option<String>,
}

impl Webhook {
    pub fn of(event_id: &str) -> Self {
        Self { event_id: Some(event_id.into()) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Booked;

#[derive(Serialize, Deserialize)]
#[wolverine::message(dedupe_by = "id")]
pub struct Click {
    pub id: u32,
}

#[derive(Serialize, Deserialize)]
#[wolverine::message(dedupe_by = "id")]
pub struct Heartbeat {
    pub id: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Identify {
    pub due: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub struct Identified;

pub struct WebhookHandler;

impl WebhookHandler {
    pub async fn handle(_: &Webhook, trace: &Trace) -> Result<Booked, Permanent> {
        trace.pass("booking").await;
        if trace.is_held("declined") { Err(Permanent::new("declined")) } else { Ok(Booked) }
    }

    #[wolverine::handler(separate)]
    pub fn archive(_: &Webhook, trace: &Trace) {
        trace.note("archived");
    }

    pub fn handle_booked(_: &Booked, trace: &Trace) {
        trace.note("booked");
    }

    pub fn handle_clicks(clicks: &[Click], trace: &Trace) {
        for click in clicks {
            trace.note(format!("click {}", click.id));
        }
    }

    pub fn handle_heartbeat(_: &Heartbeat) {}

    pub fn handle_identify(identify: &Identify) -> WithMetadata<Delayed<Identified>> {
        let metadata = MessageMetadata::new().tenant("acme").header("plan", "gold");
        WithMetadata::new(metadata, Delayed::until(identify.due, Identified))
    }

    pub fn handle_identified(_: &Identified, it: &Envelope, trace: &Trace) {
        let headers = ["locale", "plan", "authorization"].map(|name| it.header(name));
        trace.note(format!("identified {:?} {} {headers:?}", it.tenant(), it.correlation_id()));
    }
}
