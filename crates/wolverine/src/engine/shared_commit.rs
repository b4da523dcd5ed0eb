//! Commits the outboxes and acknowledgements that have no transaction of their own, many at once.
//!
//! Each caller waits for the commit that holds its write, so sharing one changes only the cost.
//! Nobody waits for company: a group is whoever lined up while the transaction was begun.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::Engine;
use crate::Error;
use crate::error::{Kind, report};
use crate::store::{NewRow, Receipt, Write, despite_conflicts};

const GROUP_LIMIT: usize = 1024;

struct Entry {
    rows: Vec<NewRow>,
    receipt: Receipt,
    done: oneshot::Sender<Result<(), Error>>,
}

#[derive(Default)]
pub(super) struct Line {
    waiting: VecDeque<Entry>,
    has_writer: bool,
}

impl Engine {
    pub(crate) async fn write_alone(
        self: &Arc<Self>,
        rows: Vec<NewRow>,
        receipt: Receipt,
    ) -> Result<(), Error> {
        if rows.is_empty() && receipt.is_empty() {
            return Ok(());
        }
        let (done, written) = oneshot::channel();
        let has_writer = {
            let mut line = self.shared_commit.lock();
            line.waiting.push_back(Entry { rows, receipt, done });
            std::mem::replace(&mut line.has_writer, true)
        };
        if !has_writer {
            self.runtime.spawn(self.clone().write_groups());
        }
        written.await.map_err(|error| Kind::Interrupted(error.into()))?
    }

    async fn write_groups(self: Arc<Self>) {
        loop {
            let begun = self.begin().await;
            let group: Vec<_> = {
                let waiting = &mut self.shared_commit.lock().waiting;
                waiting.drain(..waiting.len().min(GROUP_LIMIT)).collect()
            };
            let rows: Vec<_> = group.iter().flat_map(|entry| &entry.rows).cloned().collect();
            let receipt = group.iter().map(|entry| &entry.receipt).collect();
            let written = async { commit(begun?, &rows, &receipt).await }.await;
            self.settle(group, written);

            let mut line = self.shared_commit.lock();
            line.has_writer = !line.waiting.is_empty();
            if !line.has_writer {
                return;
            }
        }
    }

    fn settle(self: &Arc<Self>, mut group: Vec<Entry>, written: Result<(), Error>) {
        match written {
            Ok(()) => group.into_iter().for_each(|entry| _ = entry.done.send(Ok(()))),
            // One's lost claim must not fail the others, so each tries by itself.
            Err(error)
                if !error.may_have_committed() && (group.len() > 1 || error.is_conflict()) =>
            {
                for Entry { rows, receipt, done } in group {
                    let engine = self.clone();
                    self.runtime.spawn(async move {
                        let write =
                            || async { commit(engine.begin().await?, &rows, &receipt).await };
                        done.send(despite_conflicts(write).await).ok();
                    });
                }
            }
            Err(error) => {
                let last = group.pop();
                group
                    .into_iter()
                    .for_each(|entry| _ = entry.done.send(Err(Error::in_doubt(report(&error)))));
                last.map(|entry| entry.done.send(Err(error)));
            }
        }
    }

    async fn begin(&self) -> Result<Write, Error> {
        self.gate()?.write().await
    }
}

async fn commit(mut write: Write, rows: &[NewRow], receipt: &Receipt) -> Result<(), Error> {
    receipt.exchange(&mut *write, rows).await?;
    write.commit().await
}
