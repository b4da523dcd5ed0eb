//! A hub's client, for services and tests.

use std::collections::VecDeque;
use std::fmt;

use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::document::{Incoming, Received};
use super::protocol::{self, PING, PING_INTERVAL, Record};
use crate::base::BoxError;

/// How many of the hub's pings may go missing.
const PATIENCE: u32 = 3;

/// A connection to a hub, which unwraps batches.
///
/// It has no task of its own, and keeps the connection alive only while a call waits. A hub closes a
/// connection that has been silent for 120 s.
pub struct Client {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    records: VecDeque<String>,
    received: VecDeque<Received>,
    calls: u64,
    next_ping: Instant,
    unanswered_pings: u32,
    has_ended: bool,
}

/// Why a call on a [`Client`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The hub refused the message, or its chain rolled back. The connection is still open.
    #[error("the hub answered: {0}")]
    Refused(String),
    /// The chain's commit failed in a way that does not prove that nothing landed.
    #[error("{}", protocol::IN_DOUBT)]
    InDoubt,
    /// The hub closed the connection, for this reason.
    #[error("the hub closed the connection: {0}")]
    Closed(String),
    /// The socket failed, or something could not be encoded or decoded.
    #[error("the exchange with the hub failed")]
    Failed(#[source] BoxError),
}

fn failed(error: impl Into<BoxError>) -> ClientError {
    ClientError::Failed(error.into())
}

impl Client {
    /// Connects to a URL such as `ws://localhost:8080/messages?access_token=..`. For `wss`, turn on
    /// one of tokio-tungstenite's TLS features in your own manifest.
    ///
    /// # Errors
    /// If the hub cannot be reached within 15 s, or refuses the connection.
    pub async fn connect(url: &str) -> Result<Self, ClientError> {
        let connecting = tokio_tungstenite::connect_async_with_config(url, None, true);
        let (socket, _) =
            timeout(PING_INTERVAL, connecting).await.map_err(failed)?.map_err(failed)?;
        let mut client = Self {
            socket,
            records: VecDeque::new(),
            received: VecDeque::new(),
            calls: 0,
            next_ping: Instant::now() + PING_INTERVAL,
            unanswered_pings: 0,
            has_ended: false,
        };
        client.write(protocol::HANDSHAKE).await?;
        protocol::check_welcome(&client.next_record().await?).map_err(ClientError::Closed)?;
        Ok(client)
    }

    /// Sends a message under its `name`, and waits until its chain has committed.
    ///
    /// # Errors
    /// If the hub refuses the message, if its chain stops or fails, or if the connection ends.
    /// Only [`ClientError::Refused`] proves that it had no effect.
    pub async fn send(&mut self, name: &str, message: &impl Serialize) -> Result<(), ClientError> {
        let json = crate::base::json::encode(message).map_err(failed)?;
        let data = serde_json::value::RawValue::from_string(json).map_err(failed)?;
        let document = serde_json::to_string(&Incoming { name: name.into(), data, traceid: None })
            .map_err(failed)?;
        self.calls += 1;
        let call = self.calls.to_string();
        self.write(&protocol::invocation(Some(&call), protocol::SINGLE, &document)).await?;
        while !self.has_ended {
            if let Some((_, error)) = self.read().await?.filter(|(id, _)| *id == call) {
                return match error {
                    None => Ok(()),
                    Some(error) if error == protocol::IN_DOUBT => Err(ClientError::InDoubt),
                    Some(error) => Err(ClientError::Refused(error)),
                };
            }
        }
        Err(ClientError::Closed("it is shutting down".into()))
    }

    /// The next message, or `None` once the hub has shut down. Dropping the future loses nothing.
    ///
    /// # Errors
    /// If the hub closes the connection for a fault, or the connection breaks.
    pub async fn receive(&mut self) -> Result<Option<Received>, ClientError> {
        while self.received.is_empty() && !self.has_ended {
            self.read().await?;
        }
        Ok(self.received.pop_front())
    }

    /// Reads one record. If that completes a call, it returns the call's id and error.
    async fn read(&mut self) -> Result<Option<(String, Option<String>)>, ClientError> {
        match protocol::parse(&self.next_record().await?).map_err(failed)? {
            Record::Invocation { target, arguments, .. } => {
                for document in protocol::pushed(&target, &arguments).map_err(failed)? {
                    self.received.push_back(Received::parse(&document).map_err(failed)?);
                }
            }
            Record::Completion { id, error } => return Ok(id.map(|id| (id, error))),
            Record::Close { error: Some(reason) } => return Err(ClientError::Closed(reason)),
            Record::Close { error: None } => self.has_ended = true,
            Record::StreamInvocation { .. } | Record::Other => {}
        }
        Ok(None)
    }

    async fn next_record(&mut self) -> Result<String, ClientError> {
        loop {
            if let Some(record) = self.records.pop_front() {
                return Ok(record);
            }
            if self.next_ping <= Instant::now() {
                (self.next_ping, self.unanswered_pings) =
                    (Instant::now() + PING_INTERVAL, self.unanswered_pings + 1);
                if self.unanswered_pings > PATIENCE {
                    return Err(failed("the hub has fallen silent"));
                }
                // If the hub has closed, its last records say more than this write's error would.
                self.write(PING).await.ok();
            }
            let Ok(frame) = timeout_at(self.next_ping, self.socket.next()).await else { continue };
            if let Message::Text(frame) =
                frame.ok_or_else(|| failed("the connection has ended"))?.map_err(failed)?
            {
                self.records.extend(protocol::split(&frame).map_err(failed)?.map(String::from));
                self.unanswered_pings = 0;
            }
        }
    }

    async fn write(&mut self, record: &str) -> Result<(), ClientError> {
        self.socket.send(Message::text(record)).await.map_err(failed)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
