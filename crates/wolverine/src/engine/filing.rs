//! Keeps stored deliveries where this version of the app looks for them.
//!
//! A new version may have renamed a message, moved it to another queue or changed its partition
//! key. Its rows are filed anew. Rows that nothing takes any more are kept, and reported.

use super::Engine;
use crate::store::{Filed, Filing, despite_conflicts};
use crate::{Error, UnknownMessages};

const PAGE: usize = 500;

impl Engine {
    pub(super) async fn sweep(&self) -> Result<(), Error> {
        for (filing, count) in self.strays().await? {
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
                after = despite_conflicts(|| self.refile_page(&filing, id)).await?;
            }
        }
        Ok(())
    }

    /// The filings in the store that may not be this version's, each with its count.
    async fn strays(&self) -> Result<Vec<(Filing, u64)>, Error> {
        let Some(store) = &self.store else { return Ok(Vec::new()) };
        let chains = self.registry.messages.iter().flat_map(|message| &message.chains);
        let usual: Vec<_> =
            chains.filter(|it| self.registry.is_durable(it)).map(|it| it.filing.place()).collect();
        store.read().await?.census(&usual).await
    }

    /// Returns the last id that it came to, unless there were no more.
    async fn refile_page(&self, filing: &Filing, after: i64) -> Result<Option<i64>, Error> {
        let mut write = self.gate()?.write().await?;
        let page = write.filed_as(filing, after, PAGE).await?;
        for Filed { id, body } in &page {
            let (filing, lane) = self.place_of(filing, body);
            write.refile(*id, &filing, lane.as_deref()).await?;
        }
        write.commit().await?;
        Ok(page.last().map(|filed| filed.id))
    }

    /// The filing and the lane that this version of the app gives a stored message.
    pub(crate) fn place_of(&self, filing: &Filing, body: &str) -> (Filing, Option<String>) {
        let registry = &self.registry;
        let Some(chain) = registry.taker_of(filing) else {
            // No version files anything so, so whichever takes the message will file it anew.
            return (Filing { keyed_by: "?".into(), ..filing.clone() }, None);
        };
        // A body that does not decode gets no lane, and is dead-lettered when it is claimed.
        let message = registry.decode(chain, body).ok();
        (chain.filing.clone(), message.and_then(|message| registry.lane(chain, &message).ok()?))
    }

    pub(crate) async fn unknown_messages(&self) -> Result<Vec<UnknownMessages>, Error> {
        let unknown = self
            .strays()
            .await?
            .into_iter()
            .filter(|(filing, _)| self.registry.taker_of(filing).is_none());
        Ok(unknown
            .map(|(filing, count)| UnknownMessages {
                name: filing.name,
                queue: filing.queue,
                count,
            })
            .collect())
    }
}
