//! The one model of the app, which every later stage and every query reads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::shape::Shape;
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::index::ty::{Path, Ty};
use crate::source::{Name, Span};

pub(crate) type OwnerId = usize;
pub(crate) type StepId = usize;
pub(crate) type MessageId = usize;
pub(crate) type ChainId = usize;
/// An index into the config's providers, and into the model's.
pub(crate) type ProviderId = usize;

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) owners: Vec<Owner>,
    pub(crate) steps: Vec<Step>,
    /// All that is handled or routed.
    pub(crate) messages: Vec<Message>,
    pub(crate) message_ids: BTreeMap<Ty, MessageId>,
    /// In the order of their messages' paths.
    pub(crate) chains: Vec<Chain>,
    pub(crate) routes: Vec<Route>,
    /// `default` comes first.
    pub(crate) profiles: Vec<Profile>,
    pub(crate) providers: Vec<ProviderTypes>,
    pub(crate) skipped: Vec<Skipped>,
    /// The markers that stand where they have no effect.
    pub(crate) strays: Vec<Stray>,
    /// Every argument of every `allow_lint`.
    pub(crate) lint_names: Vec<Name>,
}

/// The phases of a chain, in the order in which they run.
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
}

impl Phase {
    pub(crate) const ALL: [Self; 9] = [
        Self::Before,
        Self::Handle,
        Self::Persist,
        Self::After,
        Self::Outbox,
        Self::Commit,
        Self::Flush,
        Self::AfterCommit,
        Self::Finally,
    ];

    /// The names that make a hook, in the order in which such hooks run.
    pub(crate) const HOOKS: [(&str, Self); 6] = [
        ("before", Self::Before),
        ("validate", Self::Before),
        ("load", Self::Before),
        ("after", Self::After),
        ("after_commit", Self::AfterCommit),
        ("finally", Self::Finally),
    ];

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
        }
    }

    /// Whether the transaction has ended by this phase.
    pub(crate) fn is_past_commit(self) -> bool {
        self > Self::Commit
    }
}

/// A type or a module that has handlers or hooks. Middleware is one too.
pub(crate) struct Owner {
    pub(crate) path: Path,
    pub(crate) is_module: bool,
    /// Those that are in no chain too, such as a fallback that yields.
    pub(crate) handlers: Vec<StepId>,
    /// By phase, and then in the order in which they run.
    pub(crate) hooks: Vec<StepId>,
    /// Its other functions, each with the lints that are allowed on it.
    pub(crate) helpers: Vec<(Name, Allowed)>,
    pub(crate) is_middleware: bool,
}

/// The lints that `allow_lint` silences on an item.
pub(crate) type Allowed = BTreeSet<String>;

/// A handler or a hook. A function whose signature depends on `cfg` is one step for each form.
pub(crate) struct Step {
    pub(crate) owner: OwnerId,
    pub(crate) path: Path,
    pub(crate) span: Span,
    pub(crate) phase: Phase,
    pub(crate) is_fallback: bool,
    /// Whether an attribute gives it its role, and not its name.
    pub(crate) is_marked: bool,
    pub(crate) cfg: Cfg,
    /// `None` for a module's function.
    pub(crate) self_ty: Option<Ty>,
    pub(crate) is_async: bool,
    pub(crate) is_deprecated: bool,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) output: Shape,
    pub(crate) output_span: Span,
    /// Why the glue cannot call it. That is an error only if it joins a chain.
    pub(crate) flaws: Vec<Diagnostic>,
    pub(crate) writes: Vec<Ty>,
    pub(crate) is_read_only: bool,
    /// Whether it says what it writes, in every build.
    pub(crate) is_declared: bool,
    pub(crate) middleware: Vec<Wrapping>,
    pub(crate) allowed: Allowed,
}

impl Step {
    /// A handler's message: its first parameter after `self`.
    pub(crate) fn subject(&self) -> Option<&Parameter> {
        self.parameters.iter().find(|it| !it.is_receiver).filter(|_| self.phase == Phase::Handle)
    }

    /// `Owner::function`.
    pub(crate) fn title(&self) -> String {
        self.path.tail()
    }
}

pub(crate) struct Parameter {
    pub(crate) ty: Ty,
    pub(crate) span: Span,
    pub(crate) is_receiver: bool,
}

/// One mention of a piece of middleware.
#[derive(Clone)]
pub(crate) struct Wrapping {
    pub(crate) path: Path,
    pub(crate) cfg: Cfg,
    pub(crate) span: Span,
}

pub(crate) struct Message {
    pub(crate) ty: Ty,
    /// A place that names it.
    pub(crate) span: Span,
    /// In snake_case, and no other message's.
    pub(crate) name: String,
    /// What it is stored and routed under.
    pub(crate) stored_name: Name,
    pub(crate) aliases: Vec<Name>,
    /// The field that a diagnostic suggests as its partition key.
    pub(crate) likely_key: Option<String>,
    /// When it has a handler.
    pub(crate) handled: Cfg,
    /// When it has a handler or a route.
    pub(crate) taken: Cfg,
    pub(crate) chains: Vec<ChainId>,
}

pub(crate) struct Chain {
    pub(crate) name: String,
    /// For a batch, its element.
    pub(crate) message: MessageId,
    pub(crate) kind: Kind,
    pub(crate) cfg: Cfg,
    /// In the order of their paths, each with when it is installed.
    pub(crate) handlers: Vec<(StepId, Cfg)>,
    /// The outermost comes first.
    pub(crate) middleware: Vec<Middleware>,
    /// Whether some profile keeps it on a durable queue.
    pub(crate) is_stored: bool,
    /// Whether it needs a copy of a message that the plain chain has too.
    pub(crate) is_cloned: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Plain,
    Slice,
    Custom(Box<Batcher>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Batcher {
    pub(crate) ty: Ty,
    pub(crate) item: Ty,
    pub(crate) batch: Ty,
    pub(crate) cfg: Cfg,
    pub(crate) span: Span,
}

pub(crate) struct Middleware {
    pub(crate) owner: OwnerId,
    pub(crate) cfg: Cfg,
    /// The owners that asked for it, or `None` if the config applies it to the whole chain.
    pub(crate) asked_by: Option<BTreeSet<OwnerId>>,
}

pub(crate) struct Route {
    pub(crate) name: Name,
    pub(crate) messages: Vec<MessageId>,
    pub(crate) queue: Queue,
}

pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) multi_node: bool,
    /// `default`, and those that some chain runs on.
    pub(crate) queues: BTreeMap<String, Queue>,
    /// One for each chain.
    pub(crate) placements: Vec<Placement>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Queue {
    pub(crate) durable: bool,
    pub(crate) order: Order,
    pub(crate) concurrency: usize,
    pub(crate) capacity: usize,
    pub(crate) retry: Vec<Duration>,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    None,
    Sequential,
    Partitioned,
}

/// Where a chain runs in one profile.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Placement {
    pub(crate) queue: String,
    /// Whether a `[batch]` table names the queue.
    pub(crate) is_pinned: bool,
    pub(crate) key: Option<Key>,
    /// A batch's size and wait.
    pub(crate) batch: Option<(usize, Duration)>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) field: String,
    /// `None` if the message's fields cannot be read, as when a macro makes it.
    pub(crate) ty: Option<Ty>,
}

pub(crate) struct ProviderTypes {
    pub(crate) pools: Vec<Ty>,
    pub(crate) sessions: Vec<Ty>,
}

/// Something that looks like a step and is not one.
pub(crate) struct Skipped {
    pub(crate) kind: Skip,
    pub(crate) path: Path,
    pub(crate) span: Span,
    /// The messages that its first parameter names, as far as that is known.
    pub(crate) takes: Vec<Ty>,
    /// Finishes the sentence "it is not called, because ..".
    pub(crate) why: String,
    /// What to do about it. Without one the skip is plainly meant, and only `describe` tells of it.
    pub(crate) help: Option<String>,
    pub(crate) allowed: Allowed,
}

#[derive(Clone, Copy)]
pub(crate) enum Skip {
    Handler,
    TraitHandler,
    TraitHook(OwnerId),
}

pub(crate) struct Stray {
    /// The marker's name, and its place.
    pub(crate) marker: Name,
    pub(crate) allowed: Allowed,
}

impl Chain {
    pub(crate) fn is_batch(&self) -> bool {
        self.kind != Kind::Plain
    }
}

impl Model {
    pub(crate) fn message_of(&self, chain: &Chain) -> &Message {
        &self.messages[chain.message]
    }

    /// What the chain's handlers take: `M`, `[M]`, or a batcher's own type.
    pub(crate) fn subject_of(&self, chain: &Chain) -> Ty {
        let message = &self.message_of(chain).ty;
        match &chain.kind {
            Kind::Plain => message.clone(),
            Kind::Slice => Ty::Slice(message.clone().into()),
            Kind::Custom(batcher) => batcher.batch.clone(),
        }
    }

    /// "`M`" or "the batch of `M`".
    pub(crate) fn title_of(&self, chain: &Chain) -> String {
        let batch = if chain.is_batch() { "the batch of " } else { "" };
        format!("{batch}`{:#}`", self.message_of(chain).ty)
    }

    pub(crate) fn handlers_of<'m>(&'m self, chain: &'m Chain) -> impl Iterator<Item = &'m Step> {
        chain.handlers.iter().map(|(step, _)| &self.steps[*step])
    }

    /// The place of the chain's first handler. No chain is without one.
    pub(crate) fn span_of<'m>(&'m self, chain: &'m Chain) -> &'m Span {
        self.handlers_of(chain).next().map_or(&self.message_of(chain).span, |step| &step.span)
    }
}

/// What a parameter of type `ty` would name as a message: `M`, or `[M]` for any list of them.
pub(crate) fn named_by(ty: &Ty) -> Ty {
    let ty = ty.peeled();
    ty.element().map_or_else(|| ty.clone(), |element| Ty::Slice(element.clone().into()))
}
