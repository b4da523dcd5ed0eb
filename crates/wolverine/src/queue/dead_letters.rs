//! Messages that failed for good, and what can be done with them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Queues;
use crate::base::Error;
use crate::base::error::Kind;
use crate::message::Envelope;
use crate::message::NewRow;
use crate::store::{DeadRow, Store, retry_on_conflict};

const PAGE: usize = 1000;

/// The dead letters of all queues, from [`App::dead_letters`](crate::App::dead_letters).
///
/// Those of durable queues are in the store. Of the others, the newest 10,000 are kept until the
/// process ends.
pub struct DeadLetters<'a>(&'a Arc<Queues>);

impl<'a> DeadLetters<'a> {
    pub(crate) fn new(queues: &'a Arc<Queues>) -> Self {
        Self(queues)
    }

    /// The first 1,000 dead letters: the stored ones, then those in memory, each oldest first.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn list(&self) -> Result<Vec<DeadLetter>, Error> {
        self.list_after(DeadLetterId(Location::Stored(0))).await
    }

    /// The next 1,000 dead letters after `last`.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn list_after(&self, last: DeadLetterId) -> Result<Vec<DeadLetter>, Error> {
        let mut letters = Vec::new();
        if let (Location::Stored(after), Some(store)) = (last.0, self.store()) {
            let rows = store.read().await?.dead_letters(after, PAGE).await?;
            letters.extend(rows.into_iter().map(DeadLetter::from_row));
        }
        let after = if let Location::Memory(after) = last.0 { after } else { 0 };
        letters.extend(self.0.dead_letters.lock().list(after, PAGE - letters.len()));
        Ok(letters)
    }

    /// Puts a dead letter at the back of its queue, with all its retries. One that holds its key is
    /// first in line instead. Returns whether there was one with this id.
    ///
    /// # Errors
    /// If the store fails, or the app has been shut down.
    pub async fn replay(&self, id: DeadLetterId) -> Result<bool, Error> {
        let _call = self.0.lifecycle().admit()?;
        self.remove(id, true).await
    }

    /// Deletes a dead letter, and frees its key if it holds that. Returns whether there was one with this id.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn discard(&self, id: DeadLetterId) -> Result<bool, Error> {
        self.remove(id, false).await
    }

    async fn remove(&self, id: DeadLetterId, replays: bool) -> Result<bool, Error> {
        match (id.0, self.store()) {
            (Location::Memory(id), _) => Ok(self.remove_in_memory(id, replays)),
            (Location::Stored(id), Some(store)) => {
                retry_on_conflict(|| self.remove_stored(store, id, replays)).await
            }
            (Location::Stored(_), None) => Ok(false),
        }
    }

    fn remove_in_memory(&self, id: u64, replays: bool) -> bool {
        let taken = self.0.dead_letters.lock().take(id);
        let Some((letter, delivery)) = taken else { return false };
        let (queue, lane) = (delivery.chain.queue, delivery.lane.clone());
        let replayed = replays.then(|| delivery.reset());
        self.0.update(queue, |schedule| match lane {
            Some(lane) if letter.holds_key => schedule.release(&lane, replayed),
            _ => replayed.into_iter().for_each(|delivery| schedule.push(delivery)),
        });
        true
    }

    async fn remove_stored(&self, store: &Store, id: i64, replays: bool) -> Result<bool, Error> {
        let mut write = store.write().await?;
        let letter = write.dead_letters(id.saturating_sub(1), 1).await?.pop();
        let Some(DeadRow { routing, body, envelope, held, .. }) =
            letter.filter(|letter| letter.id == id)
        else {
            return Ok(false);
        };
        // Only the call that deletes the letter goes on, so two replays send it once.
        if !write.delete_dead_letter(id).await? {
            return Ok(false);
        }
        match held {
            Some(held) if !replays => write.delete_held(held).await?,
            Some(held) if write.release_held(held).await? => {}
            _ if replays => {
                let (routing, lane) = self.0.registry().reroute(&routing, &body);
                write
                    .insert(&[NewRow { routing, lane, body, envelope, delay: Duration::ZERO }])
                    .await?;
            }
            _ => {}
        }
        write.commit().await?;
        match held {
            Some(_) => self.0.poller.announce_freed_work(),
            None => self.0.poller.announce(),
        }
        Ok(true)
    }

    pub(super) async fn all(&self) -> Result<Vec<DeadLetter>, Error> {
        let mut all = Vec::new();
        let mut page = self.list().await?;
        while let Some(last) = page.last().map(|letter| letter.id) {
            all.append(&mut page);
            page = self.list_after(last).await?;
        }
        Ok(all)
    }

    fn store(&self) -> Option<&Store> {
        self.0.node.as_ref().map(|node| &*node.store)
    }
}

impl fmt::Debug for DeadLetters<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("DeadLetters").finish_non_exhaustive()
    }
}

/// A message that one chain or route gave up on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// What [`DeadLetters::replay`] and [`DeadLetters::discard`] take.
    pub id: DeadLetterId,
    /// The name that the message is stored under.
    pub name: String,
    /// The stored name of the separate handler that gave it up, if one did.
    pub handler: Option<String>,
    /// The queue that it was on.
    pub queue: String,
    /// The message as JSON, unless it lived only in memory and has no serde form.
    pub json: Option<String>,
    /// Its ids, tenant and headers, unless they cannot be decoded.
    pub envelope: Option<Envelope>,
    /// How many attempts failed.
    pub attempts: u32,
    /// The last error, with its causes.
    pub error: String,
    /// When it was given up on.
    pub failed_at: SystemTime,
    /// Whether nothing more of its key runs until it is replayed or discarded.
    pub holds_key: bool,
}

impl DeadLetter {
    fn from_row(row: DeadRow) -> Self {
        let envelope = Envelope::decode(&row.envelope).ok();
        Self {
            id: DeadLetterId(Location::Stored(row.id)),
            handler: row.routing.handler(),
            name: row.routing.name,
            queue: row.routing.queue,
            json: Some(row.body),
            envelope: envelope.map(|envelope| envelope.at_attempt(row.attempts.max(1))),
            attempts: row.attempts,
            error: row.error,
            failed_at: row.failed_at,
            holds_key: row.held.is_some(),
        }
    }
}

/// Names one dead letter. It prints and parses as text, for an admin page or a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeadLetterId(pub(crate) Location);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Stored(i64),
    Memory(u64),
}

impl fmt::Display for DeadLetterId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Location::Stored(id) => write!(formatter, "{id}"),
            Location::Memory(id) => write!(formatter, "memory-{id}"),
        }
    }
}

impl FromStr for DeadLetterId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let location = match text.strip_prefix("memory-") {
            Some(id) => id.parse().map(Location::Memory),
            None => text.parse().map(Location::Stored),
        };
        location.map(Self).map_err(|_| Kind::InvalidId(text.into()).into())
    }
}

impl From<DeadLetterId> for String {
    fn from(id: DeadLetterId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for DeadLetterId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
