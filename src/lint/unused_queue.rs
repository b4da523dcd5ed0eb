//! A queue that nothing runs on.

use std::collections::BTreeSet;

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic, closest};

pub(super) static LINT: Lint = Lint { code: Code::warning("unused-queue", EXPLANATION), check };

const EXPLANATION: &str = "\
No chain runs on a queue of the config, so its settings have no effect.

List the queue's messages in `messages`, or name it as a batch's `queue`. A batch follows its element
only onto a queue that is partitioned or sequential.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    // A queue looks unused if its messages are misspelled, which has been said already.
    if app.has_errors {
        return Vec::new();
    }
    let in_use: BTreeSet<_> =
        app.model.profiles.iter().flat_map(|profile| profile.queues.keys()).collect();
    let known: Vec<_> = in_use.iter().collect();
    let queues = app.config.layers().flat_map(|layer| &layer.queues);
    let warnings = queues.filter(|queue| !in_use.contains(&queue.name.text)).map(|queue| {
        let name = &queue.name;
        let help = match (queue.messages.iter().flatten().next(), closest(&name.text, &known)) {
            (Some(it), _) => format!(
                "for the batch of `{it}` to run here, set `queue = \"{name}\"` in `[batch.{it}]`"
            ),
            (None, Some(close)) => format!("did you mean `{close}`?"),
            (None, None) => "list its `messages`, or name it as the `queue` of a `[batch]`".into(),
        };
        code.at(&name.span, format!("nothing runs on the queue `{name}`")).help(help)
    });
    warnings.collect()
}
