//! Events, documents and checkpoints, in the SQL that all three dialects share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::dialect::Locking;
use super::{Argument, Driver, I, LIST_LIMIT, T, change, execute, first_integer, select};
use crate::store::{
    Address, Checkpoint, EventRow, Lock, Mode, Records, Result, Revision, Sequence, millis,
};

const EVENT: &str =
    "aggregate, tenant, stream, version, name, body, correlation_id, causation_id, recorded_at";
const STREAM: &str = "aggregate = ? AND tenant = ? AND stream = ?";
const DOCUMENT: &str = "kind = ? AND tenant = ? AND id = ?";
const ROWS_AT_ONCE: usize = 16;

#[async_trait]
impl<D: Driver> Records for D {
    async fn events(
        &mut self,
        sequence: Sequence<'_>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, EventRow)>> {
        let page = |by: &str, among: &str| {
            format!(
                "SELECT {by}, {EVENT} FROM wolverine_events WHERE {among} AND {by} > ? ORDER BY {by} LIMIT ?"
            )
        };
        let columns = [I, T, T, T, I, T, T, T, T, I];
        let records = match sequence {
            Sequence::Stream(Address { kind, tenant, id }) => {
                select!(self, columns, page("version", STREAM), kind, tenant, id, after, limit)
            }
            Sequence::Inserted => select!(self, columns, page("id", "TRUE"), after, limit),
            Sequence::Positioned => select!(self, columns, page("place", "TRUE"), after, limit),
        };
        let events = records.map(|mut row| {
            let number = row.integer();
            let event = EventRow {
                stream: Address { kind: row.text(), tenant: row.text(), id: row.text() },
                version: row.integer(),
                name: row.text(),
                body: row.text(),
                correlation_id: row.optional_text(),
                causation_id: row.optional_text(),
                recorded_at: row.integer(),
            };
            (number, event)
        });
        Ok(events.collect())
    }

    async fn lock(&mut self, locks: &[Lock], idle_limit: Duration) -> Result<()> {
        // Both servers refuse more than about 24 days.
        let idle_limit = idle_limit.min(Duration::from_secs(86_400));
        let ids: Vec<_> = locks.iter().map(|lock| lock.0).collect();
        for ids in ids.chunks(LIST_LIMIT) {
            // Neither changes a row that is there, so neither conflicts with an earlier snapshot.
            match self.dialect().locking {
                Locking::Needless => {}
                Locking::Postgres => {
                    let lock = "INSERT INTO wolverine_locks (id) SELECT DISTINCT id FROM unnest(ARRAY[?]) id
                        WHERE set_config('idle_in_transaction_session_timeout', CAST(? AS text), true) <> ''
                        ORDER BY id ON CONFLICT (id) DO UPDATE SET id = excluded.id WHERE FALSE";
                    change!(self, lock, ids, idle_limit)?;
                }
                Locking::MySql => {
                    let seconds = millis(idle_limit) / 1000 + 1;
                    change!(self, "SET SESSION wait_timeout = ?", seconds)?;
                    let rows = vec!["(?)"; ids.len().next_power_of_two()];
                    let padded = ids.iter().chain(ids.last().into_iter().cycle()).take(rows.len());
                    let lock = format!(
                        "INSERT INTO wolverine_locks (id) VALUES {} ON DUPLICATE KEY UPDATE id = id",
                        rows.join(", ")
                    );
                    let lock =
                        self.dialect().statement(&lock, padded.map(|&id| id.into()).collect())?;
                    execute(self, lock).await?;
                }
            }
        }
        Ok(())
    }

    async fn stream_version(&mut self, Address { kind, tenant, id }: &Address) -> Result<i64> {
        let last = format!("SELECT max(version) FROM wolverine_events WHERE {STREAM}");
        Ok(first_integer(select!(self, [I], last, kind, tenant, id)).unwrap_or(0))
    }

    async fn append(&mut self, events: &[Arc<EventRow>]) -> Result<bool> {
        for events in events.chunks(ROWS_AT_ONCE) {
            let arguments = events.iter().flat_map(|event| -> [Argument; 7] {
                [
                    (&event.stream).into(),
                    event.version.into(),
                    (&event.name).into(),
                    (&event.body).into(),
                    event.correlation_id.as_deref().into(),
                    event.causation_id.as_deref().into(),
                    event.recorded_at.into(),
                ]
            });
            let rows = vec!["(?, ?, ?, ?, ?, ?, ?)"; events.len()].join(", ");
            let insert = format!(
                "INSERT {{ignore}} INTO wolverine_events ({EVENT}) VALUES {rows} {{or_nothing}}"
            );
            let insert = self.dialect().statement(&insert, arguments.collect())?;
            if execute(self, insert).await? != events.len() as u64 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn last_event(&mut self) -> Result<i64> {
        Ok(first_integer(select!(self, [I], "SELECT max(id) FROM wolverine_events")).unwrap_or(0))
    }

    async fn without_position(&mut self, limit: usize) -> Result<Vec<i64>> {
        let lowest =
            "SELECT id FROM wolverine_events WHERE place IS NULL ORDER BY {by_position} id LIMIT ?";
        Ok(select!(self, [I], lowest, limit).map(|mut row| row.integer()).collect())
    }

    async fn assign_positions(&mut self, ids: &[i64], offset: i64) -> Result<()> {
        for ids in ids.chunks(LIST_LIMIT) {
            change!(
                self,
                "UPDATE wolverine_events SET place = id + ? WHERE id IN (?)",
                offset,
                ids
            )?;
        }
        Ok(())
    }

    async fn document(&mut self, at: &Address, locks: bool) -> Result<Option<(Revision, String)>> {
        let lock = if locks { "{for_update}" } else { "" };
        let read = format!(
            "SELECT instance, version, body FROM wolverine_documents WHERE {DOCUMENT} {lock}"
        );
        let found = select!(self, [T, I, T], read, &at.kind, &at.tenant, &*at.stored_id()).next();
        Ok(found
            .map(|mut row| (Revision { instance: row.text(), version: row.integer() }, row.text())))
    }

    async fn insert_document(&mut self, at: &Address, instance: &str, body: &str) -> Result<bool> {
        let insert =
            "INSERT {ignore} INTO wolverine_documents (kind, tenant, id, instance, version, body)
            VALUES (?, ?, 1, ?) {or_nothing}";
        change!(self, insert, at, instance, body)
    }

    async fn update_document(&mut self, at: &Address, was: &Revision, body: &str) -> Result<bool> {
        let update = format!(
            "UPDATE wolverine_documents SET version = version + 1, body = ? WHERE {DOCUMENT} AND instance = ? AND version = ?"
        );
        change!(
            self,
            update,
            body,
            &at.kind,
            &at.tenant,
            &*at.stored_id(),
            &was.instance,
            was.version
        )
    }

    async fn delete_document(&mut self, at: &Address, was: &Revision) -> Result<bool> {
        let delete = format!(
            "DELETE FROM wolverine_documents WHERE {DOCUMENT} AND instance = ? AND version = ?"
        );
        change!(self, delete, &at.kind, &at.tenant, &*at.stored_id(), &was.instance, was.version)
    }

    async fn delete_documents(&mut self, kind: &str) -> Result<bool> {
        change!(self, "DELETE FROM wolverine_documents WHERE kind = ?", kind).map(|_| true)
    }

    async fn held_tenants(&mut self, projection: &str) -> Result<BTreeMap<String, Checkpoint>> {
        let read = "SELECT tenant, reached, sent FROM wolverine_held_tenants WHERE projection = ?";
        let rows = select!(self, [T, I, I], read, projection);
        Ok(rows
            .map(|mut row| (row.text(), Checkpoint::of_tenant(row.integer(), row.integer())))
            .collect())
    }

    async fn set_held_tenant(
        &mut self,
        projection: &str,
        tenant: &str,
        checkpoint: Option<Checkpoint>,
    ) -> Result<()> {
        let delete = "DELETE FROM wolverine_held_tenants WHERE projection = ? AND tenant = ?";
        change!(self, delete, projection, tenant)?;
        if let Some(Checkpoint { reached, sent, .. }) = checkpoint {
            let insert = "INSERT INTO wolverine_held_tenants (projection, tenant, reached, sent) VALUES (?, ?, ?, ?)";
            change!(self, insert, projection, tenant, reached, sent)?;
        }
        Ok(())
    }

    async fn add_missed(&mut self, projection: &str, at: &Address, first: i64) -> Result<()> {
        let insert = format!(
            "INSERT INTO wolverine_missed (projection, event) SELECT ?, id FROM wolverine_events WHERE {STREAM} AND version >= ?"
        );
        change!(self, insert, projection, &at.kind, &at.tenant, &at.id, first).map(drop)
    }

    async fn add_one_missed(&mut self, projection: &str, event: i64) -> Result<()> {
        let insert = "INSERT INTO wolverine_missed (projection, event) VALUES (?, ?)";
        change!(self, insert, projection, event).map(drop)
    }

    async fn missed(&mut self, projection: &str, after: i64, limit: usize) -> Result<Vec<i64>> {
        let page = "SELECT event FROM wolverine_missed WHERE projection = ? AND event > ? ORDER BY event LIMIT ?";
        Ok(select!(self, [I], page, projection, after, limit)
            .map(|mut row| row.integer())
            .collect())
    }

    async fn delete_missed(&mut self, projection: &str, events: &[i64]) -> Result<bool> {
        let delete = "DELETE FROM wolverine_missed WHERE projection = ? AND event IN (?)";
        let delete = self.dialect().statement(delete, vec![projection.into(), events.into()])?;
        Ok(execute(self, delete).await? == events.len() as u64)
    }

    async fn checkpoint(&mut self, name: &str) -> Result<Checkpoint> {
        let read = "SELECT mode, reached, sent FROM wolverine_checkpoints WHERE name = ?";
        Ok(select!(self, [T, I, I], read, name).next().map_or_else(
            Checkpoint::default,
            |mut row| Checkpoint {
                mode: Mode::named(&row.text()),
                reached: row.integer(),
                sent: row.integer(),
            },
        ))
    }

    async fn lock_checkpoint(&mut self, name: &str) -> Result<()> {
        let lock = "UPDATE wolverine_checkpoints SET sent = sent WHERE name = ? AND {fence}";
        if !change!(self, lock, name)? {
            let insert = "INSERT {ignore} INTO wolverine_checkpoints (name, mode, reached, sent)
                VALUES (?, 'new', 0, 0) {or_nothing}";
            change!(self, insert, name)?;
            change!(self, lock, name)?;
        }
        Ok(())
    }

    async fn set_checkpoint(&mut self, name: &str, to: Checkpoint) -> Result<()> {
        let set = "UPDATE wolverine_checkpoints SET mode = ?, reached = ?, sent = ? WHERE name = ?";
        change!(self, set, to.mode.name(), to.reached, to.sent, name).map(drop)
    }
}
