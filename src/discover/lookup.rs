//! Finds the type that a name in the config means: any unambiguous suffix of its path.

use std::collections::BTreeMap;

use super::Scan;
use super::chains::Group;
use super::model::{ChainId, Kind, MessageId};
use crate::cfg::Cfg;
use crate::diagnostic::errors::INVALID_CONFIG;
use crate::diagnostic::{Diagnostic, list};
use crate::id::IdVec;
use crate::index::syntax::TypeKind;
use crate::index::ty::Ty;
use crate::source::{Name, Span};

/// A type that something handles or routes.
pub(super) struct Taken {
    pub(super) ty: Ty,
    pub(super) span: Span,
    /// When it has a handler.
    pub(super) handled: Cfg,
    /// When it has a handler or a route.
    pub(super) taken: Cfg,
    pub(super) chains: Vec<ChainId>,
}

/// Gives the messages their ids, and finds them by name.
pub(super) struct Lookup<'c, 'a> {
    scan: Scan<'c, 'a>,
    pub(super) messages: IdVec<MessageId, Taken>,
    ids: BTreeMap<Ty, MessageId>,
    /// The messages, by the last segment of their paths.
    by_type_name: BTreeMap<String, Vec<MessageId>>,
    /// The element of each `Batcher`'s batch.
    elements: BTreeMap<Ty, Ty>,
}

impl<'c, 'a> Lookup<'c, 'a> {
    /// Each of `groups` becomes the chain with the same index.
    pub(super) fn new(scan: Scan<'c, 'a>, groups: &[Group]) -> Self {
        let mut lookup = Self {
            scan,
            messages: IdVec::new(),
            ids: BTreeMap::new(),
            by_type_name: BTreeMap::new(),
            elements: BTreeMap::new(),
        };
        for (chain, group) in groups.iter().enumerate() {
            let id = lookup.add(&group.message, &group.span, &group.cfg);
            let message = &mut lookup.messages[id];
            message.handled = message.taken.clone();
            message.chains.push(chain.into());
            if let Kind::Custom(batcher) = &group.kind {
                lookup
                    .elements
                    .entry(batcher.batch.clone())
                    .or_insert_with(|| batcher.item.clone());
            }
        }
        lookup
    }

    /// Notes that something takes `ty` when `cfg` holds.
    pub(super) fn add(&mut self, ty: &Ty, span: &Span, cfg: &Cfg) -> MessageId {
        if let Some(&id) = self.ids.get(ty) {
            let message = &mut self.messages[id];
            message.taken = Cfg::either([message.taken.clone(), cfg.clone()]);
            return id;
        }
        let id = self.messages.push_and_get_key(Taken {
            ty: ty.clone(),
            span: span.clone(),
            handled: Cfg::NEVER,
            taken: cfg.clone(),
            chains: Vec::new(),
        });
        self.ids.insert(ty.clone(), id);
        let name = ty.head().map_or("", |path| path.name());
        self.by_type_name.entry(name.to_owned()).or_default().push(id);
        id
    }

    pub(super) fn ids(&self) -> &BTreeMap<Ty, MessageId> {
        &self.ids
    }

    /// The messages that `names` mean. A name that means none is reported.
    pub(super) fn find_messages<'n>(
        &self,
        names: impl IntoIterator<Item = &'n Name>,
        errors: &mut Vec<Diagnostic>,
    ) -> Vec<(MessageId, &'n Name)> {
        let find =
            |name| Some((self.find_message(name).map_err(|error| errors.push(error)).ok()?, name));
        names.into_iter().filter_map(find).collect()
    }

    /// The message that `name` means, among those that have a chain.
    pub(super) fn find_message(&self, name: &Name) -> Result<MessageId, Diagnostic> {
        let ty = self.find_type(name)?;
        let known = self.ids.get(&ty).filter(|&&id| !self.messages[id].chains.is_empty());
        known.copied().ok_or_else(|| {
            let error = INVALID_CONFIG.at(&name.span, format!("`{name}` has no handler"));
            match self.elements.get(&ty) {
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
        let messages =
            self.by_type_name.get(last).into_iter().flatten().map(|&id| &self.messages[id].ty);
        let mut found: Vec<_> = messages
            .filter(|ty| ty.head().is_some_and(|path| path.ends_with(&name.text)))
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
        for path in self.scan.resolver.find_by_suffix(&name.text) {
            let definition = self.scan.resolver.definitions(&path).first().copied();
            let ty = Ty::Named(path, Vec::new());
            match definition.map(|it| (it, &it.def.kind)) {
                Some((definition, TypeKind::Alias(target))) => {
                    found.extend(self.scan.resolver.resolve_part(definition, &ty, target))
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
        let ty =
            self.scan.written_in_config(name).pop().filter(|ty| ty.problems().next().is_none())?;
        let is_known = self.ids.contains_key(&ty) || ty.head()?.krate.is_some();
        (is_known
            || (name.text.contains("::") && self.scan.resolver.spell(&ty, &Cfg::ALWAYS).is_ok()))
        .then_some(ty)
    }
}
