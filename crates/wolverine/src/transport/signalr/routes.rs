//! A hub's two routes: `negotiate`, and the one that opens the socket.

use std::sync::Arc;

use axum::Router;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on, post};
use serde_json::json;

use super::RunningHub;
use super::connection::{self, FRAME_LIMIT};
use super::writer::BACKLOG_LIMIT;
use crate::base::fresh_id;
use crate::message::MessageMetadata;
use crate::queue::Queues;
use crate::transport::Entry;
use crate::transport::http::problem;

#[derive(Clone)]
struct Mounted {
    queues: Arc<Queues>,
    metadata: MessageMetadata,
    hub: Arc<RunningHub>,
}

/// Adds the routes of all the app's hubs.
pub(crate) fn mount<S>(mut router: Router, app: &Entry<S>, hubs: &[Arc<RunningHub>]) -> Router {
    for (hub, path) in hubs.iter().flat_map(|hub| hub.paths.iter().map(move |path| (hub, path))) {
        let mounted = Mounted {
            queues: app.queues.clone(),
            metadata: app.metadata.clone(),
            hub: hub.clone(),
        };
        let own = mounted.clone();
        let negotiate =
            move |request: Request| async move { own.negotiate(&request.into_parts().0) };
        // Over HTTP/2, a socket is opened by CONNECT.
        let opening = MethodFilter::GET.or(MethodFilter::CONNECT);
        router = router
            .route(&format!("{path}/negotiate"), post(negotiate.clone()).options(negotiate))
            .route(path, on(opening, move |request: Request| mounted.open(request.into_parts().0)));
    }
    router
}

impl Mounted {
    fn negotiate(&self, request: &Parts) -> Response {
        if let Some(refusal) = self.refusal(request) {
            return refusal;
        }
        if request.method == Method::OPTIONS {
            return (StatusCode::NO_CONTENT, permission(request)).into_response();
        }
        let (id, token) = self.hub.tokens.issue();
        let mut answer = json!({
            "negotiateVersion": 0,
            "connectionId": token,
            "availableTransports": [{ "transport": "WebSockets", "transferFormats": ["Text"] }],
        });
        // A client of version 0 knows of no token, and connects with what it takes for the id.
        let version =
            parameter(request, "negotiateVersion").and_then(|text| text.parse::<u32>().ok());
        if version.is_some_and(|version| version > 0) {
            answer["negotiateVersion"] = 1.into();
            answer["connectionId"] = id.into();
            answer["connectionToken"] = token.into();
        }
        (permission(request), [(header::CONTENT_TYPE, "application/json")], answer.to_string())
            .into_response()
    }

    async fn open(self, mut request: Parts) -> Response {
        if let Some(refusal) = self.refusal(&request) {
            return refusal;
        }
        let token = parameter(&request, "id");
        let Some(id) =
            token.map_or_else(|| Some(fresh_id()), |token| self.hub.tokens.redeem(token))
        else {
            return problem(
                StatusCode::NOT_FOUND,
                Some("this process issued no such token in the last 60 s"),
            );
        };
        let upgrade = match WebSocketUpgrade::from_request_parts(&mut request, &()).await {
            Ok(upgrade) => upgrade.max_frame_size(FRAME_LIMIT).max_message_size(FRAME_LIMIT),
            Err(rejection) => return rejection.into_response(),
        };
        let metadata =
            self.metadata.clone().overlaid_with(request.extensions.remove().unwrap_or_default());
        // Clients send little, and the default would cost each of them 128 KiB.
        let upgrade = upgrade.read_buffer_size(4096);
        // The socket answers pings by itself, and those answers do not pass through the writer.
        upgrade.max_write_buffer_size(BACKLOG_LIMIT).on_upgrade(move |socket| async move {
            connection::serve(&self.queues, &self.hub, socket, &id, metadata).await;
        })
    }

    fn refusal(&self, request: &Parts) -> Option<Response> {
        if *self.hub.broadcaster.is_closed.borrow() {
            return Some(problem(StatusCode::SERVICE_UNAVAILABLE, None));
        }
        // Browsers always send it. What sends none has no visitor's cookies to misuse.
        let origin =
            request.headers.get(header::ORIGIN)?.to_str().unwrap_or("null").to_ascii_lowercase();
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let host = host.or(request.uri.authority().map(|it| it.as_str()));
        let is_own = origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, of), host)| of.eq_ignore_ascii_case(host));
        if is_own || self.hub.settings.origins.contains(&origin) {
            return None;
        }
        tracing::warn!(
            hub = self.hub.path,
            origin,
            "a page from another origin is refused; see `Hub::allow_origin`"
        );
        Some(problem(StatusCode::FORBIDDEN, Some("pages from this origin cannot connect")))
    }
}

fn parameter<'r>(request: &'r Parts, name: &str) -> Option<&'r str> {
    let mut pairs = request.uri.query().unwrap_or_default().split('&');
    pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// The CORS headers for a request whose origin is allowed.
fn permission(request: &Parts) -> HeaderMap {
    let Some(origin) = request.headers.get(header::ORIGIN) else { return HeaderMap::new() };
    let asked = request.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let fixed = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
        (header::VARY, HeaderValue::from_static("origin")),
    ];
    fixed
        .into_iter()
        .chain(asked.map(|it| (header::ACCESS_CONTROL_ALLOW_HEADERS, it.clone())))
        .collect()
}
