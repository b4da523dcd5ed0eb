//! What a caller attaches to the messages that it sends.

use std::collections::BTreeMap;

/// The longest correlation id that a client can give.
pub(crate) const CORRELATION_LIMIT: usize = 128;

/// A tenant, a correlation id and headers to attach to a message, through
/// [`App::with`](crate::App::with).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct MessageMetadata {
    pub(crate) tenant: Option<String>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) connection_id: Option<String>,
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

    /// Sets one header, which cascades inherit only if `propagate_headers` lists it.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub(crate) fn of(tenant: Option<&str>, correlation_id: Option<&str>) -> Self {
        let [tenant, correlation_id] = [tenant, correlation_id].map(|it| it.map(String::from));
        Self { tenant, correlation_id, ..Self::new() }
    }

    /// For all that one connection sends. Each of those messages starts a flow of its own.
    pub(crate) fn for_connection(self, id: &str) -> Self {
        Self { correlation_id: None, connection_id: Some(id.into()), ..self }
    }

    /// With a correlation id that a client gave, unless that is not fit for a header and a log.
    pub(crate) fn with_client_correlation_id(self, id: &str) -> Option<Self> {
        let is_printable = id.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        (is_printable && (1..=CORRELATION_LIMIT).contains(&id.len()))
            .then(|| self.correlation_id(id))
    }

    pub(crate) fn tenant_id(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    pub(crate) fn overlaid_with(mut self, top: Self) -> Self {
        self.tenant = top.tenant.or(self.tenant);
        self.correlation_id = top.correlation_id.or(self.correlation_id);
        self.headers.extend(top.headers);
        self
    }
}
