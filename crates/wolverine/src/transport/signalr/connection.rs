//! One client's socket, from its handshake to its close.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, Utf8Bytes, WebSocket};
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::RunningHub;
use super::document::Incoming;
use super::protocol::{self, Record};
use super::writer::Writer;
use crate::base::error::{catch_panic, report};
use crate::message::Role;
use crate::message::{MessageMetadata, OutgoingMessages};
use crate::queue::{Queues, invoke, publish};

pub(super) const FRAME_LIMIT: usize = 64 << 10;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
/// A tab in the background may ping only once a minute.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
/// How long a client has to take its last record.
const CLOSE_LIMIT: Duration = Duration::from_secs(30);
/// A socket that is dropped with unread input resets, which can take the last record with it.
const LINGER: Duration = Duration::from_secs(1);

enum Ending {
    Left,
    ShutDown,
    /// The client broke the protocol, or went past a limit.
    Fault(String),
    /// The same, and the client does well to connect again.
    Dropped(&'static str),
}

impl From<String> for Ending {
    fn from(reason: String) -> Self {
        Self::Fault(reason)
    }
}

struct Connection<'a> {
    queues: &'a Arc<Queues>,
    hub: &'a RunningHub,
    metadata: MessageMetadata,
    socket: SplitStream<WebSocket>,
    writer: Writer,
    is_closed: watch::Receiver<bool>,
    is_welcomed: bool,
}

pub(super) async fn serve(
    queues: &Arc<Queues>,
    hub: &RunningHub,
    socket: WebSocket,
    id: &str,
    metadata: MessageMetadata,
) {
    let (sink, socket) = socket.split();
    let (writer, task) = Writer::to(sink);
    let mut task = tokio::spawn(task);
    let metadata = metadata.for_connection(id);
    let is_closed = hub.broadcaster.is_closed.subscribe();
    let mut connection =
        Connection { queues, hub, metadata, socket, writer, is_closed, is_welcomed: false };
    let Err(ending) = connection.run(id).await;

    let (reason, may_reconnect) = match &ending {
        Ending::Left => (None, false),
        Ending::ShutDown => (None, true),
        Ending::Fault(reason) => (Some(reason.as_str()), false),
        Ending::Dropped(reason) => (Some(*reason), true),
    };
    if let Some(reason) = reason {
        tracing::warn!(hub = hub.path, connection = id, reason, "a connection is closed");
    }
    let close_record = match connection.is_welcomed {
        true => protocol::close(reason, may_reconnect),
        false => protocol::refusal(reason.unwrap_or("the connection is closed")),
    };
    connection.writer.end_with(close_record, reason.is_some());
    timeout(CLOSE_LIMIT, &mut task).await.ok();
    task.abort();
    timeout(LINGER, async { while let Some(Ok(_)) = connection.socket.next().await {} }).await.ok();
    if matches!(ending, Ending::Fault(_)) {
        sleep(LINGER).await;
    }
}

impl Connection<'_> {
    async fn run(&mut self, id: &str) -> Result<std::convert::Infallible, Ending> {
        let frame = self.next(HANDSHAKE_LIMIT, "there was no handshake within 5 s").await?;
        let mut records = protocol::split(&frame)?;
        protocol::check_handshake(records.next().unwrap_or_default())?;
        let register = self.hub.broadcaster.register(
            self.metadata.tenant_id(),
            id,
            &self.writer,
            protocol::WELCOME,
        );
        let _seat = register.ok_or("this connection is open already".to_owned())?;
        self.is_welcomed = true;
        self.take(records).await?;
        loop {
            let frame = self.next(SILENCE_LIMIT, "the client was silent for 120 s").await?;
            self.take(protocol::split(&frame)?).await?;
        }
    }

    async fn next(&mut self, limit: Duration, overdue: &'static str) -> Result<Utf8Bytes, Ending> {
        let socket = &mut self.socket;
        let frame = async {
            loop {
                return match socket.next().await {
                    Some(Ok(Message::Text(frame))) => Ok(frame),
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                    // Microsoft's client for Java sends its JSON in binary frames.
                    Some(Ok(Message::Binary(frame))) => {
                        frame.try_into().map_err(|_| "a frame is not UTF-8".to_owned().into())
                    }
                    Some(Ok(Message::Close(_))) | None => Err(Ending::Left),
                    Some(Err(error)) => Err(unreadable(error)),
                };
            }
        };
        tokio::select! {
            biased;
            _ = self.is_closed.wait_for(|is_closed| *is_closed) => Err(Ending::ShutDown),
            reason = self.writer.until_cut() => Err(Ending::Dropped(reason)),
            frame = timeout(limit, frame) => frame.unwrap_or(Err(Ending::Dropped(overdue))),
        }
    }

    /// One record at a time, so that a client's messages run in its order.
    async fn take(&self, records: impl Iterator<Item = &str>) -> Result<(), Ending> {
        for record in records {
            let (id, done) = match protocol::parse(record)? {
                Record::Invocation { id, target, arguments } => {
                    (id, self.dispatch(&target, &arguments).await)
                }
                Record::StreamInvocation { id } => (id, Err("this hub has no streams".into())),
                Record::Close { .. } => return Err(Ending::Left),
                Record::Completion { .. } | Record::Other => continue,
            };
            match (id, done.err()) {
                (Some(id), error) => self.writer.send(protocol::completion(&id, error.as_deref())),
                (None, Some(error)) => {
                    tracing::warn!(hub = self.hub.path, error, "a client's message did not run")
                }
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// The error is for the client, so it tells nothing of the app's insides.
    async fn dispatch(&self, target: &str, arguments: &[Value]) -> Result<(), String> {
        if !target.eq_ignore_ascii_case(protocol::SINGLE) {
            return Err(format!("this hub has only the method `{}`", protocol::SINGLE));
        }
        let Incoming { name, data, traceid } =
            serde_json::from_str(protocol::only_text(arguments)?)
                .map_err(|_| "the document is not JSON with a `type` and `data`")?;
        let decode = self
            .hub
            .incoming
            .get(name.as_str())
            .ok_or("this hub does not accept that type of message")?;
        let message = catch_panic(|| decode(data.get())).map_err(|error| match error
            .downcast::<serde_json::Error>(
        ) {
            Ok(error) => format!("`data` is no `{name}`: {error}"),
            Err(_) => format!("`data` is no `{name}`"),
        })?;
        let metadata = match traceid {
            Some(id) => self.metadata.clone().with_client_correlation_id(&id),
            None => Some(self.metadata.clone()),
        };
        let metadata = metadata.ok_or("`traceid` takes 1 to 128 printable ASCII characters")?;

        let has_plain_chain = self
            .queues
            .registry()
            .chains_of((*message.value).type_id())
            .iter()
            .any(|chain| chain.role == Role::Plain);
        let done = match has_plain_chain {
            true => invoke(self.queues, message, metadata).await.map(drop),
            false => publish(self.queues, OutgoingMessages(vec![message]), &metadata).await,
        };
        match done {
            Err(error) if error.is_stopped() => Err("the message was refused".into()),
            Err(error) if !error.is_committed() => {
                tracing::error!(error = report(&error), "a client's message failed");
                Err(if error.may_have_committed() {
                    protocol::IN_DOUBT
                } else {
                    "the message failed"
                }
                .into())
            }
            _ => Ok(()),
        }
    }
}

fn unreadable(error: axum::Error) -> Ending {
    use tokio_tungstenite::tungstenite::error::{Error, ProtocolError};

    match error.into_inner().downcast().map(|error| *error) {
        Ok(Error::Capacity(_)) => Ending::Fault("the frame is larger than 64 KiB".into()),
        Ok(Error::Io(_) | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => {
            Ending::Left
        }
        _ => Ending::Fault("the frame cannot be read".into()),
    }
}
