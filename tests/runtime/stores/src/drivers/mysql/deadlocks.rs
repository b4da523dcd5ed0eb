//! A deadlock ends MariaDB's whole transaction, and later statements would commit by themselves.

use std::time::Duration;

use sqlx::Executor;

use crate::drivers::Server;
use crate::generated::Profile;
use crate::world::{World, idle};
use support::PATIENCE;
use support::state::accounts::{Account, Record};
use support::state::projections::Vault;

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn an_inline_projection_writes_nothing_after_a_deadlock() {
    let world = World::new(Server::MySql).await;
    let app = world.start(Profile::Default, 5).await;
    app.invoke(Record::Cents(1, 1)).await.unwrap();
    idle(&app).await;

    // The server rolls back the transaction that has done less.
    let mut rival = world.pool.begin().await.unwrap();
    rival.execute(super::MUCH_WORK).await.unwrap();
    let lock = "select 1 from wolverine_documents where (kind, tenant, id) = (?, '', 'pennies') for update";
    let kind = "select cast(kind as char) from wolverine_documents where id = 'pennies'";
    let kind: String = sqlx::query_scalar(kind).fetch_one(&world.pool).await.unwrap();
    sqlx::query(lock).bind(kind).fetch_one(&mut *rival).await.unwrap();

    let deadlock = async {
        let waiting = "select 1 from information_schema.processlist
                       where db = database() and info like 'UPDATE wolverine_documents%' and time > 0";
        while world.pool.fetch_optional(waiting).await.unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        rival.execute("select * from wolverine_events for update").await.unwrap();
        rival.rollback().await.unwrap();
    };
    let both = async { tokio::join!(app.invoke(Record::Cents(2, 1)), deadlock) };
    tokio::time::timeout(PATIENCE, both).await.unwrap().0.unwrap();

    // The chain has run again, and its first attempt has left nothing.
    assert_eq!(app.document::<Vault>("pennies").await.unwrap().unwrap().deposits, 2);
    assert_eq!(app.aggregate::<Account>(2).await.unwrap().unwrap().1, 1);
}
