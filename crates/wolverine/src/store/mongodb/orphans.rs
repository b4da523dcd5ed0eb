//! Ends the transactions that nobody will finish.
//!
//! The server keeps a transaction, and its writes' locks, for 60 s after its client has gone. Unlike the SQL
//! servers, it takes no shorter limit from the client. So the runtime kills the sessions itself.

use std::collections::BTreeMap;
use std::time::Duration;

use mongodb::bson::{Bson, Document, doc};
use mongodb::{Client, ClientSession};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::access::answer;
use crate::store::Result;

/// By then the server has ended the transaction by itself.
const LIFETIME: Duration = Duration::from_secs(90);

/// The sessions in which this process has lately begun transactions, by the text of their ids. The driver
/// reuses sessions, so these are few, and will have the next transactions too.
static RECENT: Mutex<BTreeMap<String, (Document, Instant)>> = Mutex::new(BTreeMap::new());

pub(super) fn note(session: &ClientSession) {
    RECENT.lock().insert(session.id().to_string(), (session.id().clone(), Instant::now()));
}

/// What a node stores with its lease, for whoever takes over from it.
pub(super) fn recent() -> Vec<Document> {
    let mut recent = RECENT.lock();
    recent.retain(|_, (_, used_at)| used_at.elapsed() < LIFETIME);
    recent.values().map(|(id, _)| id.clone()).collect()
}

/// A user needs no privilege to kill its own sessions.
pub(super) async fn kill(client: &Client, sessions: &[Bson]) -> Result<()> {
    // An empty list would stand for all of the user's.
    if sessions.is_empty() {
        return Ok(());
    }
    answer(client.database("admin").run_command(doc! { "killSessions": sessions })).await.map(drop)
}

/// A session that is about to commit. Unless the commit is answered, the session is killed.
pub struct Committing(Option<ClientSession>);

impl Committing {
    /// Takes the session over.
    pub fn of(session: ClientSession) -> Self {
        Self(Some(session))
    }

    /// The driver's own commit.
    pub async fn commit_transaction(mut self) -> mongodb::error::Result<()> {
        if let Some(session) = &mut self.0 {
            session.commit_transaction().await?;
        }
        self.0 = None;
        Ok(())
    }
}

impl Drop for Committing {
    fn drop(&mut self) {
        if let (Some(session), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            // The task owns the session, so that the driver does not reuse it meanwhile.
            runtime.spawn(async move {
                let killed = kill(&session.client(), &[session.id().into()]).await;
                drop(session);
                killed
            });
        }
    }
}
