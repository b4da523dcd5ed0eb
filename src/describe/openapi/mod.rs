//! Describes the endpoints as OpenAPI 3.1, from their signatures. What those do not show is left open.

mod request;
mod response;

use serde_json::{Map, Value, json};

use self::request::Request;
use self::response::Responses;
use crate::discover::endpoints::spellings;
use crate::discover::model::{Chain, ChainId};
use crate::index::Resolver;
use crate::json::schema::Schemas;
use crate::json::{NodeId, Reader};
use crate::lint::App;
use crate::workspace::APP;

const CORRELATION: &str = "x-correlation-id";
const SCHEMAS: &str = "#/components/schemas/";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain";
const BYTES: &str = "application/octet-stream";

/// A body of a request or a response.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Body {
    media_type: &'static str,
    /// `None` if it is not JSON, nor a form.
    node: Option<NodeId>,
}

pub(crate) fn document(app: App<'_>, resolver: &Resolver<'_>, chains: &[ChainId]) -> Value {
    let mut reader = Reader::new(resolver);
    let endpoints = chains.iter().filter_map(|&id| {
        let (chain, frames) = (&app.model.chains[id], &app.plan.chains[id]);
        let endpoint = chain.endpoint()?;
        let request = Request::of(endpoint, frames, &mut reader);
        let responses = Responses::of(app.model, frames, &request, resolver, &mut reader);
        Some((chain, endpoint, request, responses))
    });
    let endpoints: Vec<_> = endpoints.collect();
    let graph = reader.finish();
    let roots: Vec<_> = endpoints
        .iter()
        .flat_map(|(.., request, responses)| request.nodes().chain(responses.nodes()))
        .collect();
    let mut schemas = Schemas::new(&graph, &roots, SCHEMAS, &[response::PROBLEM]).with_docs();

    let mut paths = json!({});
    for (chain, endpoint, request, responses) in &endpoints {
        // Clients send the path percent-encoded. OpenAPI has no parameter for the rest of a path.
        let spellings = spellings(&endpoint.route);
        let path = spellings.get(1).unwrap_or(&endpoint.route).replace("{*", "{");
        let slot = &mut paths[path][endpoint.method];
        let mut operation = heading(app, chain, &mut schemas);
        request.describe(endpoint, &mut operation, &mut schemas);
        operation["responses"] = responses.describe(&mut schemas);
        if slot.is_null() {
            *slot = operation;
        } else {
            let varies = json!({ "description": "It depends on how the app is built." });
            let in_path =
                slot["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] == "path");
            let in_path: Value = in_path.map(|it| json!({ "name": it["name"], "in": "path", "required": true, "schema": {} })).collect();
            *slot = json!({ "operationId": slot["operationId"], "parameters": in_path, "responses": { "default": varies } });
        }
    }

    let mut definitions: Map<_, _> = schemas.definitions();
    definitions.insert(response::PROBLEM.into(), response::problem_schema());
    let definitions = only_used(definitions, &paths);
    let krate = &app.index.workspace.crates[APP];
    let flow = json!({ "type": "string", "minLength": 1, "maxLength": 128, "pattern": "^[!-~]([ -~]*[!-~])?$" });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": app.config.name.as_ref().map_or(&krate.package, |name| &name.text),
            "version": krate.version,
        },
        "paths": paths,
        "components": {
            "schemas": definitions,
            "parameters": {
                CORRELATION: {
                    "name": CORRELATION,
                    "in": "header",
                    "description": "Names the request's flow. The response has it too.",
                    "schema": flow,
                },
            },
        },
    })
}

/// Leaves out the schemas that nothing refers to, such as those whose fields have become parameters.
fn only_used(mut definitions: Map<String, Value>, paths: &Value) -> Map<String, Value> {
    let mut used = Map::new();
    let mut pending = vec![paths.clone()];
    while let Some(value) = pending.pop() {
        let name = value["$ref"].as_str().and_then(|target| target.strip_prefix(SCHEMAS));
        if let Some((name, schema)) = name.and_then(|name| definitions.remove_entry(name)) {
            pending.push(schema.clone());
            used.insert(name, schema);
        }
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.into_values()),
            _ => {}
        }
    }
    used
}

/// An operation with its id, its tag and its doc comment, whose first paragraph is the summary.
fn heading(app: App<'_>, chain: &Chain, schemas: &mut Schemas<'_>) -> Value {
    let step = &app.model.steps[chain.handlers[0].0];
    let owner = app.model.owners[step.owner].path.name();
    let mut operation =
        schemas.described(json!({ "operationId": chain.name, "tags": [owner] }), Some(&step.span));
    if let Some(first) =
        operation["description"].as_str().and_then(|docs| docs.split("\n\n").next())
    {
        operation["summary"] = first.replace('\n', " ").into();
    }
    if !chain.cfg.is_always() {
        operation["x-cfg"] = chain.cfg.to_string().into();
    }
    operation
}

impl Body {
    const fn plain(media_type: &'static str) -> Self {
        Self { media_type, node: None }
    }

    fn schema(self, schemas: &mut Schemas<'_>) -> Value {
        match self.node {
            Some(node) => schemas.of(node),
            None if self.media_type.starts_with("text/") => json!({ "type": "string" }),
            None => json!({}),
        }
    }
}
