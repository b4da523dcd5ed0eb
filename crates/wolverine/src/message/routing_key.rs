//! What a stored delivery says about where it belongs.

/// The four columns by which a node finds the deliveries that it can run.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RoutingKey {
    pub(crate) queue: String,
    /// The partition field and its type, `*` on a sequential queue, and empty on an unordered one.
    pub(crate) keyed_by: String,
    /// `message`, `handler:NAME`, `batch` or `route:NAME`.
    pub(crate) chain: String,
    /// The message's stored name.
    pub(crate) name: String,
}

impl RoutingKey {
    /// The `chain` of a batch's member.
    pub(crate) const BATCH: &str = "batch";
    /// What the `chain` of a separate handler starts with.
    pub(crate) const HANDLER: &str = "handler:";

    /// The name of its separate handler.
    pub(crate) fn handler(&self) -> Option<String> {
        self.chain.strip_prefix(Self::HANDLER).map(String::from)
    }

    /// The last three columns as one text, by which statements select deliveries within a queue.
    pub(crate) fn kind(&self) -> String {
        format!("{} {} {}", self.chain, self.name, self.keyed_by)
    }

    /// Its queue and that queue's order, in words.
    pub(crate) fn order(&self) -> String {
        match self.keyed_by.as_str() {
            "" => format!("on the unordered queue `{}`", self.queue),
            "*" => format!("on the sequential queue `{}`", self.queue),
            key => format!("on the queue `{}`, partitioned by `{key}`", self.queue),
        }
    }

    /// All four columns as one text.
    pub(crate) fn with_queue(&self) -> String {
        format!("{} {}", self.queue, self.kind())
    }
}
