//! `describe --format openapi`.

use std::path::Path;

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, Ran, fixture};

const DESCRIBE: &str = "describe --format openapi";

fn shop() -> Value {
    let project = Project::new(&fixture("openapi/shop.txt"));
    project.save_with_bom_and_crlf();
    serde_json::from_str(&project.wolverine(DESCRIBE).succeeds().stdout).unwrap()
}

#[test]
fn the_examples_document_is_current() {
    let printed =
        Ran::of(Project::empty().command(DESCRIBE).current_dir(REPOSITORY)).succeeds().stdout;
    if std::env::var_os("INSTA_UPDATE").is_some_and(|it| it == "always") {
        std::fs::write(Path::new(REPOSITORY).join("fixtures/alerts/openapi.json"), &printed)
            .unwrap();
    }
    let committed = fixture("alerts/openapi.json").replace("\r\n", "\n");
    assert_eq!(committed, printed, "run the tests with INSTA_UPDATE=always");
}

#[test]
fn each_endpoint_has_the_statuses_that_its_types_show() {
    let document = shop();
    let operations = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().iter().map(move |(method, operation)| {
            let responses =
                operation["responses"].as_object().unwrap().iter().map(|(status, it)| {
                    let types =
                        it["content"].as_object().into_iter().flatten().map(|it| it.0.as_str());
                    format!("    {status} {}", types.collect::<Vec<_>>().join(", "))
                        .trim_end()
                        .to_owned()
                        + "\n"
                });
            format!("{method} {path}\n{}", responses.collect::<String>())
        })
    });
    insta::assert_snapshot!(operations.collect::<String>());
}

#[test]
fn a_redirect_is_no_success() {
    let project = Project::new(
        "mod generated; #[wolverine::get(\"/\")] pub fn home() -> axum::response::Redirect { todo!() }",
    );
    let document: Value =
        serde_json::from_str(&project.wolverine(DESCRIBE).succeeds().stdout).unwrap();
    let statuses: Vec<_> =
        document["paths"]["/"]["get"]["responses"].as_object().unwrap().keys().collect();
    assert_eq!(statuses, ["303", "307", "308", "400", "500", "503"]);
}

#[test]
fn parameters_and_bodies_come_from_the_extractors_and_descriptions_from_doc_comments() {
    let document = shop();
    assert_eq!(document["info"], json!({ "title": "shop", "version": "1.2.3" }));
    let search = &document["paths"]["/echo/stores/{store}/shelves/{shelf}"]["get"];
    assert_eq!(search["summary"], "Searches one shelf of a store.");
    let parameters = search["parameters"].as_array().unwrap()[..5].iter();
    let parameters: Value = parameters
        .map(|it| json!([it["in"], it["name"], it["required"], it["schema"]["type"]]))
        .collect();
    let expected = json!([
        ["path", "store", true, "integer"],
        ["path", "shelf", true, "boolean"],
        ["query", "text", true, "string"],
        ["query", "size", false, null],
        ["query", "limit", false, "integer"],
    ]);
    assert_eq!(parameters, expected);
    assert_eq!(search["parameters"][2]["description"], "The words to look for.");

    let schemas = document["components"]["schemas"].as_object().unwrap();
    insta::assert_snapshot!(
        schemas.iter().map(|(name, it)| format!("{name}: {it}\n")).collect::<String>()
    );
}

#[test]
#[ignore = "downloads crates, and schemathesis from PyPI"]
fn no_answer_of_a_running_app_contradicts_its_document() {
    let project = Project::to_compile().with(&fixture("openapi/shop.txt"));
    project.cargo("fetch").succeeds();
    project.write("openapi.json", project.wolverine(DESCRIBE).succeeds().stdout);
    let printed = project.run(&format!("-- {REPOSITORY}/scripts/check-openapi"));
    assert!(printed.contains("Tested: 12") && printed.contains("Tested: 3"), "{printed}");
}
