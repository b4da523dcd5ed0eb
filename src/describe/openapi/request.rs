//! What an endpoint's extractors take from a request, and how they refuse one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{BYTES, Body, CORRELATION, JSON, TEXT};
use crate::cfg::Cfg;
use crate::chain::frames::Frames;
use crate::discover::endpoints::{axum_name, extracted, tried};
use crate::discover::model::Endpoint;
use crate::index::ty::Ty;
use crate::json::schema::Schemas;
use crate::json::{Direction, Json, NodeId, Reader};

/// The extractors that take what is there, and refuse nothing.
const INFALLIBLE: [&str; 9] = [
    "Body",
    "CookieJar",
    "Extensions",
    "HeaderMap",
    "Method",
    "OriginalUri",
    "RawQuery",
    "Request",
    "Uri",
];

#[derive(Default)]
pub(super) struct Request {
    paths: Vec<NodeId>,
    /// Each with whether a request that it does not fit is refused.
    queries: Vec<(NodeId, bool)>,
    body: Option<(Body, bool)>,
    /// The statuses that axum's extractors refuse with, in plain text.
    pub(super) rejections: BTreeSet<u16>,
    /// Whether an extractor can refuse in a way of its own.
    pub(super) has_unknown_rejection: bool,
}

impl Request {
    pub(super) fn of(endpoint: &Endpoint, frames: &Frames, reader: &mut Reader<'_, '_>) -> Self {
        let mut request = Self::default();
        // A parameter that is not UTF-8.
        request.rejections.extend((!endpoint.parameters().is_empty()).then_some(400));
        for extractor in &frames.extractors {
            let value = &frames.values[extractor.value];
            let is_always =
                value.cfg.is_always() || frames.calls().all(|call| call.cfg.implies(&value.cfg));
            request.add(endpoint, &value.ty, is_always, reader);
        }
        request
    }

    fn add(
        &mut self,
        endpoint: &Endpoint,
        whole: &Ty,
        is_always: bool,
        reader: &mut Reader<'_, '_>,
    ) {
        let mut ty = tried(whole);
        let is_required = ty == whole && is_always;
        if let (Some("WithRejection"), Some(inner)) = (axum_name(ty), ty.parts().first()) {
            self.has_unknown_rejection = true;
            ty = inner;
        }
        let node = extracted(ty)
            .filter(|_| axum_name(ty) != Some("Extension"))
            .map(|it| reader.node(it, Direction::Read));
        let name = if ty.is("bytes::Bytes") { Some("Bytes") } else { axum_name(ty) };
        let (body, statuses): (_, &[u16]) = match (name, node) {
            (Some("Path"), Some(node)) => {
                self.paths.push(node);
                (None, &[400])
            }
            (Some(name @ ("Query" | "Form")), Some(node))
                if name == "Query" || endpoint.method == "get" =>
            {
                self.queries.push((node, is_required));
                (None, &[400])
            }
            (Some("Form"), _) => (
                Some(Body { media_type: "application/x-www-form-urlencoded", node }),
                &[400, 413, 415, 422],
            ),
            (Some("Json"), _) => (Some(Body { media_type: JSON, node }), &[400, 413, 415, 422]),
            (Some("Multipart"), _) => (Some(Body::plain("multipart/form-data")), &[400]),
            (Some("Bytes"), _) => (Some(Body::plain(BYTES)), &[400, 413]),
            (Some("Extension"), _) => (None, &[500]),
            (Some(name), _) if INFALLIBLE.contains(&name) => (None, &[]),
            _ if ty.is("std::string::String") => (Some(Body::plain(TEXT)), &[400, 413]),
            _ => {
                self.has_unknown_rejection = true;
                (None, &[])
            }
        };
        // Text and bytes can be empty.
        let is_required =
            is_required && body.is_some_and(|body| ![TEXT, BYTES].contains(&body.media_type));
        self.body = self.body.or(body.map(|body| (body, is_required)));
        self.rejections.extend(statuses);
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let queries = self.queries.iter().map(|(node, _)| *node);
        self.paths.iter().copied().chain(queries).chain(self.body.and_then(|(body, _)| body.node))
    }

    pub(super) fn describe(
        &self,
        endpoint: &Endpoint,
        operation: &mut Value,
        schemas: &mut Schemas<'_>,
    ) {
        let names = endpoint.parameters();
        let mut parameters: Vec<_> =
            (0..names.len()).map(|position| self.in_path(&names, position, schemas)).collect();
        for &(query, is_required) in &self.queries {
            for parameter in in_query(query, is_required, schemas) {
                if !parameters
                    .iter()
                    .any(|known| known["in"] == "query" && known["name"] == parameter["name"])
                {
                    parameters.push(parameter);
                }
            }
        }
        parameters.push(json!({ "$ref": format!("#/components/parameters/{CORRELATION}") }));
        operation["parameters"] = parameters.into();
        if let Some((body, is_required)) = self.body {
            let content = json!({ body.media_type: { "schema": body.schema(schemas) } });
            operation["requestBody"] = json!({ "required": is_required, "content": content });
        }
    }

    fn in_path(&self, names: &[String], position: usize, schemas: &mut Schemas<'_>) -> Value {
        let (graph, name) = (schemas.graph, &names[position]);
        let typed = self.paths.iter().find_map(|&whole| {
            let unwrapped = graph.unwrapped(whole, &Cfg::ALWAYS).ok()?;
            match &graph[unwrapped].json {
                Json::Tuple { items, .. } => Some((*items.get(position)?, None)),
                Json::Map { value, .. } => Some((*value, None)),
                Json::List { .. } => None,
                Json::Object(_) => {
                    let members = graph.members(unwrapped, &Cfg::ALWAYS).ok()?;
                    let own =
                        members.fields.iter().find(|it| it.field.names().any(|it| it == name))?;
                    Some((own.field.node, own.field.span.as_ref()))
                }
                _ => (names.len() == 1).then_some((whole, None)),
            }
        });
        let schema = typed
            .map_or_else(|| json!({ "type": "string" }), |(node, _)| text_schema(node, schemas));
        let parameter = json!({ "name": name, "in": "path", "required": true, "schema": schema });
        schemas.described(parameter, typed.and_then(|(_, span)| span))
    }
}

fn in_query(query: NodeId, is_required: bool, schemas: &mut Schemas<'_>) -> Vec<Value> {
    let members = schemas.graph.members(query, &Cfg::ALWAYS).ok();
    let fields = members.iter().flat_map(|members| &members.fields).map(|member| {
        let is_required = is_required && member.group.is_none() && schemas.is_required(member.field);
        let schema = text_schema(member.field.node, schemas);
        let parameter = json!({ "name": member.field.name, "in": "query", "required": is_required, "schema": schema });
        schemas.described(parameter, member.field.span.as_ref())
    });
    let mut parameters: Vec<_> = fields.collect();
    // An exploded object stands for any other keys, and its own name is not sent.
    if members.is_none_or(|members| members.rest.is_some() || !members.others.is_empty()) {
        let schema = json!({ "type": "object" });
        parameters.push(json!({ "name": "others", "in": "query", "style": "form", "explode": true, "schema": schema }));
    }
    parameters
}

/// A URL has no `null`: a parameter is left out instead.
fn text_schema(node: NodeId, schemas: &mut Schemas<'_>) -> Value {
    let graph = schemas.graph;
    match graph.unwrapped(node, &Cfg::ALWAYS).map(|id| &graph[id].json) {
        Ok(Json::Optional(inner)) => schemas.of(*inner),
        _ => schemas.of(node),
    }
}
