//! Ordinary Rust, whose glue must compile with no warning and call the right functions.
//!
//! Each input is in `fixtures/rust`. Its `main` asserts, and an `invoke` of a message whose handler
//! was missed does not compile.

use crate::project::{Project, fixture};

fn project(name: &str) -> Project {
    Project::to_compile().with(&fixture(&format!("rust/{name}.txt")))
}

#[track_caller]
fn runs(name: &str) -> Project {
    let project = project(name);
    assert_eq!(project.run(""), "ok\n");
    project
}

#[test]
fn module_files_are_found_as_rustc_finds_them() {
    runs("module-files");
}

#[test]
fn files_may_have_a_bom_and_crlf() {
    let project = project("module-files");
    project.save_with_bom_and_crlf();
    assert_eq!(project.run(""), "ok\n");
}

#[test]
fn imports_globs_aliases_and_far_impls_are_resolved() {
    runs("imports");
}

#[test]
fn names_like_stds_the_glues_and_keywords_do_not_collide() {
    runs("names");
}

#[test]
fn types_from_macros_and_build_scripts_are_usable_by_their_paths() {
    runs("made-types");
}

#[test]
fn every_shape_of_parameter_and_return_value_is_bound() {
    let project = runs("shapes");
    insta::assert_snapshot!(project.wolverine("codegen --preview").succeeds().stdout);
}

#[test]
fn a_workspace_may_inherit_rename_mix_editions_and_reach_outside() {
    let project = project("workspace");
    project.wolverine("codegen --deny-warnings --config inside/wolverine.toml").succeeds();
    for binary in ["first", "second"] {
        let ran = project.cargo_in("inside", &format!("run -q --bin {binary}")).succeeds();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("ok\n", ""));
    }
}

#[test]
fn conditions_are_carried_onto_the_glue() {
    let project = project("cfg");
    let system = if cfg!(unix) { "unix" } else { "other" };
    assert_eq!(project.run(""), format!("fallback; always; {system}; (); []\n"));
    assert_eq!(
        project.run("--features mail"),
        format!("mail; always; {system}; (); [\"audit 1\"]\n")
    );
    assert_eq!(
        project.run("--features mail,count"),
        format!("mail; always; {system}; 3; [\"audit 1\", \"counted\"]\n")
    );
    assert_eq!(
        project.run("--features count"),
        format!("fallback; always; {system}; 3; [\"counted\"]\n")
    );
}

#[test]
fn cargo_fmt_leaves_the_glue_alone() {
    let project = project("shapes");
    project.wolverine("codegen").succeeds();
    project.cargo("fmt").succeeds();
    project.wolverine("codegen --check").succeeds();
}

#[test]
fn a_message_that_nothing_takes_and_glue_for_another_runtime_do_not_compile() {
    let project = Project::to_compile().with(crate::project::PING);
    let calls = "#[wolverine::handler] pub fn other(_: &u32) {}
        async fn calls(app: generated::App) { app.publish(1_u8).await; app.invoke(2_u16).await; }";
    project.replace("src/main.rs", "fn main", &format!("{calls} fn main"));
    project.wolverine("codegen").succeeds();
    project
        .cargo("build")
        .exits(101)
        .says("nothing in this app handles or routes `u8`")
        .says("`u16` has no plain handler");

    project.replace("src/generated/mod.rs", "require_version!(3)", "require_version!(1)");
    project
        .cargo("build")
        .exits(101)
        .says("run `wolverine codegen` with the generator that matches it");
}

#[test]
fn a_marker_checks_its_arguments() {
    let source = "
        #[wolverine::handler(now)] fn a() {}
        #[wolverine::message(nmae = \"b\")] struct B;
        #[wolverine::writes] fn c() {}
        #[wolverine::after_commit] struct D;
        fn main() {}";
    let ran =
        Project::to_compile().with(source).cargo("build -q --message-format short").exits(101);
    let errors: Vec<_> = ran.stderr.lines().filter(|line| line.contains(": error")).collect();
    insta::assert_snapshot!(errors.join("\n").replace('\\', "/"));
}

#[test]
fn registry_crates_are_named_as_the_source_names_them() {
    let source = "pub struct A; pub mod a_handler { pub fn handle(_: &super::A, _: &s3::Bucket, _: &md5::Md5, _: &old::Uri, _: &http::Uri) {} }";
    let project = Project::new(source);
    let more = "rust-s3 = '0.35'\nmd-5 = '0.10'\nhttp = '1'\nold = { package = 'http', version = '0.2' }\n[workspace]";
    project.replace("Cargo.toml", "[workspace]", more);
    let ran = project.wolverine("codegen --preview mod").succeeds();
    ran.says("Arc<s3::Bucket>")
        .says("Arc<md5::Md5>")
        .says("old_uri: std::sync::Arc<old::Uri>")
        .says("http_uri: std::sync::Arc<http::Uri>");
}
