//! Builds the one model of the app from the index and the config.
//!
//! It says what there is: owners, steps, chains, queues. What supplies a parameter and what runs
//! first is for `chain` to say.

mod batchers;
mod chains;
pub(crate) mod endpoints;
pub(crate) mod entities;
pub(crate) mod fields;
mod keys;
mod left_out;
mod lookup;
pub(crate) mod markers;
mod messages;
mod middleware;
pub(crate) mod model;
pub(crate) mod naming;
mod owners;
mod phase;
mod projections;
mod queues;
mod roles;
mod routes;
pub(crate) mod shape;
mod steps;
mod suggest_skip;
mod unlisted;
mod unseen;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::messages::missing_bounds;
use self::model::{MessageId, Model, OwnerId, ProviderTypes};
pub(crate) use self::queues::DEFAULT;
pub(crate) use self::{
    left_out::left_out, suggest_skip::suggest_skip, unlisted::unlisted_dependencies,
};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::index::Resolver;
use crate::index::ty::{Path, Ty};
use crate::source::{Name, Span};

struct Discovery<'c, 'a> {
    config: &'c Config,
    resolver: &'c Resolver<'a>,
    model: Model,
    errors: Vec<Diagnostic>,
    owner_ids: BTreeMap<Path, OwnerId>,
    /// The messages, by the last segment of their paths.
    by_type_name: BTreeMap<String, Vec<MessageId>>,
    /// The places of the markers that have had an effect.
    used_markers: BTreeSet<Span>,
}

/// The model is whole even if there are errors, so that later stages can add theirs.
pub(crate) fn discover(config: &Config, resolver: &Resolver<'_>) -> (Model, Vec<Diagnostic>) {
    let mut discovery = Discovery {
        config,
        resolver,
        model: Model::default(),
        errors: Vec::new(),
        owner_ids: BTreeMap::new(),
        by_type_name: BTreeMap::new(),
        used_markers: BTreeSet::new(),
    };
    discovery.find_entities();
    discovery.find_events();
    discovery.find_owners();
    discovery.read_folds();
    discovery.order_projections();
    discovery.find_hidden_handlers();
    let batchers = discovery.find_batchers();
    discovery.form_chains(&batchers);
    discovery.add_routes();
    discovery.name_messages();
    discovery.add_endpoints();
    discovery.apply_middleware();
    discovery.find_strays();
    discovery.add_profiles();
    discovery.check_messages();
    discovery.add_providers();
    (discovery.model, discovery.errors)
}

impl Discovery<'_, '_> {
    fn add_providers(&mut self) {
        for provider in &self.config.providers {
            let [pools, sessions] =
                [&provider.pools, &provider.sessions].map(|names| self.provider_types(names));
            self.model.providers.push(ProviderTypes { pools, sessions });
        }
    }

    fn provider_types(&mut self, names: &[Name]) -> Vec<Ty> {
        let types = names.iter().flat_map(|name| self.written_in_config(name));
        let (known, unknown): (Vec<_>, Vec<_>) =
            types.partition(|ty| ty.problems().next().is_none());
        // A built-in provider lists spellings that a scanned copy of its driver need not have.
        let problems = unknown
            .iter()
            .flat_map(Ty::problems)
            .filter(|it| it.span.source.path == self.config.source.path);
        self.errors.extend(problems.map(|problem| problem.diagnostic()));
        known
    }
}
