//! The phases of a chain, which are the same for every kind of chain.

use crate::discover::convention::HOOKS;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Before,
    Handle,
    Persist,
    After,
    Outbox,
    Commit,
    Flush,
    AfterCommit,
    Finally,
    /// After the last attempt has failed, and so outside any.
    DeadLetter,
}

impl Phase {
    pub(crate) const ALL: [Self; 10] = [
        Self::Before,
        Self::Handle,
        Self::Persist,
        Self::After,
        Self::Outbox,
        Self::Commit,
        Self::Flush,
        Self::AfterCommit,
        Self::Finally,
        Self::DeadLetter,
    ];

    /// The phase of the hooks that have this name.
    pub(crate) fn of_hook(name: &str) -> Option<Self> {
        let own = Self::ALL.into_iter().find(|phase| phase.name() == name);
        HOOKS.contains(&name).then(|| own.unwrap_or(Self::Before))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::Handle => "handle",
            Self::Persist => "persist",
            Self::After => "after",
            Self::Outbox => "outbox",
            Self::Commit => "commit",
            Self::Flush => "flush",
            Self::AfterCommit => "after_commit",
            Self::Finally => "finally",
            Self::DeadLetter => "on_dead_letter",
        }
    }

    /// Whether the transaction has ended by this phase.
    pub(crate) fn is_after_commit(self) -> bool {
        self > Self::Commit
    }
}
