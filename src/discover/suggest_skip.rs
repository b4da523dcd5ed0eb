//! Tells the author of a function that only its name made it a step, wherever an error is about one.

use std::collections::BTreeMap;

use super::model::{Model, Role, Step};
use crate::diagnostic::Diagnostic;
use crate::index::Resolver;
use crate::source::Span;

const SKIP: &str = "#[wolverine::skip]";

pub(crate) fn suggest_skip(
    model: &Model,
    resolver: &Resolver<'_>,
    diagnostics: Vec<Diagnostic>,
) -> Vec<Diagnostic> {
    if !diagnostics.iter().any(Diagnostic::is_error) {
        return diagnostics;
    }
    // By the start of each signature, and of the type that owns it.
    let mut places: BTreeMap<(&str, usize), (usize, &Step)> = BTreeMap::new();
    for step in model.steps.iter().filter(|step| !step.is_marked) {
        let parameters = step.parameters.iter().map(|parameter| parameter.span.end);
        let end = parameters.fold(step.output_span.end, usize::max);
        places.insert((&step.span.source.name, step.span.start), (end, step));
        let owner = step.self_ty.as_ref().and_then(|ty| resolver.definition_span(ty));
        if let Some(owner) = owner.filter(|_| step.role == Role::Handler) {
            places.entry((&owner.source.name, owner.start)).or_insert((owner.end, step));
        }
    }
    let step_at = |span: &Span| {
        let name = span.source.name.as_str();
        let (_, (end, step)) = places.range((name, 0)..=(name, span.start)).next_back()?;
        (span.end <= *end).then_some(*step)
    };
    let suggest = |diagnostic: Diagnostic| {
        let step = diagnostic.spans().find_map(step_at);
        match step.filter(|_| diagnostic.is_error() && !diagnostic.suggests(SKIP)) {
            Some(step) => diagnostic.help(format!(
                "`{}` was found by its name; if wolverine is not to call it, put `{SKIP}` on it",
                step.title()
            )),
            None => diagnostic,
        }
    };
    diagnostics.into_iter().map(suggest).collect()
}
