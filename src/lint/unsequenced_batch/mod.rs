//! A batch and another writer of the same data that nothing makes take turns.

mod writers;

use std::collections::BTreeSet;

use self::writers::{Entity, Group, Writer};
use super::turns::Gap;
use super::{App, Lint};
use crate::diagnostic::{Code, Diagnostic};
use crate::discover::model::{ChainId, Profile};

pub(super) static LINT: Lint =
    Lint { code: Code::warning("unsequenced-batch", EXPLANATION), check };

const EXPLANATION: &str = "\
A batch and another chain can write the same data at the same time.

A batch is a rival of any chain, itself included, with which it has an entity in common: a saga, an
aggregate that a step appends to, a type in `#[wolverine::writes(..)]`, or a table whose rows both
change in ways that do not commute. Plain inserts commute, and so does `n = n + $1` on both sides.
Chains that take the same message are rivals too, unless both declare what they write. A chain whose
handlers are all `#[wolverine::read_only]` has none.

Rivals take turns only on one queue that is sequential or partitioned, by keys of one type. The key
must be the id of the aggregate or the saga, or what the statements select rows by. With
`multi_node`, the queue must be durable too. An endpoint runs on no queue. Every profile is checked.

    # Bad: this orders the batch against itself, and against nothing else
    [queue.reading_taken_batch]
    sequential = true

    # Good: the batch follows its element to this queue, and both take turns per sensor
    [queue.sensors]
    messages = [\"ReadingTaken\"]
    partition_by = \"sensor_id\"";

/// Two writers that do not take turns in a profile. They may be of one chain.
struct Race<'r, 'm> {
    profile: &'m Profile,
    batch: &'r Writer<'m>,
    other: &'r Writer<'m>,
    gap: Gap<'m>,
}

impl Race<'_, '_> {
    fn is_alone(&self) -> bool {
        self.batch.chain == self.other.chain
    }

    fn pair(&self) -> [ChainId; 2] {
        let [batch, other] = [self.batch.chain, self.other.chain];
        [batch.min(other), batch.max(other)]
    }
}

fn check(app: &App<'_>, code: &'static Code) -> Vec<Diagnostic> {
    let entities = writers::by_entity(app, code);
    let mut warnings = Vec::new();
    // A table or a message adds nothing to a warning that names the same two chains.
    let mut by_type = BTreeSet::new();
    let mut by_table = BTreeSet::new();
    for (entity, groups) in &entities {
        let (mut races, involved) = races(app, groups);
        races.retain(|race| match entity {
            Entity::Type(_) => true,
            Entity::Table(..) => !by_type.contains(&race.pair()),
            Entity::Message(_) => {
                !by_type.contains(&race.pair()) && !by_table.contains(&race.pair())
            }
        });
        let Some(first) = races.first() else { continue };
        let shown = if let Entity::Type(_) = entity { &mut by_type } else { &mut by_table };
        shown.extend([first.pair(), [first.batch.chain; 2]]);
        let others = involved.into_iter().filter(|chain| !first.pair().contains(chain));
        let others = others.map(|chain| app.model.title_of(&app.model.chains[chain]));
        warnings.push(warning(app, code, entity, &races).with_others(others));
    }
    warnings
}

/// One race for each profile that has any, and all the chains that are in one.
fn races<'r, 'm>(app: &App<'m>, groups: &'r [Group<'m>]) -> (Vec<Race<'r, 'm>>, BTreeSet<ChainId>) {
    let mut races = Vec::new();
    let mut involved = BTreeSet::new();
    let batches: Vec<_> = groups.iter().filter(|group| group.is_batch()).collect();
    for (position, profile) in app.model.profiles.iter().enumerate() {
        let mut best: Option<Race<'_, '_>> = None;
        for group in groups {
            // One rival is enough to involve a group, so the work need not grow with the pairs.
            let rivals = batches.iter().copied().filter(|batch| !std::ptr::eq(*batch, group));
            let found = rivals.chain(group.is_batch().then_some(group)).find_map(|batches| {
                let (batch, other) = batches.rivals_in(group)?;
                let gap = batches.turn(position).gap(group.turn(position))?;
                Some(Race { profile, batch, other, gap })
            });
            let Some(race) = found else { continue };
            involved.extend(group.chains().chain([race.batch.chain]));
            // What orders a batch against another chain also orders it against itself.
            if best.as_ref().is_none_or(|best| best.is_alone() && !race.is_alone()) {
                best = Some(race);
            }
        }
        races.extend(best);
    }
    (races, involved)
}

fn warning(
    app: &App<'_>,
    code: &'static Code,
    entity: &Entity<'_>,
    races: &[Race<'_, '_>],
) -> Diagnostic {
    let model = app.model;
    let first = &races[0];
    let runs = |writer: &Writer<'_>| {
        let chain = &model.chains[writer.chain];
        let title = model.title_of(chain);
        let queue = first.profile.placements.get(writer.chain).map(|it| &it.queue);
        let queue = queue.map_or("no queue".into(), |queue| format!("queue `{queue}`"));
        match writer.trace {
            Some(_) => format!("{title} runs this on {queue}"),
            None if chain.is_batch() => format!("{title} runs on {queue}"),
            None => format!("this handler of {title} runs on {queue}"),
        }
    };
    let who = if first.is_alone() { "two batches" } else { "two handlers" };
    let data = match entity {
        Entity::Type(ty) => format!("one `{ty:#}`"),
        Entity::Table(_, table) => format!("one row of `{table}`"),
        Entity::Message(_) => "the same data".into(),
    };
    let mut warning = code
        .at(first.batch.span, format!("{who} can write {data} at the same time"))
        .label(runs(first.batch));
    if !first.is_alone() || first.other.span != first.batch.span {
        warning = warning.related(first.other.span, runs(first.other));
    }
    warning = warning
        .with_calls(first.batch.trace.into_iter().chain(first.other.trace))
        .in_profiles(model, races.iter().map(|race| race.profile));
    for race in
        races.iter().filter(|it| it.gap != first.gap || !matches!(it.gap, Gap::TwoQueues { .. }))
    {
        let prefix = if races.len() > 1 {
            format!("in profile `{}`, ", race.profile.name)
        } else {
            String::new()
        };
        warning = warning.note(prefix + &race.gap.reason());
    }
    if let Gap::TwoQueues { own, .. } = first.gap {
        warning = warning.note(format!(
            "`sequential = true` on `{own}` would not help: it orders the batch only against itself"
        ));
    }
    let chains = [first.batch.chain, first.other.chain];
    warning =
        warning.help(first.gap.fix(model, first.profile, chains, first.batch.selection.field()));
    match entity {
        Entity::Message(_) => warning.help("if they write different data, say so with `#[wolverine::writes(..)]` or `#[wolverine::read_only]`"),
        _ => warning,
    }
}
