//! `wolverine init`.

use crate::project::{Project, REPOSITORY, Ran};

fn init(project: &Project, folder: &str) -> Ran {
    Ran::of(project.command("init").args([folder, "--runtime", REPOSITORY]))
}

#[test]
fn the_starter_runs_and_passes_every_check_at_once() {
    let project = Project::to_compile();
    project.lock("My Shop");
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
fn the_starter_never_builds_with_stale_glue() {
    let project = Project::to_compile();
    project.lock("");
    init(&project, ".").succeeds();
    project.cargo("build").succeeds();
    let owner = "pub struct OpenAccountHandler;";
    let guarded = format!(
        "pub struct AdminOnly; impl AdminOnly {{ pub fn before() {{}} }} #[wolverine::middleware(AdminOnly)] {owner}"
    );
    let edits = [
        ("src/accounts.rs", owner, guarded.as_str()),
        (
            "src/accounts.rs",
            "impl SendWelcomeHandler {",
            "impl SendWelcomeHandler { pub fn finally() {}",
        ),
        ("wolverine.toml", "[app]", "[queue.default]\nsequential = true\n[app]"),
        ("src/generated/mod.rs", "sequential: true", "sequential: false"),
    ];
    for (file, old, new) in edits {
        project.replace(file, old, new);
        project.cargo("build").exits(101).says("[stale-glue]; run `wolverine codegen`");
        project.wolverine("codegen").succeeds();
        project.cargo("build").succeeds();
    }
    project.replace("src/accounts.rs", "Welcome, ", "Hello, ");
    assert_eq!(project.cargo("run -q").succeeds().stdout, "Hello, Ada!\n");
    assert!(!project.cargo("build").succeeds().stderr.contains("Compiling"));
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn the_starter_runs_on_postgres() {
    let project = Project::to_compile();
    project.lock("");
    project.wolverine("init --store postgres").succeeds();
    project.cargo("run -q").exits(1).says("set DATABASE_URL");
    project.write(
        ".cargo/config.toml",
        format!("env.DATABASE_URL = '{}'", crate::project::postgres_url()),
    );
    let ran = project.cargo("run -q").succeeds();
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("Welcome, Ada!\n", ""));
    project.cargo("test").succeeds().says("1 passed");
    project.cargo("fmt --check").succeeds();
}

#[test]
fn the_runtime_is_always_a_path_or_a_git_url() {
    let project = Project::empty();
    project.wolverine("init from-git --runtime https://example.invalid/a\"b.git").succeeds();
    assert!(project.read("from-git/Cargo.toml").contains(
        r#"wolverine = { git = 'https://example.invalid/a"b.git', features = ["sqlite"] }"#
    ));
    assert!(project.read("from-git/Cargo.toml").contains(
        r#"wolverine-codegen = { git = 'https://example.invalid/a"b.git', default-features = false }"#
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
fn an_existing_package_gets_a_check_of_its_glue_or_the_line_that_adds_one() {
    let project = Project::to_compile().with(crate::project::PING);
    project.wolverine("init").succeeds().says("Created build.rs");
    project.cargo("build").succeeds();
    let make_stale = |hook: &str| {
        project.replace("src/main.rs", "{ pub fn", &format!("{{ pub fn {hook}() {{}} pub fn"));
        project.cargo("build").exits(101).says("run `wolverine codegen`");
    };
    make_stale("before");

    project.write("build.rs", "fn main() {} // wolverine_codegen::check");
    let said = project.wolverine("init").succeeds().stderr;
    assert_eq!(project.read("build.rs"), "fn main() {} // wolverine_codegen::check");
    let line = said.split('`').find(|quoted| quoted.contains("wolverine_codegen")).unwrap();
    project.write("build.rs", format!("fn main() {{ {line} }}"));
    project.cargo("build").succeeds();
    make_stale("finally");
    assert!(!project.wolverine("init").succeeds().stderr.contains("To do"));
}

#[test]
fn the_generator_comes_from_where_the_workspace_has_the_runtime() {
    let project = Project::empty();
    let runtime = "wolverine = { git = 'file:///nowhere', rev = 'abc', features = ['http'] }";
    project.write(
        "Cargo.toml",
        format!("[workspace]\nmembers = ['app']\n[workspace.dependencies]\n{runtime}"),
    );
    project.write(
        "app/Cargo.toml",
        "[package]\nname = 'app'\n[dependencies]\nwolverine.workspace = true",
    );
    project.write("app/src/main.rs", "mod generated;");
    project.wolverine("init app --store postgres").succeeds();
    assert!(project.read("app/Cargo.toml").contains(r#"wolverine.features = ["postgres"]"#));
    let generator =
        r#"wolverine-codegen = { git = "file:///nowhere", rev = "abc", default-features = false }"#;
    assert!(project.read("app/Cargo.toml").contains(generator));
    assert_eq!(project.read("app/wolverine.toml"), "[app]\nstore = \"postgres\"\n");
    project.wolverine("init app --store sqlite").exits(2).says("names another store");
}

#[test]
fn it_overwrites_nothing() {
    let project = Project::empty();
    project.write("src/main.rs", "mine");
    init(&project, ".").exits(2).says("is in the way");
    assert_eq!(project.files("").len(), 1);
}

#[test]
fn it_joins_the_workspace_around_it_and_the_root_points_at_its_config() {
    let project = Project::empty();
    let root = "[workspace]\r\nmembers = [\r\n    \"crates/*\",\r\n]\r\nexclude = [\"apart\"]\r\nresolver = \"3\"\r\n";
    project.write("Cargo.toml", root);
    for folder in ["crates/listed", "apart/alone"] {
        init(&project, folder).succeeds();
        assert_eq!(project.read("Cargo.toml"), root);
    }
    init(&project, "apps/shop").succeeds();
    assert_eq!(project.read("Cargo.toml"), root.replace("*\",", "*\",\r\n    \"apps/shop\","));
    assert!(!project.read("apps/shop/Cargo.toml").contains("[workspace]"));

    init(&project, "other/shop").exits(2).says("has a package `shop` already");
    init(&project, ".").exits(2).says("has no package");
    let flags = "`--config apps/shop/wolverine.toml` or `--config crates/listed/wolverine.toml`";
    project.wolverine("codegen").exits(2).says(flags);
    project.wolverine("codegen --check --config apps/shop/wolverine.toml").succeeds();
}

#[test]
fn an_existing_package_joins_the_workspace_and_keeps_the_config_at_its_root() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = [\n    'other', # Mine.\n]\n");
    for name in ["other", "server"] {
        project.write(&format!("{name}/Cargo.toml"), format!("[package]\nname = '{name}'"));
        project.write(&format!("{name}/src/main.rs"), "mod generated;");
    }
    project.write("wolverine.toml", "[app]\npackage = 'server'\nstore = 'sqlite'\n");
    init(&project, "server").succeeds();
    assert!(project.read("Cargo.toml").contains("'other', # Mine.\n    \"server\",\n]"));
    assert!(!project.path("server/wolverine.toml").exists());
    assert!(project.read("server/src/generated/mod.rs").contains("pub store"));
}
