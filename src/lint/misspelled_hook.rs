//! A function whose name just misses that of a hook.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::convention::{HOOKS, is_of_family, stem};
use crate::discover::model::{Helper, Phase};

pub(super) static LINT: Lint = Lint { code: Code::warning("misspelled-hook", EXPLANATION), check };

const EXPLANATION: &str = "\
A function of an owner is named almost like a hook, so it would never be called.

Hooks go by their exact names, or by the attribute of their phase.

    // Bad
    pub fn after_comit(cache: &Cache) { .. }
    pub fn on_commit(cache: &Cache) { .. }

    // Good
    pub fn after_commit(cache: &Cache) { .. }
    #[wolverine::after_commit]
    pub fn refresh(cache: &Cache) { .. }";

/// What other frameworks call the hooks, in lower case and without underscores.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("aftercommitted", "after_commit"),
    ("afterhandle", "after"),
    ("beforecommit", "after"),
    ("beforehandle", "before"),
    ("onaftercommit", "after_commit"),
    ("oncommit", "after_commit"),
    ("oncommitted", "after_commit"),
    ("onfinally", "finally"),
    ("postcommit", "after_commit"),
    ("precommit", "after"),
];

/// Words that are one slip away from a hook's name and mean something else.
const WORDS: &[&str] = &["handled", "handler", "handles", "validated", "validates", "candle"];

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (id, owner) in app.model.owners.iter_enumerated() {
        let is_in_use = app.model.is_in_use(id);
        for Helper { name, can_stop, .. } in
            owner.helpers.iter().filter(|helper| !helper.allowed.contains(code.name))
        {
            if is_in_use && ["dead_letter", "on_dead_letter"].contains(&stem(&name.text)) {
                let help = "mark it `#[wolverine::on_dead_letter]`; if it is a helper, mark it `#[wolverine::skip]`";
                warnings.push(code.at(&name.span, format!("`{name}` is never called")).help(help));
                continue;
            }
            // `handle` takes a suffix and `validate` does not. If there is a `validate`, it may call this.
            let has =
                |hook: &str| owner.hooks.iter().any(|&it| app.model.steps[it].path.name() == hook);
            let suffixed = ["before", "validate"]
                .into_iter()
                .find(|it| *can_stop && is_of_family(&name.text, it) && !has(it));
            let Some(meant) =
                meant_by(&name.text).or(suffixed).filter(|&meant| is_in_use || meant == "handle")
            else {
                continue;
            };
            let marker = Phase::of_hook(meant).map_or("handler", Phase::name);
            warnings.push(
                code.at(&name.span, format!("`{name}` is never called"))
                    .label(format!("the name that the glue looks for is `{meant}`"))
                    .help(format!("rename it, or mark it `#[wolverine::{marker}]`; if it is a helper, mark it `#[wolverine::skip]`")),
            );
        }
    }
    warnings
}

/// The name that `name` is most likely a slip for.
fn meant_by(name: &str) -> Option<&'static str> {
    let fold = |name: &str| stem(name).to_lowercase().replace('_', "");
    let folded = fold(name);
    let typed = folded.strip_suffix("async").unwrap_or(&folded);
    if name.starts_with("after_commit_") {
        return Some("after_commit");
    }
    let by_other_name =
        OTHER_NAMES.iter().find(|(other, _)| *other == typed).map(|(_, meant)| *meant);
    let mut known = HOOKS.into_iter().chain(["handle"]).filter(|known| *known != name);
    let is_slip_for = |known: &&str| {
        let known = fold(known);
        let edits = strsim::osa_distance(typed, &known);
        let swaps = strsim::levenshtein(typed, &known);
        match known.len() {
            // One wrong or extra letter makes many a real word of `load` or `after`.
            ..=5 => {
                edits == 0 || (edits == 1 && (swaps == 2 || (typed.len() == 4 && known.len() == 5)))
            }
            6..=9 => edits <= 1,
            _ => edits <= 2,
        }
    };
    by_other_name
        .or_else(|| known.find(is_slip_for))
        .filter(|_| !WORDS.contains(&typed) && !name.starts_with('_'))
}

#[cfg(test)]
mod tests {
    use super::meant_by;

    #[test]
    fn slips_are_recognized() {
        for name in [
            "after_comit",
            "afterCommit",
            "on_commit",
            "aftercommit",
            "afterCommitAsync",
            "after_commit_mail",
        ] {
            assert_eq!(meant_by(name), Some("after_commit"), "{name}");
        }
        let others = [
            ("befor", "before"),
            ("laod", "load"),
            ("aftr", "after"),
            ("finaly", "finally"),
            ("handel", "handle"),
        ];
        for (name, meant) in others {
            assert_eq!(meant_by(name), Some(meant), "{name}");
        }
    }

    #[test]
    fn ordinary_helpers_are_left_alone() {
        for name in [
            "new",
            "lead",
            "loads",
            "alter",
            "commit",
            "validated",
            "validator",
            "load_account",
            "handler",
            "after_hours",
        ] {
            assert_eq!(meant_by(name), None, "{name}");
        }
    }
}
