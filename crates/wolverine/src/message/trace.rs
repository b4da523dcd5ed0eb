//! Carries a trace from span to span in an envelope's headers, in the W3C format.
//!
//! It does not ask OpenTelemetry's global propagator, which drops every trace until an app sets one.

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{Envelope, MessageMetadata};

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// The W3C format lets a longer `tracestate` be dropped.
const STATE_LIMIT: usize = 512;

/// Adds the current span, unless the caller has named a parent.
pub(super) fn unless_given(metadata: MessageMetadata) -> MessageMetadata {
    if metadata.headers.contains_key(PARENT) { metadata } else { with(metadata, current()) }
}

/// Adds the current span. A process that records none passes the incoming one on.
pub(super) fn continued(incoming: &Envelope, metadata: MessageMetadata) -> MessageMetadata {
    with(metadata, current().or_else(|| parse(|name| incoming.header(name))))
}

/// Adds the span that a request's headers name, unless a layer of the app's has begun one for it.
pub(crate) fn of_request<'h>(
    metadata: MessageMetadata,
    header: impl Fn(&str) -> Option<&'h str>,
) -> MessageMetadata {
    if current().is_some() { metadata } else { with(metadata, parse(header)) }
}

pub(crate) fn set_parent(span: &Span, envelope: &Envelope) {
    if let Some(parent) = parse(|name| envelope.header(name)) {
        // It fails only where no OpenTelemetry layer records the span.
        span.set_parent(Context::new().with_remote_span_context(parent)).ok();
    }
}

pub(crate) fn link<'e>(span: &Span, members: impl Iterator<Item = &'e Envelope>) {
    members.filter_map(|member| parse(|name| member.header(name))).for_each(|it| span.add_link(it));
}

fn current() -> Option<SpanContext> {
    let contexts = [Span::current().context(), Context::current()];
    contexts.iter().map(|context| context.span().span_context().clone()).find(SpanContext::is_valid)
}

fn with(mut metadata: MessageMetadata, span: Option<SpanContext>) -> MessageMetadata {
    let Some(span) = span else { return metadata };
    let state = span.trace_state().header();
    if !state.is_empty() {
        metadata = metadata.header(STATE, state);
    }
    metadata.header(
        PARENT,
        format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags()),
    )
}

fn parse<'h>(header: impl Fn(&str) -> Option<&'h str>) -> Option<SpanContext> {
    let parts: Vec<_> = header(PARENT)?.splitn(5, '-').collect();
    let [version, trace, span, flags, ..] = parts[..] else { return None };
    if version == "ff" || [version, trace, span, flags].map(str::len) != [2, 32, 16, 2] {
        return None;
    }
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()?);
    let state = header(STATE).filter(|it| it.len() <= STATE_LIMIT).and_then(|it| it.parse().ok());
    let (trace, span) = TraceId::from_hex(trace).ok().zip(SpanId::from_hex(span).ok())?;
    Some(SpanContext::new(trace, span, flags, true, state.unwrap_or_default()))
        .filter(SpanContext::is_valid)
}
