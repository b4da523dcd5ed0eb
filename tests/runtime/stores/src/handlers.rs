//! The suite's handlers.

use std::fs::File;
use std::io::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wolverine::{Envelope, Outcome};

use crate::drivers::{insert, rows};
pub use crate::steps::Step;
use crate::{Pool, Session};

/// A file of what the steps did, which several processes can append to.
pub struct Journal(pub PathBuf);

impl Journal {
    pub fn note(&self, entry: impl std::fmt::Display) {
        let mut file =
            File::options().create(true).append(true).open(self.0.join("journal")).unwrap();
        file.write_all(format!("{entry}\n").as_bytes()).unwrap();
    }

    /// Notes `entry`, and waits for as long as there is a file of that name.
    pub async fn pass(&self, entry: &str) {
        self.note(entry);
        while self.0.join(entry).exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Inserts a row, and then makes some mischief on its first attempt.
#[derive(Serialize, Deserialize)]
pub struct Write(pub i64, pub String);

#[derive(Serialize, Deserialize)]
pub struct Follow(pub i64);

pub struct WriteHandler;

impl WriteHandler {
    pub async fn handle(
        write: &Write,
        db: Session<'_>,
        pool: &Pool,
        envelope: &Envelope,
    ) -> Result<Follow> {
        // The row carries the name past the relay, which acts on it only in this spelling.
        let mischief =
            &if envelope.attempt() == 1 { write.1.replace('_', " ") } else { String::new() };
        insert(db, write.0, 0, mischief).await?;
        crate::drivers::make_mischief(db, pool, mischief).await?;
        Ok(Follow(write.0))
    }

    pub async fn after(write: &Write, pool: &Pool, journal: &Journal) -> Result<()> {
        if write.1 == "look" {
            journal.note(format!("after sees {}", rows(pool).await?.len()));
        }
        Ok(())
    }

    pub async fn after_commit(write: &Write, pool: &Pool, journal: &Journal) -> Result<()> {
        journal.note(format!("hook sees {}", rows(pool).await?.contains(&(write.0, 0))));
        Ok(())
    }

    pub fn finally(outcome: &Outcome, journal: &Journal) {
        journal.note(format!("finally {outcome:?}"));
    }
}

/// A negative one is bad, for as long as there is a file `strict`.
#[derive(Serialize, Deserialize)]
pub struct Member(pub i64);

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub key: String,
}

pub struct OtherHandler;

impl OtherHandler {
    pub async fn handle_follow(follow: &Follow, db: Session<'_>) -> Result<()> {
        insert(db, follow.0, 1, "").await
    }

    pub async fn handle_members(
        members: &[Member],
        db: Session<'_>,
        journal: &Journal,
    ) -> Result<()> {
        journal.note(format!("members {}", members.len()));
        for Member(id) in members {
            ensure!(*id >= 0 || !journal.0.join("strict").exists(), "'{id}'; \0 is \"bad\" 🔥");
            insert(db, *id, 0, "").await?;
        }
        Ok(())
    }

    pub fn handle_samples(samples: &[Sample], journal: &Journal) {
        journal.note(format!("samples {}", samples.len()));
    }
}
