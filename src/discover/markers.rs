//! The `#[wolverine::..]` attributes that bear on an item, its own and those around it.

use super::model::Allowed;
use crate::cfg::Cfg;
use crate::discover::convention::{HANDLER_MARKERS, ROUTE_MARKERS};
use crate::index::syntax::{Attribute, Attributes};
use crate::index::{Entry, ModuleId, Resolver};

#[derive(Clone)]
pub(crate) struct Marker<'a> {
    pub(crate) name: String,
    pub(crate) attribute: &'a Attribute,
    /// Where the paths in its arguments are resolved.
    pub(crate) module: ModuleId,
}

/// The outermost comes first.
#[derive(Clone, Default)]
pub(crate) struct Markers<'a>(pub(crate) Vec<Marker<'a>>);

impl<'a> Markers<'a> {
    pub(crate) fn on(resolver: &Resolver<'a>, entry: &Entry<'a>) -> Self {
        Self::among(resolver, entry.module, &entry.item.attributes)
    }

    /// Those on a module and on the modules around it.
    pub(crate) fn around(resolver: &Resolver<'a>, module: ModuleId) -> Self {
        let module = &resolver.index.modules[module];
        module.parent.map_or_else(Self::default, |parent| {
            Self::around(resolver, parent).and(&Self::among(resolver, parent, &module.attributes))
        })
    }

    fn among(resolver: &Resolver<'a>, module: ModuleId, attributes: &'a Attributes) -> Self {
        let candidates = attributes.others.iter().filter(|it| it.path.last() != "derive");
        let markers = candidates.filter_map(|attribute| {
            Some(Marker { name: resolver.marker(module, attribute)?, attribute, module })
        });
        Self(markers.collect())
    }

    pub(crate) fn and(mut self, inner: &Self) -> Self {
        let is_new = |it: &&Marker<'a>| {
            !self.0.iter().any(|known| std::ptr::eq(known.attribute, it.attribute))
        };
        let new: Vec<_> = inner.0.iter().filter(is_new).cloned().collect();
        self.0.extend(new);
        self
    }

    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Marker<'a>> {
        self.0.iter().filter(move |marker| marker.name == name)
    }

    /// When a marker of this name applies, which `cfg_attr` can make depend on the build.
    pub(crate) fn when(&self, name: &str) -> Cfg {
        Cfg::any(self.named(name).map(|marker| marker.attribute.cfg.clone()))
    }

    /// Whether one of these makes a function a handler or an endpoint, in some build.
    pub(crate) fn makes_handler(&self) -> bool {
        HANDLER_MARKERS.iter().chain(&ROUTE_MARKERS).any(|name| !self.when(name).is_never())
    }

    pub(crate) fn allowed(&self) -> Allowed {
        let lints = self.named("allow_lint").flat_map(|marker| &marker.attribute.paths);
        lints.map(|lint| lint.last().replace('_', "-")).collect()
    }
}
