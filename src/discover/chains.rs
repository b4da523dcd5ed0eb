//! Sorts the handlers into chains: by message, by batch mapping, and with fallbacks yielding.

use std::collections::{BTreeMap, BTreeSet};

use super::Discovery;
use super::model::{Batcher, Chain, Kind, Role, Skip, Skipped, StepId, named_by};
use crate::cfg::Cfg;
use crate::diagnostic::errors::{BATCH_WITHOUT_HANDLER, DUPLICATE_NAME};
use crate::index::ty::Ty;
use crate::source::Span;

/// The handlers of one message, by the kind of their chain.
type Takers = BTreeMap<Kind, Vec<(StepId, Cfg)>>;

impl Discovery<'_, '_> {
    pub(super) fn form_chains(&mut self, batchers: &[Batcher]) {
        for (ty, mut takers) in self.takers(batchers) {
            self.let_fallbacks_yield(&ty, &mut takers);
            let first_chain = self.model.chains.len();
            for (kind, mut handlers) in takers {
                let steps = &self.model.steps;
                handlers.sort_by_key(|&(step, _)| (steps[step].path.segments.clone(), step));
                let Some(first) = handlers.first().map(|&(step, _)| &steps[step]) else { continue };
                let span = first.subject().map_or(&first.span, |subject| &subject.span).clone();
                let cfg = Cfg::either(handlers.iter().map(|(_, cfg)| cfg.clone()));

                let id = self.add_message(&ty, &span, &cfg);
                let message = &mut self.model.messages[id];
                message.handled = message.taken.clone();
                message.chains.push(self.model.chains.len());
                self.model.chains.push(Chain::new(Some(id), kind, handlers));
            }
            self.check_one_mapping(&ty, first_chain);
        }
    }

    fn takers(&mut self, batchers: &[Batcher]) -> BTreeMap<Ty, Takers> {
        let mut by_batch: BTreeMap<Ty, Vec<&Batcher>> = BTreeMap::new();
        for batcher in batchers {
            by_batch.entry(named_by(&batcher.batch)).or_default().push(batcher);
        }

        let (mut takers, mut fed) = (BTreeMap::<Ty, Takers>::new(), BTreeSet::new());
        for (id, step) in self.model.steps.iter().enumerate() {
            let Some(subject) = step.subject() else { continue };
            if subject.ty.problems().next().is_some() {
                self.errors.extend(step.flaws.iter().cloned());
                continue;
            }
            let named = named_by(&subject.ty);
            let mut add = |message: &Ty, kind, cfg| {
                takers.entry(message.clone()).or_default().entry(kind).or_default().push((id, cfg));
            };
            match (by_batch.get(&named), &named) {
                (Some(batchers), _) => {
                    for &batcher in batchers.iter().filter(|it| it.cfg.overlaps(&step.cfg)) {
                        fed.insert(batcher);
                        add(
                            &batcher.item,
                            Kind::Custom(batcher.clone().into()),
                            step.cfg.and(&batcher.cfg),
                        );
                    }
                }
                (None, Ty::Slice(element)) => add(element, Kind::Slice, step.cfg.clone()),
                (None, message) => add(message, Kind::Plain, step.cfg.clone()),
            }
        }

        for Batcher { ty, item, batch, span, .. } in batchers.iter().filter(|it| !fed.contains(it))
        {
            let error =
                BATCH_WITHOUT_HANDLER.at(span, format!("nothing handles the batches of `{ty:#}`"));
            let label = format!("this would gather `{item:#}` into `{batch:#}`, and drop it");
            self.errors
                .push(error.label(label).help(format!("add a handler that takes `&{batch:#}`")));
        }
        takers
    }

    fn let_fallbacks_yield(&mut self, message: &Ty, takers: &mut Takers) {
        let steps = &self.model.steps;
        let real =
            takers.values().flatten().filter(|(step, _)| steps[*step].role != Role::Fallback);
        let unhandled = Cfg::any(real.map(|(_, cfg)| cfg.clone())).negated();
        for handlers in takers.values_mut() {
            handlers.retain_mut(|(step, cfg)| {
                let step = &steps[*step];
                if step.role != Role::Fallback {
                    return true;
                }
                *cfg = cfg.and(&unhandled);
                let is_installed = cfg.can_hold();
                self.model.skipped.extend((!is_installed).then(|| Skipped {
                    kind: Skip::Handler,
                    path: step.path.clone(),
                    span: step.span.clone(),
                    takes: vec![message.clone()],
                    why: format!("it is a fallback, and `{message:#}` has a handler"),
                    help: None,
                    allowed: step.allowed.clone(),
                }));
                is_installed
            });
        }
    }

    /// Checks the chains from `first` on, which are those of one message.
    fn check_one_mapping(&mut self, ty: &Ty, first: usize) {
        let model = &self.model;
        let batches: Vec<_> =
            model.chains[first..].iter().filter(|chain| chain.is_batch()).collect();
        let place = |chain: &Chain| -> Span {
            if let Kind::Custom(batcher) = &chain.kind {
                batcher.span.clone()
            } else {
                model.span_of(chain).clone()
            }
        };
        for (position, second) in batches.iter().enumerate() {
            if let Some(first) = batches[..position].iter().find(|it| it.cfg.overlaps(&second.cfg))
            {
                let message = format!("`{ty:#}` has two batch mappings");
                let label = |chain| {
                    format!(
                        "this batches it as `{:#}`",
                        model.subject_of(chain).unwrap_or(Ty::UNIT)
                    )
                };
                let error = DUPLICATE_NAME.at(&place(second), message).label(label(second));
                let error = error.related(&place(first), label(first));
                self.errors
                    .push(error.help("keep one, and let all its batch handlers take that type"));
            }
        }
    }
}
