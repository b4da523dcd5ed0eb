//! Holds `compat` to serde_json: random pairs of versions are compared, compiled, and fed each other's JSON.
//!
//! `COMPAT_SEEDS=1000..3000` tries other pairs.

use fastrand::Rng;

use super::Versions;
use super::random_types::Version;
use crate::project::{Project, fixture};

const IMPORTS: &str = "use std::collections::*; use serde::{Deserialize, Serialize};";
const MANIFEST: &str = "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[dependencies]
fastrand = '2'\nserde = { version = '1', features = ['derive'] }\nserde_json = '1'";

struct Pair {
    seed: u64,
    earlier: Version,
    current: Version,
}

fn findings(pairs: &[Pair]) -> Vec<String> {
    // Each pair has wrappers of its own, since a change that two messages share is reported once.
    let probe = fixture("compat/probe.rs");
    let wrappers =
        &probe[probe.find("#[derive(Clone").unwrap()..probe.find("impl<T: Clone> From").unwrap()];
    let source = |version: fn(&Pair) -> &Version| -> String {
        let modules = pairs.iter().map(|pair| {
            format!(
                "pub mod m{0} {{ {IMPORTS} {wrappers} #[wolverine::message(name = \"m{0}m\")] {1}
                    #[wolverine::handler] pub fn take(_: &T0) {{}} }}\n",
                pair.seed,
                version(pair).declarations()
            )
        });
        modules.collect()
    };
    Versions::new(&source(|pair| &pair.earlier), &source(|pair| &pair.current)).findings()
}

/// For each pair, a line on reading the earlier version's JSON, and a line on the way back.
fn verdicts(pairs: &[Pair]) -> String {
    let mut source = "#![allow(warnings, clippy::all)]\nmod probe;\n".to_owned();
    let mut calls = String::new();
    for Pair { seed, earlier, current } in pairs {
        // A field that is removed or no longer written is dropped on purpose.
        let written = current.fields_without(&["skip", "skip_serializing"]);
        let compared =
            &written & &earlier.fields_without(&["skip", "skip_serializing", "skip_deserializing"]);
        for (name, version) in [("a", earlier), ("b", current)] {
            let (types, impls) = (version.declarations(), version.impls(&compared));
            source += &format!(
                "mod {name}{seed} {{ {IMPORTS} use crate::probe::*; use fastrand::Rng;\n{types}{impls} }}\n"
            );
        }
        for (writer, reader) in [("a", "b"), ("b", "a")] {
            calls += &format!(
                "println!(\"{{}}\", probe::verdict::<{writer}{seed}::T0, {reader}{seed}::T0>());\n"
            );
        }
    }
    let probe = fixture("compat/probe.rs");
    let text = format!(
        "{source}fn main() {{ {calls} }}\n//- src/probe.rs\n{probe}\n//- Cargo.toml\n{MANIFEST}"
    );
    Project::to_compile().with(&text).cargo("run -q").succeeds().stdout
}

#[test]
fn whatever_passes_decodes_to_the_same_values() {
    let seeds = std::env::var("COMPAT_SEEDS").unwrap_or_else(|_| "0..100".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let pairs = (first.parse().unwrap()..end.parse().unwrap()).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let earlier = Version::random(&mut rng);
        Pair { seed, current: earlier.changed(&mut rng), earlier }
    });
    let pairs: Vec<_> = pairs.collect();
    let findings = findings(&pairs);
    let verdicts: String = pairs.chunks(200).map(verdicts).collect();
    let verdicts: Vec<_> = verdicts.lines().collect();
    assert_eq!(verdicts.len(), 2 * pairs.len());

    let (mut missed, mut passed, mut confirmed) = (Vec::new(), 0, 0);
    for (pair, verdicts) in pairs.iter().zip(verdicts.chunks(2)) {
        let has = |code: &str| {
            findings.iter().any(|it| it.starts_with(&format!("{code} m{}m", pair.seed)))
        };
        let (forward, backward) = (verdicts[0], verdicts[1]);
        let report = || {
            let (earlier, current) = (pair.earlier.declarations(), pair.current.declarations());
            format!(
                "seed {}:\n{earlier}then\n{current}forward {forward}\nbackward {backward}",
                pair.seed
            )
        };
        if has("breaking-change") {
            confirmed += usize::from(forward != "same");
            continue;
        }
        passed += 1;
        if forward != "same" || (backward.starts_with("fails") && !has("one-way-change")) {
            missed.push(report());
        }
    }
    let refused = pairs.len() - passed;
    println!("{passed} pairs pass; serde_json confirms {confirmed} of the {refused} breaks");
    assert!(missed.is_empty(), "{}", missed.join("\n\n"));
    assert!(passed * 3 > pairs.len() && refused * 5 > pairs.len(), "the pairs are one-sided");
    assert!(confirmed * 4 >= refused * 3, "too many alarms are false");
}
