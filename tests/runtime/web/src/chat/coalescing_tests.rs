//! How messages are bundled.

use serde_json::json;
use wolverine::OutgoingMessages;
use wolverine::signalr::Push;

use super::peers::heard;
use super::{Do, Said, Ticked};
use crate::server::Server;

#[tokio::test]
async fn each_destination_has_its_own_buffer_and_a_shutdown_flushes_them() {
    let server = Server::start().await;
    let (mut socket, mut plain) = (server.socket("/by-size").await, server.socket("/chat").await);
    socket.invoke(json!({ "type": "do", "data": { "Join": "red" } })).await;
    let messages = OutgoingMessages::new()
        .with(Ticked(1))
        .with(Push::to_group("red", Ticked(100)))
        .with(Said("two".into()))
        .with(Ticked(3));
    server.app.publish_all(messages).await.unwrap();
    assert_eq!(socket.push().await, r#"ReceiveCoalescedMessages ticked=1 said="two" ticked=3"#);
    assert_eq!(plain.push().await, "ReceiveMessage ticked=1");

    server.app.shutdown().await.unwrap();
    assert_eq!(socket.push().await, "ReceiveMessage ticked=100");
    assert_eq!(socket.record().await, json!({ "type": 7, "allowReconnect": true }));
    assert_eq!(server.ask("POST /chat/negotiate", "").await.status, 503);
}

#[tokio::test]
async fn a_buffered_message_is_for_the_members_that_its_group_had() {
    let server = Server::start().await;
    let mut early = server.client("/by-size").await;
    let mut late = server.client("/by-size").await;
    let tell = |text: &str| server.app.invoke(Do::Tell("red".into(), text.into()));
    early.send("do", &Do::Join("red".into())).await.unwrap();
    tell("first").await.unwrap();
    late.send("do", &Do::Join("red".into())).await.unwrap();
    tell("second").await.unwrap();
    early.send("do", &Do::Leave("red".into())).await.unwrap();
    tell("third").await.unwrap();
    server.app.shutdown().await.unwrap();
    assert_eq!(heard(early).await, ["first", "second"]);
    assert_eq!(heard(late).await, ["second", "third"]);
}

#[tokio::test]
async fn the_timer_flushes_a_buffer_that_is_not_full() {
    let server = Server::start().await;
    let mut socket = server.socket("/racing").await;
    for tick in 0..2 {
        server.app.publish(Ticked(tick)).await.unwrap();
        assert_eq!(socket.push().await, format!("ReceiveMessage ticked={tick}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn flushes_by_time_and_by_size_do_not_overtake_each_other() {
    let server = Server::start().await;
    let heard = tokio::spawn(heard(server.client("/racing").await));
    for tick in 0..3000 {
        server.app.publish(Ticked(tick)).await.unwrap();
        if tick % 37 == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }
    server.app.shutdown().await.unwrap();
    assert_eq!(heard.await.unwrap(), (0..3000).collect::<Vec<_>>());
}
