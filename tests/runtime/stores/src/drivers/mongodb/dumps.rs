//! Copies the runtime's collections as commands in Extended JSON, one on each line.

use anyhow::{Context, Result};
use mongodb::bson::{Bson, Document, doc, to_document};
use mongodb::{Client, Database};

use crate::world::World;

fn database(client: &Client) -> Result<Database> {
    client.default_database().context("no database")
}

pub async fn dump(world: &World) -> Result<String> {
    let database = database(&world.pool)?;
    let mut commands = Vec::new();
    let mut names = database.list_collection_names().await?;
    names.retain(|name| name.starts_with("wolverine_"));
    names.sort();
    for name in &names {
        let collection = database.collection::<Document>(name);
        let mut indexes = collection.list_indexes().await?;
        while indexes.advance().await? {
            let index = to_document(&indexes.deserialize_current()?)?;
            commands.push(doc! { "createIndexes": name, "indexes": [index] });
        }
        let mut documents = collection.find(doc! {}).await?;
        while documents.advance().await? {
            commands.push(doc! { "insert": name, "documents": [documents.deserialize_current()?] });
        }
    }
    let line = |command| Bson::Document(command).into_canonical_extjson().to_string() + "\n";
    Ok(commands.into_iter().map(line).collect())
}

/// Runs commands in the form of a dump.
pub async fn execute(client: &Client, script: &str) -> Result<()> {
    for line in script.lines() {
        let answer = database(client)?.run_command(serde_json::from_str(line)?).await?;
        anyhow::ensure!(!answer.contains_key("writeErrors"), "{answer}");
    }
    Ok(())
}
