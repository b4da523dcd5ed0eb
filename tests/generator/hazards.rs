//! What the `effects` stage finds, and the checks that rest on it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY};

fn folder() -> PathBuf {
    PathBuf::from(REPOSITORY).join("fixtures/hazards")
}

fn on_fixture(command: &str) -> String {
    let mut command = Project::empty().command(command);
    command.current_dir(folder()).output().map(|it| String::from_utf8(it.stdout).unwrap()).unwrap()
}

/// The name and the text of each file of handlers.
fn fixture_files() -> Vec<(String, String)> {
    let names =
        folder().read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let sources = names.filter(|name| name.ends_with(".rs") && name != "lib.rs");
    sources
        .map(|name| (name.clone(), std::fs::read_to_string(folder().join(name)).unwrap()))
        .collect()
}

#[test]
fn each_marked_line_draws_its_diagnostic_and_no_other_line_does() {
    let mut expected = BTreeSet::new();
    for (name, text) in fixture_files() {
        for (line, number) in text.lines().zip(1..) {
            expected
                .extend(line.split_once("//~ ").map(|(_, code)| format!("{name}:{number} {code}")));
        }
    }
    let output = on_fixture("codegen --check --format json");
    let found = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let found: BTreeSet<_> = found
        .filter(|it| it["code"] != "stale-glue")
        .map(|it| {
            format!(
                "{}:{} {}",
                it["file"].as_str().unwrap(),
                it["line"],
                it["code"].as_str().unwrap()
            )
        })
        .collect();
    let (missed, false_alarms): (Vec<_>, Vec<_>) =
        (expected.difference(&found).collect(), found.difference(&expected).collect());
    assert!(
        missed.is_empty() && false_alarms.is_empty(),
        "missed {missed:#?}, false alarms {false_alarms:#?}"
    );
    assert!(expected.len() > 50);
}

/// In the form of the fixture's comments.
fn summary(chain: &Value) -> String {
    let mut parts = Vec::new();
    for key in ["reads", "writes"] {
        let tables: Vec<_> =
            chain[key].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        parts.extend((!tables.is_empty()).then(|| format!("{key} {}", tables.join(" "))));
    }
    parts.extend((chain["complete"] == false).then(|| "incomplete".to_owned()));
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}

#[test]
fn each_chain_has_the_tables_of_its_comment_and_is_complete_unless_that_says_otherwise() {
    let model: Value = serde_json::from_str(&on_fixture("describe --format json")).unwrap();
    let files = fixture_files();
    let mut wrong = Vec::new();
    let mut compared = 0;
    for chain in model["chains"].as_array().unwrap() {
        let mut frames = chain["frames"].as_array().unwrap().iter();
        let handler = frames.find(|frame| frame["phase"] == "handle").unwrap();
        let path: Vec<_> = handler["call"].as_str().unwrap().split("::").collect();
        let (_, text) = files.iter().find(|(name, _)| *name == format!("{}.rs", path[1])).unwrap();
        let ahead = text.split_once(&format!("\n#[handler]\npub async fn {}(", path[2]));
        let comment = ahead.and_then(|(ahead, _)| ahead.lines().last()?.strip_prefix("//= "));
        compared += usize::from(comment.is_some());
        if comment.map_or(chain["complete"] == false, |comment| comment != summary(chain)) {
            wrong.push(format!("{}: {}", handler["call"], summary(chain)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(compared, files.iter().map(|(_, text)| text.matches("//= ").count()).sum::<usize>());
}

const DB: &str = "db: &mut sqlx::PgConnection";

fn app(source: &str) -> Project {
    Project::new(&format!("mod generated; pub struct M {{ pub id: i64 }}\n{source}"))
}

fn handler(body: &str) -> String {
    format!("#[wolverine::handler] pub async fn handle(m: &M, {DB}) {{ {body} }}\n")
}

fn only_summary(project: &Project) -> String {
    summary(&project.model()["chains"][0])
}

fn codes(project: &Project) -> Vec<Value> {
    let mut found = project.diagnostics();
    found.retain(|it| it["code"] != "missing-runtime");
    found.iter().map(|it| it["code"].clone()).collect()
}

#[test]
fn the_macros_and_query_files_of_sqlx_are_read() {
    let body = r##"
        let row = sqlx::query!(r#"select n as "n!: i64", name from t where id = $1"#, m.id).fetch_one(&mut *db).await?;
        sqlx::query_file!("queries/set.sql", m.id, row.n + 1).execute(&mut *db).await?;
        sqlx::query_as!(M, "select id " + "from u").fetch_all(db).await?;"##;
    let project =
        app(&format!("{}//- queries/set.sql\nupdate t set n = $2 where id = $1", handler(body)));
    project.save_with_bom_and_crlf();
    assert_eq!(only_summary(&project), "reads t u, writes t");
    assert_eq!(codes(&project), ["lost-update"]);

    project.replace("src/main.rs", "row.n + 1", "row.name.len()");
    assert_eq!(codes(&project), [""; 0]);
    std::fs::remove_file(project.path("queries/set.sql")).unwrap();
    assert_eq!(only_summary(&project), "reads t u, incomplete");
}

#[test]
fn the_text_form_says_where_the_analysis_lost_track() {
    let project = app(&handler(
        "\nsqlx::query(\"delete from t\").execute(&mut *db).await;\nelsewhere::run(db).await;",
    ));
    project.replace(
        "Cargo.toml",
        "serde =",
        "elsewhere = { package = 'anyhow', version = '1' }\nserde =",
    );
    project
        .wolverine("describe")
        .says("src/main.rs:4")
        .says("a connection is passed to code that is not scanned");
}

#[test]
fn no_body_changes_a_byte_of_the_glue() {
    let glue = |body: &str| {
        let project = Project::new(&format!(
            "mod generated; pub struct M; {}",
            handler(body).replace("Pg", "Sqlite")
        ));
        project.wolverine("codegen").succeeds();
        project.files("src/generated")
    };
    assert_eq!(
        glue(""),
        glue("tokio::spawn(async {}); sqlx::query(\"delete from t\").execute(db).await; let = ;")
    );
}

#[test]
fn four_hundred_batches_on_one_entity_draw_one_warning() {
    for (attribute, body) in [
        ("#[wolverine::writes(M)]", ""),
        ("", "sqlx::query(\"update t set n = $1\").bind(all.len()).execute(db).await;"),
    ] {
        let batch = |n| {
            format!(
                "pub struct B{n}; #[wolverine::handler] {attribute} pub async fn b{n}(all: &[B{n}], {DB}) {{ {body} }}\n"
            )
        };
        let project = app(&(0..400).map(batch).collect::<String>());
        assert_eq!(codes(&project), ["unsequenced-batch"]);
        project.wolverine("codegen").says("and 393 more");
    }
}

#[test]
fn a_hazard_of_one_profile_is_found_and_named() {
    let body = r#"let n: i64 = sqlx::query_scalar("select n from t where id = $1").bind(m.id).fetch_one(&mut *db).await?;
        sqlx::query("update t set n = $2 where id = $1").bind(m.id).bind(n + 1).execute(db).await?;"#;
    let config = "[queue.q]\nmessages = ['M']\npartition_by = 'id'\n";
    let project = app(&format!("{}//- wolverine.toml\n{config}", handler(body)));
    assert_eq!(codes(&project), [""; 0]);
    project
        .write("wolverine.toml", format!("{config}[profile.small.queue.q]\npartition_by = false"));
    project.wolverine("codegen").says("this is so in profile `small`; profile `default` is safe");
}

#[test]
fn a_saga_keeps_the_writers_of_its_own_row_apart() {
    let source = r#"#[wolverine::saga] #[derive(serde::Serialize, serde::Deserialize)] pub struct Tally;
        #[derive(serde::Serialize, serde::Deserialize)] pub struct Count { pub id: i64, pub other: i64 }
        impl Tally {
            pub fn start(m: &Count) -> Self { let mut new = Self; new.handle(m, todo!()); new }
            pub async fn handle(&mut self, m: &Count, db: &mut sqlx::PgConnection) {
                let n: i64 = sqlx::query_scalar("select n from t where id = $1").bind(m.id).fetch_one(&mut *db).await?;
                sqlx::query("update t set n = $2 where id = $1").bind(m.id).bind(n + 1).execute(db).await?;
            }
        }
//- wolverine.toml
app.store = 'postgres'"#;
    let project = app(source);
    assert_eq!(codes(&project), [""; 0]);
    project.replace("src/main.rs", "m.id", "m.other");
    assert_eq!(codes(&project), ["lost-update"]);
}

#[test]
fn deep_wide_and_recursive_call_graphs_are_read_to_their_ends() {
    let wipe = "sqlx::query(\"delete from t\").execute(db).await;";
    for (count, calls) in [(20_000, 1), (200, 2)] {
        let mut source = handler("f0(db).await;");
        for n in 0..count {
            let body = format!("f{}(db).await;", n + 1).repeat(calls);
            writeln!(source, "async fn f{n}({DB}) {{ {body} }}").unwrap();
        }
        writeln!(source, "async fn f{count}({DB}) {{ {wipe} f0(db).await; }}").unwrap();
        assert_eq!(only_summary(&app(&source)), "writes t", "{count} functions");
    }

    let all: String = (0..60).map(|n| format!("f{n}(db, (x, x)).await;")).collect();
    let clique: String =
        (0..60).map(|n| format!("async fn f{n}<X>({DB}, x: X) {{ {all} {wipe} }}\n")).collect();
    assert!(only_summary(&app(&(handler("f0(db, m).await;") + &clique))).starts_with("writes t"));
}

#[test]
fn a_huge_statement_or_expression_is_read_or_called_unknown() {
    let run = |sql: String| handler(&format!("sqlx::query(\"{sql}\").execute(db).await;"));
    for (source, expected) in [
        (run(format!("insert into t values (0){}", ", (1)".repeat(5_000))), "writes t"),
        (run(format!("delete from t where a = 0{}", " or a = 1".repeat(10_000))), "writes t"),
        (run(format!("delete from t where a = 0{}", " or a = 1".repeat(200_000))), "incomplete"),
        (run(format!("select {}1{}", "(".repeat(5_000), ")".repeat(5_000))), "incomplete"),
        (run(format!("select 1 from t{}", " union select 1 from t".repeat(5_000))), "reads t"),
        (handler(&format!("let x = {}1;", "- ".repeat(200_000))), "incomplete"),
    ] {
        assert_eq!(only_summary(&app(&source)), expected, "{}", &source[..120]);
    }
    let chained = handler(&format!("let x = m{};", ".clone()".repeat(100_000)));
    assert_eq!(app(&chained).model()["chains"][0]["writes"], json!([]));
}
