//! Finds the steps that are compiled only because something other than the app turns a feature on.

use std::collections::BTreeMap;

use super::model::{Model, Role, Skip, Skipped, Step};
use crate::cfg::Cfg;
use crate::index::ty::Path;
use crate::source::Span;
use crate::workspace::Widened;

/// What `wide`, the model with the features of `widened`, has that the app's `own` model lacks.
pub(crate) fn left_out(own: &Model, wide: &Model, widened: &Widened) -> Vec<Skipped> {
    let mut known: BTreeMap<&Path, Vec<&Step>> = BTreeMap::new();
    for step in &own.steps {
        known.entry(&step.path).or_default().push(step);
    }
    let mut skipped = Vec::new();
    for step in wide.steps.iter().filter(|step| is_in_use(wide, step)) {
        let twins = known.get(&step.path).into_iter().flatten();
        let twins: Vec<_> =
            twins.filter(|it| it.role == step.role && it.phase == step.phase).collect();
        if !step.cfg.implies(&Cfg::any(twins.iter().map(|twin| twin.cfg.clone()))) {
            skipped.push(skip(step, &step.path, &step.span, widened));
            continue;
        }
        for wrapping in &step.middleware {
            let alike = twins
                .iter()
                .flat_map(|twin| &twin.middleware)
                .filter(|it| it.path == wrapping.path);
            if !wrapping.cfg.implies(&Cfg::any(alike.map(|it| it.cfg.clone()))) {
                skipped.push(skip(step, &wrapping.path, &wrapping.span, widened));
            }
        }
    }
    skipped
}

fn is_in_use(model: &Model, step: &Step) -> bool {
    step.role != Role::Hook || model.is_in_use(step.owner)
}

fn skip(step: &Step, path: &Path, span: &Span, widened: &Widened) -> Skipped {
    // A feature of one crate can turn on another crate's.
    let of_own_crate = widened.features.iter().any(|it| Some(it.krate) == step.path.krate);
    let features =
        widened.features.iter().filter(|it| !of_own_crate || Some(it.krate) == step.path.krate);
    let causes = features.map(|feature| {
        let package = &widened.workspace.crates[feature.krate].package;
        format!("{} turns on `{package}/{}`", feature.by, feature.name)
    });
    Skipped {
        kind: Skip::Handler,
        path: path.clone(),
        span: span.clone(),
        takes: step.subject().map(|message| message.ty.clone()).into_iter().collect(),
        why: format!("it needs a feature that the app does not turn on, though {}", causes.collect::<Vec<_>>().join(", and ")),
        help: Some(
            "turn the feature on in the app's own dependency, or put `#[wolverine::allow_lint(skipped_handler)]` on it"
                .into(),
        ),
        allowed: step.allowed.clone(),
    }
}
