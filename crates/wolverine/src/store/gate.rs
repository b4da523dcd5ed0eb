//! Makes this process's transactions take turns at the store.
//!
//! Left to the database, SQLite's writers would poll for its one lock and starve each other until
//! `busy_timeout` failed them, and a pool would time its waiters out. The gate is fair and has no
//! timeout.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Anchor, Connection, Store, Tables};
use crate::Error;
use crate::engine::current;
use crate::error::Kind;

/// A place in the line, unless the holder went ahead of it, and a turn.
pub(crate) type Permit = (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit);

pub(crate) struct Gate {
    store: Arc<dyn Store>,
    /// All but the heartbeat wait here first, so that it waits for one transaction at most.
    line: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    _anchor: Option<Anchor>,
}

impl Gate {
    pub(crate) async fn open(store: Arc<dyn Store>) -> Result<Self, Error> {
        // If there is a connection to spare, it is the heartbeat's.
        let turns = store.capacity().0.clamp(1, u16::MAX.into()) as usize;
        let [line, turns] =
            [(turns - 1).max(1), turns].map(|permits| Semaphore::new(permits).into());
        Ok(Self { _anchor: store.anchor().await?, store, line, turns })
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Refuses a chain that holds a permit already, since it would wait for itself.
    pub(crate) fn check_reentry() -> Result<(), Error> {
        if current::holds_store() { Err(Kind::InsideTransaction.into()) } else { Ok(()) }
    }

    pub(crate) async fn permit(&self) -> Result<Permit, Error> {
        Self::check_reentry()?;
        Ok((Some(acquire(&self.line).await?), acquire(&self.turns).await?))
    }

    /// Reads take a turn too: outside WAL mode, a reader makes a commit wait or fail.
    pub(crate) async fn read(&self) -> Result<Read, Error> {
        let permit = self.permit().await?;
        Ok(Open { connection: self.store.connect().await?, _permit: permit })
    }

    pub(crate) async fn write(&self) -> Result<Write, Error> {
        let permit = self.permit().await?;
        Ok(Open { connection: self.store.transaction().await?, _permit: permit })
    }

    /// A transaction that goes ahead of all that wait.
    pub(crate) async fn write_first(&self) -> Result<Write, Error> {
        let permit = (None, acquire(&self.turns).await?);
        Ok(Open { connection: self.store.transaction().await?, _permit: permit })
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Error> {
    semaphore.clone().acquire_owned().await.map_err(|_| Kind::ShutDown.into())
}

/// A connection and its turn.
pub(crate) struct Open<const WRITES: bool> {
    connection: Box<dyn Connection>,
    _permit: Permit,
}

pub(crate) type Read = Open<false>;
pub(crate) type Write = Open<true>;

impl Write {
    pub(crate) async fn commit(self) -> Result<(), Error> {
        self.connection.commit().await
    }
}

impl<const WRITES: bool> Deref for Open<WRITES> {
    type Target = dyn Tables;

    fn deref(&self) -> &Self::Target {
        &*self.connection
    }
}

impl<const WRITES: bool> DerefMut for Open<WRITES> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.connection
    }
}
