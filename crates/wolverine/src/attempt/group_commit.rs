//! Commits the outboxes and acknowledgements that have no transaction of their own, many at once.
//!
//! Each caller waits for the commit that holds its write, so sharing one changes only the cost.
//! There is no batching delay: a group is whoever has arrived by the time its transaction has begun.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::base::Error;
use crate::base::error::{Kind, report};
use crate::message::NewRow;
use crate::store::{Ack, Store, Write, page_length, retry_on_conflict};

const GROUP_LIMIT: usize = 1024;

struct Entry {
    rows: Vec<NewRow>,
    ack: Ack,
    done: oneshot::Sender<Result<(), Error>>,
}

#[derive(Default)]
struct Waiting {
    entries: VecDeque<Entry>,
    has_writer: bool,
}

pub(super) struct GroupCommit {
    pub(super) store: Arc<Store>,
    runtime: Handle,
    waiting: Mutex<Waiting>,
}

impl GroupCommit {
    pub(super) fn new(store: Arc<Store>, runtime: Handle) -> Self {
        Self { store, runtime, waiting: Mutex::default() }
    }

    pub(super) async fn write(self: &Arc<Self>, rows: Vec<NewRow>, ack: Ack) -> Result<(), Error> {
        let (done, written) = oneshot::channel();
        let has_writer = {
            let mut waiting = self.waiting.lock();
            waiting.entries.push_back(Entry { rows, ack, done });
            std::mem::replace(&mut waiting.has_writer, true)
        };
        if !has_writer {
            self.runtime.spawn(self.clone().write_groups());
        }
        written.await.map_err(|error| Kind::Interrupted(error.into()))?
    }

    async fn write_groups(self: Arc<Self>) {
        loop {
            let begun = self.store.write().await;
            let group: Vec<_> = {
                let entries = &mut self.waiting.lock().entries;
                let sizes = entries
                    .iter()
                    .take(GROUP_LIMIT)
                    .map(|entry| entry.rows.iter().map(NewRow::bytes).sum());
                let length = page_length(sizes);
                entries.drain(..length).collect()
            };
            let rows: Vec<_> = group.iter().flat_map(|entry| &entry.rows).cloned().collect();
            let ack = group.iter().map(|entry| &entry.ack).collect();
            let written = async { commit(begun?, &rows, &ack).await }.await;
            self.answer(group, written);

            let mut waiting = self.waiting.lock();
            waiting.has_writer = !waiting.entries.is_empty();
            if !waiting.has_writer {
                return;
            }
        }
    }

    fn answer(&self, mut group: Vec<Entry>, written: Result<(), Error>) {
        match written {
            Ok(()) => group.into_iter().for_each(|entry| _ = entry.done.send(Ok(()))),
            // One member's lost claim must not fail the others, so each tries again alone.
            Err(error)
                if !error.may_have_committed() && (group.len() > 1 || error.is_conflict()) =>
            {
                for Entry { rows, ack, done } in group {
                    let store = self.store.clone();
                    self.runtime.spawn(async move {
                        let write = || async { commit(store.write().await?, &rows, &ack).await };
                        done.send(retry_on_conflict(write).await).ok();
                    });
                }
            }
            Err(error) => {
                let last = group.pop();
                for entry in group {
                    entry.done.send(Err(Error::commit_unknown(report(&error)))).ok();
                }
                last.map(|entry| entry.done.send(Err(error)));
            }
        }
    }
}

async fn commit(mut write: Write, rows: &[NewRow], ack: &Ack) -> Result<(), Error> {
    ack.acknowledge_and_insert(&mut *write, rows).await?;
    write.commit().await
}
