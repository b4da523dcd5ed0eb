//! Who is let in, and who is closed.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Said;
use crate::server::Server;

async fn status_of_upgrade(server: &Server, hub: &str, origin: &str) -> u16 {
    let mut request = server.url(hub).into_client_request().unwrap();
    request.headers_mut().insert("origin", origin.parse().unwrap());
    match tokio_tungstenite::connect_async(request).await {
        Ok((_, response)) => response.status().as_u16(),
        Err(Error::Http(response)) => response.status().as_u16(),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn other_origins_are_refused_unless_they_are_allowed() {
    let server = Server::start().await;
    for (origin, is_let_in) in [
        (format!("http://{}", server.address).as_str(), true),
        ("https://friend.example", true),
        ("https://friend.example.org", false),
        ("http://127.0.0.1", false),
        ("null", false),
    ] {
        let answer = server.ask(&format!("POST /chat/negotiate\norigin: {origin}"), "").await;
        assert_eq!(answer.header("access-control-allow-origin"), is_let_in.then_some(origin));
        let statuses = [answer.status, status_of_upgrade(&server, "/chat", origin).await];
        assert_eq!(statuses, if is_let_in { [200, 101] } else { [403, 403] }, "{origin}");
    }
    assert_eq!(status_of_upgrade(&server, "/racing", "https://friend.example").await, 403);
    let preflight = "OPTIONS /chat/negotiate\norigin: https://friend.example\naccess-control-request-headers: authorization";
    assert_eq!(
        server.ask(preflight, "").await.header("access-control-allow-headers"),
        Some("authorization")
    );
}

#[tokio::test]
async fn a_token_opens_its_own_connection_and_an_id_opens_none() {
    let server = Server::start().await;
    let answer = server.ask("POST /chat/negotiate?negotiateVersion=1", "").await;
    let answer: Value = serde_json::from_str(&answer.body).unwrap();
    let [by_id, by_token] = ["connectionId", "connectionToken"]
        .map(|key| format!("/chat?id={}", answer[key].as_str().unwrap()));
    assert_eq!(status_of_upgrade(&server, &by_id, "https://friend.example").await, 404);

    let mut socket = server.socket(&by_token).await;
    let second = server.socket_before_handshake(&by_token).await.greet().await;
    assert_eq!(second["error"], "this connection is open already");
    let who = json!({ "type": 1, "target": "ReceiveMessage", "arguments": [r#"{"type":"do","data":"WhoAmI"}"#] });
    socket.write(format!("{who}\x1e")).await;
    assert_eq!(socket.push().await, format!("ReceiveMessage said={}", answer["connectionId"]));
}

#[tokio::test]
async fn a_malformed_frame_closes_its_connection_with_a_reason() {
    let server = Server::start().await;
    for (frame, why) in [
        (Message::text("{\"type\":6}"), "the frame does not end with a record separator"),
        (Message::text("{\"type\":\x1e"), "the record is not one of the JSON protocol"),
        (Message::text("[".repeat(60_000) + "\x1e"), "the record is not one of the JSON protocol"),
        (Message::text("{\"type\":1}\x1e"), "the invocation has no target"),
        (Message::binary(&b"\xff\x1e"[..]), "a frame is not UTF-8"),
        (Message::text("x".repeat(65_537)), "the frame is larger than 64 KiB"),
    ] {
        let mut socket = server.socket("/chat").await;
        socket.write(frame).await;
        assert_eq!(
            socket.record().await,
            json!({ "type": 7, "error": why, "allowReconnect": false })
        );
    }
}

#[tokio::test]
async fn a_handshake_that_is_wrong_or_late_is_refused() {
    let server = Server::start().await;
    let mut wrong = server.socket_before_handshake("/chat").await;
    let mut late = server.socket_before_handshake("/chat").await;
    wrong.write("{\"protocol\":\"messagepack\",\"version\":1}\x1e").await;
    assert_eq!(
        wrong.record().await["error"],
        "this hub speaks only version 1 of the protocol `json`"
    );
    assert_eq!(late.record().await["error"], "there was no handshake within 5 s");
}

#[tokio::test]
async fn a_silent_client_is_closed_and_one_that_speaks_is_kept() {
    let skip = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
    };
    let server = Server::start().await;
    let mut silent = server.socket("/chat").await;
    let mut speaking = server.socket("/chat").await;
    let unknown = || json!({ "type": "unknown", "data": null });
    skip(70).await;
    speaking.invoke(unknown()).await;
    skip(51).await;
    assert_eq!(
        silent.record().await,
        json!({ "type": 7, "error": "the client was silent for 120 s", "allowReconnect": true })
    );
    assert_eq!(speaking.invoke(unknown()).await, "this hub does not accept that type of message");
}

#[tokio::test]
async fn a_client_in_too_many_groups_is_closed() {
    let server = Server::start().await;
    let mut socket = server.socket("/chat").await;
    let join = |group: u32| json!({ "type": "do", "data": { "Join": group.to_string() } });
    // To join a group again does not count.
    for group in (0..1000).chain([0]) {
        assert_eq!(socket.invoke(join(group)).await, Value::Null);
    }
    server.app.idle().await;
    server.app.publish(Said("still here".into())).await.unwrap();
    assert_eq!(socket.push().await, r#"ReceiveMessage said="still here""#);

    let record =
        json!({ "type": 1, "target": "ReceiveMessage", "arguments": [join(1000).to_string()] });
    socket.write(format!("{record}\x1e")).await;
    assert_eq!(socket.record().await["error"], "the client is in more than 1,000 groups");
}

#[tokio::test]
async fn a_client_that_does_not_read_is_closed_and_holds_up_no_other() {
    let server = Server::start().await;
    let mut slow = server.socket("/chat").await;
    let mut quick = server.client("/chat").await;
    // Enough for the backlog and for the kernel's buffers.
    for _ in 0..32 {
        server.app.publish(Said("x".repeat(1_000_000))).await.unwrap();
        assert_eq!(quick.receive().await.unwrap().unwrap().json().len(), 1_000_002);
    }
    let mut record = slow.record().await;
    while record["type"] == 1 {
        record = slow.record().await;
    }
    assert_eq!(record["error"], "the client is more than 16 MiB behind");
}

#[tokio::test]
async fn a_message_that_is_too_large_is_dead_lettered() {
    let server = Server::start().await;
    let (_, activity) =
        server.app.track(server.app.publish(Said("x".repeat(1 << 20)))).await.unwrap();
    let queues: Vec<_> =
        activity.dead_letters().iter().map(|letter| letter.queue.as_str()).collect();
    assert_eq!(queues, ["route:chat", "route:by_size"]);
}
