//! What travels with a message: its ids, its tenant and its headers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The ids, tenant, attempt and headers of the message that a chain is handling.
///
/// Any handler or hook can take `&Envelope`.
#[derive(Clone, Debug)]
pub struct Envelope {
    stamp: Arc<Stamp>,
    attempt: u32,
}

/// The part of an envelope that never changes. Its serde form is part of the stored format.
#[derive(Debug, Serialize, Deserialize)]
struct Stamp {
    id: String,
    correlation_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    causation_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    /// The sagas that set it as a timeout, each as its kind, its id and its instance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    timeout_of: Vec<SagaMark>,
}

pub(crate) type SagaMark = (String, String, String);

impl Envelope {
    /// The message's own id. It is the same on every attempt and after a replay.
    pub fn id(&self) -> &str {
        &self.stamp.id
    }

    /// The id that all the messages of one flow share. Unless the caller gave one, it is the id of
    /// the flow's first message.
    pub fn correlation_id(&self) -> &str {
        &self.stamp.correlation_id
    }

    /// The id of the message whose chain sent this one.
    pub fn causation_id(&self) -> Option<&str> {
        self.stamp.causation_id.as_deref()
    }

    /// The tenant that the flow's first caller gave.
    pub fn tenant(&self) -> Option<&str> {
        self.stamp.tenant.as_deref()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The value of one header. Cascades do not inherit headers.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.stamp.headers.get(name).map(String::as_str)
    }

    /// All headers, sorted by name.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.stamp.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn new(metadata: MessageMetadata, causation_id: Option<String>) -> Self {
        Self::stamped(metadata, causation_id, Vec::new())
    }

    fn stamped(
        metadata: MessageMetadata,
        causation_id: Option<String>,
        timeout_of: Vec<SagaMark>,
    ) -> Self {
        let MessageMetadata { tenant, correlation_id, headers } = metadata;
        let id = fresh_id();
        let correlation_id = correlation_id.unwrap_or_else(|| id.clone());
        let stamp = Stamp { id, correlation_id, causation_id, tenant, headers, timeout_of };
        Self { stamp: Arc::new(stamp), attempt: 1 }
    }

    /// The envelope of a message that this one's chain sends.
    pub(crate) fn cascade(&self, timeout_of: Vec<SagaMark>) -> Self {
        let metadata = MessageMetadata::of(self.tenant(), Some(self.correlation_id()));
        Self::stamped(metadata, Some(self.stamp.id.clone()), timeout_of)
    }

    pub(crate) fn timeout_of(&self) -> &[SagaMark] {
        &self.stamp.timeout_of
    }

    /// The envelope of a batch of `self` and `others`. It holds only what they all agree on, since
    /// taking one member's correlation id would merge two flows.
    pub(crate) fn shared_with(&self, others: &[&Self]) -> Self {
        if others.is_empty() {
            return self.clone();
        }
        let one_flow = others.iter().all(|other| other.correlation_id() == self.correlation_id());
        let mut headers = self.stamp.headers.clone();
        headers.retain(|name, value| others.iter().all(|other| other.header(name) == Some(value)));
        let metadata = MessageMetadata {
            tenant: self.stamp.tenant.clone(),
            correlation_id: one_flow.then(|| self.stamp.correlation_id.clone()),
            headers,
        };
        Self::new(metadata, None)
    }

    pub(crate) fn at_attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    pub(crate) fn encode(&self) -> serde_json::Result<String> {
        serde_json::to_string(&*self.stamp)
    }

    pub(crate) fn decode(text: &str) -> serde_json::Result<Self> {
        Ok(Self { stamp: Arc::new(serde_json::from_str(text)?), attempt: 1 })
    }
}

/// A tenant, a correlation id and headers to attach to a message, through
/// [`App::with`](crate::App::with).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct MessageMetadata {
    tenant: Option<String>,
    correlation_id: Option<String>,
    headers: BTreeMap<String, String>,
}

impl MessageMetadata {
    /// No tenant, no headers, and a fresh correlation id for each message.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the tenant, which cascades inherit.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Sets the correlation id, which cascades inherit.
    pub fn correlation_id(mut self, id: impl Into<String>) -> Self {
        self.correlation_id = Some(id.into());
        self
    }

    /// Sets one header, which cascades do not inherit.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub(crate) fn of(tenant: Option<&str>, correlation_id: Option<&str>) -> Self {
        let [tenant, correlation_id] = [tenant, correlation_id].map(|it| it.map(String::from));
        Self { tenant, correlation_id, headers: BTreeMap::new() }
    }

    pub(crate) fn given_tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    pub(crate) fn overlaid_with(mut self, top: Self) -> Self {
        self.tenant = top.tenant.or(self.tenant);
        self.correlation_id = top.correlation_id.or(self.correlation_id);
        self.headers.extend(top.headers);
        self
    }
}

pub(crate) fn fresh_id() -> String {
    Uuid::now_v7().to_string()
}
