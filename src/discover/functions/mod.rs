//! Reads the functions of the types and modules that have handlers, hooks or folds.

mod folds;
mod hidden;
mod owners;
pub(super) mod roles;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use super::Scan;
use super::entities::Entity;
use super::model::{Owner, OwnerId, SagaId, Skipped, Steps};
use crate::diagnostic::Diagnostic;
use crate::id::{IdSlice, IdVec};
use crate::index::ty::Path;
use crate::source::Span;

/// The owners that have been read. Each is read whole and once, when a pass first asks for it.
pub(super) struct Functions<'c, 'a> {
    scan: Scan<'c, 'a>,
    sagas: &'c IdSlice<SagaId, Entity>,
    owner_ids: BTreeMap<Path, OwnerId>,
    pub(super) owners: IdVec<OwnerId, Owner>,
    pub(super) steps: Steps,
    pub(super) skipped: Vec<Skipped>,
    /// The spans of the markers that have had an effect.
    pub(super) used_markers: BTreeSet<Span>,
    pub(super) errors: Vec<Diagnostic>,
}

impl<'c, 'a> Functions<'c, 'a> {
    /// Reads the sagas, and all other owners of handlers.
    pub(super) fn of_handlers(scan: Scan<'c, 'a>, sagas: &'c IdSlice<SagaId, Entity>) -> Self {
        let mut functions = Self {
            scan,
            sagas,
            owner_ids: BTreeMap::new(),
            owners: IdVec::new(),
            steps: IdVec::new(),
            skipped: Vec::new(),
            used_markers: BTreeSet::new(),
            errors: Vec::new(),
        };
        functions.find_owners();
        functions.find_hidden_handlers();
        functions
    }
}
