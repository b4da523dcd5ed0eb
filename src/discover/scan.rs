//! What every pass of discovery reads.

use std::collections::BTreeSet;

use crate::config::Config;
use crate::index::ty::Ty;
use crate::index::{Context, ModuleId, ModuleStatus, Resolver, parse_type};
use crate::source::Name;
use crate::workspace::APP;

/// Longer than any real path, and short enough that no nesting in it can harm the parser.
const NAME_LIMIT: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Scan<'c, 'a> {
    pub(super) config: &'c Config,
    pub(super) resolver: &'c Resolver<'a>,
}

impl Scan<'_, '_> {
    /// Those of `modules` that the config does not exclude.
    pub(super) fn discoverable(
        self,
        modules: impl IntoIterator<Item = ModuleId>,
    ) -> BTreeSet<ModuleId> {
        modules.into_iter().filter(|&module| !self.is_excluded(module)).collect()
    }

    pub(super) fn is_excluded(self, module: ModuleId) -> bool {
        let status = &self.resolver.index.modules[module].status;
        matches!(status, ModuleStatus::Excluded | ModuleStatus::Unlisted)
    }

    /// What a path in the config would mean in the app's source.
    pub(super) fn written_in_config(self, name: &Name) -> Vec<Ty> {
        let app = &self.resolver.index.workspace.crates[APP];
        let written = (name.text.len() <= NAME_LIMIT).then(|| parse_type(name, app)).flatten();
        written.map_or_else(Vec::new, |ty| self.resolver.resolve_all(&ty, Context::CONFIG))
    }
}
