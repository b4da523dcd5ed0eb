//! Leases, metadata and pushes, in the SQL that all three dialects share.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

use super::{Argument, Driver, I, T, change, select};
use crate::store::{NodeTables, Result, duration};

#[async_trait]
impl<D: Driver> NodeTables for D {
    async fn renew(&mut self, node: &str, lease: Duration) -> Result<bool> {
        let known = change!(
            self,
            "UPDATE wolverine_nodes SET expires_at = {now} + ? WHERE id = ?",
            lease,
            node
        )?;
        if !known {
            change!(
                self,
                "INSERT INTO wolverine_nodes (id, expires_at) VALUES (?, {now} + ?)",
                node,
                lease
            )?;
        }
        Ok(known)
    }

    async fn other_nodes(&mut self, node: &str) -> Result<Vec<(String, Duration)>> {
        let nodes = select!(
            self,
            [T, I],
            "SELECT id, expires_at - {now} FROM wolverine_nodes WHERE id <> ?",
            node
        );
        Ok(nodes.map(|mut row| (row.text(), duration(row.integer()))).collect())
    }

    async fn remove_node(&mut self, node: &str, only_if_expired: bool) -> Result<bool> {
        let expired = if only_if_expired { "AND expires_at <= {now}" } else { "" };
        change!(self, ["DELETE FROM wolverine_nodes WHERE id = ? ", expired].concat(), node)
    }

    async fn free_work(&mut self, node: &str) -> Result<()> {
        let free = "UPDATE wolverine_deliveries SET state = 'ready', node = NULL, token = NULL
            WHERE state = 'claimed' AND node = ?";
        change!(self, free, node)?;
        change!(
            self,
            "DELETE FROM wolverine_pushes WHERE node NOT IN (SELECT id FROM wolverine_nodes)"
        )?;
        change!(self, "{delete_lanes_by_node} WHERE node = ?", node).map(drop)
    }

    async fn notify(&mut self, node: &str) -> Result<()> {
        let Some(notify) = self.dialect().notify else { return Ok(()) };
        change!(self, notify, node).map(drop)
    }

    async fn file(&mut self) -> Result<Option<PathBuf>> {
        let Some(ask) = self.dialect().file else { return Ok(None) };
        let file = select!(self, [T], ask).next().map(|mut row| row.text());
        Ok(file.filter(|file| !file.is_empty()).map(PathBuf::from))
    }

    async fn metadata(&mut self, name: &str) -> Result<Option<String>> {
        let read = "SELECT value FROM wolverine_metadata WHERE name = ?";
        Ok(select!(self, [T], read, name).next().map(|mut row| row.text()))
    }

    async fn set_metadata(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        change!(self, "DELETE FROM wolverine_metadata WHERE name = ?", name)?;
        if let Some(value) = value {
            change!(
                self,
                "INSERT INTO wolverine_metadata (name, value) VALUES (?, ?)",
                name,
                value
            )?;
        }
        Ok(())
    }

    async fn stored_kinds(&mut self) -> Result<Vec<String>> {
        let mut kinds = Vec::new();
        // One step through the index for each kind, where `DISTINCT` would read every row.
        for next in [
            "SELECT min(aggregate) FROM wolverine_events WHERE aggregate > ?",
            "SELECT min(kind) FROM wolverine_documents WHERE kind > ?",
        ] {
            let mut last = String::new();
            while let Some(kind) =
                select!(self, [T], next, &last).next().and_then(|mut row| row.optional_text())
            {
                if kind == last {
                    break;
                }
                last.clone_from(&kind);
                kinds.push(kind);
            }
        }
        Ok(kinds)
    }

    async fn inline_projections(&mut self) -> Result<Vec<String>> {
        let read = "SELECT name FROM wolverine_checkpoints WHERE mode = 'inline'";
        Ok(select!(self, [T], read).map(|mut row| row.text()).collect())
    }

    async fn add_pushes(&mut self, node: &str, body: &str) -> Result<()> {
        change!(self, "INSERT INTO wolverine_pushes (node, body) VALUES (?, ?)", node, body)
            .map(drop)
    }

    async fn pushes(&mut self, node: &str, limit: usize) -> Result<Vec<(i64, String)>> {
        let page = "SELECT id, body FROM wolverine_pushes WHERE node = ? ORDER BY id LIMIT ?";
        Ok(select!(self, [I, T], page, node, limit)
            .map(|mut row| (row.integer(), row.text()))
            .collect())
    }

    async fn delete_pushes(&mut self, ids: &[i64]) -> Result<()> {
        // One at a time, since MariaDB would scan for a list and wait for other nodes' rows.
        for &id in ids {
            change!(self, "DELETE FROM wolverine_pushes WHERE id = ?", id)?;
        }
        Ok(())
    }
}
