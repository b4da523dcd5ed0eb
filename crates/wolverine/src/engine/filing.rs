//! Keeps stored deliveries where this version of the app looks for them.
//!
//! A new version may have renamed a message, moved it to another queue or changed its partition
//! key. Its rows are filed anew. Rows that nothing takes any more are kept, and reported.

use super::Engine;
use crate::store::{Filed, Tables};
use crate::{Error, UnknownMessages};

const PAGE: usize = 500;

impl Engine {
    pub(super) async fn sweep(&self) -> Result<(), Error> {
        let store = self.gate()?;
        let census = store.read().await?.census().await?;
        for (filing, count) in census {
            let Some(chain) = self.registry.taker_of(&filing) else {
                tracing::warn!(
                    name = filing.name,
                    kind = filing.chain,
                    queue = filing.queue,
                    count,
                    "the store holds messages that no durable queue of this app takes; they are kept",
                );
                continue;
            };
            let mut after = (chain.filing != filing).then_some(0);
            while let Some(id) = after {
                let mut write = store.write().await?;
                let page = write.filed_as(&filing, id, PAGE).await?;
                for filed in &page {
                    self.refile(&mut *write, filed).await?;
                }
                write.commit().await?;
                after = page.last().map(|filed| filed.id);
            }
        }
        Ok(())
    }

    pub(crate) async fn refile(&self, tables: &mut dyn Tables, filed: &Filed) -> Result<(), Error> {
        let registry = &self.registry;
        let Some(chain) = registry.taker_of(&filed.filing) else { return Ok(()) };
        // A body that does not decode gets no lane, and is dead-lettered when it is claimed.
        let message = registry.decode(chain, &filed.body).ok();
        let lane = message.and_then(|message| registry.lane(chain, &message).ok()?);
        tables.refile(filed.id, &chain.filing, lane.as_deref()).await
    }

    pub(crate) async fn unknown_messages(&self) -> Result<Vec<UnknownMessages>, Error> {
        let Some(store) = &self.store else { return Ok(Vec::new()) };
        let census = store.read().await?.census().await?;
        let unknown =
            census.into_iter().filter(|(filing, _)| self.registry.taker_of(filing).is_none());
        Ok(unknown
            .map(|(filing, count)| UnknownMessages {
                name: filing.name,
                queue: filing.queue,
                count,
            })
            .collect())
    }
}
