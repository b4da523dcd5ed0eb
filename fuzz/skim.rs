//! Fuzzes the skimmer against syn. `docs/architecture.md` has the command.

#![no_main]
#![allow(dead_code, unused_imports, reason = "it borrows three modules, and uses a part of them")]

#[path = "../src/index"]
mod index {
    pub(crate) mod skim;
    mod watchlist;
    pub(crate) use watchlist::Watchlist;
}

#[path = "../src/source.rs"]
mod source;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The generator takes the byte order mark off as it reads a file.
    index::skim::oracle::assert_agrees_with_syn(text.trim_start_matches('\u{feff}'));
});
