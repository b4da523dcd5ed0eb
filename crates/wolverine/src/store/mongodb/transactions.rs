//! Starts MongoDB's transactions, and takes locks in them.

use std::time::Duration;

use mongodb::bson::doc;
use mongodb::bson::oid::ObjectId;
use mongodb::options::{ReadConcern, ReadPreference, WriteConcern};
use mongodb::{Client, ClientSession};

use super::access::{answer, collection};
use super::{GUARDS, LOCKS, orphans};
use crate::store::{Lock, Result, with_jitter};

const LOCK_POLL: Duration = Duration::from_millis(4);

/// Starts a session and a transaction.
pub(crate) async fn start(client: &Client) -> Result<ClientSession> {
    let mut session = answer(client.start_session()).await?;
    orphans::note(&session);
    start_in(&mut session).await?;
    Ok(session)
}

/// The client's settings would do harm here: no transaction can read from a secondary, and a failover can
/// undo a commit that no majority has.
async fn start_in(session: &mut ClientSession) -> Result<()> {
    let start = session
        .start_transaction()
        .selection_criteria(ReadPreference::Primary.into())
        .read_concern(ReadConcern::majority())
        .write_concern(WriteConcern::majority());
    answer(start).await
}

/// Writes the document by which the guard knows a chain's transaction.
pub(crate) async fn write_marker(session: &mut ClientSession) -> Result<()> {
    let guards = collection(session, GUARDS)?;
    let marker = guards.replace_one(doc! { "_id": session.id() }, doc! { "at": ObjectId::new() });
    answer(marker.upsert(true).session(session)).await.map(drop)
}

/// It fails with a conflict if another transaction has one of the locks, or has had it since this one began.
pub(super) async fn lock(session: &mut ClientSession, locks: &[Lock]) -> Result<()> {
    let all = collection(session, LOCKS)?;
    for Lock(id) in locks {
        let write = all.update_one(doc! { "_id": id }, doc! { "$inc": { "writes": 1_i64 } });
        answer(write.upsert(true).session(&mut *session)).await?;
    }
    Ok(())
}

/// MongoDB lets no transaction wait for another. But this one has done nothing yet, so it can start again.
pub(super) async fn wait_for_locks(session: &mut ClientSession, locks: &[Lock]) -> Result<()> {
    loop {
        match lock(session, locks).await {
            Err(error) if error.is_conflict() => {}
            ended => return ended,
        }
        answer(session.abort_transaction()).await?;
        tokio::time::sleep(with_jitter(LOCK_POLL)).await;
        start_in(session).await?;
        write_marker(session).await?;
    }
}
