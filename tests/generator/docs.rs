//! The samples in the README and in `docs/` compile, and do what the pages say.
//!
//! A page's samples are one package. A first line such as `// build.rs` or `# wolverine.toml` names
//! a sample's file, and the other Rust is `src/main.rs`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::project::{Project, REPOSITORY};

fn read(page: &str) -> String {
    fs::read_to_string(Path::new(REPOSITORY).join(page)).unwrap().replace("\r\n", "\n")
}

/// The samples of a page by their files. What it says is printed is under `text`.
fn samples(page: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::<_, String>::new();
    for block in read(page).split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        let named = text.split_once('\n').and_then(|(first, rest)| {
            Some((first.strip_prefix("// ").or(first.strip_prefix("# "))?, rest))
        });
        let (name, text) = match (language, named) {
            ("rust" | "toml", Some(named)) => named,
            ("rust", None) => ("src/main.rs", text),
            _ => (language, text),
        };
        *files.entry(name.to_owned()).or_default() += text;
    }
    files
}

fn package(samples: &BTreeMap<String, String>) -> Project {
    let files = samples.iter().filter(|(name, _)| name.contains('.'));
    Project::to_compile()
        .with(&files.map(|(name, text)| format!("//- {name}\n{text}")).collect::<String>())
}

#[test]
fn the_guides_print_what_they_say() {
    for page in ["handlers", "running", "batches", "configuration"] {
        let samples = samples(&format!("docs/{page}.md"));
        assert_eq!(package(&samples).run(""), samples["text"], "{page}");
    }
}

#[test]
fn the_readme_runs_and_shows_its_own_glue() {
    let samples = samples("README.md");
    let project = package(&samples);
    assert_eq!(project.run(""), "alert 1 is stored\n");
    let glue = project.read("src/generated/raise_alert.rs").replace("\n        ", "\n");
    assert!(glue.contains(&samples["generated"]), "{glue}");
}

#[test]
fn the_build_script_and_the_snapshot_test_work() {
    let mut samples = samples("docs/generator.md");
    let manifest = samples["Cargo.toml"]
        .replace("\"../wolverine", &format!("\"{}", REPOSITORY.replace('\\', "/")));
    samples.insert(
        "Cargo.toml".into(),
        format!("[package]\nname = 'app'\nedition = '2024'\n{manifest}[workspace]\n"),
    );
    let project = package(&samples);
    project.write(".cargo/config.toml", "[env]\nINSTA_UPDATE = { value = 'always', force = true }");
    project.cargo("run -q").succeeds();
    project.cargo("test -q --test glue").succeeds();
    assert!(project.read("tests/snapshots/glue__glue.snap").contains("crate::ping(ping);"));
    assert!(project.read("tests/snapshots/glue__model.snap").contains("chain ping: app::Ping"));
}

/// They are compiled in `fixtures/stores`, since their drivers are slow to build.
#[test]
fn the_custom_providers_are_those_of_the_fixture() {
    let samples = samples("docs/stores.md");
    for name in ["fixtures/stores/custom/wolverine.toml", "fixtures/stores/custom/sql_server.rs"] {
        let squeezed = |text: &str| text.replace('\n', "");
        assert!(squeezed(&read(name)).contains(&squeezed(&samples[name])), "{name}");
    }
}

#[test]
fn the_list_of_diagnostics_is_the_generators() {
    let listed = Project::empty().wolverine("explain").succeeds().stdout;
    let table = |level: &str| -> String {
        let rows = listed.lines().filter_map(|line| {
            let (code, rest) = line.split_once(' ')?;
            Some(format!(
                "| `{code}` | {} |\n",
                rest.trim_start().strip_prefix(level)?.trim_start()
            ))
        });
        format!("| Code | When |\n|---|---|\n{}", rows.collect::<String>())
    };
    let page = format!(
        "# Diagnostics\n\n`wolverine explain CODE` gives the reason and the fix.\n\n## Errors\n\n{}\n## Warnings\n\n\
         [`[lints]`](configuration.md#lints) can allow or deny each.\n\n{}",
        table("error"),
        table("warning"),
    );
    if std::env::var_os("INSTA_UPDATE").is_some_and(|it| it == "always") {
        fs::write(Path::new(REPOSITORY).join("docs/diagnostics.md"), &page).unwrap();
    }
    assert_eq!(read("docs/diagnostics.md"), page, "run the tests with INSTA_UPDATE=always");
}
