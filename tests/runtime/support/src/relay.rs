//! A relay on loopback that breaks a connection when the app's own data tells it to.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Default)]
pub struct Relay {
    pub port: u16,
    /// How many packets the clients have sent.
    pub packets: AtomicUsize,
    /// A connection falls silent when it has sent each of these texts, in their order.
    silence: Mutex<Vec<&'static str>>,
}

impl Relay {
    /// Relays to a port of this machine until the test ends.
    pub async fn to(port: u16) -> Arc<Self> {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
        let own = Arc::new(Self { port: listener.local_addr().unwrap().port(), ..Self::default() });
        let shared = own.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(shared.clone(), client, port));
            }
        });
        own
    }

    /// Returns once one connection has sent each of `texts`. From the last on it carries nothing, and neither
    /// end is told.
    pub async fn silence_one(&self, texts: &[&'static str]) {
        *self.silence.lock().unwrap() = texts.to_vec();
        crate::eventually("the silence", || async { self.silence.lock().unwrap().is_empty() })
            .await;
    }
}

async fn relay(relay: Arc<Relay>, mut client: TcpStream, port: u16) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut ahead_of_commit = false;
    let mut after_commit = false;
    let mut seen = 0;
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let sent = &up[..read?];
                let readable = String::from_utf8_lossy(sent);
                let has = |text: &str| readable.contains(text);
                ahead_of_commit |= has("cut ahead of the commit");
                after_commit |= has("cut after the commit");
                if sent.is_empty() || has("cut now") || (ahead_of_commit && has("COMMIT")) {
                    return Ok(());
                }
                relay.packets.fetch_add(1, SeqCst);
                let is_silent = {
                    let mut silence = relay.silence.lock().unwrap();
                    seen = seen.min(silence.len().saturating_sub(1));
                    seen += usize::from(silence.get(seen).is_some_and(|text| has(text)));
                    seen > 0 && seen == silence.len() && !std::mem::take(&mut *silence).is_empty()
                };
                if is_silent {
                    return std::future::pending().await;
                }
                server.write_all(sent).await?;
                if after_commit && has("COMMIT") {
                    return server.read(&mut down).await.map(drop);
                }
            }
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
        }
    }
}
