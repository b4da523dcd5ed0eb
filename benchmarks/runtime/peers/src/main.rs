//! Other crates at the unit of work: take a message, insert a row, and send a follow-up.

mod with_apalis;
mod with_graphile;
mod with_ruststream;

use anyhow::Result;
use clap::{Parser, Subcommand};
use harness::{Run, drain};

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    peer: Peer,
}

#[derive(Subcommand)]
enum Peer {
    Apalis(Tuned<with_apalis::Settings>),
    Graphile(Tuned<with_graphile::Settings>),
    Ruststream(Tuned<with_ruststream::Settings>),
}

#[derive(clap::Args)]
struct Tuned<S: clap::Args> {
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    settings: S,
}

#[tokio::main]
async fn main() -> Result<()> {
    match Arguments::parse().peer {
        Peer::Apalis(Tuned { run, settings }) => {
            drain(&run, with_apalis::Apalis { pool: run.sqlite().await?, settings }).await
        }
        Peer::Graphile(Tuned { run, settings }) => {
            drain(&run, with_graphile::Graphile { pool: run.postgres().await?, settings }).await
        }
        Peer::Ruststream(Tuned { run, settings }) => with_ruststream::drain(&run, settings).await,
    }
}
