//! Glue that is older than a step's return type does not compile, even where no build script checks it.

use crate::project::Project;

/// Each `/*A|B*/` is a return type: what the glue is generated for, and what it then becomes.
const STEPS: &str = r#"
#![allow(unused)]
mod generated;

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use wolverine::{BoxError, Completed, Delayed, Local};

pub struct Refund;
pub struct Other;
pub struct Guard;
#[wolverine::handler] pub fn refund(_: &Refund) {}
#[wolverine::handler] pub fn other(_: &Other) {}

pub mod unit_handler {
    use super::*;
    pub struct Go;
    pub fn handle(_: &Go) -> /*Result<(), BoxError>|Result<Refund, BoxError>*/ { loop {} }
}
pub mod infallible_handler {
    use super::*;
    pub struct Go2;
    pub fn handle(_: &Go2) -> /*()|Result<(), BoxError>*/ { loop {} }
}
pub mod message_handler {
    use super::*;
    pub struct Go3;
    pub fn handle(_: &Go3) -> /*Refund|(Refund, Other)*/ { loop {} }
}
pub mod list_handler {
    use super::*;
    pub struct Go4;
    pub fn handle(_: &Go4) -> /*Vec<Refund>|Result<Refund, BoxError>*/ { loop {} }
}
pub mod delayed_handler {
    use super::*;
    pub struct Go5;
    pub fn handle(_: &Go5) -> /*Option<Delayed<Refund>>|Option<Delayed<Other>>*/ { loop {} }
}
pub mod local_handler {
    use super::*;
    pub struct Go6;
    pub fn handle(_: &Go6) -> /*Local<Guard>|Refund*/ { loop {} }
}
pub mod flow_handler {
    use super::*;
    pub struct Go7;
    pub fn validate() -> /*ControlFlow<()>|ControlFlow<wolverine::OutgoingMessages>*/ { loop {} }
    pub fn handle(_: &Go7) {}
}
pub mod hook_handler {
    use super::*;
    pub struct Go8;
    pub fn handle(_: &Go8) {}
    pub fn after_commit() -> /*()|Refund*/ { loop {} }
}

#[derive(Serialize, Deserialize, wolverine::Event)]
pub struct Closed;

#[wolverine::projection]
#[derive(Default, Serialize, Deserialize)]
pub struct Listing;
impl Listing {
    pub fn identify(_: &Closed) -> /*u32|Vec<u32>*/ { loop {} }
    pub fn apply(&mut self, _: &Closed) -> /*()|Completed*/ { loop {} }
}

fn main() {}
"#;

fn with_types(side: usize) -> String {
    let mut parts = STEPS.split("/*");
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| {
        let (types, rest) = part.split_once("*/").unwrap();
        text + types.split('|').nth(side).unwrap() + rest
    })
}

#[test]
fn every_changed_return_type_is_a_compile_error() {
    let project = Project::to_compile().with(&with_types(0));
    assert_eq!(project.run(""), "");
    project.write("src/main.rs", with_types(1));
    let errors = project.cargo("build --message-format short").exits(101).stderr;
    let in_glue =
        errors.lines().filter(|line| line.contains("generated") && line.contains("error[E0"));
    assert_eq!(in_glue.count(), STEPS.matches("/*").count(), "{errors}");
}

#[test]
fn glue_that_stays_declared_after_the_output_has_moved_is_an_error() {
    let project = Project::new(crate::project::PING);
    project.wolverine("codegen").succeeds();
    project.write("wolverine.toml", "app.output = 'src/glue'");
    project.wolverine("codegen").exits(1).says("error[stale-glue]").says("src/generated/mod.rs");
    project.replace("src/main.rs", "mod generated", "mod glue");
    project.wolverine("codegen --deny-warnings").succeeds();
}
