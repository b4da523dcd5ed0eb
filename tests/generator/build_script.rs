//! `wolverine_codegen::build()`, under a real cargo.

use crate::project::{Project, Ran};

const PROJECT: &str = r#"
wolverine::include_generated!();

fn main() {
    println!("{}", generated::handles::<shop::Refund>());
}
//- build.rs
fn main() {
    // Not even this can make a build go on with older glue.
    drop(wolverine_codegen::build());
}
//- Cargo.toml
[package]
name = "app"
edition = "2024"

[dependencies]
shop = { path = "shop" }
wolverine = { path = '{runtime}' }

[build-dependencies]
wolverine-codegen = { path = '{repository}', default-features = false }

[workspace]
//- shop/Cargo.toml
[package]
name = "shop"
edition = "2024"

[features]
default = []
refunds = []
//- shop/src/lib.rs
pub mod refund_handler;
pub struct Refund;
//- shop/src/refund_handler.rs
pub fn helper(_: &crate::Refund) {}
"#;

#[test]
fn cargo_reruns_the_script_when_it_must_and_shows_its_diagnostics() {
    let project = Project::to_compile().with(PROJECT);
    let run = || project.cargo("run");
    let prints = |ran: Ran, expected: &str| assert_eq!(ran.succeeds().stdout.trim(), expected);
    prints(run(), "false");
    let second = run().succeeds();
    assert!(!second.stderr.contains("Compiling"), "{}", second.stderr);
    assert!(!project.path("src/generated").exists());

    project.replace("shop/src/refund_handler.rs", "helper", "handle");
    prints(run(), "true");
    project.replace(
        "shop/src/refund_handler.rs",
        "pub fn",
        "#[cfg(feature = \"refunds\")]\npub fn",
    );
    prints(run(), "false");
    project.replace("shop/Cargo.toml", "default = []", "default = [\"refunds\"]");
    prints(run(), "true");

    project.write("wolverine.toml", "[queue.idle]\nsequential = true");
    prints(run().says("warning[unused-queue]").says("wolverine.toml:1"), "true");
    project.write("wolverine.toml", "[queue.idle]\nsequental = true");
    run().exits(101).says("wolverine.toml:2:1: ").says("[invalid-config]");

    let tree =
        project.cargo("tree --edges build,normal --package wolverine-codegen").succeeds().stdout;
    assert!(
        tree.contains("syn")
            && ["clap", "similar", "tokio", "sqlx"].iter().all(|it| !tree.contains(it)),
        "{tree}"
    );
}

#[test]
fn outside_a_build_script_it_says_so() {
    let error = wolverine_codegen::build().unwrap_err().to_string();
    assert!(error.contains("`build` is for build scripts"), "{error}");
}

#[test]
fn an_app_that_a_build_script_generates_for_gets_no_copy_of_its_glue() {
    let project = Project::new(PROJECT);
    let before = project.files("");
    for command in ["codegen", "codegen --check --deny-warnings"] {
        project.wolverine(command).succeeds().says("the build script generates the glue");
    }
    assert_eq!(project.files(""), before);
    project.write("shop/src/refund_handler.rs", "pub fn handle(_: &crate::Refund, _: u8) {}");
    project.wolverine("codegen --check").exits(1).says("unbound-parameter");
}

#[test]
fn a_build_script_can_deny_warnings_and_never_lets_other_glue_pass_than_it_made() {
    let project = Project::to_compile().with(PROJECT);
    project.write("wolverine.toml", "[queue.idle]\nsequential = true");
    project.cargo("build").succeeds();
    project.replace("build.rs", "build()", "BuildScript::new().deny_warnings(true).build()");
    project.cargo("build").exits(101).says("[unused-queue]");
    project.write("wolverine.toml", "");
    project.cargo("build").succeeds();

    project.replace("build.rs", ".build()", ".check()");
    project.cargo("build").exits(101).says("must call `build`");

    project.replace("build.rs", ".check()", ".build()");
    project.replace("src/main.rs", "wolverine::include_generated!();", "mod generated;");
    project.wolverine("codegen").succeeds();
    project.cargo("build").succeeds();
    project.replace("shop/src/refund_handler.rs", "helper", "handle");
    project.cargo("build").exits(101).says("run `wolverine codegen`");
}
