//! The glue of each built-in provider. `fixtures/stores` runs it against the real servers.

use crate::project::Project;

/// Each provider, the commit in its glue, and ways to write its session.
const PROVIDERS: [(&str, &str, &[&str]); 6] = [
    (
        "sqlite",
        "sqlite.take()?.commit()",
        &["&mut sqlx::SqliteConnection", "&mut sqlx::Transaction<'_, sqlx::Sqlite>"],
    ),
    (
        "postgres",
        "postgres.take()?.commit()",
        &[
            "&mut sqlx::postgres::PgConnection",
            "&mut sqlx::PgTransaction<'_>",
            "&mut Tx<'_, sqlx::Postgres>",
        ],
    ),
    (
        "mysql",
        "mysql.take()?.commit()",
        &["&mut sqlx::MySqlConnection", "&mut Tx<'static, sqlx::mysql::MySql>"],
    ),
    ("sea-orm", "sea_orm.take()?.commit()", &["&sea_orm::DatabaseTransaction"]),
    (
        "diesel",
        "glue::diesel::commit(diesel.take()?)",
        &["&mut diesel_async::AsyncPgConnection", "&mut diesel_async::pg::AsyncPgConnection"],
    ),
    ("mongodb", "mongodb.take()?.commit_transaction()", &["&mut mongodb::ClientSession"]),
];

fn project(store: &str, parameters: &str) -> Project {
    let project = Project::new(&format!(
        "mod generated; type Tx<'a, DB> = sqlx::Transaction<'a, DB>;
         #[derive(serde::Serialize, serde::Deserialize)] pub struct Save;
         pub struct SaveHandler;
         impl SaveHandler {{ pub fn after_commit() {{}} pub fn after() {{}} pub fn handle(_: &Save, {parameters}) {{}} }}
//- wolverine.toml
         app.store = '{store}'"
    ));
    project.replace(
        "Cargo.toml",
        "[workspace]",
        "sea-orm = '2'\ndiesel-async = '0.10'\nmongodb = '3'\n[workspace]",
    );
    project
}

fn assert_in_order(glue: &str, parts: &[&str]) {
    let positions = parts
        .iter()
        .map(|part| glue.find(part).unwrap_or_else(|| panic!("`{part}` is not in\n{glue}")));
    assert!(positions.is_sorted(), "{glue}");
}

#[test]
fn each_providers_own_commit_stands_between_after_and_after_commit() {
    for (name, commit, sessions) in PROVIDERS {
        let glue = sessions.iter().map(|it| {
            project(name, &format!("_: {it}")).wolverine("codegen --preview save").succeeds().stdout
        });
        let glue: Vec<_> = glue.collect();
        assert!(
            glue.iter().all(|it| *it == glue[0]),
            "{name}: the spellings of its session differ"
        );
        assert_in_order(
            &glue[0],
            &["::after()", "run.guard(", "run.save_outbox(", commit, "::after_commit()"],
        );
        insta::assert_snapshot!(name, glue[0], "codegen --preview save");
    }
}

#[test]
fn of_two_providers_the_store_commits_last() {
    for pair in PROVIDERS.windows(2) {
        for (store, other) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            let ran = project(store.0, &format!("_: {}, _: {}", store.2[0], other.2[0]))
                .wolverine("codegen --preview save");
            assert_in_order(
                &ran.succeeds().says("warning[split-transaction]").stdout,
                &[other.1, store.1, "::after_commit()"],
            );
        }
    }
}
