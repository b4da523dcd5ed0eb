//! The names and attributes that make handlers, hooks and entities.

use crate::index::Watchlist;
use crate::index::syntax::Clues;

pub(crate) fn is_owner_type(name: &str) -> bool {
    name.ends_with("Handler")
}

pub(crate) fn is_owner_module(name: &str) -> bool {
    name.ends_with("_handler")
}

pub(crate) fn is_handler(name: &str) -> bool {
    is_of_family(name, "handle")
}

/// Whether `name` is `word`, or starts with `word_`.
pub(crate) fn is_of_family(name: &str, word: &str) -> bool {
    name.strip_prefix(word).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// A function's name without the `_async` that a hook's may have.
pub(crate) fn stem(name: &str) -> &str {
    name.strip_suffix("_async").unwrap_or(name)
}

/// The names that make a hook, in the order in which such hooks run.
pub(crate) const HOOKS: [&str; 6] =
    ["before", "validate", "load", "after", "after_commit", "finally"];

pub(crate) fn is_hook(name: &str) -> bool {
    HOOKS.contains(&stem(name))
}

/// The attributes that make a function a handler.
pub(crate) const HANDLER_MARKERS: [&str; 2] = ["handler", "fallback"];
/// The attributes that make a function an endpoint.
pub(crate) const ROUTE_MARKERS: [&str; 5] = ["get", "post", "put", "patch", "delete"];
/// The attributes that make a type something that the runtime keeps.
pub(crate) const ENTITY_MARKERS: [&str; 3] = ["aggregate", "saga", "projection"];

/// Whether `#[wolverine::name]` gives the glue something to call.
pub(crate) fn makes_steps(name: &str) -> bool {
    HANDLER_MARKERS.iter().chain(&ROUTE_MARKERS).chain(&ENTITY_MARKERS).any(|it| *it == name)
}

const BATCHER: &str = "Batcher";

/// What discovery will search the index for.
pub(crate) static WATCHLIST: Watchlist = Watchlist {
    has_type: is_owner_type,
    has_module: is_owner_module,
    has_function: |name| is_handler(name) || is_hook(name),
    has_attribute: |name| HANDLER_MARKERS.contains(&name) || ROUTE_MARKERS.contains(&name),
    has_trait: |name| name == BATCHER,
    has_macro_word: |word, is_declared| {
        is_handler(word)
            || HANDLER_MARKERS.contains(&word)
            || (is_declared && (is_hook(word) || makes_steps(word) || word == BATCHER))
    },
    fragments: &["Handler {", "_handler {", "wolverine::", "Batcher for", "fn handle"],
};

/// What a macro's tokens suggest that it makes.
impl Clues {
    pub(super) fn has_handler_name(&self) -> bool {
        self.words.iter().any(|word| is_handler(word))
    }

    pub(super) fn has_owner_name(&self) -> bool {
        self.words.iter().any(|word| is_owner_type(word) || is_owner_module(word))
    }

    pub(super) fn has_hook(&self) -> bool {
        self.functions.iter().chain(&self.runtime_names).any(|name| is_hook(name))
    }

    pub(super) fn has_marker(&self) -> bool {
        self.runtime_names.iter().any(|name| makes_steps(name) || name == BATCHER)
            || self.implements.contains(BATCHER)
    }
}
