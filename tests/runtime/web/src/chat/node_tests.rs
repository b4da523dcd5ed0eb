//! Pushes and changes to groups reach the clients of every node.

use wolverine::MessageMetadata;
use wolverine::signalr::{Client, Push};

use super::peers::heard;
use super::{Do, Said, Seat};
use crate::server::Server;

async fn next(client: &mut Client) -> String {
    let received = tokio::time::timeout(support::PATIENCE, client.receive()).await;
    received.unwrap().unwrap().unwrap().data().unwrap()
}

#[tokio::test]
async fn every_destination_is_reached_on_another_node_and_no_other_tenant() {
    let here = Server::start().await;
    // This node gets the lane of `Seat`, and keeps it.
    here.trace.hold("seats");
    here.app.publish(Seat(None)).await.unwrap();
    here.trace.until("seating", 1).await;
    let there = here.another().await;
    let mut member = there.client("/chat?access_token=acme").await;
    let stranger = there.client("/chat?access_token=other").await;
    member.send("do", &Do::WhoAmI).await.unwrap();
    let id = next(&mut member).await;

    // The handlers run here, for a connection that is there.
    let app = here.app.with(MessageMetadata::new().tenant("acme"));
    let tell = |text: &str| Do::Tell("red".into(), text.into());
    app.invoke(tell("too early")).await.unwrap();
    member.send("do", &Do::Seat("red".into())).await.unwrap();
    let claimed = "select count(*) from wolverine_deliveries where state = 'claimed'";
    support::eventually("the claim of both", || async { here.count(claimed).await == 2 }).await;
    here.trace.release("seats");
    assert_eq!(here.log().await.iter().filter(|entry| *entry == "seating").count(), 2);
    app.invoke(tell("group")).await.unwrap();
    app.publish(Push::to_connection(&id, Said("connection".into()))).await.unwrap();
    app.publish(Said("all".into())).await.unwrap();
    for expected in ["group", "connection", "all"] {
        assert_eq!(next(&mut member).await, expected);
    }
    there.app.shutdown().await.unwrap();
    assert_eq!([heard(member).await, heard(stranger).await], [[""; 0]; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clients_of_all_nodes_get_one_order_and_a_shutdown_loses_nothing() {
    let one = Server::start().await;
    let (two, three) = (one.another().await, one.another().await);
    let mut clients = [one.client("/chat").await, two.client("/chat").await];
    let send = async |server: &Server, name: &str| {
        for number in 0..100 {
            server.app.publish(Said(format!("{name} {number}"))).await.unwrap();
        }
    };
    tokio::join!(send(&one, "one"), send(&two, "two"), send(&three, "three"));
    three.app.shutdown().await.unwrap();

    let mut orders = [vec![], vec![]];
    for (client, order) in clients.iter_mut().zip(&mut orders) {
        for _ in 0..300 {
            order.push(next(client).await);
        }
    }
    assert_eq!(orders[0], orders[1]);
    for name in ["one", "two", "three"] {
        let numbers =
            orders[0].iter().filter_map(|text| text.strip_prefix(name)?.trim().parse().ok());
        assert_eq!(numbers.collect::<Vec<u32>>(), Vec::from_iter(0..100));
    }
}

#[tokio::test]
async fn a_node_that_is_alone_stores_no_push() {
    let server = Server::start().await;
    let mut client = server.client("/chat").await;
    server.app.publish(Said("all".into())).await.unwrap();
    assert_eq!(next(&mut client).await, "all");
    server.app.shutdown().await.unwrap();
    assert_eq!(
        server.count("select count(*) from sqlite_sequence where name = 'wolverine_pushes'").await,
        0
    );
}
