//! Follows `mod` declarations and `include!` to their files, by rustc's rules.

mod declare;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::file::{File, Unreadable};
use super::syntax::{Attributes, BodyStart, Item, ItemKind, MacroCall, Parsed, Visibility};
use super::ty::Path;
use super::{FileId, GlueSource, Index, Module, ModuleId, ModuleStatus, Part, Watchlist};
use crate::cfg::Cfg;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{INPUT_TOO_LARGE, INVALID_CONFIG, UNRESOLVED_MODULE};
use crate::disk::Files;
use crate::id::IdVec;
use crate::source::{Name, Span, normalize, relative};
use crate::workspace::{APP, CrateId, Reach, Workspace};

const DEPTH_LIMIT: usize = 256;
const MODULE_LIMIT: usize = 50_000;

/// Where items stand, with all that it takes to find the files of the modules among them.
#[derive(Clone)]
struct Site {
    module: ModuleId,
    cfg: Cfg,
    status: ModuleStatus,
    /// The folder that `#[path]` starts from.
    folder: PathBuf,
    /// In a file `name.rs`, the `name`: a plain `mod` is looked for in a folder of that name.
    stem: Option<String>,
    /// The files from the crate's root down to this one.
    trail: Arc<[PathBuf]>,
}

/// A file that is to become a part of a module.
struct Mount {
    site: Site,
    path: PathBuf,
    /// What names the file, unless it is a crate's root.
    origin: Option<Span>,
}

/// A list of items inside an outline.
#[derive(Clone)]
struct Cursor {
    file: FileId,
    body: BodyStart,
    route: Vec<usize>,
}

struct Builder<'a, 'b> {
    index: Index<'a>,
    config: &'b Config,
    files: &'b dyn Files,
    watchlist: &'b Watchlist,
    loaded: HashMap<(CrateId, PathBuf), Result<FileId, Unreadable>>,
    pending: Vec<Mount>,
    /// Macro calls wait until no file is pending, since their definition could be in any.
    calls: Vec<(Site, Cursor)>,
    used_excludes: BTreeSet<usize>,
    budget: usize,
}

pub(super) fn build<'a>(
    config: &Config,
    workspace: &'a Workspace,
    files: &dyn Files,
    watchlist: &Watchlist,
) -> Index<'a> {
    let app = Path::root(&workspace.crates[APP].name, Some(APP));
    let index = Index {
        workspace,
        modules: IdVec::new(),
        glue: (app.child("generated"), None),
        unread: Vec::new(),
        files: IdVec::new(),
        mounts: IdVec::new(),
        by_path: HashMap::new(),
        macros: HashMap::new(),
        mentions: HashMap::new(),
        unskimmed: Vec::new(),
        renames: HashMap::new(),
        marker_names: BTreeSet::new(),
        errors: Vec::new(),
    };
    let mut builder = Builder {
        index,
        config,
        files,
        watchlist,
        loaded: HashMap::new(),
        pending: Vec::new(),
        calls: Vec::new(),
        used_excludes: BTreeSet::new(),
        budget: MODULE_LIMIT,
    };
    workspace.crates.keys().for_each(|krate| builder.add_root(krate));
    while !builder.pending.is_empty() || !builder.calls.is_empty() {
        builder.mount_pending();
        if builder.pending.is_empty() {
            builder.follow_calls();
        }
    }
    builder.check_excludes();
    builder.index
}

impl Builder<'_, '_> {
    /// The roots come first, so a crate's id is also the id of its root module.
    fn add_root(&mut self, id: CrateId) {
        let krate = &self.index.workspace.crates[id];
        let module = self.add_module(Module {
            path: Path::root(&krate.name, Some(id)),
            krate: id,
            cfg: krate.present.clone(),
            status: if krate.reach == Reach::Unlisted {
                ModuleStatus::Unlisted
            } else {
                ModuleStatus::Scanned
            },
            span: None,
            parent: None,
            attributes: Attributes::default(),
            visibility: Visibility::Public,
            parts: Vec::new(),
            opaque: false,
        });
        let Module { cfg, status, .. } = &self.index.modules[module];
        let cfg = cfg.clone();
        let status = status.clone();
        let site =
            Site { module, cfg, status, folder: PathBuf::new(), stem: None, trail: Arc::new([]) };
        self.mount(site, krate.root.clone(), None);
    }

    fn add_module(&mut self, mut module: Module) -> ModuleId {
        let package = &self.index.workspace.crates[module.krate].package;
        for (position, excluded) in self.config.exclude.iter().enumerate() {
            let mut parts = excluded.text.split("::").map(|part| part.trim_start_matches("r#"));
            let root = parts.next().filter(|root| {
                root == package || root.replace('-', "_") == module.path.segments[0]
            });
            if root.is_some() && parts.eq(module.path.segments[1..].iter().map(String::as_str)) {
                module.status = ModuleStatus::Excluded;
                self.used_excludes.insert(position);
            }
        }
        let id = self.index.modules.next_key();
        self.index.by_path.entry(module.path.clone()).or_default().push(id);
        self.index.modules.push(module);
        id
    }

    fn mount(&mut self, mut site: Site, path: PathBuf, origin: Option<&Span>) {
        let place = origin.unwrap_or(&self.index.workspace.manifest);
        let normal = normalize(&path);
        if site.trail.contains(&normal) {
            let name = relative(&self.config.folder, &path);
            return self
                .fail(&site, UNRESOLVED_MODULE.at(place, format!("`{name}` is part of itself")));
        }
        if self.spend(&site, place) {
            site.trail = site.trail.iter().cloned().chain([normal]).collect();
            site.folder = path.parent().map(PathBuf::from).unwrap_or_default();
            self.pending.push(Mount { site, path, origin: origin.cloned() });
        }
    }

    /// Counts one more module or file against the limits, and says whether it is within them.
    fn spend(&mut self, site: &Site, place: &Span) -> bool {
        let depth = site.trail.len().max(self.index.modules[site.module].path.segments.len());
        let message = match self.budget {
            0 => return false,
            1 => format!("there are more than {MODULE_LIMIT} modules and files"),
            _ if depth > DEPTH_LIMIT => format!("modules are nested more than {DEPTH_LIMIT} deep"),
            _ => {
                self.budget -= 1;
                return true;
            }
        };
        // Going on would leave the rest of the tree out, wherever the limit was reached.
        self.budget = 0;
        self.index.errors.push(INPUT_TOO_LARGE.at(place, message));
        false
    }

    fn mount_pending(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        let key = |mount: &Mount, index: &Index<'_>| {
            (index.modules[mount.site.module].krate, mount.path.clone())
        };
        let new = pending
            .iter()
            .map(|it| key(it, &self.index))
            .filter(|key| !self.loaded.contains_key(key));
        let files = self.files;
        let base = &self.config.folder;
        let crates = &self.index.workspace.crates;
        let load = |(krate, path): (CrateId, PathBuf)| {
            let file = File::load(files, base, &path, (krate, &crates[krate]), self.watchlist);
            ((krate, path), file)
        };
        for (key, file) in
            new.collect::<BTreeSet<_>>().into_par_iter().map(load).collect::<Vec<_>>()
        {
            let id = file.map(|file| {
                self.index.mounts.push(Vec::new());
                self.index.files.push_and_get_key(file)
            });
            self.loaded.insert(key, id);
        }

        for mount in pending {
            let error = match &self.loaded[&key(&mount, &self.index)] {
                &Ok(file) => {
                    self.enter_file(mount, file);
                    continue;
                }
                Err(Unreadable::Invalid(diagnostic)) => diagnostic.clone(),
                Err(Unreadable::Io(error)) => {
                    let place = mount.origin.as_ref().unwrap_or(&self.index.workspace.manifest);
                    let message = format!("cannot read `{}`", relative(base, &mount.path));
                    UNRESOLVED_MODULE
                        .at(place, message)
                        .label(error.kind().to_string())
                        .note(COULD_HIDE)
                }
            };
            self.fail(&mount.site, error);
        }
    }

    fn enter_file(&mut self, Mount { mut site, .. }: Mount, file: FileId) {
        let inner = &self.index.files[file].outline.attributes.cfg;
        site.cfg = site.cfg.and(inner);
        let module = &mut self.index.modules[site.module];
        if module.parts.is_empty() {
            module.cfg = site.cfg.clone();
        }
        if site.cfg.can_hold() {
            self.enter(&site, file, None);
        }
    }

    fn enter(&mut self, site: &Site, file: FileId, body: BodyStart) {
        self.index.modules[site.module].parts.push(Part { file, body, cfg: site.cfg.clone() });
        self.index.mounts[file].push(site.module);
        self.walk(site, &Cursor { file, body, route: Vec::new() });
    }

    fn walk(&mut self, site: &Site, cursor: &Cursor) {
        let outline = self.index.files[cursor.file].outline.clone();
        for (position, item) in items_at(&outline, cursor).0.iter().enumerate() {
            let site = Site { cfg: site.cfg.and(&item.attributes.cfg), ..site.clone() };
            if !item.attributes.cfg.is_always() && !site.cfg.can_hold() {
                continue;
            }
            let mut inner = cursor.clone();
            inner.route.push(position);
            match &item.kind {
                ItemKind::Module { name, inline } => {
                    self.declare(&site, item, name, inline.then_some(cursor.file))
                }
                ItemKind::Branch(_) => self.walk(&site, &inner),
                ItemKind::Include { path: Some(path), span } => {
                    let path = span.source.path.with_file_name("").join(path);
                    self.mount(Site { stem: None, ..site }, path, Some(span));
                }
                ItemKind::Include { path: None, .. } => {
                    self.index.modules[site.module].opaque = true
                }
                ItemKind::MacroCall(call) if call.name.text == "include_generated" => {
                    let name = Name { text: "generated".into(), span: call.name.span.clone() };
                    let module =
                        self.add_child(&site, &name, Visibility::Public, Attributes::default());
                    self.found_glue(module, GlueSource::BuildScript);
                }
                ItemKind::MacroCall(_) => self.calls.push((site, inner)),
                ItemKind::MacroRules(rules) => {
                    let krate = self.index.files[cursor.file].krate;
                    self.index
                        .macros
                        .entry(rules.name.clone())
                        .or_default()
                        .push((krate, rules.clone()));
                }
                _ => {}
            }
        }
    }

    fn follow_calls(&mut self) {
        for (mut site, cursor) in std::mem::take(&mut self.calls) {
            let outline = self.index.files[cursor.file].outline.clone();
            let (_, Some(call)) = items_at(&outline, &cursor) else { continue };
            let krate = self.index.modules[site.module].krate;
            match self.index.wrapper_condition(krate, &call.name.text) {
                Some(cfg) => site.cfg = site.cfg.and(&cfg),
                None => {
                    if let ModuleStatus::Scanned = site.status {
                        site.status = ModuleStatus::InMacro(call.name.span.clone());
                    }
                    let definitions = self.index.macros_named(krate, &call.name.text).into_iter();
                    let unparsed = Some(&call.clues).filter(|_| call.items.is_empty());
                    let clues = definitions.map(|rules| &rules.clues).chain(unparsed);
                    for name in clues.flat_map(|clues| clues.modules.clone()).collect::<Vec<_>>() {
                        self.declare_file(
                            &site,
                            &name,
                            &Visibility::Public,
                            &Attributes::default(),
                        );
                    }
                }
            }
            if site.cfg.can_hold() {
                self.walk(&site, &cursor);
            }
        }
    }

    fn fail(&mut self, site: &Site, error: Diagnostic) {
        self.index.modules[site.module].opaque = true;
        if self.index.is_required(site.module) && matches!(site.status, ModuleStatus::Scanned) {
            self.index.errors.push(error);
        } else if matches!(site.status, ModuleStatus::Unlisted) {
            self.index.unread.push(site.module);
        }
    }

    fn check_excludes(&mut self) {
        let dependencies = self.index.workspace.crates.iter().flat_map(|krate| &krate.dependencies);
        let unscanned: BTreeSet<_> = dependencies
            .filter(|dependency| dependency.scanned.is_none())
            .flat_map(|dependency| [&dependency.name, &dependency.package])
            .collect();
        for (position, name) in self.config.exclude.iter().enumerate() {
            if !self.used_excludes.contains(&position)
                && !unscanned.contains(&name.text.replace('-', "_"))
            {
                let known: Vec<_> =
                    self.index.modules.iter().map(|module| module.path.to_string()).collect();
                let unknown = INVALID_CONFIG.at(
                    &name.span,
                    format!("`{name}` is no dependency, and no scanned crate or module"),
                );
                self.index.errors.push(unknown.suggest(&name.text, &known));
            }
        }
    }
}

const COULD_HIDE: &str = "a module that cannot be read could hide a handler";

/// The items that a cursor points at, and the macro call whose input they are.
fn items_at<'p>(outline: &'p Parsed, cursor: &Cursor) -> (&'p [Item], Option<&'p MacroCall>) {
    let body = outline.bodies.get(&cursor.body).map_or(&[][..], Vec::as_slice);
    cursor.route.iter().fold((body, None), |(items, _), &step| {
        match items.get(step).map(|item| &item.kind) {
            Some(ItemKind::Branch(items)) => (items, None),
            Some(ItemKind::MacroCall(call)) => (&call.items, Some(call)),
            _ => (&[], None),
        }
    })
}
