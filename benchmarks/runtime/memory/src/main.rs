//! `invoke` without a store, and `tokio::spawn` of the same handler. Calls are made one at a time.

wolverine::include_generated!();

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use harness::{Figures, Run, Step};
use wolverine::Reply;

#[derive(Parser)]
struct Arguments {
    call: Call,
    #[command(flatten)]
    run: Run,
    /// Calls from the thread in `block_on`, and not from a task.
    #[arg(long)]
    block_on: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Call {
    Invoke,
    Spawn,
}

pub struct Increment(i64);

#[wolverine::handler]
pub async fn increment(message: &Increment) -> Reply<i64> {
    Reply(message.0 + 1)
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { call, run, block_on } = Arguments::parse();
    if run.step == Step::Prepare {
        return Ok(());
    }
    let calls = measure(call, run.count);
    if block_on { calls.await } else { tokio::spawn(calls).await? }?.print()
}

async fn measure(call: Call, count: i64) -> Result<Figures> {
    let app = generated::app(generated::Services {}).start().await?;
    let start = Instant::now();
    for number in 0..count {
        let message = Increment(number);
        let reply = match call {
            Call::Invoke => app.invoke(message).await?,
            Call::Spawn => tokio::spawn(async move { increment(&message).await }).await?.0,
        };
        ensure!(reply == number + 1, "the reply to {number} was {reply}");
    }
    let figures = Figures::of_calls(count, start.elapsed());
    app.shutdown().await?;
    Ok(figures)
}
