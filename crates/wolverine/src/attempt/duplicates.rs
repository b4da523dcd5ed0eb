//! Keeps a chain from running for a message whose `dedupe_by` value it has committed for.
//!
//! The messages of one value take turns in this process, and each looks its key up before it runs. So a
//! duplicate reaches no step. Between processes, the key's insert in the chain's transaction has one winner.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Runner;
use super::turns::Turn;
use crate::base::Error;
use crate::base::time::later;
use crate::message::{Chain, Payload};
use crate::store::{Address, DedupeKey, Line, Store, retry_on_conflict};

/// How many expired keys one transaction deletes.
const PAGE: usize = 1000;

/// The keys of an app that has no store, each with when it expires.
#[derive(Default)]
pub(super) struct MemoryKeys(Mutex<HashMap<String, Instant>>);

/// Which of some messages are to run. No other attempt has their values until this is dropped.
#[derive(Default)]
pub(crate) struct Screened {
    /// The positions of the duplicates.
    pub(crate) duplicates: HashSet<usize>,
    /// The keys of the others, sorted.
    keys: Vec<DedupeKey>,
    _turns: Vec<Turn>,
}

impl Runner {
    /// Takes each message with its tenant.
    pub(crate) async fn screen(
        &self,
        chain: &Chain,
        messages: &[(&Payload, Option<&str>)],
    ) -> Result<Screened, Error> {
        let keys = messages
            .iter()
            .map(|(message, tenant)| self.registry.dedupe_key(chain, message, *tenant));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let ids: Vec<_> =
            keys.iter().flatten().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let mut turns = Vec::new();
        for id in &ids {
            let address = Address { kind: String::new(), tenant: String::new(), id: id.clone() };
            turns.push(self.turns.take(address).await);
        }
        let handled = self.handled(chain, &ids).await?;
        let mut seen = HashSet::new();
        let mut is_duplicate = |key: &String| handled.contains(key) || !seen.insert(key.clone());
        let duplicates = (0..keys.len())
            .filter(|&at| keys[at].as_ref().is_some_and(&mut is_duplicate))
            .collect();
        let lasts = Duration::from_millis(self.registry.queue_of(chain).dedupe_for_ms);
        let keys =
            ids.into_iter().filter(|id| !handled.contains(id)).map(|id| DedupeKey { id, lasts });
        Ok(Screened { duplicates, keys: keys.collect(), _turns: turns })
    }

    /// What the chain's transaction has to insert.
    pub(crate) fn keys_to_store(&self, screened: &Screened) -> Vec<DedupeKey> {
        if self.has_store() { screened.keys.clone() } else { Vec::new() }
    }

    /// Remembers the keys of a chain that has committed, if no store does.
    pub(crate) fn note_handled(&self, screened: Screened) {
        if !screened.keys.is_empty() && !self.has_store() {
            self.memory_keys
                .0
                .lock()
                .extend(screened.keys.into_iter().map(|key| (key.id, later(key.lasts))));
        }
    }

    pub(crate) async fn remove_expired_keys(&self) -> Result<(), Error> {
        let Ok(store) = self.store() else {
            let now = Instant::now();
            self.memory_keys.0.lock().retain(|_, expires| *expires > now);
            return Ok(());
        };
        loop {
            let expired = store.read().await?.expired_dedupe_keys(PAGE).await?;
            delete_expired(store, &expired).await?;
            if expired.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// Those of `ids` that have been stored and have not expired.
    async fn handled(&self, chain: &Chain, ids: &[String]) -> Result<HashSet<String>, Error> {
        if !self.has_store() || ids.is_empty() {
            let (keys, now) = (self.memory_keys.0.lock(), Instant::now());
            return Ok(ids
                .iter()
                .filter(|id| keys.get(*id).is_some_and(|at| *at > now))
                .cloned()
                .collect());
        }
        let store = self.store()?;
        let found = store.read_in(Line::Queue(chain.queue)).await?.dedupe_keys(ids).await?;
        let (expired, live): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(_, is_expired)| *is_expired);
        // Not in the chain's transaction, where MariaDB would lock the gaps between the keys.
        delete_expired(store, &expired.into_iter().map(|(id, _)| id).collect::<Vec<_>>()).await?;
        Ok(live.into_iter().map(|(id, _)| id).collect())
    }
}

async fn delete_expired(store: &Store, ids: &[String]) -> Result<(), Error> {
    if ids.is_empty() {
        return Ok(());
    }
    retry_on_conflict(|| async {
        let mut write = store.write().await?;
        write.delete_expired_dedupe_keys(ids).await?;
        write.commit().await
    })
    .await
}
