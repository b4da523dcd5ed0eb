//! The responses that an endpoint's steps can give, and those of the runtime.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::request::Request;
use super::{BYTES, Body, JSON, SCHEMAS, TEXT};
use crate::chain::frames::{Argument, Encoding, Frames, Sink};
use crate::discover::endpoints::axum_name;
use crate::discover::model::{Model, Step};
use crate::discover::shape::{Count, OUTGOING, REPLY};
use crate::index::ty::Ty;
use crate::index::{Bound, Resolver};
use crate::json::schema::{Schemas, any_of};
use crate::json::{Direction, NodeId, Reader};

pub(super) const PROBLEM: &str = "Problem";
const PROBLEM_BODY: Body = Body::plain("application/problem+json");
const REDIRECTS: [u16; 3] = [303, 307, 308];
/// The crates whose errors are known to be no responses.
const PLAIN_ERRORS: &str =
    "anyhow diesel eyre mongodb reqwest sea_orm serde_json sqlx std tokio wolverine";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Empty,
    Known(Body),
    Unknown,
}

/// Whether a step chooses the status, and what it sends.
#[derive(Clone, Copy)]
struct Answer {
    has_status: bool,
    content: Content,
}

const UNKNOWN: Answer = Answer { has_status: true, content: Content::Unknown };

#[derive(Default)]
pub(super) struct Responses {
    by_status: BTreeMap<u16, Vec<Content>>,
    /// What can come with a status that a step chooses.
    any_status: Vec<Content>,
    /// The same, for the endpoint's own response.
    success: Option<Content>,
}

impl Responses {
    pub(super) fn of(
        model: &Model,
        frames: &Frames,
        request: &Request,
        resolver: &Resolver<'_>,
        reader: &mut Reader<'_, '_>,
    ) -> Self {
        let mut responses = Self::default();
        responses.add_success(model, frames, reader);
        for call in frames.calls() {
            let step = &model.steps[call.step];
            if !step.phase.is_after_commit() {
                responses.add_refusals(step, resolver, reader);
            }
        }
        let appends = frames.calls().any(|call| call.arguments.contains(&Argument::Streams));
        let own = [
            (400, true),
            (404, frames.streams.iter().any(|stream| stream.is_required)),
            (409, appends || frames.streams.iter().any(|stream| stream.expected_version.is_some())),
            (500, true),
            (503, true),
        ];
        for (status, _) in own.into_iter().filter(|(_, is_possible)| *is_possible) {
            responses.add(status, Content::Known(PROBLEM_BODY));
        }
        for &status in &request.rejections {
            responses.add(status, Content::Known(Body::plain(TEXT)));
        }
        responses.any_status.extend(request.has_unknown_rejection.then_some(Content::Unknown));
        responses
    }

    fn add_success(&mut self, model: &Model, frames: &Frames, reader: &mut Reader<'_, '_>) {
        let mut bodies = Vec::new();
        let (mut has_status, mut always_has_status) = (false, false);
        for call in frames.calls() {
            for (leaf, usage) in
                model.steps[call.step].output.leaves().into_iter().zip(&call.results)
            {
                match usage.sink {
                    Some(Sink::Status) => {
                        has_status = true;
                        always_has_status |= leaf.count == Count::One;
                    }
                    Some(Sink::Body(Encoding::Json)) => {
                        bodies.push((json_of(leaf.ty, reader), leaf.count))
                    }
                    Some(Sink::Body(_))
                        if axum_name(leaf.ty) == Some("Redirect") && leaf.count == Count::One =>
                    {
                        return REDIRECTS
                            .into_iter()
                            .for_each(|status| self.add(status, Content::Empty));
                    }
                    Some(Sink::Body(_)) => bodies.push((answer(leaf.ty, reader), leaf.count)),
                    _ => {}
                }
            }
        }
        if bodies.is_empty() {
            bodies.push((Answer { has_status: false, content: Content::Empty }, Count::One));
        }
        for (body, count) in bodies {
            if has_status || body.has_status {
                self.success =
                    Some(if self.success.is_some() { Content::Unknown } else { body.content });
                self.any_status.push(body.content);
            }
            if !always_has_status && !body.has_status {
                self.add(if body.content == Content::Empty { 204 } else { 200 }, body.content);
            }
            if count != Count::One {
                self.add(404, Content::Known(PROBLEM_BODY));
                self.any_status.extend(has_status.then_some(Content::Empty));
            }
        }
    }

    fn add_refusals(&mut self, step: &Step, resolver: &Resolver<'_>, reader: &mut Reader<'_, '_>) {
        for stop in step.output.stops().into_iter().filter(|it| !it.is_unit() && !it.is(OUTGOING)) {
            let answer = match stop.inside(REPLY) {
                Some(inner) if axum_name(inner).is_none() => json_of(inner, reader),
                inner => answer(inner.unwrap_or(stop), reader),
            };
            if answer.has_status {
                self.any_status.push(answer.content)
            } else {
                self.add(200, answer.content)
            }
        }
        let may_respond = |error: &&Ty| match error.path() {
            Some(path) if path.krate.is_some() => {
                !resolver.lacks(error, Bound::AnyOf(&["IntoResponse"]))
            }
            Some(path) => !PLAIN_ERRORS.split(' ').any(|krate| path.segments[0] == krate),
            None => true,
        };
        let errors = step
            .output
            .errors()
            .into_iter()
            .chain(step.output.committing_errors().into_iter().flatten());
        // An error without a status would be a success, and so becomes a 500.
        let answers = errors
            .chain(step.aliased_results())
            .filter(may_respond)
            .map(|error| answer(error, reader));
        self.any_status
            .extend(answers.filter(|answer| answer.has_status).map(|answer| answer.content));
    }

    fn add(&mut self, status: u16, content: Content) {
        self.by_status.entry(status).or_default().push(content);
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let all = self.by_status.values().flatten().chain(&self.any_status);
        all.filter_map(|content| if let Content::Known(body) = content { body.node } else { None })
    }

    pub(super) fn describe(&self, schemas: &mut Schemas<'_>) -> Value {
        let mut responses = json!({});
        // The status that comes with a refusal or an error is presumed to be no success.
        for (&status, own) in &self.by_status {
            let others = if status < 300 { self.success.as_slice() } else { &self.any_status };
            let mut text = meaning(status).to_owned();
            if status >= 300 && !others.is_empty() {
                text += " The endpoint may choose this status too.";
            }
            let mut response = response(&text, own.iter().chain(others), schemas);
            if status == 503 {
                let seconds = json!({ "description": "The seconds to wait.", "schema": { "type": "integer" } });
                response["headers"] = json!({ "Retry-After": seconds });
            }
            responses[status.to_string()] = response;
        }
        if let Some(success) = &self.success {
            responses["2XX"] =
                response("Success, with a status that the endpoint chooses.", [success], schemas);
        }
        if !self.any_status.is_empty() {
            responses["default"] =
                response("Another status that the endpoint chooses.", &self.any_status, schemas);
        }
        responses
    }
}

/// OpenAPI cannot say that a body may be absent. So if it may, or is unknown, the content is left open,
/// and what is known of it goes under `x-content`.
fn response<'c>(
    text: &str,
    contents: impl IntoIterator<Item = &'c Content>,
    schemas: &mut Schemas<'_>,
) -> Value {
    let mut key = "content";
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for content in contents {
        let Content::Known(body) = *content else {
            key = "x-content";
            continue;
        };
        let schema = match body {
            PROBLEM_BODY => json!({ "$ref": format!("{SCHEMAS}{PROBLEM}") }),
            _ => body.schema(schemas),
        };
        let known = by_type.entry(body.media_type).or_default();
        if !known.contains(&schema) {
            known.push(schema);
        }
    }
    let mut response = json!({ "description": text });
    for (media_type, all) in by_type {
        response[key][media_type] = json!({ "schema": any_of(all) });
    }
    response
}

fn json_of(ty: &Ty, reader: &mut Reader<'_, '_>) -> Answer {
    let node = Some(reader.node(ty, Direction::Written));
    Answer { has_status: false, content: Content::Known(Body { media_type: JSON, node }) }
}

/// What axum makes of a value.
fn answer(ty: &Ty, reader: &mut Reader<'_, '_>) -> Answer {
    let plain =
        |media_type| Answer { has_status: false, content: Content::Known(Body::plain(media_type)) };
    match (axum_name(ty), ty, ty.parts()) {
        (Some("StatusCode"), ..) => Answer { has_status: true, content: Content::Empty },
        (Some("Json"), _, [inner]) => json_of(inner, reader),
        (Some("Html"), ..) => plain("text/html"),
        (Some("Bytes"), ..) => plain(BYTES),
        (_, Ty::Tuple(_), [status, body]) if axum_name(status) == Some("StatusCode") => {
            Answer { has_status: true, ..answer(body, reader) }
        }
        _ if ty.is("std::string::String") || ty.peeled().is("str") => plain(TEXT),
        _ if ty.element().is_some_and(|it| it.is("u8")) => plain(BYTES),
        _ => UNKNOWN,
    }
}

fn meaning(status: u16) -> &'static str {
    match status {
        200 => "Success.",
        204 => "Success, with no body.",
        303 | 307 | 308 => "It is elsewhere, as `Location` says.",
        400 => "The request is malformed, or a hook has stopped it.",
        404 => "There is no such thing.",
        409 => "The stream is at another version than the request expects.",
        413 => "The body is too large.",
        415 => "The body has the wrong content type.",
        422 => "The body does not fit its type.",
        503 => {
            "The request met another transaction, or the app is shutting down. Nothing was changed, so try again."
        }
        _ => "The request failed. The server's log has the cause.",
    }
}

pub(super) fn problem_schema() -> Value {
    json!({
        "description": "An error of the runtime's own, as RFC 9457 has it.",
        "type": "object",
        "required": ["status", "title"],
        "properties": {
            "status": { "type": "integer" },
            "title": { "type": "string" },
            "detail": { "type": "string" },
        },
    })
}
