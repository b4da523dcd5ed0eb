//! `wolverine init`.

use crate::project::{Project, REPOSITORY, Ran};

fn init(project: &Project, folder: &str) -> Ran {
    Ran::of(project.command("init").args([folder, "--runtime", REPOSITORY]))
}

#[test]
fn the_starter_runs_and_passes_every_check_at_once() {
    let project = Project::to_compile();
    init(&project, "My Shop").succeeds();
    Ran::of(
        project.command("codegen --check --deny-warnings").current_dir(project.path("My Shop")),
    )
    .succeeds();
    for _ in 0..2 {
        let ran = project.cargo_in("My Shop", "run -q").succeeds();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("Welcome, Ada!\n", ""));
    }
    project.cargo_in("My Shop", "test").succeeds().says("1 passed");
    project.cargo_in("My Shop", "fmt --check").succeeds();
    assert!(project.read("My Shop/Cargo.toml").contains("name = \"my-shop\""));
}

#[test]
fn the_runtime_is_always_a_path_or_a_git_url() {
    let project = Project::empty();
    project.wolverine("init from-git --runtime https://example.invalid/a\"b.git").succeeds();
    assert!(project.read("from-git/Cargo.toml").contains(
        r#"wolverine = { git = 'https://example.invalid/a"b.git', features = ["sqlite"] }"#
    ));
    project.wolverine("init test").succeeds().says("`--runtime` names another");
    let manifest = project.read("test/Cargo.toml");
    assert!(
        manifest.contains("wolverine = { path = ") && manifest.contains("name = \"app-test\""),
        "{manifest}"
    );

    project
        .wolverine("init wrong --runtime from-git")
        .exits(2)
        .says("is neither the `wolverine` crate");
    assert!(!project.path("wrong").exists());
}

#[test]
fn an_existing_package_gets_only_what_it_lacks() {
    let project = Project::empty();
    let manifest = "\u{feff}# Mine.\r\n[package]\r\nname = \"mine\"\r\nedition = \"2024\"\r\n\r\n[workspace]\r\n";
    project.write("Cargo.toml", manifest);
    project.write("src/main.rs", "fn main() {}");
    init(&project, ".").succeeds().says("add `mod generated;`");
    let edited = project.read("Cargo.toml");
    assert!(
        edited.starts_with(manifest) && edited.contains("[dependencies]\r\nwolverine = { path"),
        "{edited}"
    );
    assert_eq!(project.read("src/main.rs"), "fn main() {}");

    project.write("wolverine.toml", "# Mine too.");
    let before = project.files("");
    project.wolverine("init").succeeds();
    assert_eq!(project.files(""), before);
}

#[test]
fn it_overwrites_nothing() {
    let project = Project::empty();
    project.write("src/main.rs", "mine");
    init(&project, ".").exits(2).says("is in the way");
    assert_eq!(project.files("").len(), 1);
}

#[test]
fn it_works_under_a_workspace_that_lists_it_or_not() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"");
    for (folder, stands_alone) in [("crates/listed", false), ("unlisted", true)] {
        init(&project, folder).succeeds();
        assert_eq!(
            project.read(&format!("{folder}/Cargo.toml")).contains("[workspace]"),
            stands_alone
        );
    }
    init(&project, ".").exits(2).says("has no package");
}
