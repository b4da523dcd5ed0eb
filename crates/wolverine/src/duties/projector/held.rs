//! The tenants that a background projection has left behind, since it failed on one of their events.
//!
//! Such a tenant has checkpoints of its own, and the pages of all the others leave its events out. It is tried
//! again from there, and joins the others once it has caught up. So no event is skipped, and none is late
//! but that tenant's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::time::later;
use crate::state::Projection;
use crate::store::{Checkpoint, Records, Result};

pub(super) const PAGE: usize = 500;
/// After this many failures in a row, `idle` stops waiting.
const STALLED: u32 = 3;

/// How the pages of one tenant, or of all others, have gone in this process.
#[derive(Clone)]
pub(super) struct Record {
    failures: u32,
    is_at_bad_event: bool,
    pub(super) error: Option<String>,
    pub(super) next_try: Instant,
    /// It shrinks for a projection that is slow or that fails.
    pub(super) page_size: usize,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            failures: 0,
            is_at_bad_event: false,
            error: None,
            next_try: Instant::now(),
            page_size: PAGE,
        }
    }
}

impl Record {
    pub(super) fn is_stalled(&self) -> bool {
        self.failures >= STALLED
    }

    /// Whether a smaller page may get further.
    pub(super) fn can_narrow(&self) -> bool {
        !self.is_at_bad_event && self.page_size > 1
    }

    /// The next try has a full page, so that the tenant catches up quickly once that succeeds.
    pub(super) fn note_bad_event(&mut self) {
        self.is_at_bad_event = true;
        self.page_size = PAGE;
    }

    pub(super) fn note_success(&mut self) {
        *self = Self { page_size: self.page_size, ..Self::default() };
    }

    pub(super) fn note_failure(&mut self, error: String, took: Duration) {
        self.failures = self.failures.saturating_add(1);
        self.error = Some(error);
        // Every page has the projection's lock, so one that hangs gets a twentieth of the time at most.
        let pause = Duration::from_millis(25 << self.failures.min(8)).max(took * 20);
        self.next_try = later(pause);
        if pause > Duration::from_secs(60) {
            self.failures = self.failures.max(STALLED);
        }
    }

    pub(super) fn resize(&mut self, shrinks: bool) {
        self.page_size =
            if shrinks { self.page_size.div_ceil(4) } else { PAGE.min(self.page_size * 2) };
    }
}

/// The held tenants of each stage of one composite.
pub(super) struct Held(Vec<BTreeMap<String, Checkpoint>>);

impl Held {
    pub(super) async fn read(records: &mut dyn Records, stages: &[&Projection]) -> Result<Self> {
        let mut all = Vec::new();
        for stage in stages {
            all.push(records.held_tenants(&stage.kind).await?);
        }
        Ok(Self(all))
    }

    pub(super) fn tenants(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// A tenant's checkpoints, given those of all others. A stage that is new has none of its own yet.
    pub(super) fn checkpoints_of(&self, tenant: &str, common: &[Checkpoint]) -> Vec<Checkpoint> {
        let own = self.0.iter().map(|tenants| tenants.get(tenant));
        let reached = own.clone().flatten().map(|checkpoint| checkpoint.reached).min();
        let merged = own.zip(common).map(|(own, common)| Checkpoint {
            reached: reached.unwrap_or(common.reached),
            ..*own.unwrap_or(common)
        });
        merged.collect()
    }
}

/// Writes a tenant's checkpoints, or with `None` lets it join the others.
pub(super) async fn set(
    records: &mut dyn Records,
    stages: &[&Projection],
    tenant: &str,
    checkpoints: Option<&[Checkpoint]>,
) -> Result<()> {
    for (index, stage) in stages.iter().enumerate() {
        records.set_held_tenant(&stage.kind, tenant, checkpoints.map(|all| all[index])).await?;
    }
    Ok(())
}
