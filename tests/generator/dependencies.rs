//! Handlers in dependencies from git and registries, behind patches, and behind others' features.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Project, Ran};

const FALLBACK: &str = r#"
mod generated;

#[wolverine::fallback]
pub fn ignore(_: &relay::Update) { println!("fallback") }

#[tokio::main]
async fn main() -> Result<(), wolverine::Error> {
    generated::app(generated::Services {}).start().await?.invoke(relay::Update).await
}
"#;

const HANDLER: &str = r#"
pub struct Update;
#[wolverine::handler]
pub fn apply(_: &Update) { println!("real") }
"#;

fn manifest(name: &str, version: &str, more: &str) -> String {
    format!(
        "[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n[dependencies]{{dependencies}}\n{more}"
    )
}

/// An app that has `relay`, with this source, from a git repository of its own.
struct FromGit {
    app: Project,
    repository: Project,
}

impl FromGit {
    fn new(app: Project, source: &str) -> Self {
        let relay = manifest("relay", "1.0.0", "[features]\nextra = []");
        let repository =
            Project::new(&format!("//- Cargo.toml\n{relay}\n//- src/lib.rs\n{source}"));
        commit(&repository, "init -q");
        let link = format!("relay = {{ git = '{}' }}\n[workspace]", url(&repository));
        let app =
            app.with(&format!("{FALLBACK}//- Cargo.toml\n{}", manifest("app", "0.1.0", &link)));
        Self { app, repository }
    }

    /// Cargo clones nothing while it is offline, not even from a folder.
    fn online(&self, arguments: &str) -> Ran {
        Ran::of(self.app.command(arguments).env_remove("CARGO_NET_OFFLINE"))
    }

    fn codes(&self) -> Vec<Value> {
        codes(&self.online("codegen --format json"))
    }
}

/// Runs `git first`, and commits all files.
fn commit(repository: &Project, first: &str) {
    let commit = "-c user.name=test -c user.email= -c commit.gpgsign=false commit -qm test";
    for step in [first, "add .", commit] {
        Ran::of(Command::new("git").args(step.split(' ')).current_dir(repository.path("")))
            .succeeds();
    }
}

fn url(repository: &Project) -> String {
    format!("file://{}", repository.path("").display())
}

fn codes(ran: &Ran) -> Vec<Value> {
    ran.json_lines().iter().map(|it| it["code"].clone()).collect()
}

fn calls(project: &Project) -> Vec<Value> {
    let model = project.model();
    let frames =
        model["chains"].as_array().unwrap().iter().flat_map(|it| it["frames"].as_array().unwrap());
    frames.map(|frame| frame["call"].clone()).filter(|call| !call.is_null()).collect()
}

#[test]
fn a_handler_from_git_is_wired_in_or_left_out_only_on_request() {
    let git = FromGit::new(Project::to_compile(), HANDLER);
    git.online("codegen").exits(1).says("error[unlisted-dependency]").says("include = [\"relay\"]");
    assert!(!git.app.path("src/generated").exists());

    git.app.write("wolverine.toml", "discovery.include = ['relay']");
    assert_eq!(git.app.run(""), "real\n");
    git.app.write("wolverine.toml", "discovery.exclude = ['relay']");
    assert_eq!(git.app.run(""), "fallback\n");
    git.app.write("wolverine.toml", "discovery.include = ['relai']");
    git.app.wolverine("codegen").exits(1).says("did you mean `relay`?");
    git.app.write("wolverine.toml", "discovery = { include = ['relay'], exclude = ['relay'] }");
    git.app.wolverine("codegen").exits(1).says("both included and excluded");
}

#[test]
fn whatever_would_be_ignored_makes_a_dependency_unlisted() {
    let unlisted = [
        "pub struct RelayHandler; impl RelayHandler { pub fn handle(_: &Update) {} }",
        "pub mod relay_handler { pub fn handle_it(_: &super::Update) {} }",
        "use wolverine::message as named; #[named(name = \"other\")] pub struct Other;",
        "#[derive(wolverine::Event)] pub struct Happened;",
        "pub struct Bulk; impl wolverine::Batcher for Bulk {}",
        "macro_rules! make { () => { pub struct RelayHandler; impl RelayHandler { pub fn handle(_: &Update) {} } } } make!();",
        "mod missing;",
    ];
    for source in unlisted {
        let git = FromGit::new(Project::empty(), &format!("pub struct Update; {source}"));
        assert_eq!(git.codes(), ["unlisted-dependency"], "{source}");
    }
    let harmless = "pub struct Update;
        pub fn publish(_: &wolverine::Envelope) {}
        #[wolverine::skip] pub mod old_handler { pub fn handle(_: &super::Update) {} }
        #[cfg(feature = \"extra\")] #[wolverine::handler] pub fn extra(_: &Update) {}
        #[cfg(test)] #[wolverine::handler] pub fn test(_: &Update) {}";
    let git = FromGit::new(Project::empty(), harmless);
    assert_eq!(git.codes(), [""; 0]);
    git.app.replace("Cargo.toml", "relay = {", "relay = { features = ['extra'],");
    assert_eq!(git.codes(), ["unlisted-dependency"]);
}

#[test]
fn the_dependencies_of_a_path_crate_count_too_and_a_missing_lock_file_is_made() {
    let git = FromGit::new(Project::empty(), HANDLER);
    let link = format!("relay = {{ git = '{}' }}", url(&git.repository));
    git.app.replace("Cargo.toml", &link, "middle = { path = 'middle' }");
    let middle =
        format!("[package]\nname = 'middle'\n[target.'cfg(windows)'.dependencies]\n{link}");
    git.app.write("middle/Cargo.toml", middle);
    git.app.write("middle/src/lib.rs", "");
    git.app.write("src/main.rs", "mod generated; fn main() {}");
    std::fs::remove_file(git.app.path("Cargo.lock")).unwrap();
    let found = git.online("codegen --format json").exits(1).json_lines();
    assert_eq!((&found[0]["file"], &found[0]["line"]), (&json!("middle/Cargo.toml"), &json!(4)));
}

#[test]
fn dependencies_that_cargo_cannot_reach_are_named() {
    let git = FromGit::new(Project::empty(), HANDLER);
    let ran = git.app.wolverine("codegen --deny-warnings").exits(1);
    ran.says("warning[unchecked-dependency]").says("`relay`").says("offline");
    git.app.write("wolverine.toml", "discovery.include = ['relay']");
    git.app.wolverine("codegen").exits(1).says("cargo cannot tell where `relay` is");
}

#[test]
#[cfg(unix)]
fn with_a_current_lock_file_cargo_is_asked_only_for_the_members() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::new(crate::project::PING);
    project.wolverine("codegen").succeeds();
    let log = project.path("log");
    project.write(
        "spy",
        format!("#!/bin/sh\necho \"$@\" >> '{}'\nexec '{}' \"$@\"", log.display(), env!("CARGO")),
    );
    std::fs::set_permissions(project.path("spy"), std::fs::Permissions::from_mode(0o755)).unwrap();
    Ran::of(project.command("codegen --check --deny-warnings").env("CARGO", project.path("spy")))
        .succeeds();
    let log = project.read("log");
    assert!(log.lines().count() == 1 && log.contains("--no-deps"), "{log}");
}

#[test]
fn a_patch_counts_wherever_cargo_takes_it_and_only_if_its_version_fits() {
    let git = FromGit::new(Project::empty(), "pub struct Update;");
    git.app.replace("Cargo.toml", "relay = {", "relay = { version = '1',");
    git.app.write("local/Cargo.toml", git.repository.read("Cargo.toml"));
    git.app.write("local/src/lib.rs", HANDLER);
    let called = || {
        git.online("codegen --deny-warnings").succeeds();
        calls(&git.app)
    };
    assert_eq!(called(), ["app::ignore"]);

    let patch = format!("\n[patch.'{}']\nrelay = {{ path = 'local' }}\n", url(&git.repository));
    git.app.write(".cargo/config.toml", &patch);
    assert_eq!(called(), ["relay::apply"]);
    git.app.write(".cargo/config.toml", "");
    assert_eq!(called(), ["app::ignore"]);
    git.app.write("Cargo.toml", git.app.read("Cargo.toml") + &patch);
    assert_eq!(called(), ["relay::apply"]);
    git.app.replace("local/Cargo.toml", "1.0.0", "2.0.0");
    assert_eq!(called(), ["app::ignore"]);
}

#[test]
fn a_step_behind_a_feature_that_only_others_turn_on_draws_a_warning() {
    let project = Project::new(&crate::project::fixture("diagnostics/skipped-handler.feature.txt"));
    let skipped = || {
        let found = project.wolverine("codegen --format json").succeeds().json_lines();
        found
            .iter()
            .map(|it| it["message"].as_str().unwrap().split('`').nth(1).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(skipped(), ["shop::refund", "shop::Audit"]);
    project.replace("admin/Cargo.toml", "default = [\"shop/refunds\"]", "default = []");
    assert_eq!(skipped(), ["shop::Audit"]);
    project.replace("Cargo.toml", "path = \"shop\" }", "path = \"shop\", features = [\"audit\"] }");
    assert_eq!(skipped(), [""; 0]);
}

#[test]
fn an_included_crate_brings_its_siblings_and_a_branch_with_a_slash_hides_nothing() {
    let git = FromGit::new(Project::empty(), "pub use inner::*;");
    let other = FromGit::new(Project::empty(), HANDLER);
    let links = format!(
        "inner = {{ path = 'inner' }}\nother = {{ package = 'relay', git = '{}' }}\n[features]",
        url(&other.repository)
    );
    git.repository.replace("Cargo.toml", "[features]", &links);
    git.repository.write("inner/Cargo.toml", "[package]\nname = 'inner'\nedition = '2024'");
    let handler =
        "pub struct Update; pub mod update_handler { pub fn handle(_: &super::Update) {} }";
    git.repository.write("inner/src/lib.rs", handler);
    git.repository.replace("Cargo.toml", "name = 'relay'", "name = 'outer'");
    commit(&git.repository, "checkout -qb feature/x");
    git.app.replace(
        "Cargo.toml",
        "relay = {",
        "relay = { package = 'outer', branch = 'feature/x',",
    );

    git.app.write("wolverine.toml", "discovery.include = ['outer']");
    assert_eq!(git.codes(), ["unlisted-dependency"]);
    git.app.write("wolverine.toml", "discovery = { include = ['outer'], exclude = ['other'] }");
    assert_eq!(calls(&git.app), ["inner::update_handler::handle"]);
}

#[test]
fn a_patched_crate_is_scanned_offline_with_the_features_that_others_turn_on() {
    let project = Project::new(
        "mod generated;
//- Cargo.toml
[package]
name = 'app'
[dependencies]{dependencies}
patched = '1'
[workspace]
members = ['tool']
exclude = ['patched']
[patch.crates-io]
patched = { path = 'patched' }
//- tool/Cargo.toml
[package]
name = 'tool'
[dependencies]
patched = { version = '1', features = ['extra'] }
//- tool/src/main.rs
//- patched/Cargo.toml
[package]
name = 'patched'
version = '1.0.0'
[features]
extra = []
//- patched/src/lib.rs
pub struct Update;
#[cfg(feature = \"extra\")] pub mod update_handler { pub fn handle(_: &super::Update) {} }",
    );
    assert_eq!(codes(&project.wolverine("codegen --format json")), ["skipped-handler"]);
    // Nothing has been fetched into this home, so cargo cannot resolve.
    let mut offline = project.command("codegen --format json");
    assert_eq!(
        codes(&Ran::of(offline.env("CARGO_HOME", project.path("home")))),
        ["skipped-handler"]
    );
}
