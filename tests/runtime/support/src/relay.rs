//! A relay on loopback that breaks a connection when the app's own data tells it to.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// Relays to a port of this machine until the test ends, and returns its own.
pub async fn relay_to(port: u16) -> u16 {
    let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
    let own = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, port));
        }
    });
    own
}

async fn relay(mut client: TcpStream, port: u16) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut ahead_of_commit = false;
    let mut after_commit = false;
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let sent = &up[..read?];
                let has = |text: &str| sent.windows(text.len()).any(|it| it == text.as_bytes());
                ahead_of_commit |= has("cut ahead of the commit");
                after_commit |= has("cut after the commit");
                if sent.is_empty() || has("cut now") || (ahead_of_commit && has("COMMIT")) {
                    return Ok(());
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
