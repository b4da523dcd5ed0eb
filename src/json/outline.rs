//! Prints a node on one line, much as TypeScript would.

use std::collections::HashMap;

use super::{Enum, Graph, Integer, Json, NodeId, Object, Tagging, Variant};

/// Gives the text for a mention of a scanned type.
type Namer<'n> = &'n mut dyn FnMut(NodeId) -> String;

impl Graph {
    /// The JSON of one node, down to the scanned types in it.
    pub(crate) fn outline(&self, id: NodeId, name: Namer<'_>) -> String {
        match &self[id].json {
            Json::Null => "null".into(),
            Json::Bool => "bool".into(),
            Json::Integer(Integer { is_signed, bits, is_nonzero }) => {
                let nonzero = if *is_nonzero { "nonzero " } else { "" };
                format!("{nonzero}{}{bits}", if *is_signed { 'i' } else { 'u' })
            }
            Json::Float(bits) => format!("f{bits}"),
            Json::Text(format) => format.name.into(),
            Json::Library(format) => format!("{} in numbers", format.name),
            Json::Any => "any".into(),
            Json::Opaque(opaque) => format!("opaque({})", opaque.path),
            Json::Same(inner) | Json::Validated(inner) | Json::Newtype(inner) => {
                self.mention(*inner, name)
            }
            Json::Optional(inner) => self.mention(*inner, name) + " | null",
            Json::List { item, is_set } => {
                format!("{}<{}>", if *is_set { "set" } else { "list" }, self.mention(*item, name))
            }
            Json::Tuple { items, .. }
                if items.len() > 1 && items.iter().all(|it| *it == items[0]) =>
            {
                format!("[{}; {}]", self.mention(items[0], name), items.len())
            }
            Json::Tuple { items, required } => {
                let items = items.iter().enumerate().map(|(position, &item)| {
                    self.mention(item, name) + if position < *required { "" } else { "?" }
                });
                format!("[{}]", items.collect::<Vec<_>>().join(", "))
            }
            Json::Map { key, value } => {
                format!("map<{}, {}>", self.mention(*key, name), self.mention(*value, name))
            }
            Json::Object(object) => self.object(object, name),
            Json::Enum(Enum { tagging, variants }) => {
                alternatives(variants.iter().map(|variant| self.variant(variant, tagging, name)))
            }
            Json::Untagged(variants) => alternatives(
                variants.iter().flat_map(|it| it.content).map(|it| self.mention(it, name)),
            ),
            Json::Conditional(cases) => alternatives(
                cases.iter().map(|(cfg, id)| format!("#[cfg({cfg})] {}", self.mention(*id, name))),
            ),
        }
    }

    /// A scanned type's name, or else the outline.
    pub(crate) fn mention(&self, id: NodeId, name: Namer<'_>) -> String {
        if self[id].span.is_some() { name(id) } else { self.outline(id, name) }
    }

    /// A text that two nodes share only if they have the same JSON at every depth. No Rust name is in it.
    pub(crate) fn fingerprint(&self, id: NodeId) -> String {
        let mut pending = vec![id];
        let mut numbers = HashMap::from([(id, 0)]);
        let mut text = String::new();
        while let Some(next) = pending.pop() {
            text += &self.outline(next, &mut |scanned| {
                let fresh = numbers.len();
                let number = numbers.entry(scanned).or_insert_with(|| {
                    pending.push(scanned);
                    fresh
                });
                format!("#{number}")
            });
            text.push(';');
        }
        text
    }

    fn object(&self, object: &Object, name: Namer<'_>) -> String {
        let mut parts = Vec::new();
        for field in &object.fields {
            let mark = if field.may_be_absent { "?" } else { "" };
            parts.push(format!(
                "{}{mark}: {}",
                quoted(field.names()),
                self.mention(field.node, name)
            ));
        }
        parts.extend(object.flattened.iter().map(|&id| format!("..{}", self.mention(id, name))));
        format!("{}{{{}}}", if object.denies_unknown { "only " } else { "" }, parts.join(", "))
    }

    fn variant(&self, variant: &Variant, tagging: &Tagging, name: Namer<'_>) -> String {
        let own = if variant.is_other { "other".into() } else { quoted(variant.names()) };
        match (tagging, variant.content.map(|content| self.mention(content, name))) {
            (Tagging::External, None) => own,
            (Tagging::External, Some(inner)) => format!("{{{own}: {inner}}}"),
            (Tagging::Internal { tag } | Tagging::Adjacent { tag, .. }, None) => {
                format!("{{{tag:?}: {own}}}")
            }
            (Tagging::Internal { tag }, Some(inner)) => format!("{{{tag:?}: {own}, ..{inner}}}"),
            (Tagging::Adjacent { tag, content }, Some(inner)) => {
                format!("{{{tag:?}: {own}, {content:?}: {inner}}}")
            }
        }
    }
}

fn quoted<'n>(names: impl Iterator<Item = &'n str>) -> String {
    names.map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" or ")
}

fn alternatives(all: impl Iterator<Item = String>) -> String {
    let all: Vec<_> = all.collect();
    if all.is_empty() { "never".into() } else { all.join(" | ") }
}
