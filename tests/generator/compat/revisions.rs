//! Where `compat` gets an earlier version from.

use std::process::Command;

use crate::project::{Project, REPOSITORY, Ran};

const APP: &str = "mod generated;
#[wolverine::handler]
pub fn take(_: &messages::Order) {}
//- messages/src/lib.rs
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Order { pub id: u32 }
//- wolverine.toml
app.store = 'sqlite'";
const MESSAGES: &str = "messages/src/lib.rs";

#[track_caller]
fn git(project: &Project, arguments: &str) -> String {
    let settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"];
    let mut command = Command::new("git");
    command.args(settings.iter().flat_map(|setting| ["-c", setting]));
    command.args(arguments.split(' ')).current_dir(project.path(""));
    Ran::of(command.env("GIT_CONFIG_GLOBAL", project.path("none"))).succeeds().stdout
}

fn commit(project: &Project, folder: &str, tag: &str) {
    for arguments in ["init -q", "add -A", "commit -qm change", &format!("tag {tag}")] {
        git(project, &format!("-C {folder} {arguments}"));
    }
}

fn add_a_required_field(project: &Project, file: &str) {
    project.replace(file, "id: u32", "id: u32, pub currency: String");
}

#[test]
fn a_revision_is_compared_and_no_file_changes() {
    let project = Project::new(APP);
    project.save_with_bom_and_crlf();
    commit(&project, ".", "v1");
    project.wolverine("compat --against HEAD").succeeds().says("1 stored name with `HEAD`");

    add_a_required_field(&project, MESSAGES);
    project.write("staged.txt", "");
    git(&project, "add staged.txt");
    // git runs this hook whenever it writes an index. A copy of a program keeps its right to be run.
    std::fs::copy(
        format!("{REPOSITORY}/scripts/check-openapi"),
        project.path(".git/hooks/post-index-change"),
    )
    .unwrap();
    project.write(".git/hooks/post-index-change", "#!/bin/sh\necho ran >> hook.log");
    let state = || (project.files(""), project.read("Cargo.lock"));
    let before = state();
    project
        .wolverine("compat --against v1")
        .exits(1)
        .says("`order.currency` is required by this version, and `v1` does not write it")
        .says("--> messages/src/lib.rs:2:")
        .says("v1:messages/src/lib.rs:2:");
    assert!(before == state());

    std::fs::remove_file(project.path("Cargo.lock")).unwrap();
    project.wolverine("compat --against v1").exits(1);
    assert!(!project.path("Cargo.lock").exists());
}

#[test]
fn each_of_several_versions_is_compared_in_every_format() {
    let project = Project::new(APP);
    commit(&project, ".", "v1");
    add_a_required_field(&project, MESSAGES);
    commit(&project, ".", "v2");
    project.replace(MESSAGES, "u32", "u64");

    project.wolverine("compat --against v2").succeeds().says("warning[one-way-change]");
    project.wolverine("compat --against v2 --deny-warnings").exits(1);
    for arguments in ["--against v2 --against v1", "--against v2 v1"] {
        let found =
            project.wolverine(&format!("compat --format json {arguments}")).exits(1).json_lines();
        let codes: Vec<_> = found.iter().map(|it| &it["code"]).collect();
        assert_eq!(codes, ["one-way-change", "one-way-change", "breaking-change"]);
    }
    project
        .wolverine("compat --against v1 --format github")
        .exits(1)
        .says("::error file=messages/src/lib.rs,line=2,");
}

#[test]
fn a_version_that_cannot_be_had_is_bad_usage() {
    let project = Project::new(APP);
    project.wolverine("compat --against v1").exits(2).says("git cannot look for a revision");
    project.write("notes/readme.txt", "");
    git(&project, "init -q");
    git(&project, "add notes");
    git(&project, "commit -qm notes");
    git(&project, "tag empty");
    project.replace(MESSAGES, "}", "");
    commit(&project, ".", "broken");
    project.replace(MESSAGES, "u32", "u32 }");
    commit(&project, ".", "v1");
    git(&project, "commit -qm later --allow-empty");
    git(&project, &format!("clone -q --depth 1 file://{} shallow", project.path("").display()));

    for (name, words) in [
        ("v0", "neither a folder nor a revision"),
        ("empty", "has no `wolverine.toml`"),
        ("notes", "has no `wolverine.toml`"),
        ("broken", "cannot read the version `broken`"),
        (".", "is this version itself"),
    ] {
        project.wolverine(&format!("compat --against {name}")).exits(2).says(words);
    }
    project.wolverine("compat --against=").exits(2);
    project.wolverine("compat --against=--output=x").exits(2).says("neither a folder nor");
    project
        .wolverine("compat --against v1 --config shallow/wolverine.toml")
        .exits(2)
        .says("this clone is shallow, and lacks the revision `v1`")
        .says("fetch-depth: 0");
}

#[test]
fn an_app_in_a_subfolder_with_a_build_script_and_a_crate_outside_the_repository_works() {
    let manifest =
        "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[dependencies]{dependencies}";
    let project = Project::new(&format!(
        "//- Cargo.toml
//- repository/shop/Cargo.toml\n{manifest}\nmoney.path = '../../money'
[build-dependencies]\nwolverine-codegen = {{ path = '{{repository}}', default-features = false }}
//- repository/shop/build.rs
fn main() -> Result<(), wolverine_codegen::Error> {{ wolverine_codegen::build() }}
//- repository/shop/wolverine.toml
app.store = 'sqlite'
//- repository/shop/src/main.rs
wolverine::include_generated!();
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Order {{ pub id: u32, pub sum: money::Cents }}
#[wolverine::handler]
pub fn take(_: &Order) {{}}
//- money/Cargo.toml\n{}
//- money/src/lib.rs
pub type Cents = u64;",
        manifest.replace("'app'", "'money'")
    ));
    commit(&project, "repository", "v1");
    git(&project, "clone -q repository checkout");
    let compat = |against: &str| {
        project.wolverine(&format!(
            "compat --config repository/shop/wolverine.toml --against {against}"
        ))
    };
    assert!(!compat("v1").succeeds().stderr.contains("not checked"));
    add_a_required_field(&project, "repository/shop/src/main.rs");
    for against in ["v1", "checkout", "checkout/shop"] {
        compat(against).exits(1).says("`order.currency`");
    }
}

#[test]
fn a_submodule_is_read_at_the_commit_that_the_revision_has() {
    let project = Project::new(APP);
    commit(&project, "messages", "m1");
    git(&project, "init -q");
    git(&project, "submodule -q add ./messages messages");
    commit(&project, ".", "v1");
    add_a_required_field(&project, MESSAGES);
    commit(&project, "messages", "m2");
    project.wolverine("compat --against v1").exits(1).says("`order.currency`");
}
