//! Applies middleware to the chains: the config's outermost, then what the handlers ask for.

use std::collections::BTreeSet;

use super::Discovery;
use super::model::{ChainId, Middleware, OwnerId, Wrapping};
use crate::cfg::Cfg;
use crate::diagnostic::errors::UNRESOLVED_TYPE;

impl Discovery<'_, '_> {
    pub(super) fn apply_middleware(&mut self) {
        for middleware in &self.config.middleware {
            let name = &middleware.name;
            let found = self.find_type(name).map_err(|error| self.errors.push(error)).ok();
            let chains: Vec<_> = match &middleware.messages {
                None => (0..self.model.chains.len()).collect(),
                Some(names) => {
                    let messages = self.find_messages(names).into_iter();
                    messages
                        .flat_map(|(message, _)| self.model.messages[message].chains.clone())
                        .collect()
                }
            };
            let Some(path) = found.as_ref().and_then(|ty| ty.head()) else { continue };
            let cfg = self.resolver.existence_of(path);
            let wrapping = Wrapping { path: path.clone(), cfg, span: name.span.clone() };
            for chain in chains {
                self.wrap(chain, &wrapping, None);
            }
        }
        for chain in 0..self.model.chains.len() {
            for (step, installed) in self.model.chains[chain].handlers.clone() {
                for wrapping in self.model.steps[step].middleware.clone() {
                    let wrapping = Wrapping { cfg: wrapping.cfg.and(&installed), ..wrapping };
                    self.wrap(chain, &wrapping, Some(self.model.steps[step].owner));
                }
            }
        }
    }

    fn wrap(
        &mut self,
        chain: ChainId,
        Wrapping { path, cfg, span }: &Wrapping,
        asked_by: Option<OwnerId>,
    ) {
        let owner = self.add_owner(path.clone(), false);
        self.model.owners[owner].is_middleware = true;
        if self.model.owners[owner].hooks.is_empty() {
            let why = if path.krate.is_some() {
                "it has no hooks outside trait impls"
            } else {
                "its crate is not scanned"
            };
            let error = UNRESOLVED_TYPE.at(span, format!("`{path}` is no middleware")).label(why);
            return self
                .errors
                .push(error.note("middleware is a type or a module with hooks, such as `before`"));
        }
        let applied = &mut self.model.chains[chain].middleware;
        match applied.iter_mut().find(|it| it.owner == owner) {
            Some(known) => {
                known.cfg = Cfg::any([known.cfg.clone(), cfg.clone()]);
                known.asked_by.iter_mut().for_each(|owners| owners.extend(asked_by));
            }
            None => {
                let asked_by = asked_by.map(|owner| BTreeSet::from([owner]));
                applied.push(Middleware { owner, cfg: cfg.clone(), asked_by });
            }
        }
    }
}
