//! Prints nodes as JSON Schema 2020-12, which is the dialect of OpenAPI 3.1.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{
    Direction, Enum, Field, Format, Graph, Integer, Json, Members, NodeId, Tagging, Variant,
};
use crate::cfg::Cfg;
use crate::ident::unique;
use crate::index::Docs;
use crate::index::ty::Ty;
use crate::source::Span;

pub(crate) struct Schemas<'g> {
    pub(crate) graph: &'g Graph,
    /// What a `$ref` starts with.
    home: &'static str,
    /// The name of each scanned type. Its two directions share one if their JSON is the same.
    pub(crate) names: BTreeMap<NodeId, String>,
    /// `None` leaves descriptions out.
    docs: Option<Docs>,
}

impl<'g> Schemas<'g> {
    /// Names all scanned types that `roots` lead to. None gets a name in `reserved`.
    pub(crate) fn new(
        graph: &'g Graph,
        roots: &[NodeId],
        home: &'static str,
        reserved: &[&str],
    ) -> Self {
        let mut by_type = BTreeMap::<&Ty, BTreeMap<Direction, NodeId>>::new();
        for id in graph.scanned_types(roots.iter().copied()) {
            let Some(ty) = &graph[id].ty else { continue };
            by_type.entry(ty).or_default().insert(graph[id].direction, id);
        }
        let mut namesakes = BTreeMap::<String, usize>::new();
        for short in by_type
            .keys()
            .map(|ty| plain(&format!("{ty:#}")))
            .chain(reserved.iter().map(|it| plain(it)))
        {
            *namesakes.entry(short).or_default() += 1;
        }
        let mut names = BTreeMap::new();
        let mut taken = BTreeSet::new();
        for (ty, directions) in by_type {
            let short = plain(&format!("{ty:#}"));
            let base = if namesakes[&short] == 1 { short } else { plain(&ty.to_string()) };
            let base = unique(&base, |name| taken.contains(name));
            taken.insert(base.clone());
            names.extend(directions.values().map(|&id| (id, base.clone())));
            if let [&written, &read] = directions.values().collect::<Vec<_>>()[..]
                && graph.fingerprint(written) != graph.fingerprint(read)
            {
                let input = unique(&format!("{base}Input"), |it| {
                    taken.contains(it) || namesakes.contains_key(it)
                });
                taken.insert(input.clone());
                names.insert(read, input);
            }
        }
        Self { graph, home, names, docs: None }
    }

    pub(crate) fn with_docs(self) -> Self {
        Self { docs: Some(Docs::default()), ..self }
    }

    /// The schema of each scanned type, by its name. Where two directions share one, it is the laxer.
    pub(crate) fn definitions(&mut self) -> Map<String, Value> {
        let mut named: Vec<_> = self.names.clone().into_iter().collect();
        named.sort_by_key(|(id, _)| self.graph[*id].direction);
        let definitions = named.into_iter().map(|(id, name)| {
            let schema = self.inline(id);
            (name, self.described(schema, self.graph[id].span.as_ref()))
        });
        definitions.collect()
    }

    /// A reference to a scanned type, or else the schema itself.
    pub(crate) fn of(&mut self, id: NodeId) -> Value {
        match self.names.get(&id) {
            Some(name) => json!({ "$ref": format!("{}{name}", self.home) }),
            None => self.inline(id),
        }
    }

    /// `value`, with the doc comment of the item that has this name.
    pub(crate) fn described(&mut self, mut value: Value, name: Option<&Span>) -> Value {
        if let Some(text) = self.docs.as_mut().zip(name).and_then(|(docs, name)| docs.of(name)) {
            value["description"] = text.into();
        }
        value
    }

    /// Whether the field is in every object that is written, or must be in one that is read.
    pub(crate) fn is_required(&self, field: &Field) -> bool {
        match self.graph[field.node].direction {
            Direction::Written => !field.may_be_absent,
            Direction::Read => matches!(self.graph.is_optional(field, &Cfg::ALWAYS), Ok(false)),
        }
    }

    fn inline(&mut self, id: NodeId) -> Value {
        let node = &self.graph[id];
        match &node.json {
            Json::Null => json!({ "type": "null" }),
            Json::Bool => json!({ "type": "boolean" }),
            Json::Integer(range) => integer(*range),
            Json::Float(bits) => {
                json!({ "type": "number", "format": if *bits == 32 { "float" } else { "double" } })
            }
            Json::Text(format) => text(*format, node.direction),
            Json::Library(format) => json!({ "x-type": format.name }),
            Json::Any => json!({}),
            Json::Opaque(opaque) => json!({ "x-opaque": opaque.path }),
            Json::Same(inner) | Json::Validated(inner) | Json::Newtype(inner) => self.of(*inner),
            Json::Optional(inner) => nullable(self.of(*inner)),
            Json::List { item, is_set } => {
                let mut schema = json!({ "type": "array", "items": self.of(*item) });
                // A set is read from a list with repeats too.
                if *is_set && node.direction == Direction::Written {
                    schema["uniqueItems"] = true.into();
                }
                schema
            }
            Json::Tuple { items, required } => {
                let mut schema =
                    json!({ "type": "array", "minItems": required, "maxItems": items.len() });
                match &items[..] {
                    [] => {}
                    [first, rest @ ..] if rest.iter().all(|it| it == first) => {
                        schema["items"] = self.of(*first)
                    }
                    _ => schema["prefixItems"] = items.iter().map(|&item| self.of(item)).collect(),
                }
                schema
            }
            Json::Map { key, value } => self.map(*key, *value),
            Json::Object(_) => self.flat_object(id, None),
            Json::Enum(Enum { tagging, variants }) => self.enumeration(tagging, variants),
            Json::Untagged(variants) => any_of(variants.iter().filter_map(|variant| {
                let schema = self.of(variant.content?);
                Some(self.described(schema, variant.span.as_ref()))
            })),
            Json::Conditional(cases) => any_of(cases.iter().map(|(cfg, case)| {
                let mut schema = self.of(*case);
                schema["x-cfg"] = cfg.to_string().into();
                schema
            })),
        }
    }

    fn map(&mut self, key: NodeId, value: NodeId) -> Value {
        let mut schema = json!({ "type": "object", "additionalProperties": self.of(value) });
        match self.graph.unwrapped(key, &Cfg::ALWAYS).map(|key| &self.graph[key].json) {
            Ok(Json::Integer(range)) => {
                let sign = if range.is_signed { "-?" } else { "" };
                schema["propertyNames"] = json!({ "pattern": format!("^{sign}(0|[1-9][0-9]*)$") });
            }
            Ok(Json::Text(Format::ANY)) => {}
            Ok(Json::Text(_) | Json::Enum(_)) => schema["propertyNames"] = self.of(key),
            _ => {}
        }
        schema
    }

    /// An object with all that is flattened into it, and with `tag` as one more key.
    fn flat_object(&mut self, id: NodeId, tag: Option<(&str, Value)>) -> Value {
        let members = self.graph.members(id, &Cfg::ALWAYS).unwrap_or_default();
        let mut keys: Vec<_> = tag.into_iter().map(|(name, schema)| (name, schema, true)).collect();
        for member in &members.fields {
            let Field { name, aliases, node, span, .. } = member.field;
            let mut schema = self.of(*node);
            if !aliases.is_empty() {
                schema["x-aliases"] = json!(aliases);
            }
            let is_required = member.group.is_none() && self.is_required(member.field);
            keys.push((name, self.described(schema, span.as_ref()), is_required));
        }
        let mut schema = object(keys);
        self.add_other_keys(&mut schema, &members);
        schema
    }

    fn add_other_keys(&mut self, schema: &mut Value, members: &Members<'_>) {
        // Any other enum would have to be the whole object, so it is left open. So is one that limits other keys.
        let limits_keys = |variant: &Variant| {
            let members = variant.content.and_then(|id| self.graph.members(id, &Cfg::ALWAYS).ok());
            members.is_some_and(|members| members.rest.is_some() || members.denies_unknown)
        };
        let has_tag = |id: NodeId| match &self.graph[id].json {
            Json::Enum(it) => {
                it.tagging != Tagging::External && !it.variants.iter().any(limits_keys)
            }
            _ => false,
        };
        let tagged =
            members.others.iter().filter(|&&(id, is_optional)| has_tag(id) && !is_optional);
        let tagged: Vec<_> = tagged.map(|(id, _)| *id).collect();
        if !tagged.is_empty() {
            schema["allOf"] = tagged.into_iter().map(|id| self.of(id)).collect();
        }
        match members.rest {
            _ if !members.others.is_empty() || members.maps > 1 => {}
            Some(rest) => schema["additionalProperties"] = self.of(rest),
            None if members.denies_unknown => schema["additionalProperties"] = false.into(),
            None => {}
        }
    }

    fn enumeration(&mut self, tagging: &Tagging, variants: &[Variant]) -> Value {
        let is_word = |variant: &Variant| variant.content.is_none() && !variant.is_other;
        let has_docs = |this: &mut Self, variant: &Variant| {
            this.described(json!({}), variant.span.as_ref()).get("description").is_some()
        };
        if *tagging == Tagging::External
            && !variants.is_empty()
            && variants.iter().all(|variant| is_word(variant) && !has_docs(self, variant))
        {
            return words(variants.iter().flat_map(Variant::names));
        }
        any_of(variants.iter().map(|variant| {
            let name =
                if variant.is_other { json!({ "type": "string" }) } else { words(variant.names()) };
            let schema = match (tagging, variant.content) {
                (Tagging::External, None) => name,
                (Tagging::External, Some(content)) => {
                    let mut schema = object(vec![(&variant.name, self.of(content), true)]);
                    schema["additionalProperties"] = false.into();
                    schema
                }
                (Tagging::Internal { tag } | Tagging::Adjacent { tag, .. }, None) => {
                    object(vec![(tag, name, true)])
                }
                (Tagging::Internal { tag }, Some(content)) => {
                    self.flat_object(content, Some((tag, name)))
                }
                (Tagging::Adjacent { tag, content }, Some(inner)) => {
                    object(vec![(tag, name, true), (content, self.of(inner), true)])
                }
            };
            self.described(schema, variant.span.as_ref())
        }))
    }
}

/// Takes each key with its schema, and whether it is required.
fn object(keys: Vec<(&str, Value, bool)>) -> Value {
    let required: BTreeSet<_> = keys.iter().filter(|key| key.2).map(|key| key.0).collect();
    let mut schema = json!({ "type": "object" });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema["properties"] = keys.into_iter().map(|(name, schema, _)| (name, schema)).collect();
    schema
}

fn words<'n>(names: impl Iterator<Item = &'n str>) -> Value {
    json!({ "type": "string", "enum": names.collect::<Vec<_>>() })
}

fn integer(range: Integer) -> Value {
    let mut schema = json!({ "type": "integer" });
    if let Ok(min) = i64::try_from(range.min()) {
        schema["minimum"] = min.into();
    }
    if let Ok(max) = u64::try_from(range.max()) {
        schema["maximum"] = max.into();
    }
    if range.is_signed && range.is_nonzero {
        schema["not"] = json!({ "const": 0 });
    }
    schema
}

fn text(format: Format, direction: Direction) -> Value {
    match format {
        Format::CHAR => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        _ if format.is_decimal() && direction == Direction::Read => {
            json!({ "type": ["string", "number"], "format": format.standard })
        }
        Format::ANY => json!({ "type": "string" }),
        Format { standard: "", name, .. } => json!({ "type": "string", "x-type": name }),
        Format { standard, .. } => json!({ "type": "string", "format": standard }),
    }
}

fn nullable(mut schema: Value) -> Value {
    if schema["type"].is_string() && schema["type"] != "null" && schema.get("enum").is_none() {
        schema["type"] = json!([schema["type"], "null"]);
        return schema;
    }
    any_of([schema, json!({ "type": "null" })])
}

pub(crate) fn any_of(schemas: impl IntoIterator<Item = Value>) -> Value {
    match <[Value; 1]>::try_from(schemas.into_iter().collect::<Vec<_>>()) {
        Ok([only]) => only,
        Err(none) if none.is_empty() => json!({ "not": {} }),
        Err(all) => json!({ "anyOf": all }),
    }
}

/// A type's text in the characters that OpenAPI allows in a name.
fn plain(ty: &str) -> String {
    let ty = ty.replace("::", ".");
    let words =
        ty.split(|it: char| !it.is_ascii_alphanumeric() && it != '.').filter(|it| !it.is_empty());
    Some(words.collect::<Vec<_>>().join("_"))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| "Type".into())
}
