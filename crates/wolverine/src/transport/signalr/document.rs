//! The CloudEvents document that one message travels as.

use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::message::RoutedMessage;

#[derive(Serialize)]
struct Outgoing<'a> {
    id: &'a str,
    specversion: &'a str,
    #[serde(rename = "type")]
    name: &'a str,
    source: &'a str,
    time: String,
    datacontenttype: &'a str,
    data: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenantid: Option<&'a str>,
    traceid: &'a str,
}

pub(super) fn print(message: &RoutedMessage, source: &str) -> serde_json::Result<String> {
    let envelope = message.envelope();
    serde_json::to_string(&Outgoing {
        id: envelope.id(),
        specversion: "1.0",
        name: message.name(),
        source,
        time: humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH))
            .to_string(),
        datacontenttype: "application/json",
        data: serde_json::from_str(message.json())?,
        tenantid: envelope.tenant(),
        traceid: envelope.correlation_id(),
    })
}

/// All that a hub believes of a client's document. Its `id` and `tenantid` are not even read.
#[derive(Serialize, Deserialize)]
pub(super) struct Incoming {
    #[serde(rename = "type")]
    pub(super) name: String,
    pub(super) data: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) traceid: Option<String>,
}

/// A message that a hub has pushed to a [`Client`](super::Client).
#[derive(Clone, Debug)]
pub struct Received(Fields);

#[derive(Clone, Debug, Deserialize)]
struct Fields {
    id: String,
    #[serde(rename = "type")]
    name: String,
    data: Box<RawValue>,
    tenantid: Option<String>,
    traceid: Option<String>,
}

impl Received {
    pub(super) fn parse(document: &str) -> serde_json::Result<Self> {
        serde_json::from_str(document).map(Self)
    }

    /// The message's own id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The type's name in snake_case, or the name that `#[wolverine::message]` gives it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The message as JSON.
    pub fn json(&self) -> &str {
        self.0.data.get()
    }

    /// The message.
    ///
    /// # Errors
    /// If it does not decode as an `M`.
    pub fn data<M: DeserializeOwned>(&self) -> serde_json::Result<M> {
        serde_json::from_str(self.json())
    }

    /// The tenant of the message, and so of the connection.
    pub fn tenant(&self) -> Option<&str> {
        self.0.tenantid.as_deref()
    }

    /// The id of its flow.
    pub fn correlation_id(&self) -> Option<&str> {
        self.0.traceid.as_deref()
    }
}
