//! Applies middleware to the chains: the config's outermost, then what the handlers ask for.

use std::collections::BTreeSet;

use super::chains::Outline;
use super::model::{Chain, ChainId, Middleware, OwnerId, Wrapping};
use super::{Functions, Lookup, Scan};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::UNRESOLVED_TYPE;
use crate::id::IdVec;

/// Returns the chains, and the owners that serve as middleware.
pub(super) fn apply(
    scan: Scan<'_, '_>,
    outlines: Vec<Outline>,
    lookup: &Lookup<'_, '_>,
    functions: &mut Functions<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> (IdVec<ChainId, Chain>, BTreeSet<OwnerId>) {
    let configured = configured(scan, lookup, errors);
    let mut owners = BTreeSet::new();
    let mut chains = IdVec::new();
    for Outline { name, message, kind, handlers } in outlines {
        let id = chains.next_key();
        let by_config = configured
            .iter()
            .filter(|(_, chains)| chains.as_ref().is_none_or(|chains| chains.contains(&id)));
        let mut wanted: Vec<_> = by_config.map(|(wrapping, _)| (wrapping.clone(), None)).collect();
        for (step, installed) in &handlers {
            let step = &functions.steps[*step];
            wanted.extend(step.middleware.iter().map(|wrapping| {
                (
                    Wrapping { cfg: wrapping.cfg.and(installed), ..wrapping.clone() },
                    Some(step.owner),
                )
            }));
        }

        let mut middleware = Vec::new();
        for (wrapping, asked_by) in wanted {
            let owner = functions.add_owner(wrapping.path.clone(), false);
            owners.insert(owner);
            if functions.owners[owner].hooks.is_empty() {
                errors.push(no_hooks(&wrapping));
            } else {
                add(&mut middleware, owner, wrapping.cfg, asked_by);
            }
        }
        let cfg = Cfg::either(handlers.iter().map(|(_, cfg)| cfg.clone()));
        chains.push(Chain { name, message, kind, cfg, handlers, middleware });
    }
    (chains, owners)
}

/// The config's middleware, each with its chains. `None` stands for all.
fn configured(
    scan: Scan<'_, '_>,
    lookup: &Lookup<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<(Wrapping, Option<BTreeSet<ChainId>>)> {
    let all = scan.config.middleware.iter().filter_map(|middleware| {
        let chains = middleware.messages.as_ref().map(|names| {
            let messages = lookup.find_messages(names, errors).into_iter();
            messages.flat_map(|(message, _)| &lookup.messages[message].chains).copied().collect()
        });
        let ty = lookup.find_type(&middleware.name).map_err(|error| errors.push(error)).ok()?;
        let path = ty.head()?.clone();
        let cfg = scan.resolver.existence_of(&path);
        Some((Wrapping { path, cfg, span: middleware.name.span.clone() }, chains))
    });
    all.collect()
}

fn add(applied: &mut Vec<Middleware>, owner: OwnerId, cfg: Cfg, asked_by: Option<OwnerId>) {
    match applied.iter_mut().find(|known| known.owner == owner) {
        Some(known) => {
            known.cfg = Cfg::any([known.cfg.clone(), cfg]);
            known.asked_by.iter_mut().for_each(|owners| owners.extend(asked_by));
        }
        None => {
            let asked_by = asked_by.map(|owner| BTreeSet::from([owner]));
            applied.push(Middleware { owner, cfg, asked_by });
        }
    }
}

fn no_hooks(Wrapping { path, span, .. }: &Wrapping) -> Diagnostic {
    let why = if path.krate.is_some() {
        "it has no hooks outside trait impls"
    } else {
        "its crate is not scanned"
    };
    let error = UNRESOLVED_TYPE.at(span, format!("`{path}` is no middleware")).label(why);
    error.note("middleware is a type or a module with hooks, such as `before`")
}
