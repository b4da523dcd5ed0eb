//! The invariants of the generator's own source, as `docs/architecture.md` states them.

use std::path::Path;

use crate::project::REPOSITORY;

/// Each uses only those before it.
const STAGES: [&str; 12] = [
    "config",
    "workspace",
    "index",
    "json",
    "discover",
    "stored",
    "compat",
    "chain",
    "effects",
    "lint",
    "emit",
    "output",
];
const FRONT_ENDS: [&str; 4] = ["describe", "pipeline", "script", "cli"];

/// The code of a stage, without its comments and tests.
fn code_of(stage: &str) -> String {
    let source = Path::new(REPOSITORY).join("src");
    let files = walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    let own = files
        .filter(|path| path.is_file() && path.with_extension("").starts_with(source.join(stage)));
    let texts = own
        .filter(|path| !path.ends_with("tests.rs"))
        .map(|path| std::fs::read_to_string(path).unwrap());
    let mut code = String::new();
    for text in texts {
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        code.extend(lines.filter(|line| !line.trim_start().starts_with("//")));
    }
    assert!(!code.is_empty(), "there is no stage `{stage}`");
    code
}

fn assert_lacks(stage: &str, words: impl IntoIterator<Item = impl AsRef<str>>) {
    let code = code_of(stage);
    for word in words {
        assert!(!code.contains(word.as_ref()), "`{stage}` has `{}`", word.as_ref());
    }
}

#[test]
fn a_stage_uses_only_those_before_it() {
    for (rank, stage) in STAGES.iter().enumerate() {
        let later = STAGES[rank + 1..].iter().chain(&FRONT_ENDS);
        assert_lacks(
            stage,
            later.map(|name| format!("crate::{name}::")).chain(["crate::{".into()]),
        );
    }
}

#[test]
fn the_index_knows_no_handlers_and_the_glue_no_bodies() {
    assert_lacks(
        "index",
        ["Handler\"", "Handler {", "_handler", "axum", "FromRequest", "Batcher for"],
    );
    assert_lacks("emit", ["crate::effects", "crate::lint", "crate::json", "index::body"]);
}

#[test]
fn only_the_first_two_stages_and_the_last_touch_the_disk() {
    for stage in &STAGES[2..STAGES.len() - 1] {
        assert_lacks(stage, ["fs::", "Disk", "disk::real", "disk::read_up_to"]);
    }
}
