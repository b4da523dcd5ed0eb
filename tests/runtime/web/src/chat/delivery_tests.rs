//! Who gets what.

use serde_json::json;
use wolverine::MessageMetadata;
use wolverine::signalr::{ClientError, Push};

use super::peers::heard;
use super::{Do, Noticed, Relay, Said};
use crate::server::Server;

#[tokio::test]
async fn a_message_reaches_its_destination_and_never_another_tenant() {
    let server = Server::start().await;
    let mut ada = server.client("/chat?access_token=acme").await;
    let mut bob = server.client("/chat?access_token=acme").await;
    let mut other = server.client("/chat?access_token=other").await;
    let mut nobody = server.client("/chat").await;
    ada.send("do", &Do::WhoAmI).await.unwrap();
    let answer = ada.receive().await.unwrap().unwrap();
    assert_eq!((answer.name(), answer.tenant()), ("said", Some("acme")));
    let id: String = answer.data().unwrap();

    for client in [&mut bob, &mut other, &mut nobody] {
        client.send("do", &Do::Join("red".into())).await.unwrap();
    }
    ada.send("do", &Do::Shout("all".into())).await.unwrap();
    ada.send("do", &Do::Tell("red".into(), "group".into())).await.unwrap();
    bob.send("do", &Do::Leave("red".into())).await.unwrap();
    ada.send("do", &Do::Tell("red".into(), "too late".into())).await.unwrap();
    for tenant in ["acme", "other"] {
        let app = server.app.with(MessageMetadata::new().tenant(tenant));
        app.publish(Push::to_connection(&id, Said(format!("from {tenant}")))).await.unwrap();
    }
    server.app.publish(Said("no tenant".into())).await.unwrap();
    server.app.shutdown().await.unwrap();

    assert_eq!(heard(ada).await, ["all", "from acme"]);
    assert_eq!(heard(bob).await, ["all", "group"]);
    assert_eq!(heard(other).await, [""; 0]);
    assert_eq!(heard(nobody).await, ["no tenant"]);
}

#[tokio::test]
async fn the_caller_is_known_behind_a_stored_cascade() {
    let server = Server::start().await;
    let mut caller = server.client("/chat").await;
    let bystander = server.client("/chat").await;
    caller.send("forward", &Relay("back".into())).await.unwrap();
    assert_eq!(caller.receive().await.unwrap().unwrap().json(), "\"back\"");
    server.app.shutdown().await.unwrap();
    assert_eq!(heard(bystander).await, [""; 0]);
}

#[tokio::test]
async fn a_destination_that_cannot_be_worked_out_is_an_error_and_no_broadcast() {
    let server = Server::start().await;
    let client = server.client("/chat").await;
    let tell = |group: String| Do::Tell(group, "lost".into());
    for what in [Do::WhoAmI, Do::Join("red".into()), tell(String::new()), tell("x".repeat(201))] {
        let error = server.app.invoke(what).await.unwrap_err();
        assert!(format!("{error:?}").contains("cannot be pushed, because"), "{error:?}");
    }
    server.app.publish(Push::to_connection("", Said("lost".into()))).await.unwrap_err();
    server.app.shutdown().await.unwrap();
    assert_eq!(heard(client).await, [""; 0]);
}

#[tokio::test]
async fn nothing_is_pushed_for_a_transaction_that_rolled_back() {
    let server = Server::start().await;
    let mut plain = server.client("/chat").await;
    let coalesced = server.client("/by-size").await;
    for what in [Do::DoomTheCommit, Do::Fail] {
        let error = plain.send("do", &what).await.unwrap_err();
        assert!(
            matches!(&error, ClientError::Refused(why) if why == "the message failed"),
            "{error}"
        );
    }
    plain.send("do", &Do::Shout("kept".into())).await.unwrap();
    server.app.shutdown().await.unwrap();
    assert_eq!([heard(plain).await, heard(coalesced).await], [["kept"]; 2]);
}

#[tokio::test]
async fn a_client_sends_only_listed_types_and_cannot_pick_its_tenant() {
    let server = Server::start().await;
    let mut socket = server.socket("/chat?access_token=acme").await;
    for (document, why) in [
        (json!({ "type": "relayed", "data": "x" }), "this hub does not accept"),
        (json!({ "type": "said", "data": "x" }), "this hub does not accept"),
        (json!({ "type": "relay", "data": 7 }), "`data` is no `relay`"),
        (json!({ "type": "relay" }), "the document is not JSON with"),
        (json!({ "type": "typed", "data": null, "traceid": "a\nb" }), "`traceid` takes"),
    ] {
        let error = socket.invoke(document).await;
        assert!(error.as_str().unwrap().starts_with(why), "{error}");
    }
    let forged = json!({ "type": "typed", "data": null, "tenantid": "other", "traceid": "flow" });
    assert_eq!(socket.invoke(forged).await, json!(null));
    assert_eq!(server.log().await, ["typed 1 Some(\"acme\") flow"]);
}

#[tokio::test]
async fn only_a_bare_message_reaches_its_handler_too() {
    let server = Server::start().await;
    server.app.publish(Push::to_group("red", Noticed)).await.unwrap();
    assert_eq!(server.log().await, [""; 0]);
    server.app.publish(Noticed).await.unwrap();
    assert_eq!(server.log().await, ["noticed"]);
}
