//! Pushes messages to 100 clients, which count their frames and check the order.

wolverine::include_generated!();

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Parser};
use futures_util::{SinkExt, StreamExt};
use harness::{Figure, Figures, Run, Step};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use wolverine::signalr::Hub;

const CLIENTS: usize = 100;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    run: Run,
    #[arg(long, action = ArgAction::Set)]
    coalesce: bool,
}

#[derive(Serialize)]
pub struct Coalesced(i64);

#[derive(Serialize)]
pub struct Plain(i64);

#[derive(Deserialize)]
struct Record {
    target: Option<String>,
    #[serde(default)]
    arguments: Vec<String>,
}

#[derive(Deserialize)]
struct Batch {
    items: Vec<String>,
}

#[derive(Deserialize)]
struct Document {
    data: i64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { run, coalesce } = Arguments::parse();
    if run.step == Step::Prepare {
        return Ok(());
    }
    let services = generated::Services { coalesced: Hub::new(), plain: Hub::new() };
    let app = generated::app(services).start().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url =
        format!("ws://{}/{}", listener.local_addr()?, if coalesce { "coalesced" } else { "plain" });
    tokio::spawn(axum::serve(listener, generated::router(&app)).into_future());

    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        let (mut socket, _) = tokio_tungstenite::connect_async(&url).await?;
        socket.send("{\"protocol\":\"json\",\"version\":1}\x1e".into()).await?;
        socket.next().await.context("no handshake")??;
        clients.push(tokio::spawn(listen(socket, run.count)));
    }
    let start = Instant::now();
    for number in 0..run.count {
        if coalesce {
            app.publish(Coalesced(number)).await
        } else {
            app.publish(Plain(number)).await
        }?;
    }
    let mut frames = 0;
    for client in clients {
        frames += client.await??;
    }
    let time = start.elapsed().as_secs_f64();
    Figures([(Figure::Frames, f64::from(frames)), (Figure::Time, time)].into()).print()
}

/// Returns how many frames it took to get all the messages.
async fn listen(mut socket: WebSocketStream<MaybeTlsStream<TcpStream>>, count: i64) -> Result<u32> {
    let mut next = 0;
    let mut frames = 0;
    while next < count {
        let frame = socket.next().await.context("messages were lost")??;
        let Record { target, arguments } =
            serde_json::from_str(frame.to_text()?.trim_end_matches('\x1e'))?;
        let documents = match target.as_deref() {
            Some("ReceiveCoalescedMessages") => {
                serde_json::from_str::<Batch>(&arguments.concat())?.items
            }
            _ => arguments,
        };
        for document in documents {
            let Document { data } = serde_json::from_str(&document)?;
            ensure!(data == next, "{data} came in place of {next}");
            next += 1;
        }
        frames += 1;
    }
    Ok(frames)
}
