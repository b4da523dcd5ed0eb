//! Says which steps join a chain, and in what order.

use std::collections::{BTreeMap, BTreeSet};

use super::passing::core;
use crate::cfg::Cfg;
use crate::discover::endpoints::{body_of, tried};
use crate::discover::model::{Chain, Model, OwnerId, Parameter, Phase, Step, StepId, named_by};
use crate::id::IdVec;
use crate::index::ty::Ty;

/// Steps in the order in which they run, each with when it does.
pub(super) type StepOrder = Vec<(StepId, Cfg)>;

/// One for each chain.
pub(super) fn step_orders(model: &Model) -> Vec<StepOrder> {
    let taken = |step: &StepId| model.steps[*step].subject().map(|subject| named_by(&subject.ty));
    let mut by_owner: IdVec<OwnerId, BTreeSet<Ty>> = model
        .owners
        .iter()
        .map(|owner| owner.handlers.iter().filter_map(taken).collect())
        .collect();
    for chain in &model.chains {
        for step in model.handlers_of(chain) {
            by_owner[step.owner].extend(names_of(model, chain));
        }
    }
    let mut hooks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut dead_letter_hooks: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (id, owner) in model.owners.iter_enumerated() {
        for (position, &hook) in owner.hooks.iter().enumerate() {
            if model.steps[hook].phase == Phase::DeadLetter {
                dead_letter_hooks.entry(id).or_default().insert(position);
                continue;
            }
            let named = model.steps[hook]
                .parameters
                .iter()
                .filter(|parameter| !parameter.is_receiver)
                .map(name_of);
            let named = named.filter(|it| by_owner[id].contains(it)).map(Some).collect::<Vec<_>>();
            for name in if named.is_empty() { vec![None] } else { named } {
                hooks.entry((id, name)).or_default().push(position);
            }
        }
    }
    let subjects = Subjects {
        model,
        all: by_owner.iter().flatten().cloned().collect(),
        by_owner,
        hooks,
        dead_letter_hooks,
    };
    model.chains.iter().map(|chain| subjects.step_order(chain)).collect()
}

/// The types by which a hook can name a chain.
fn names_of(model: &Model, chain: &Chain) -> Vec<Ty> {
    let Some((message, subject)) = model.message_of(chain).zip(model.subject_of(chain)) else {
        let parameters = model.handlers_of(chain).flat_map(|step| &step.parameters);
        return parameters.filter(|it| body_in(&it.ty).is_some()).map(name_of).collect();
    };
    let members = chain.is_batch().then(|| Ty::Slice(message.ty.clone().into()));
    members.into_iter().chain([named_by(&subject)]).collect()
}

/// The message, the batch or the body that a parameter would name.
fn name_of(Parameter { ty, .. }: &Parameter) -> Ty {
    named_by(body_in(ty).unwrap_or(ty))
}

/// A body that is only tried counts too, so that a hook which needs it is not left out in silence.
fn body_in(ty: &Ty) -> Option<&Ty> {
    body_of(tried(ty.peeled()).peeled())
}

/// The messages and batches that have handlers.
struct Subjects<'m> {
    model: &'m Model,
    by_owner: IdVec<OwnerId, BTreeSet<Ty>>,
    all: BTreeSet<Ty>,
    /// The positions of each owner's hooks by the subjects that they name, so that an owner of
    /// thousands need not ask them all for each chain.
    hooks: BTreeMap<(OwnerId, Option<Ty>), Vec<usize>>,
    dead_letter_hooks: BTreeMap<OwnerId, BTreeSet<usize>>,
}

impl Subjects<'_> {
    fn step_order(&self, chain: &Chain) -> StepOrder {
        let model = self.model;
        let mut middleware: Vec<_> =
            chain.middleware.iter().map(|it| (it.owner, it.cfg.clone())).collect();
        let mut owners = BTreeMap::new();
        for (step, installed) in &chain.handlers {
            let owner = model.steps[*step].owner;
            let (_, cfg) = match middleware.iter_mut().find(|(it, _)| *it == owner) {
                Some(both) => both,
                None => owners.entry(&model.owners[owner].path).or_insert((owner, Cfg::NEVER)),
            };
            *cfg = Cfg::any([cfg.clone(), installed.clone()]);
        }

        let mut step_order = StepOrder::new();
        for phase in Phase::ALL {
            let hooks = |(owner, cfg): &(OwnerId, Cfg)| self.hooks(chain, *owner, cfg, phase);
            match phase {
                Phase::Before => {
                    step_order.extend(middleware.iter().chain(owners.values()).flat_map(hooks))
                }
                Phase::Handle => step_order.extend(chain.handlers.iter().cloned()),
                _ => step_order
                    .extend(owners.values().chain(middleware.iter().rev()).flat_map(hooks)),
            }
        }
        step_order
    }

    /// One owner's hooks of one phase, each after those whose values it takes.
    fn hooks(&self, chain: &Chain, owner: OwnerId, present: &Cfg, phase: Phase) -> StepOrder {
        let steps = &self.model.steps;
        let all = &self.model.owners[owner].hooks;
        let names = names_of(self.model, chain).into_iter().map(Some).chain([None]);
        let positions: BTreeSet<_> = match chain.middleware.iter().any(|it| it.owner == owner) {
            _ if phase == Phase::DeadLetter => {
                self.dead_letter_hooks.get(&owner).cloned().unwrap_or_default()
            }
            true => (0..all.len()).collect(),
            false => {
                names.filter_map(|name| self.hooks.get(&(owner, name))).flatten().copied().collect()
            }
        };
        let hooks = positions.into_iter().map(|position| all[position]);
        let joining = hooks.filter(|&it| {
            steps[it].phase == phase
                && steps[it].cfg.overlaps(present)
                && self.joins(&steps[it], chain)
        });
        let (mut waiting, mut ordered) = (joining.collect::<Vec<_>>(), StepOrder::new());
        while !waiting.is_empty() {
            let is_ready = |&hook: &StepId| {
                !waiting.iter().any(|&it| it != hook && takes_from(&steps[hook], &steps[it]))
            };
            // In a circle nothing is ready, and binding then says which value comes too late.
            let next = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
            ordered.push((next, steps[next].cfg.and(present)));
        }
        ordered
    }

    /// An endpoint has no dead letters, and those of a batch are its members.
    fn joins_when_given_up(&self, hook: &Step, chain: &Chain) -> bool {
        let Some(message) = self.model.message_of(chain) else { return false };
        let parameters = hook.parameters.iter().filter(|parameter| !parameter.is_receiver);
        let is_subject = |ty: &Ty| self.all.contains(ty) || self.model.message_ids.contains_key(ty);
        let named: Vec<_> = parameters.map(name_of).filter(is_subject).collect();
        let own = names_of(self.model, chain);
        named.is_empty() || named.iter().any(|ty| *ty == message.ty || own.contains(ty))
    }

    fn joins(&self, hook: &Step, chain: &Chain) -> bool {
        let (model, owner) = (self.model, &self.model.owners[hook.owner]);
        let wraps = chain.middleware.iter().any(|it| it.owner == hook.owner);
        // `impl Handler<A>` and `impl Handler<B>` are blocks of two types.
        if !wraps
            && hook.flaws.is_empty()
            && !model
                .handlers_of(chain)
                .any(|it| it.owner == hook.owner && it.self_ty == hook.self_ty)
        {
            return false;
        }
        if hook.phase == Phase::DeadLetter {
            return self.joins_when_given_up(hook, chain);
        }
        let is_subject = |ty: &Ty| match wraps {
            true => {
                self.all.contains(ty)
                    && !owner.hooks.iter().any(|&it| returns(&model.steps[it], ty))
            }
            false => self.by_owner[hook.owner].contains(ty),
        };
        let parameters = hook.parameters.iter().filter(|parameter| !parameter.is_receiver);
        let named: BTreeSet<_> = parameters.map(name_of).filter(is_subject).collect();
        let own = names_of(model, chain);
        match named.iter().filter(|it| own.contains(it)).count() {
            all if all == named.len() => true,
            0 => false,
            // In `after_commit(&Place, &Placed)`, one is the message and the other what its handler returns.
            _ => {
                let supplies_all = |handler: &Step| {
                    let body = handler
                        .parameters
                        .iter()
                        .find(|parameter| body_of(parameter.ty.peeled()).is_some());
                    let subject = handler.subject().or(body).map(name_of);
                    named.iter().all(|ty| Some(ty) == subject.as_ref() || returns(handler, ty))
                };
                model.handlers_of(chain).any(supplies_all)
                    || !owner.handlers.iter().any(|&it| supplies_all(&model.steps[it]))
            }
        }
    }
}

fn returns(step: &Step, ty: &Ty) -> bool {
    step.output.leaves().iter().any(|leaf| core(leaf.ty) == core(ty))
}

fn takes_from(taker: &Step, giver: &Step) -> bool {
    taker.parameters.iter().any(|parameter| returns(giver, &parameter.ty))
}
