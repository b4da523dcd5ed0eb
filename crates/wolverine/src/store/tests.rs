//! The store, with no app around it.

use std::sync::Arc;
use std::time::Duration;

use sqlx::SqlitePool;

use super::migrations::FORMAT;
use super::{Ack, Claim, Holder, Store};
use crate::message::{NewRow, RoutingKey};

fn new_row(body: &str) -> NewRow {
    let [queue, keyed_by, chain, name] = ["default", "", "message", "ping"].map(String::from);
    let routing = RoutingKey { queue, keyed_by, chain, name };
    NewRow { routing, lane: None, body: body.into(), envelope: "{}".into(), delay: Duration::ZERO }
}

#[tokio::test]
async fn it_opens_twice_and_a_claim_is_acknowledged_once() {
    let pool = Arc::new(SqlitePool::connect("sqlite::memory:").await.unwrap());
    let first = Store::open(pool.clone()).await.unwrap();
    let mut write = first.write().await.unwrap();
    write.insert(&[new_row("1"), new_row("2")]).await.unwrap();
    write.commit().await.unwrap();

    let store = Store::open(pool).await.unwrap();
    let mut write = store.write().await.unwrap();
    assert_eq!(write.format().await.unwrap(), Some(FORMAT));
    let first = write.scan("default", 0, 1).await.unwrap().remove(0);
    let holder = Holder { node: "a", token: "token" };
    let [row] = &write.claim(&[first.id], holder).await.unwrap()[..] else {
        panic!("expected one row")
    };
    assert_eq!(row.body, "1");

    let ack = Ack { claims: vec![Claim { id: row.id, token: "token".into() }], ..Ack::default() };
    ack.acknowledge_and_insert(&mut *write, &[]).await.unwrap();
    assert!(ack.acknowledge_and_insert(&mut *write, &[]).await.is_err());
    assert_eq!(write.depths().await.unwrap(), [("default".to_owned(), 1)]);
}
