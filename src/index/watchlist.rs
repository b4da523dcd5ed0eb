//! The names that the index's user will search for.

/// The skimmer drops bodies and most macros. It first notes these names in them, whatever they mean.
pub(crate) struct Watchlist {
    pub(crate) has_type: fn(&str) -> bool,
    pub(crate) has_module: fn(&str) -> bool,
    /// A function counts only inside one of those types or modules.
    pub(crate) has_function: fn(&str) -> bool,
    /// Takes the `name` of `#[wolverine::name]`.
    pub(crate) has_attribute: fn(&str) -> bool,
    pub(crate) has_trait: fn(&str) -> bool,
    /// Whether a `macro_rules!` with this word is kept. The flag is set if the word follows `fn`,
    /// `impl` or `wolverine::`.
    pub(crate) has_macro_word: fn(&str, bool) -> bool,
    /// A body that has none of these texts is not searched.
    pub(crate) fragments: &'static [&'static str],
}

impl Watchlist {
    pub(super) fn may_be_in(&self, text: &str) -> bool {
        self.fragments.iter().any(|fragment| text.contains(fragment))
    }
}
