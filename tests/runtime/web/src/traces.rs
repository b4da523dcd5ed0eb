//! One trace from a request to a route, as OpenTelemetry's own SDK records it.

use std::sync::Arc;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use support::Trace;
use wolverine::{RoutedMessage, Sender, Sending};

#[derive(Serialize, Deserialize)]
pub struct Book;

#[derive(Serialize)]
pub struct PickUp;

#[derive(Serialize, Deserialize)]
pub struct Weighed;

#[wolverine::post("/parcels")]
pub fn accept() -> (StatusCode, Book) {
    (StatusCode::ACCEPTED, Book)
}

#[wolverine::handler]
pub fn book(_: &Book, envelope: &wolverine::Envelope) -> Result<(PickUp, Weighed), &'static str> {
    if envelope.attempt() == 1 { Err("not yet") } else { Ok((PickUp, Weighed)) }
}

#[wolverine::handler]
pub fn weigh(_: &[Weighed], trace: &Trace) {
    trace.note("weighed");
}

pub struct Carrier(pub Arc<Trace>);

impl Sender for Carrier {
    fn send(&self, message: RoutedMessage) -> Sending<'_> {
        self.0
            .note(format!("sent {}", message.envelope().header("traceparent").unwrap_or_default()));
        Box::pin(async { Ok(()) })
    }
}

#[cfg(test)]
#[tokio::test]
async fn a_trace_follows_a_request_through_the_store_retries_and_routes_and_a_batch_links_it() {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
    use tracing_subscriber::layer::SubscriberExt;

    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    // Global, since SQLite's threads close spans too.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();

    let server = crate::server::Server::start().await;
    let (traces, caller) = (["1".repeat(32), "2".repeat(32)], "3".repeat(16));
    let request = |trace| format!("POST /parcels\ntraceparent: 00-{trace}-{caller}-01");
    assert_eq!(server.ask(&request(&traces[0]), "").await.status, 202);
    server.trace.until("sent", 1).await;
    assert_eq!(server.ask(&request(&traces[1]), "").await.status, 202);
    let sent = server.log().await;
    server.app.shutdown().await.unwrap();

    let spans = exporter.get_finished_spans().unwrap();
    let has = |span: &SpanData, key: &str, value: &str| {
        span.attributes.iter().any(|it| it.key.as_str() == key && it.value.as_str() == value)
    };
    let batch = spans.iter().find(|span| has(span, "name", "weighed")).unwrap();
    for trace in traces {
        let of_trace =
            spans.iter().filter(|span| span.span_context.trace_id().to_string() == trace);
        let named =
            |key, value| of_trace.clone().filter(|it| has(it, key, value)).collect::<Vec<_>>();
        let found = [named("kind", "http"), named("name", "book"), named("kind", "route")];
        let [[request], [failed, retried], [route]] = found.each_ref().map(Vec::as_slice) else {
            panic!("{spans:#?}");
        };
        assert_eq!(request.parent_span_id.to_string(), caller);
        let parents = [failed, retried, route].map(|span| span.parent_span_id);
        assert_eq!(parents, [request, request, retried].map(|span| span.span_context.span_id()));
        assert!(
            sent.iter().any(|entry| entry.starts_with(&format!("sent 00-{trace}-"))),
            "{sent:?}"
        );
        let member = retried.span_context.span_id();
        assert!(batch.links.iter().any(|link| link.span_context.span_id() == member));
    }
}
