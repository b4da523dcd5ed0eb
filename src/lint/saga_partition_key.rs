//! A saga whose messages are partitioned by something other than its id.

use std::collections::BTreeMap;

use super::{App, Lint};
use crate::chain::state::Source;
use crate::diagnostic::{Code, Diagnostic};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("saga-partition-key", EXPLANATION), check };

const EXPLANATION: &str = "\
A saga's message is partitioned by a field that is not the saga's id.

Two messages of one saga can then have different keys, so one can overtake the other, even the one
that starts the saga. Every profile is checked.

    # Bad: the saga's id is `checkout_id`
    [queue.checkouts]
    messages = [\"Begin\", \"Pay\"]
    partition_by = \"customer_id\"

    # Good
    [queue.checkouts]
    messages = [\"Begin\", \"Pay\"]
    partition_by = \"checkout_id\"";

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let model = app.model;
    let mut by_saga: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, chain, _) in
        model.queued().filter(|(_, chain, _)| !code.is_allowed_on(model.handlers_of(chain)))
    {
        for saga in &app.plan.chains[id].sagas {
            let Source::Field(field) = &saga.id else { continue };
            for profile in &model.profiles {
                let placement = &profile.placements[id];
                if let Some(key) = placement.key.as_ref().filter(|key| key.field != *field) {
                    by_saga.entry(saga.saga).or_default().push((
                        chain,
                        profile,
                        &placement.queue,
                        &key.field,
                        field,
                    ));
                }
            }
        }
    }
    let warnings = by_saga.into_iter().map(|(saga, found)| {
        let (chain, _, queue, key, id) = found[0];
        let title = model.title_of(chain);
        let own = model.handlers_of(chain).find(|step| model.owners[step.owner].saga == Some(saga));
        let others =
            found.iter().map(|(other, ..)| model.title_of(other)).filter(|other| *other != title);
        let message =
            format!("the messages of one `{:#}` can overtake each other", model.sagas[saga].ty);
        code.at(own.map_or(model.span_of(chain), |step| &step.span), message)
            .label(format!("this finds the saga by `{id}`"))
            .note(format!("`{queue}` partitions {title} by `{key}`"))
            .in_profiles(model, found.iter().map(|(_, profile, ..)| *profile))
            .with_others(others)
            .help(format!("partition {title} by `{id}`"))
    });
    warnings.collect()
}
