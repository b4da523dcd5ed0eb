//! Finds the file or the body of one `mod` declaration.

use std::path::PathBuf;

use super::{Builder, COULD_HIDE, Site};
use crate::cfg::Cfg;
use crate::diagnostic::errors::UNRESOLVED_MODULE;
use crate::index::syntax::{Attributes, Item, Visibility};
use crate::index::{FileId, GlueSource, Module, ModuleId};
use crate::source::{Name, normalize, relative};
use crate::workspace::APP;

impl Builder<'_, '_> {
    pub(super) fn declare(
        &mut self,
        site: &Site,
        item: &Item,
        name: &Name,
        inline_in: Option<FileId>,
    ) {
        // The first `#[path]` that applies is the one that counts.
        let mut rest = site.cfg.clone();
        let paths = item.attributes.paths.iter().map(|(cfg, path)| (cfg, Some(path)));
        for (condition, path) in paths.chain([(&Cfg::ALWAYS, None)]) {
            let site = Site { cfg: rest.and(condition), ..site.clone() };
            rest = rest.and(&condition.negated());
            let path = path.map(|path| site.folder.join(path));
            match (inline_in, path) {
                _ if !site.cfg.can_hold() => {}
                (Some(file), path) if self.spend(&site, &name.span) => {
                    let folder = path.unwrap_or_else(|| site.child_folder().join(&name.text));
                    let module = self.add_child(
                        &site,
                        name,
                        item.visibility.clone(),
                        item.attributes.clone(),
                    );
                    self.enter(
                        &Site { folder, ..self.inside(&site, module) },
                        file,
                        Some(name.span.start),
                    );
                }
                (Some(_), _) => {}
                (None, Some(path)) => {
                    let module = self.add_child(
                        &site,
                        name,
                        item.visibility.clone(),
                        item.attributes.clone(),
                    );
                    self.mount_module(self.inside(&site, module), path, name);
                }
                // With a path for each platform, there is no default file and no other platform.
                (None, None)
                    if !item.attributes.paths.is_empty() && !self.has_file(&site, name) => {}
                (None, None) => self.declare_file(&site, name, &item.visibility, &item.attributes),
            }
        }
    }

    pub(super) fn declare_file(
        &mut self,
        outer: &Site,
        name: &Name,
        visibility: &Visibility,
        attributes: &Attributes,
    ) {
        let module = self.add_child(outer, name, visibility.clone(), attributes.clone());
        let site = self.inside(outer, module);
        let [flat, nested] = outer.files_of(name);
        let error = |message: &str, conjunction: &str| {
            let [flat, nested] = [&flat, &nested].map(|path| relative(&self.config.folder, path));
            let label = format!("`{flat}` {conjunction} `{nested}`");
            UNRESOLVED_MODULE
                .at(&name.span, format!("the module `{name}` has {message}"))
                .label(label)
        };
        match (self.files.exists(&flat), self.files.exists(&nested) || self.is_glue(&nested)) {
            (true, false) => {
                self.mount_module(Site { stem: Some(name.text.clone()), ..site }, flat, name)
            }
            (false, true) => self.mount_module(site, nested, name),
            (true, true) => self.fail(&site, error("two files", "and").help("remove one of them")),
            // Published crates leave out such files as those of `cfg(docsrs)` and `cfg(fuzzing)`.
            (false, false) if !ordinary_builds(&site.cfg).can_hold() => {
                self.index.modules[module].opaque = true
            }
            (false, false) => self.fail(&site, error("no file", "or").note(COULD_HIDE)),
        }
    }

    fn has_file(&self, site: &Site, name: &Name) -> bool {
        site.files_of(name).iter().any(|path| self.files.exists(path) || self.is_glue(path))
    }

    fn mount_module(&mut self, site: Site, path: PathBuf, name: &Name) {
        if self.is_glue(&path) {
            self.found_glue(site.module, GlueSource::Committed)
        } else {
            self.mount(site, path, Some(&name.span))
        }
    }

    fn is_glue(&self, path: &std::path::Path) -> bool {
        path.ends_with("mod.rs") && normalize(path).parent() == Some(&self.index.workspace.output)
    }

    /// The glue is never scanned, so what is on disk has no say in what is generated.
    pub(super) fn found_glue(&mut self, module: ModuleId, source: GlueSource) {
        let module = &mut self.index.modules[module];
        module.opaque = true;
        if module.krate == APP {
            self.index.glue = (module.path.clone(), self.index.glue.1.max(Some(source)));
        }
    }

    pub(super) fn add_child(
        &mut self,
        site: &Site,
        name: &Name,
        visibility: Visibility,
        attributes: Attributes,
    ) -> ModuleId {
        let parent = &self.index.modules[site.module];
        self.add_module(Module {
            path: parent.path.child(&name.text),
            krate: parent.krate,
            cfg: site.cfg.clone(),
            status: site.status.clone(),
            span: Some(name.span.clone()),
            parent: Some(site.module),
            attributes,
            visibility,
            parts: Vec::new(),
            opaque: false,
        })
    }

    fn inside(&self, outer: &Site, module: ModuleId) -> Site {
        Site {
            module,
            status: self.index.modules[module].status.clone(),
            stem: None,
            ..outer.clone()
        }
    }
}

impl Site {
    /// The two files that `mod name;` can mean.
    fn files_of(&self, name: &Name) -> [PathBuf; 2] {
        let folder = self.child_folder();
        [folder.join(format!("{name}.rs")), folder.join(&name.text).join("mod.rs")]
    }

    fn child_folder(&self) -> PathBuf {
        self.stem.as_ref().map_or_else(|| self.folder.clone(), |stem| self.folder.join(stem))
    }
}

/// `cfg`, in the builds that set no flag of their own.
fn ordinary_builds(cfg: &Cfg) -> Cfg {
    let custom = cfg.keys().into_iter().filter(|key| !Cfg::is_standard(key));
    Cfg::all(custom.map(|key| Cfg::Atom(key.into(), None).negated()).chain([cfg.clone()]))
}
