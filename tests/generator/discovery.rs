//! What makes a function a step, in a code base that was not written for the naming convention.

use crate::project::Project;

const LEGACY: &str = r#"
mod generated;

pub struct Key;
pub struct KeyHandler;
impl KeyHandler {
    pub fn handle(_: &Key, repeats: u8) -> u8 { repeats }
}

pub struct Order;
pub struct Audit;
impl Audit {
    pub fn before() { println!("audit") }
}

#[wolverine::middleware(Audit)]
pub struct Orders;
impl Orders {
    pub fn load() -> Self { Self }
    #[wolverine::handler]
    pub fn place(_: &Order) { println!("placed") }
    #[wolverine::after_commit]
    pub fn tell() { println!("told") }
}

#[wolverine::saga]
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Delivery;
pub struct Send { pub id: u8 }
impl Delivery {
    pub fn start(_: &Send) -> Self { println!("started"); Self }
}

#[tokio::main]
async fn main() -> Result<(), wolverine::Error> {
    let _ = (Orders::load(), KeyHandler::handle(&Key, 1));
    assert!(!generated::handles::<Key>());
    let app = generated::app(generated::Services {}).start().await?;
    app.invoke(Order).await?;
    app.invoke(Send { id: 1 }).await
}
"#;

#[test]
fn an_error_about_a_function_that_its_name_made_a_step_mentions_skip() {
    let found = Project::new(LEGACY).diagnostics();
    let codes: Vec<_> = found.iter().map(|it| it["code"].as_str().unwrap()).collect();
    assert_eq!(codes, ["unbound-parameter", "unrouted-message", "unused-value"]);
    assert!(
        found.iter().all(|it| it["help"].to_string().contains("#[wolverine::skip]")),
        "{found:#?}"
    );

    let marked =
        Project::new("mod generated; #[wolverine::handler] pub fn ping(_: &u8, _: u16) {}");
    assert!(!marked.wolverine("codegen").exits(1).stderr.contains("skip"));
}

#[test]
fn marked_only_turns_the_naming_convention_off() {
    let project = Project::to_compile().with(LEGACY);
    project.write("wolverine.toml", "discovery.marked_only = true");
    assert_eq!(project.run(""), "audit\nplaced\ntold\nstarted\n");
    project.wolverine("describe KeyHandler").succeeds().says("`marked_only` is on");

    project.replace(
        "src/main.rs",
        "#[wolverine::after_commit]\n    pub fn tell",
        "pub fn after_commit",
    );
    let ran = project.wolverine("codegen").succeeds();
    ran.says("warning[skipped-handler]").says("mark it `#[wolverine::after_commit]`");
}

#[test]
fn a_module_with_a_path_for_each_platform_needs_no_default_file() {
    let project = Project::to_compile().with(
        r#"
mod generated;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub struct Ping;

#[tokio::main]
async fn main() -> Result<(), wolverine::Error> {
    generated::app(generated::Services {}).start().await?.invoke(Ping).await
}
//- src/unix.rs
#[wolverine::handler]
pub fn on_unix(_: &crate::Ping) { println!("unix") }
//- src/windows.rs
#[wolverine::handler]
pub fn on_windows(_: &crate::Ping) { println!("windows") }"#,
    );
    assert_eq!(project.run("").trim(), std::env::consts::FAMILY);
    std::fs::remove_file(project.path("src/windows.rs")).unwrap();
    project.wolverine("codegen").exits(1).says("cannot read `src/windows.rs`");
}
