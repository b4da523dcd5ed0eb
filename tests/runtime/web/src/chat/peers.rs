//! Two kinds of client: the runtime's own, and a bare socket that shows each frame.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use wolverine::signalr::Client;

use crate::server::Server;
use support::PATIENCE;

pub struct Socket(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Server {
    pub fn url(&self, hub: &str) -> String {
        format!("ws://{}/v1{hub}", self.address)
    }

    pub async fn client(&self, hub: &str) -> Client {
        Client::connect(&self.url(hub)).await.unwrap()
    }

    pub async fn socket_before_handshake(&self, hub: &str) -> Socket {
        Socket(tokio_tungstenite::connect_async(self.url(hub)).await.unwrap().0)
    }

    pub async fn socket(&self, hub: &str) -> Socket {
        let mut socket = self.socket_before_handshake(hub).await;
        assert_eq!(socket.greet().await, json!({}));
        socket
    }
}

impl Socket {
    pub async fn write(&mut self, frame: impl Into<Message>) {
        self.0.send(frame.into()).await.unwrap();
    }

    pub async fn greet(&mut self) -> Value {
        self.write("{\"protocol\":\"json\",\"version\":1}\x1e").await;
        self.record().await
    }

    /// Sends a document, and returns the completion's error.
    pub async fn invoke(&mut self, document: Value) -> Value {
        let record = json!({ "type": 1, "invocationId": "1", "target": "ReceiveMessage", "arguments": [document.to_string()] });
        self.write(format!("{record}\x1e")).await;
        let completion = self.record().await;
        assert_eq!(completion["type"], 3, "{completion}");
        completion["error"].clone()
    }

    /// The next record that is no ping.
    pub async fn record(&mut self) -> Value {
        loop {
            let frame = timeout(PATIENCE, self.0.next()).await.unwrap().unwrap().unwrap();
            let record: Value =
                serde_json::from_str(frame.to_text().unwrap().strip_suffix('\x1e').unwrap())
                    .unwrap();
            if record["type"] != 6 {
                return record;
            }
        }
    }

    /// The next push, as its target and each document's type and data.
    pub async fn push(&mut self) -> String {
        let record = self.record().await;
        let parse = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
        let argument = parse(&record["arguments"][0]);
        let documents = match argument["wolverineBatch"] == true {
            true => argument["items"].as_array().unwrap().iter().map(parse).collect(),
            false => vec![argument],
        };
        let items =
            documents.iter().map(|it| format!(" {}={}", it["type"].as_str().unwrap(), it["data"]));
        record["target"].as_str().unwrap().to_owned() + &items.collect::<String>()
    }
}

/// The data of all that a client gets until the hub shuts down.
pub async fn heard(mut client: Client) -> Vec<Value> {
    let mut all = Vec::new();
    while let Some(received) = timeout(PATIENCE, client.receive()).await.unwrap().unwrap() {
        all.push(received.data().unwrap());
    }
    all
}
