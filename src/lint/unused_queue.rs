//! A queue that nothing runs on.

use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint = Lint { code: Code::warning("unused-queue", EXPLANATION), check };

const EXPLANATION: &str = "\
No chain runs on a queue of the config, so its settings order nothing.

List the queue's messages in `messages`, or name it as a batch's `queue`.";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let (config, profiles) = (app.config, &app.model.profiles);
    let in_use: Vec<_> = profiles.iter().flat_map(|profile| profile.queues.keys()).collect();
    let queues = config.layers().flat_map(|layer| &layer.queues).map(|queue| &queue.name);
    let warnings = queues.filter(|name| !in_use.contains(&&name.text)).map(|name| {
        let warning = code.at(&name.span, format!("nothing runs on the queue `{name}`"));
        match crate::diagnostic::closest(&name.text, &in_use) {
            Some(close) => warning.help(format!("did you mean `{close}`?")),
            None => warning.help("list its `messages`, or name it as the `queue` of a `[batch]`"),
        }
    });
    warnings.collect()
}
