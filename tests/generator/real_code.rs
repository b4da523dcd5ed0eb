//! The `effects` stage on published crates, which nobody here wrote.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quote::ToTokens;
use serde_json::Value;

use crate::project::{Project, REPOSITORY, Ran, postgres_url};

/// They ship their statements in `.sqlx`, and their tables in `migrations`.
const WITH_STATEMENTS: [&str; 5] =
    ["apalis-postgres@1.0.0", "cala-ledger@0.33.3", "job@0.19.2", "obix@0.16.0", "underway@0.2.0"];

/// Each has the type of its session.
const WITH_QUERIES: [(&str, &str); 12] = [
    ("apalis-postgres@1.0.0", "sqlx::PgConnection"),
    ("atuin-server-postgres@18.20.1", "sqlx::PgConnection"),
    ("cala-ledger@0.33.3", "sqlx::PgConnection"),
    ("fang@0.11.0", "sqlx::PgConnection"),
    ("hammerwork@3.0.0", "sqlx::PgConnection"),
    ("kellnr-db@6.13.0", "sea_orm::DatabaseTransaction"),
    ("lemmy_db_schema@1.0.0-test-fix-publish-3", "diesel_async::AsyncPgConnection"),
    ("mostro@0.20.2", "sqlx::SqliteConnection"),
    ("nostr-rs-relay@0.8.12", "sqlx::PgConnection"),
    ("sqlx-ledger@0.11.14", "sqlx::PgConnection"),
    ("torrust-index@3.0.0", "sqlx::MySqlConnection"),
    ("underway@0.2.0", "sqlx::PgConnection"),
];

/// The crates in which two of those declare their tables.
const WITH_TABLES: [&str; 2] =
    ["kellnr-entity@6.13.0", "lemmy_db_schema_file@1.0.0-test-fix-publish-3"];

/// Has cargo unpack a crate, without its dependencies, and returns its folder.
fn fetch(package: &str) -> PathBuf {
    let empty = Project::empty();
    Ran::of(Command::new(env!("CARGO")).args(["info", package]).current_dir(empty.path("")))
        .succeeds();
    let registries = fs::read_dir(Path::new(env!("CARGO_HOME")).join("registry/src")).unwrap();
    registries
        .map(|it| it.unwrap().path().join(package.replace('@', "-")))
        .find(|it| it.is_dir())
        .unwrap()
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(|it| it.unwrap().into_path());
    all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn psql(database: &str, arguments: &[&str]) -> Ran {
    let url = postgres_url().replace("/postgres?", &format!("/{database}?"));
    Ran::of(Command::new("psql").args([&url, "-XAtq", "-vON_ERROR_STOP=1"]).args(arguments))
}

/// The tables that PostgreSQL locks for reading and for writing when it prepares a statement.
fn tables_by_postgres(database: &str, sql: &str) -> Option<[BTreeSet<String>; 2]> {
    let locks = "select mode, relation::regclass from pg_locks join pg_class on pg_class.oid = relation
        where pid = pg_backend_pid() and relkind not in ('i', 'I') and relnamespace <> 'pg_catalog'::regnamespace";
    let ran = psql(database, &["-cbegin", "-c", &format!("prepare it as {sql}"), "-c", locks]);
    let mut tables = [BTreeSet::new(), BTreeSet::new()];
    for (mode, table) in ran.stdout.lines().filter_map(|line| line.split_once('|')) {
        tables[usize::from(mode == "RowExclusiveLock")].insert(table.to_owned());
    }
    (ran.code == Some(0)).then_some(tables)
}

#[test]
#[ignore = "needs scripts/with-servers, and fetches crates"]
fn the_tables_of_published_statements_are_those_that_postgres_locks() {
    let (mut statements, mut unprepared) = (Vec::new(), 0);
    for (number, package) in WITH_STATEMENTS.into_iter().enumerate() {
        let folder = fetch(package);
        let database = format!("published_{number}");
        let commands = [
            format!("-cdrop database if exists {database}"),
            format!("-ccreate database {database}"),
        ];
        psql("postgres", &[&commands[0], &commands[1]]).succeeds();
        // sqlx would make this ahead of the first migration.
        psql(&database, &["-ccreate table _sqlx_migrations ()"]).succeeds();
        for migration in files(&folder.join("migrations"), "sql") {
            psql(&database, &["-1f", migration.to_str().unwrap()]).succeeds();
        }
        for file in files(&folder.join(".sqlx"), "json") {
            let query: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
            let sql = query["query"].as_str().unwrap().to_owned();
            match tables_by_postgres(&database, &sql) {
                Some(tables) => statements.push((sql, tables)),
                None => unprepared += 1,
            }
        }
    }
    let handlers = statements.iter().enumerate().map(|(n, (sql, _))| {
        format!(
            "pub struct M{n:04}; #[wolverine::handler] pub async fn h{n}(_: &M{n:04}, db: &mut sqlx::PgConnection) {{
             sqlx::query({sql:?}).execute(db).await; }}\n"
        )
    });
    let model = Project::new(&format!("mod generated;\n{}", handlers.collect::<String>())).model();
    let chains = model["chains"].as_array().unwrap();
    assert_eq!(chains.len(), statements.len());

    let mut agreeing = 0;
    let mut complete = 0;
    for (chain, (sql, expected)) in chains.iter().zip(&statements) {
        let mut found: [BTreeSet<String>; 2] =
            ["reads", "writes"].map(|key| serde_json::from_value(chain[key].clone()).unwrap());
        // The oracle's own query locks the catalog, so that is left out on both sides.
        found[0].retain(|table| !table.starts_with("pg_"));
        assert!(
            found == *expected || chain["complete"] == false,
            "{found:?} and not {expected:?} for {sql}"
        );
        agreeing += usize::from(found == *expected);
        complete += usize::from(chain["complete"] == true);
        if found != *expected {
            println!("{found:?} and not {expected:?} for {sql}");
        }
    }
    println!(
        "{agreeing} of {} agree, {complete} are complete, and {unprepared} more cannot be prepared",
        statements.len()
    );
    assert!(statements.len() > 300 && agreeing * 100 >= statements.len() * 98);
}

/// A handler that calls `function` as an app would: with the session, or else with a service.
fn handler(
    number: usize,
    owner: Option<&syn::Type>,
    function: &syn::Signature,
    session: &str,
) -> String {
    let mut parameters = String::new();
    let mut arguments = Vec::new();
    let generics = format!(
        "{} {}",
        function.generics.to_token_stream(),
        function.generics.where_clause.to_token_stream()
    );
    for (position, input) in function.inputs.iter().enumerate() {
        let ty = match input {
            syn::FnArg::Typed(typed) => typed.ty.to_token_stream().to_string(),
            syn::FnArg::Receiver(_) => "Self".into(),
        };
        let ty =
            if ty.len() == 1 && generics.contains("Executor") { "Executor".into() } else { ty };
        let has = |words: &[&str]| words.iter().any(|word| ty.contains(word));
        arguments.push(match () {
            () if has(&["Pool"]) || ty == "Self" => "&services.any".into(),
            () if has(&[
                "Connection",
                "Executor",
                "Transaction <",
                "DatabaseTransaction",
                "Operation",
            ]) =>
            {
                parameters = format!(
                    "db: &{} {session}",
                    if session.starts_with("sea") { "" } else { "mut" }
                );
                "db".into()
            }
            () => format!("m.field_{position}"),
        });
    }
    let owner = owner.map(|ty| format!("<{}>::", ty.to_token_stream())).unwrap_or_default();
    let name = &function.ident;
    format!(
        "\n#[allow(warnings)] pub mod call_{number} {{ pub struct Call{number}_{name}; #[wolverine::handler]
         pub async fn call(m: &Call{number}_{name}, services: &crate::Shared, {parameters}) {{ super::call_{number}(m, services, db).await }} }}
         async fn call_{number}<M, D>(m: M, services: &crate::Shared, db: D) {{ {owner}{name}({}).await; }}",
        arguments.join(", ")
    )
}

/// A handler for each public `async fn` of a file.
fn handlers(text: &str, count: &mut usize, session: &str) -> String {
    let is_public = |visibility: &syn::Visibility| matches!(visibility, syn::Visibility::Public(_));
    let file = syn::parse_file(text).map(|file| file.items).unwrap_or_default();
    let mut functions = Vec::new();
    for item in &file {
        match item {
            syn::Item::Fn(function) if is_public(&function.vis) => {
                functions.push((None, &function.sig))
            }
            syn::Item::Impl(block) => {
                functions.extend(block.items.iter().filter_map(|member| match member {
                    syn::ImplItem::Fn(it) if is_public(&it.vis) || block.trait_.is_some() => {
                        Some((Some(&*block.self_ty), &it.sig))
                    }
                    _ => None,
                }))
            }
            _ => {}
        }
    }
    let asynchronous = functions.into_iter().filter(|(_, function)| function.asyncness.is_some());
    let each = asynchronous.map(|(owner, function)| {
        *count += 1;
        handler(*count, owner, function, session)
    });
    each.collect()
}

/// Copies a crate into a folder of the project. Its dependencies only have to be named, but for
/// those of [`WITH_TABLES`]. Returns their names.
fn copy(
    package: &str,
    project: &Project,
    to: &str,
    edit: &mut dyn FnMut(String) -> String,
) -> Vec<String> {
    let folder = fetch(package);
    for path in [files(&folder.join("src"), "rs"), files(&folder, "sql")].concat() {
        let name = Path::new(to).join(path.strip_prefix(&folder).unwrap());
        project.write(name.to_str().unwrap(), edit(fs::read_to_string(&path).unwrap()));
    }
    let manifest: toml::Table =
        fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
    let [name, edition] = ["name", "edition"].map(|key| manifest["package"][key].as_str().unwrap());
    let root = if folder.join("src/lib.rs").exists() { "lib" } else { "main" };
    let mut text = format!(
        "[package]\nname = '{name}'\nedition = '{edition}'\nautobins = false\n[lib]\npath = 'src/{root}.rs'\n\
         [dependencies]\nwolverine = {{ path = '{REPOSITORY}/crates/wolverine' }}\n"
    );
    let mut names = Vec::new();
    for name in manifest["dependencies"].as_table().unwrap().keys() {
        if let Some(tables) = WITH_TABLES.iter().find(|it| it.starts_with(&format!("{name}@"))) {
            text += &format!("{name} = {{ path = '{name}' }}\n");
            names.extend(copy(tables, project, name, &mut |text| text));
        } else {
            text += &format!("{name} = '*'\n");
            names.push(name.clone());
        }
    }
    let features = manifest.get("features").and_then(toml::Value::as_table);
    let features: Vec<_> =
        features.iter().flat_map(|it| it.keys()).filter(|it| *it != "default").collect();
    text += &format!("[features]\ndefault = {features:?}\n");
    text.extend(features.iter().map(|feature| format!("{feature} = []\n")));
    if to.is_empty() {
        text += "[workspace]";
        let root = format!("src/{root}.rs");
        project.write(&root, project.read(&root) + "\nmod generated; pub struct Shared;");
    }
    project.write(Path::new(to).join("Cargo.toml").to_str().unwrap(), text);
    names
}

/// A copy of a crate in which each public `async fn` has a handler of its own, on the default queue.
fn as_app(package: &str, session: &str) -> (Project, usize) {
    let project = Project::empty();
    let mut count = 0;
    let names = copy(package, &project, "", &mut |text| {
        let handlers = handlers(&text, &mut count, session);
        text.replace("\nmod ", "\npub mod ").replace("\npub(super) mod ", "\npub mod ") + &handlers
    });
    project
        .write("wolverine.toml", format!("[discovery]\nmarked_only = true\nexclude = {names:?}"));
    (project, count)
}

/// The snapshot lists what `docs/hazards.md` has labelled.
#[test]
#[ignore = "fetches crates"]
fn the_warnings_on_published_crates_are_the_labelled_ones() {
    const CODES: [&str; 4] =
        ["effect-before-commit", "lost-update", "pool-in-transaction", "stale-check"];

    let mut report = String::new();
    for (package, session) in WITH_QUERIES {
        let (project, functions) = as_app(package, session);
        let ran = project.wolverine("describe --format json");
        let model: Value = serde_json::from_str(&ran.stdout)
            .unwrap_or_else(|_| panic!("{package}: {}", ran.stderr));
        let chains = model["chains"].as_array().unwrap();
        let has = |chain: &&Value, key: &str| !chain[key].as_array().unwrap().is_empty();
        let with_tables: Vec<_> =
            chains.iter().filter(|chain| has(chain, "reads") || has(chain, "writes")).collect();
        let complete = with_tables.iter().filter(|chain| chain["complete"] == true).count();
        report += &format!(
            "{package}: {functions} functions, {} with tables, {complete} of those complete\n",
            with_tables.len()
        );
        for found in project
            .diagnostics()
            .iter()
            .filter(|diagnostic| CODES.iter().any(|code| diagnostic["code"] == *code))
        {
            let [code, file, message] =
                ["code", "file", "message"].map(|key| found[key].as_str().unwrap());
            report += &format!("    {code} {file}:{} {message}\n", found["line"]);
        }
    }
    insta::assert_snapshot!(report);
}
