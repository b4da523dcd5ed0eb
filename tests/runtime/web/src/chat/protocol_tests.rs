//! The ways in which clients other than the one for JavaScript connect.

use axum::body::Body;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::server::Server;

const HANDSHAKE: &str = "{\"protocol\":\"json\",\"version\":1}\x1e";

#[tokio::test]
async fn a_client_that_names_no_version_gets_version_0_and_can_send_binary_frames() {
    let server = Server::start().await;
    let answer: Value =
        serde_json::from_str(&server.ask("POST /chat/negotiate", "").await.body).unwrap();
    assert_eq!((&answer["negotiateVersion"], answer.get("connectionToken")), (&json!(0), None));
    let path = format!("/chat?id={}", answer["connectionId"].as_str().unwrap());
    let mut socket = server.socket_before_handshake(&path).await;
    socket.write(Message::binary(HANDSHAKE)).await;
    assert_eq!(socket.record().await, json!({}));
}

#[tokio::test]
async fn a_socket_opens_over_http_2() {
    use futures_util::{SinkExt, StreamExt};

    let server = Server::start().await;
    let stream = TokioIo::new(TcpStream::connect(server.address).await.unwrap());
    let (mut client, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    let url = server.url("/chat").replace("ws:", "http:");
    // The server's settings, which allow CONNECT, have come by the time of an answer.
    client.send_request(hyper::Request::get(&url).body(Body::empty()).unwrap()).await.unwrap();
    let request = hyper::Request::connect(&url)
        .extension(hyper::ext::Protocol::from_static("websocket"))
        .header("sec-websocket-version", "13");
    let response = client.send_request(request.body(Body::empty()).unwrap()).await.unwrap();
    assert_eq!(response.status(), 200);
    let upgraded = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Client, None).await;
    socket.send(Message::text(HANDSHAKE)).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("{}\x1e"));
}
