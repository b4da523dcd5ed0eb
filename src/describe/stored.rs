//! The stored names with their shapes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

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
