//! Finds the type that a name in the config means: any unambiguous suffix of its path.

use super::Discovery;
use super::model::{Kind, MessageId};
use crate::cfg::Cfg;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::diagnostic::{Diagnostic, list};
use crate::index::syntax::TypeKind;
use crate::index::ty::Ty;
use crate::index::{Context, parse_type};
use crate::source::Name;
use crate::workspace::APP;

/// Longer than any real path, and short enough that no nesting in it can harm the parser.
const NAME_LIMIT: usize = 1000;

impl Discovery<'_, '_> {
    /// The message that `name` means, among those that have a chain.
    pub(super) fn find_message(&self, name: &Name) -> Result<MessageId, Diagnostic> {
        let ty = self.find_type(name)?;
        let known = self
            .model
            .message_ids
            .get(&ty)
            .filter(|&&id| !self.model.messages[id].chains.is_empty());
        known.copied().ok_or_else(|| {
            let error = INVALID_CONFIG.at(&name.span, format!("`{name}` has no handler"));
            let element = self.model.chains.iter().find_map(|chain| match &chain.kind {
                Kind::Custom(batcher) if batcher.batch == ty => Some(&batcher.item),
                _ => None,
            });
            match element {
                Some(element) => {
                    error.help(format!("it is a batch: name its element, `{element:#}`"))
                }
                None => error.help(format!("`wolverine describe {ty:#}` says why")),
            }
        })
    }

    /// A message if one fits `name`, and else any type or module.
    pub(super) fn find_type(&self, name: &Name) -> Result<Ty, Diagnostic> {
        let last = name.text.rsplit("::").next().unwrap_or_default().trim_start_matches("r#");
        let messages = self
            .by_type_name
            .get(last)
            .into_iter()
            .flatten()
            .map(|&id| &self.model.messages[id].ty);
        let mut found: Vec<_> = messages
            .filter(|ty| ty.head().is_some_and(|it| it.ends_with(&name.text)))
            .cloned()
            .collect();
        if found.is_empty() {
            found = self.by_suffix(name);
        }
        if found.is_empty() {
            found.extend(self.by_whole_path(name));
        }
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => {
                let known: Vec<_> = self.by_type_name.keys().collect();
                Err(INVALID_CONFIG
                    .at(&name.span, format!("there is no type `{name}`"))
                    .suggest(last, &known))
            }
            _ => found.iter().find(|ty| ty.to_string() == name.text).cloned().ok_or_else(|| {
                let error = INVALID_CONFIG.at(&name.span, format!("`{name}` is ambiguous"));
                error
                    .label(format!("this could be {}", list(&found, "or")))
                    .help("write more of its path")
            }),
        }
    }

    fn by_suffix(&self, name: &Name) -> Vec<Ty> {
        let mut found = Vec::new();
        for path in self.resolver.find_by_suffix(&name.text) {
            let definition = self.resolver.definitions(&path).first().copied();
            let ty = Ty::Named(path, Vec::new());
            match definition.map(|it| (it, &it.def.kind)) {
                Some((definition, TypeKind::Alias(target))) => {
                    found.extend(self.resolver.resolve_part(definition, &ty, target))
                }
                _ => found.push(ty),
            }
        }
        found.retain(|ty| ty.problems().next().is_none());
        found.sort();
        found.dedup();
        found
    }

    /// A path as the app would write it, which can pass through re-exports and unscanned crates.
    fn by_whole_path(&self, name: &Name) -> Option<Ty> {
        let ty = self.written_in_config(name).pop().filter(|ty| ty.problems().next().is_none())?;
        let is_known = self.model.message_ids.contains_key(&ty) || ty.head()?.krate.is_some();
        (is_known || (name.text.contains("::") && self.resolver.spell(&ty, &Cfg::ALWAYS).is_ok()))
            .then_some(ty)
    }

    pub(super) fn written_in_config(&self, name: &Name) -> Vec<Ty> {
        let app = &self.resolver.index.workspace.crates[APP];
        let written = (name.text.len() <= NAME_LIMIT).then(|| parse_type(name, app)).flatten();
        written.map_or_else(Vec::new, |ty| self.resolver.resolve_all(&ty, Context::CONFIG))
    }
}
