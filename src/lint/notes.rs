//! The notes that several checks share.

use std::collections::BTreeSet;

use crate::diagnostic::{Diagnostic, list};
use crate::discover::model::{Model, Profile};
use crate::effects::model::Trace;

/// How many names a note lists.
const NAME_LIMIT: usize = 6;

impl Diagnostic {
    /// Says which profiles are affected, if there are several.
    pub(super) fn in_profiles<'p>(
        self,
        model: &Model,
        affected: impl IntoIterator<Item = &'p Profile>,
    ) -> Self {
        if model.profiles.len() == 1 {
            return self;
        }
        let affected: BTreeSet<_> = affected.into_iter().map(|profile| &profile.name).collect();
        let names = model.profiles.iter().map(|profile| &profile.name);
        let (affected, safe): (Vec<_>, Vec<_>) = names.partition(|name| affected.contains(name));
        let named = |names: &[&String]| {
            format!("profile{} {}", if names.len() == 1 { "" } else { "s" }, list(names, "and"))
        };
        self.note(match safe.len() {
            0 => format!("this is so in {}", named(&affected)),
            1 => format!("this is so in {}; {} is safe", named(&affected), named(&safe)),
            _ => format!("this is so in {}; {} are safe", named(&affected), named(&safe)),
        })
    }

    /// Says which calls lead to each of `traces`, one note for each step.
    pub(super) fn with_calls<'t>(mut self, traces: impl IntoIterator<Item = &'t Trace>) -> Self {
        let mut steps: Vec<(&str, Vec<String>)> = Vec::new();
        for trace in traces {
            let titles: Vec<_> = trace.calls().map(|call| &*call.title).collect();
            let [step, callees @ ..] = &titles[..] else { continue };
            if callees.is_empty() {
                continue;
            }
            let path = call_path(callees);
            match steps.iter_mut().find(|(known, _)| known == step) {
                Some((_, paths)) if paths.contains(&path) => {}
                Some((_, paths)) => paths.push(path),
                None => steps.push((step, vec![path])),
            }
        }
        for (step, paths) in steps {
            self = self.note(format!("`{step}` calls {}", paths.join(", then ")));
        }
        self
    }

    /// Names the others that the same holds for, since one warning stands for all of them.
    pub(super) fn with_others(self, others: impl IntoIterator<Item = String>) -> Self {
        let mut names: Vec<_> = others.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
        if names.len() > NAME_LIMIT {
            let more = names.split_off(NAME_LIMIT - 1).len();
            names.push(format!("{more} more"));
        }
        match names.split_last() {
            None => self,
            Some((only, [])) => self.note(format!("the same goes for {only}")),
            Some((last, rest)) => {
                self.note(format!("the same goes for {} and {last}", rest.join(", ")))
            }
        }
    }
}

/// "`a` > `b` > `c`", without the middle of a long one.
fn call_path(titles: &[&str]) -> String {
    let mut parts: Vec<_> = titles.iter().map(|title| format!("`{title}`")).collect();
    if parts.len() > NAME_LIMIT {
        let middle = NAME_LIMIT / 2..parts.len() - (NAME_LIMIT / 2 - 1);
        let count = format!("{} more", middle.len());
        parts.splice(middle, [count]);
    }
    parts.join(" > ")
}
