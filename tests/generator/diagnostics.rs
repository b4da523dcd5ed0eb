//! Every diagnostic, from an input in `fixtures/diagnostics` that is named after its code.

use std::collections::BTreeSet;

use crate::project::{PING, Project, REPOSITORY, Ran, fixture};

const COMPAT: &str = "compat --against earlier --deny-warnings";

#[test]
fn each_code_has_an_input_and_a_snapshot() {
    let mut shown = BTreeSet::new();
    for entry in std::fs::read_dir(format!("{REPOSITORY}/fixtures/diagnostics")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let name = file.trim_end_matches(".txt");
        let code = file.split('.').next().unwrap();
        let project = Project::new(&fixture(&format!("diagnostics/{file}")));
        let (command, status) = match code {
            "stale-glue" => ("codegen --check", 1),
            "breaking-change" | "one-way-change" => (COMPAT, 1),
            "not-checked" | "accepted-change" => (COMPAT, 0),
            _ => ("codegen --deny-warnings", 1),
        };
        if command == COMPAT {
            project.complete_earlier_version();
        }
        let before = project.files("");

        let found =
            project.wolverine(&format!("{command} --format json")).exits(status).json_lines();
        assert!(
            !found.is_empty() && found.iter().all(|it| it["code"] == code),
            "{name}: {found:#?}"
        );
        assert!(
            found.iter().all(|it| project.path(it["file"].as_str().unwrap()).is_file()),
            "{name}"
        );
        insta::assert_snapshot!(name, project.wolverine(command).exits(status).stderr, command);
        assert_eq!(project.files(""), before, "{name}");
        shown.insert(code.to_owned());
    }
    let listed = Project::empty().wolverine("explain").succeeds().stdout;
    assert_eq!(
        shown,
        listed.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    );
}

#[test]
fn json_has_the_documented_fields() {
    let project = Project::new(&fixture("diagnostics/unsequenced-batch.txt"));
    let ran = project.wolverine("codegen --format json").succeeds();
    assert_eq!(ran.stderr, "");
    insta::assert_snapshot!(ran.stdout);
}

#[test]
fn an_annotation_names_its_file_from_the_top_of_the_checkout_and_stays_one_line() {
    let project = Project::new(&format!("{PING}//- wolverine.toml\n\"a%\\n::error::b\" = 1"));
    let top = project.path("").parent().unwrap().to_owned();
    let ran =
        Ran::of(project.command("codegen --format github").env("GITHUB_WORKSPACE", &top)).exits(1);
    let folder = project.path("").file_name().unwrap().to_str().unwrap().to_owned();
    let start = format!("::error file={folder}/wolverine.toml,line=1,col=1,title=invalid-config::");
    assert!(
        ran.stdout.starts_with(&start) && ran.stdout.contains("a%25%0A::error::b"),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.stdout.lines().count(), 1);
}

#[test]
fn an_annotation_names_its_file_from_a_checkout_in_a_subfolder_of_the_workspace() {
    let project = Project::empty();
    for (name, text) in
        [(".git/HEAD", ""), ("shop/.git", "a submodule's"), ("shop/wolverine.toml", "a = 1")]
    {
        project.write(&format!("checkout/{name}"), text);
    }
    let mut command =
        project.command("codegen --format github --config checkout/shop/wolverine.toml");
    let ran = Ran::of(command.env("GITHUB_WORKSPACE", project.path("")));
    ran.exits(1).says("::error file=shop/wolverine.toml,line=1,");
}

#[test]
fn a_lint_has_a_level_in_the_config_and_can_be_allowed_on_an_item() {
    let project = Project::new(&fixture("diagnostics/effect-before-commit.txt"));
    for (level, expected, status) in
        [("allow", None, 0), ("warn", Some("warning"), 0), ("deny", Some("error"), 1)]
    {
        project.write("wolverine.toml", format!("[lints]\neffect-before-commit = \"{level}\""));
        let found = project.wolverine("codegen --format json").exits(status).json_lines();
        assert_eq!(found.first().and_then(|it| it["level"].as_str()), expected);
    }
    project.replace(
        "src/main.rs",
        "pub fn after",
        "#[wolverine::allow_lint(effect_before_commit)] pub fn after",
    );
    project.wolverine("codegen --deny-warnings").succeeds();
}

#[test]
fn one_run_reports_the_mistakes_of_every_stage() {
    let source = "
        pub struct Ping;
        pub mod ping_handler {
            pub fn handle(_: &super::Ping, count: u8) -> u16 { 0 }
            pub fn after_comit() {}
        }
//- wolverine.toml
        [queue.pings]
        messages = ['Ping']
        partition_by = 'id'";
    let codes: Vec<_> = Project::new(source)
        .diagnostics()
        .iter()
        .map(|diagnostic| diagnostic["code"].clone())
        .collect();
    let expected = [
        "missing-glue-module",
        "unbound-parameter",
        "unrouted-message",
        "misspelled-hook",
        "missing-partition-key",
    ];
    assert_eq!(codes, expected);
}

#[test]
fn explain_takes_either_spelling_and_suggests() {
    let project = Project::empty();
    project.wolverine("explain shared_stop").succeeds().says("warning[shared-stop]");
    project.wolverine("explain stale-glu").exits(2).says("did you mean `stale-glue`?");
}
