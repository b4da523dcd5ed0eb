//! What the runtime does whatever the client prefers, and within the life of a transaction.

use std::sync::{Arc, Mutex};

use mongodb::bson::{Document, doc};
use mongodb::event::EventHandler;
use mongodb::event::command::CommandEvent;
use mongodb::options::ClientOptions;
use support::state::accounts::Record;
use support::state::projections::Statement;

use crate::drivers::{Server, count};
use crate::generated::{self, App, Services};
use crate::handlers::{Journal, Step};
use crate::world::{World, idle};

/// An app with more settings in its URL, and the commands that it sends.
async fn watched(world: &World, settings: &str) -> (App, Arc<Mutex<Vec<Document>>>) {
    let commands = Arc::<Mutex<Vec<_>>>::default();
    let seen = commands.clone();
    let mut options = ClientOptions::parse(format!("{}{settings}", world.url)).await.unwrap();
    options.command_event_handler = Some(EventHandler::callback(move |event| {
        if let CommandEvent::Started(started) = event {
            seen.lock().unwrap().push(started.command);
        }
    }));
    let store = mongodb::Client::with_options(options).unwrap();
    let services = Services {
        store,
        journal: Journal(world.folder.clone()).into(),
        trace: world.trace.clone(),
    };
    (generated::app(services).start().await.unwrap(), commands)
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn transactions_read_from_the_primary_and_commit_with_a_majority() {
    let world = World::new(Server::MongoDb).await;
    let (app, commands) =
        watched(&world, "&readPreference=secondaryPreferred&w=1&readConcernLevel=available").await;
    app.publish(Step { key: "1".into(), number: 0 }).await.unwrap();
    idle(&app).await;
    assert_eq!(world.rows().await, [(1, 0)]);
    let commands = commands.lock().unwrap();
    let commits = commands.iter().filter(|command| command.contains_key("commitTransaction"));
    let concerns: Vec<_> =
        commits.map(|command| command.get_document("writeConcern").unwrap()).collect();
    assert!(
        concerns.len() > 2 && concerns.iter().all(|concern| concern.get_str("w") == Ok("majority"))
    );
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_rebuild_deletes_in_several_transactions() {
    let world = World::new(Server::MongoDb).await;
    let (app, commands) = watched(&world, "").await;
    app.invoke(Record::Cents(1, 2)).await.unwrap();
    idle(&app).await;
    let before = count(&world.pool, "wolverine_documents").await.unwrap();
    let stale = (0..5000)
        .map(|id| doc! { "kind": "projection:statement", "tenant": "gone", "id": id.to_string() });
    world
        .pool
        .default_database()
        .unwrap()
        .collection("wolverine_documents")
        .insert_many(stale)
        .await
        .unwrap();
    app.rebuild::<Statement>().await.unwrap();
    assert_eq!(count(&world.pool, "wolverine_documents").await.unwrap(), before);

    let commands = commands.lock().unwrap();
    let deletions =
        commands.iter().filter(|command| command.get_str("delete") == Ok("wolverine_documents"));
    let large = deletions.filter(|command| command.to_string().len() > 10_000);
    let mut transactions: Vec<_> =
        large.map(|command| (command.get("lsid"), command.get("txnNumber"))).collect();
    transactions.dedup();
    assert_eq!(transactions.len(), 3);
}
