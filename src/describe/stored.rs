//! The stored names with their shapes, and the settings of the queues.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::discover::model::{self, ChainId, Order};
use crate::json::schema::Schemas;
use crate::stored::{Item, Stored};

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Catalog {
    pub(super) stored: Vec<Entry>,
    /// The JSON Schema of each scanned type in them.
    shapes: Map<String, Value>,
    /// The same, each on one line.
    #[serde(skip)]
    pub(super) outlines: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Entry {
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Value>,
    #[serde(skip)]
    pub(super) outline: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Queue {
    pub(super) name: String,
    pub(super) profile: String,
    pub(super) durable: bool,
    pub(super) order: &'static str,
    /// Each message's field, if it is partitioned.
    partition_by: BTreeMap<String, String>,
    pub(super) concurrency: usize,
    pub(super) capacity: usize,
    pub(super) retry: Vec<String>,
    pub(super) timeout: String,
    chains: Vec<String>,
}

impl Catalog {
    /// A shape is what the type reads, since that is what stored data has to fit.
    pub(super) fn of(stored: &Stored, is_wanted: impl Fn(&Item) -> bool) -> Self {
        let items: Vec<_> = stored.items.iter().filter(|item| is_wanted(item)).collect();
        let roots: Vec<_> = items.iter().filter_map(|item| Some(item.json?.read)).collect();
        let mut schemas = Schemas::new(&stored.graph, &roots, "#/shapes/", &[]);
        let names = schemas.names.clone();
        let mut name_of = |id| names[&id].clone();
        let entries = items.iter().map(|item| Entry {
            kind: item.kind.name(),
            name: item.name.text.clone(),
            aliases: item.aliases.iter().map(|alias| alias.text.clone()).collect(),
            path: item.ty.to_string(),
            shape: item.json.map(|json| schemas.of(json.read)),
            outline: item.json.map(|json| stored.graph.mention(json.read, &mut name_of)),
        });
        Self {
            stored: entries.collect(),
            shapes: schemas.definitions(),
            outlines: names
                .iter()
                .map(|(&id, name)| (name.clone(), stored.graph.outline(id, &mut name_of)))
                .collect(),
        }
    }
}

/// The queues that `chains` run on: those of the base settings, and then each that a profile changes.
pub(super) fn queues(model: &model::Model, chains: &[ChainId]) -> Vec<Queue> {
    let by_queue = |profile: &model::Profile| {
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        for &id in chains {
            let Some(placement) = profile.placements.get(id) else { continue };
            let key = placement.key.as_ref().map(|key| key.field.clone());
            by_queue.entry(placement.queue.clone()).or_default().push((id, key));
        }
        by_queue
            .into_iter()
            .map(|(name, placed)| (name.clone(), (profile.queues[&name].clone(), placed)))
            .collect()
    };
    let base: BTreeMap<_, _> = by_queue(&model.profiles[0]);
    let mut queues = Vec::new();
    for (position, profile) in model.profiles.iter().enumerate() {
        for (name, own) in by_queue(profile) {
            if position > 0 && base.get(&name) == Some(&own) {
                continue;
            }
            let (model::Queue { order, settings }, placed) = own;
            let message =
                |id: ChainId| model.message_of(&model.chains[id]).map(|it| it.ty.to_string());
            let text = |duration| humantime::format_duration(duration).to_string();
            queues.push(Queue {
                name,
                profile: profile.name.clone(),
                durable: settings.durable,
                order: match order {
                    Order::None => "unordered",
                    Order::Sequential => "sequential",
                    Order::Partitioned => "partitioned",
                },
                partition_by: placed
                    .iter()
                    .filter_map(|(id, key)| message(*id).zip(key.clone()))
                    .collect(),
                concurrency: settings.concurrency,
                capacity: settings.capacity,
                retry: settings.retry.into_iter().map(text).collect(),
                timeout: text(settings.timeout),
                chains: placed.iter().map(|(id, _)| model.chains[*id].name.clone()).collect(),
            });
        }
    }
    queues
}
