//! MongoDB, through its own driver. Transactions need a replica set.

use async_trait::async_trait;
pub use mongodb::Client;
use mongodb::ClientSession;
use mongodb::bson::doc;
use mongodb::error::{TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT};

use crate::base::{BoxError, Error};
pub use crate::store::mongodb::Committing;
use crate::store::mongodb::{GUARDS, collection, failed, start, write_marker};
use crate::store::{Backend, Capacity, Connection, Result, Session, retry_on_conflict};

/// What the provider's `begin` yields.
pub type Transaction = ClientSession;

/// Starts a session and a transaction, and writes the document that [`guard`] looks for.
pub async fn begin(client: &Client) -> Result<ClientSession> {
    // Transactions that each create the collection conflict, which only the first few can.
    retry_on_conflict(|| async {
        let mut session = start(client).await?;
        write_marker(&mut session).await?;
        Ok(session)
    })
    .await
}

/// Fails unless the transaction that [`begin`] started is still the session's.
pub async fn guard(session: &mut ClientSession) -> std::result::Result<(), BoxError> {
    let guards = collection(session, GUARDS)?;
    let marker = doc! { "_id": session.id() };
    // The driver shows its state in no other way: this succeeds only if there is no transaction.
    let has_ended = session.start_transaction().await.is_ok();
    // A marker that others can see has been committed.
    if has_ended || guards.find_one(marker.clone()).await?.is_some() {
        drop(session.abort_transaction().await);
        guards.delete_one(marker).await?;
        return Err("it was committed or aborted".into());
    }
    match guards.delete_one(marker).session(session).await?.deleted_count {
        0 => Err("it was aborted, and another was started".into()),
        _ => Ok(()),
    }
}

/// Whether a failed commit proves that nothing landed. One whose write concern failed may have.
pub fn refused(error: &mongodb::error::Error) -> bool {
    error.contains_label(TRANSIENT_TRANSACTION_ERROR)
        && !error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT)
}

#[async_trait]
impl Backend for Client {
    fn capacity(&self) -> Capacity {
        // A transaction holds no connection between its operations.
        Capacity(64)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.start_session().await.map_err(failed)?))
    }

    async fn transaction(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(start(self).await?))
    }
}

impl Session for ClientSession {
    type Pool = Client;
}

#[async_trait]
impl Connection for ClientSession {
    async fn commit(self: Box<Self>) -> Result<()> {
        let committed = Committing::of(*self).commit_transaction().await;
        committed.map_err(|error| {
            if refused(&error) { failed(error) } else { Error::commit_unknown(error) }
        })
    }
}
