//! Resolves the types of each provider's pool and session.

use super::Scan;
use super::model::{ProviderId, ProviderTypes};
use crate::diagnostic::Diagnostic;
use crate::id::IdVec;
use crate::index::ty::Ty;
use crate::source::Name;

pub(super) fn resolve(
    scan: Scan<'_, '_>,
    errors: &mut Vec<Diagnostic>,
) -> IdVec<ProviderId, ProviderTypes> {
    let providers = scan.config.providers.iter().map(|provider| ProviderTypes {
        pools: types(scan, &provider.pools, errors),
        sessions: types(scan, &provider.sessions, errors),
    });
    providers.collect()
}

fn types(scan: Scan<'_, '_>, names: &[Name], errors: &mut Vec<Diagnostic>) -> Vec<Ty> {
    let types = names.iter().flat_map(|name| scan.written_in_config(name));
    let (known, unknown): (Vec<_>, Vec<_>) = types.partition(|ty| ty.problems().next().is_none());
    // A built-in provider lists spellings that a scanned copy of its driver need not have.
    let problems = unknown.iter().flat_map(Ty::problems);
    let in_config = problems.filter(|problem| problem.span.source.path == scan.config.source.path);
    errors.extend(in_config.map(|problem| problem.diagnostic()));
    known
}
