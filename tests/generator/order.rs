//! No mix of hooks, middleware and declaration order puts an after-commit frame before a commit.
//!
//! Seeded random apps are held to that in `describe` and in the glue's text, and one is run.

use fastrand::Rng;

use crate::project::Project;

const CHAINS: usize = 12;
const PHASES: [&str; 9] = [
    "before",
    "handle",
    "persist",
    "after",
    "outbox",
    "commit",
    "flush",
    "after_commit",
    "finally",
];
const HOOKS: [(&str, &str); 6] = [
    ("before", "before"),
    ("validate", "before"),
    ("load", "before"),
    ("after", "after"),
    ("after_commit", "after_commit"),
    ("finally", "finally"),
];

/// Each step prints its phase, and whether another connection can see the chain's write by then.
const SUPPORT: &str = r#"
mod generated;
pub struct Witness(sqlx::SqlitePool);
impl Witness {
    #[wolverine::allow_lint(pool_in_transaction)]
    async fn see(&self, phase: &str) {
        let rows: i64 = sqlx::query_scalar("select count(*) from item").fetch_one(&self.0).await.unwrap();
        println!("{phase} {rows}");
    }
}
async fn write(db: &mut sqlx::SqliteConnection) {
    sqlx::query("insert or ignore into item values (1)").execute(db).await.unwrap();
}
async fn start() -> (generated::App, sqlx::SqlitePool) {
    let store = sqlx::SqlitePool::connect("sqlite://order.db?mode=rwc").await.unwrap();
    sqlx::raw_sql("pragma journal_mode = wal; create table item (id integer primary key)").execute(&store).await.unwrap();
    let services = generated::Services { store: store.clone(), witness: Witness(store.clone()).into() };
    (generated::app(services).start().await.unwrap(), store)
}
"#;

/// A random function of `phase`. Its name says nothing true if an attribute gives it its role.
fn hook(rng: &mut Rng, (name, phase): (&str, &str), number: usize) -> String {
    let misleading = HOOKS[rng.usize(..HOOKS.len())].0;
    let head = match rng.u8(..3) {
        0 => format!("pub async fn {name}"),
        1 => format!("pub async fn {name}_async"),
        _ => format!("#[wolverine::{phase}] pub async fn {misleading}_{number}"),
    };
    let mut parameters = vec!["witness: &crate::Witness"];
    parameters.extend(
        (matches!(phase, "before" | "after") && rng.bool())
            .then_some("_: &mut sqlx::SqliteConnection"),
    );
    parameters.extend(rng.bool().then_some("_: &wolverine::Envelope"));
    rng.shuffle(&mut parameters);
    let (output, value) = if rng.bool() { ("-> std::io::Result<()>", "Ok(())") } else { ("", "") };
    format!(
        "{head}({}) {output} {{ witness.see(\"{phase}\").await; {value} }}\n",
        parameters.join(", ")
    )
}

/// A type or a module with `handlers` and random hooks, in random order.
fn owner(rng: &mut Rng, attribute: &str, name: &str, mut functions: Vec<String>) -> String {
    for (number, kind) in HOOKS.into_iter().enumerate() {
        if kind.0 == "after_commit" || rng.bool() {
            functions.push(hook(rng, kind, number));
        }
    }
    rng.shuffle(&mut functions);
    if name.starts_with(char::is_lowercase) {
        return format!("{attribute} pub mod {name} {{\n{}}}\n", functions.concat());
    }
    let (first, second) = functions.split_at(rng.usize(..=functions.len()));
    format!(
        "impl {name} {{\n{}}}\n{attribute} pub struct {name};\nimpl {name} {{\n{}}}\n",
        first.concat(),
        second.concat()
    )
}

fn app(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let middleware = ["Outer", "Inner", "timing"];
    let mut items: Vec<_> =
        middleware.iter().map(|name| owner(rng, "", name, Vec::new())).collect();
    let mut calls = String::new();
    for chain in 0..CHAINS {
        let is_batch = rng.u8(..4) == 0;
        let message =
            if is_batch { format!("[crate::M{chain}]") } else { format!("crate::M{chain}") };
        items.push(format!(
            "#[derive(serde::Serialize, serde::Deserialize)] pub struct M{chain};\n"
        ));
        for number in 0..rng.usize(1..=3) {
            let name = if rng.bool() {
                format!("H{chain}x{number}Handler")
            } else {
                format!("h{chain}x{number}_handler")
            };
            let wrapped = rng.bool().then(|| {
                format!("#[wolverine::middleware(crate::{})]", middleware[rng.usize(..3)])
            });
            let handler = format!(
                "pub async fn handle(_: &{message}, db: &mut sqlx::SqliteConnection, witness: &crate::Witness) {{ crate::write(db).await; witness.see(\"handle\").await }}\n"
            );
            items.push(owner(rng, &wrapped.unwrap_or_default(), &name, vec![handler]));
        }
        calls += &format!(
            "app.publish(M{chain}).await.unwrap(); app.idle().await; println!(); sqlx::query(\"delete from item\").execute(&store).await.unwrap();\n"
        );
    }
    rng.shuffle(&mut items);
    let everywhere =
        middleware.iter().filter(|_| rng.u8(..3) == 0).map(|name| format!("[middleware.{name}]\n"));
    let config = format!(
        "[app]\nstore = 'sqlite'\n[lints]\neffect-before-commit = 'allow'\n{}",
        everywhere.collect::<String>()
    );
    format!(
        "{SUPPORT}{}#[tokio::main] async fn main() {{ let (app, store) = start().await; {calls} }}\n//- wolverine.toml\n{config}",
        items.concat()
    )
}

fn rank(phase: &str) -> usize {
    PHASES.iter().position(|it| *it == phase).unwrap()
}

#[test]
fn frames_follow_their_phases_in_the_model_and_in_the_text() {
    for seed in 0..20 {
        let project = Project::new(&app(seed));
        let glue = wolverine_codegen::generate(project.path("wolverine.toml")).unwrap();
        let model = serde_json::to_value(glue.model()).unwrap();
        assert_eq!(model["chains"].as_array().unwrap().len(), CHAINS);
        for (chain, file) in model["chains"].as_array().unwrap().iter().zip(glue.files()) {
            let frames =
                chain["frames"].as_array().unwrap().iter().filter(|it| it["phase"] != "begin");
            let ranks: Vec<_> =
                frames.clone().map(|it| rank(it["phase"].as_str().unwrap())).collect();
            assert!(
                ranks.is_sorted()
                    && ranks.contains(&rank("commit"))
                    && ranks.contains(&rank("after_commit")),
                "seed {seed}: {chain:#}"
            );

            let commit = file.text().find(".commit").unwrap();
            for (frame, rank_of_frame) in frames.zip(ranks).filter(|(it, _)| it["call"].is_string())
            {
                let path: Vec<_> = frame["call"].as_str().unwrap().split("::").collect();
                let name = path[path.len() - 2..].join("::");
                let call = ["(", ")", ","]
                    .iter()
                    .find_map(|next| file.text().find(&format!("{name}{next}")))
                    .unwrap();
                assert_eq!(
                    call > commit,
                    rank_of_frame > rank("commit"),
                    "seed {seed}: {frame} in\n{}",
                    file.text()
                );
            }
        }
    }
}

#[test]
fn at_run_time_only_the_hooks_after_the_commit_see_the_write() {
    let project = Project::to_compile().with(&app(100));
    let output = project.run("");
    let chains: Vec<_> = output.trim().split("\n\n").collect();
    assert_eq!(chains.len(), CHAINS);
    for chain in chains {
        let steps: Vec<_> = chain
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(phase, rows)| (rank(phase), rows))
            .collect();
        assert!(steps.is_sorted() && chain.contains("after_commit"), "{chain}");
        assert!(steps.iter().all(|&(it, rows)| (rows == "1") == (it > rank("commit"))), "{chain}");
    }
}
