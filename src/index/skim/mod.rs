//! Reads a file at close to the speed of memory, so that syn has to parse only what matters.
//!
//! A skim yields three things: the *outline*, which is the text that shapes the module tree; the
//! *signatures*, which is the text without bodies; and the names that the file mentions, which say
//! whether a later question needs the signatures at all. A mention only ever selects a file for
//! parsing. What a name means is decided by resolving it.

mod docs;
mod excerpt;
mod items;
mod lexer;
#[cfg(any(test, fuzzing))]
pub(crate) mod oracle;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::Watchlist;

pub(crate) use self::docs::Docs;
pub(super) use self::excerpt::Excerpt;

/// How deep delimiters may nest.
pub(super) const NESTING_LIMIT: usize = 256;

/// Where a name is mentioned.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    Attribute,
    ImplHeader,
    /// As the name of a struct, an enum, a union, a trait or an alias.
    TypeName,
    /// In a `use` or an alias that is not private.
    Export,
    /// In a macro's call or definition, or in a `const` block, any of which could define anything.
    Macro,
    /// As the name of a function in an impl block.
    Method,
    /// As the name of a function in a trait.
    TraitMethod,
}

/// A hash of a name and its position. A collision costs one needless parse.
pub(super) type Mention = u64;

pub(super) fn mention(position: Position, name: &str) -> Mention {
    let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    name.bytes().fold(fnv(0xcbf2_9ce4_8422_2325, position as u8), fnv)
}

/// Stands for the name in a glob import, as a [`Position::Export`].
pub(super) const GLOB: &str = "*";
/// Stands for all types on the [`Watchlist`], as a [`Position::TypeName`].
pub(crate) const WATCHED_TYPE: &str = "*type";

#[derive(Default)]
pub(super) struct Skim {
    pub(super) outline: Vec<Range<usize>>,
    /// What the signatures leave out, in any order and perhaps overlapping.
    pub(super) cuts: Vec<Range<usize>>,
    pub(super) mentions: Vec<Mention>,
    /// Pairs of a name and another that may stand for it, from `as` and from aliases.
    pub(super) renames: Vec<(Range<usize>, Range<usize>)>,
    /// The functions on the watchlist that are declared inside a body, where no path can reach them,
    /// each with whether an attribute or a trait puts it there.
    pub(super) local_functions: Vec<(Range<usize>, bool)>,
}

/// Why a skim ended early, and at which byte.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Unclosed(usize),
    Mismatched {
        at: usize,
        opener: Option<usize>,
    },
    Unterminated(usize, &'static str),
    TooDeep(usize),
    /// The tokens are sound, but form no item that the skimmer knows. It is for syn to judge them.
    Unrecognized,
}

pub(super) fn skim(text: &str, watchlist: &Watchlist) -> Result<Skim, Stop> {
    let start = after_shebang(text);
    match items::Skimmer::new(text, start, watchlist).file() {
        Err(Stop::Unrecognized) => {
            // Delimiters and nesting must hold before syn may see the file.
            let mut lexer = lexer::Lexer::new(text, start);
            while lexer.next()?.kind != lexer::Kind::End {}
            Err(Stop::Unrecognized)
        }
        skimmed => skimmed,
    }
}

/// Where the Rust in a file starts.
pub(super) fn after_shebang(text: &str) -> usize {
    let is_attribute = || lexer::Lexer::new(text, 2).peek().is_ok_and(|next| next.text == "[");
    if text.starts_with("#!") && !is_attribute() {
        text.find('\n').unwrap_or(text.len())
    } else {
        0
    }
}
