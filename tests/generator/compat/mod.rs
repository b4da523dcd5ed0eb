//! `wolverine compat`.

mod names;
mod oracle;
mod random_changes;
mod random_types;
mod revisions;
mod rules;

use crate::project::Project;

const STORE: &str = "//- wolverine.toml\napp.store = 'sqlite'\n";

/// An app with a store, and its earlier version. The texts are as for [`Project::new`].
struct Versions {
    earlier: Project,
    current: Project,
}

impl Versions {
    fn new(earlier: &str, current: &str) -> Self {
        let project = |text: &str| {
            let config = if text.contains("//- wolverine.toml") { "" } else { STORE };
            Project::new(&format!(
                "mod generated;\nuse serde::{{Deserialize, Serialize}};\n{text}\n{config}"
            ))
        };
        Self { earlier: project(earlier), current: project(current) }
    }

    /// Each diagnostic's code, and the name that its message starts with. They are sorted.
    #[track_caller]
    fn findings(&self) -> Vec<String> {
        let folder = self.earlier.path("");
        let ran =
            self.current.wolverine(&format!("compat --format json --against {}", folder.display()));
        let diagnostics = ran.json_lines();
        ran.exits(diagnostics.iter().any(|it| it["level"] == "error").into());
        let findings = diagnostics.iter().map(|diagnostic| {
            let name = diagnostic["message"].as_str().unwrap().split('`').nth(1).unwrap();
            format!("{} {name}", diagnostic["code"].as_str().unwrap())
        });
        let mut findings: Vec<_> = findings.collect();
        findings.sort();
        findings
    }
}
