//! One tenant's connections to a hub, their groups, and what is buffered for them.

use std::collections::{HashMap, HashSet};

use axum::extract::ws::Utf8Bytes;
use tokio::task::AbortHandle;

use super::protocol;
use super::push::Destination;
use super::writer::Writer;

const GROUP_LIMIT: usize = 1000;
/// A buffer of this many bytes is full, whatever its count.
const BUFFER_LIMIT: usize = 256 << 10;

struct Member {
    writer: Writer,
    groups: HashSet<String>,
}

/// It exists only while it holds something.
struct Buffer {
    documents: Vec<String>,
    bytes: usize,
    timer: AbortHandle,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

#[derive(Default)]
pub(super) struct Clients {
    members: HashMap<String, Member>,
    groups: HashMap<String, HashSet<String>>,
    buffers: HashMap<Destination, Buffer>,
}

impl Clients {
    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn has(&self, destination: &Destination) -> bool {
        match destination {
            Destination::Everyone => !self.is_empty(),
            Destination::Group(group) => self.groups.contains_key(group),
            Destination::Connection(id) => self.members.contains_key(id),
        }
    }

    pub(super) fn add(&mut self, id: &str, writer: Writer) {
        self.members.insert(id.into(), Member { writer, groups: HashSet::new() });
    }

    pub(super) fn remove(&mut self, id: &str) {
        self.buffers.remove(&Destination::Connection(id.into()));
        for group in self.members.remove(id).into_iter().flat_map(|member| member.groups) {
            self.drop_from(group, id);
        }
    }

    pub(super) fn set_membership(&mut self, id: &str, group: String, joins: bool) {
        // What was sent to the group before the change is for its members of that time.
        self.flush(&Destination::Group(group.clone()));
        let Some(member) = self.members.get_mut(id) else { return };
        if !joins {
            member.groups.remove(&group);
            self.drop_from(group, id);
        } else if member.groups.len() >= GROUP_LIMIT && !member.groups.contains(&group) {
            member.writer.cut("the client is in more than 1,000 groups");
        } else {
            member.groups.insert(group.clone());
            self.groups.entry(group).or_default().insert(id.into());
        }
    }

    /// Adds to the destination's buffer, and flushes that if it is full. A new one starts a `timer`.
    pub(super) fn buffer(
        &mut self,
        destination: &Destination,
        document: String,
        size: usize,
        timer: impl FnOnce() -> AbortHandle,
    ) {
        let empty = || Buffer { documents: Vec::new(), bytes: 0, timer: timer() };
        let buffer = self.buffers.entry(destination.clone()).or_insert_with(empty);
        buffer.bytes += document.len();
        buffer.documents.push(document);
        if buffer.documents.len() >= size || buffer.bytes >= BUFFER_LIMIT {
            self.flush(destination);
        }
    }

    /// Flushes a buffer, unless the task that is its timer is another than the current one.
    pub(super) fn flush_on_time(&mut self, destination: &Destination) {
        if self
            .buffers
            .get(destination)
            .is_some_and(|it| Some(it.timer.id()) == tokio::task::try_id())
        {
            self.flush(destination);
        }
    }

    pub(super) fn flush_all(&mut self) {
        for (destination, buffer) in std::mem::take(&mut self.buffers) {
            self.send(&destination, &buffer.documents);
        }
    }

    pub(super) fn send(&self, destination: &Destination, documents: &[String]) {
        let record = Utf8Bytes::from(protocol::push(documents));
        let send = |member: &Member| member.writer.send(record.clone());
        match destination {
            Destination::Everyone => self.members.values().for_each(send),
            Destination::Group(group) => {
                let ids = self.groups.get(group).into_iter().flatten();
                ids.filter_map(|id| self.members.get(id)).for_each(send);
            }
            Destination::Connection(id) => self.members.get(id).into_iter().for_each(send),
        }
    }

    fn flush(&mut self, destination: &Destination) {
        if let Some(buffer) = self.buffers.remove(destination) {
            self.send(destination, &buffer.documents);
        }
    }

    fn drop_from(&mut self, group: String, id: &str) {
        if self.groups.get_mut(&group).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.groups.remove(&group);
            self.buffers.remove(&Destination::Group(group));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn nothing_is_kept_of_a_flushed_buffer_or_of_a_connection_that_has_left() {
        let (mut clients, (writer, _writer)) =
            (Clients::default(), Writer::to(futures_util::sink::drain()));
        let timer = || tokio::spawn(std::future::pending::<()>()).abort_handle();
        clients.add("a", writer);
        clients.set_membership("a", "red".into(), true);
        for _ in 0..2 {
            clients.buffer(&Destination::Everyone, "{}".into(), 2, timer);
        }
        assert!(clients.buffers.is_empty());

        for destination in [Destination::Group("red".into()), Destination::Connection("a".into())] {
            clients.buffer(&destination, "{}".into(), 2, timer);
        }
        assert_eq!(clients.buffers.len(), 2);
        clients.remove("a");
        assert!(clients.is_empty() && clients.groups.is_empty() && clients.buffers.is_empty());
    }
}
