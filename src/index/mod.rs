//! Finds the modules of the scanned crates, and answers what a name in them means.
//!
//! It knows Rust, and nothing of chains or queues. [`Index`] is the module tree, built at once from
//! skimmed files. [`Resolver`] parses a file only when a question touches it.

pub(crate) mod body;
pub(crate) mod convention;
mod file;
mod lower;
mod resolve;
mod skim;
pub(crate) mod syntax;
mod tree;
pub(crate) mod ty;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use self::file::File;
pub(crate) use self::lower::parse_type;
pub(crate) use self::resolve::{Bound, Context, Definition, Entry, Fork, Namespace, Resolver};
pub(crate) use self::skim::{ANY_OWNER, Place};
use self::skim::{Mention, mention};
use self::syntax::{Attributes, BodyId, MacroRules, Parsed};
use self::ty::Path;
use crate::cfg::Cfg;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::workspace::{Crate, CrateId, Files, Reach, Workspace};

pub(crate) type ModuleId = usize;
type FileId = usize;

pub(crate) struct Index<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) modules: Vec<Module>,
    /// The module of the glue, and where the app takes it from, if it declares it.
    pub(crate) glue: (Path, Option<GlueSource>),
    /// The modules of unlisted crates that could not be read.
    pub(crate) unread: Vec<ModuleId>,
    files: Vec<File>,
    /// The modules that each file is a part of.
    mounts: Vec<Vec<ModuleId>>,
    /// Several modules have one path if they stand under different conditions.
    by_path: HashMap<Path, Vec<ModuleId>>,
    macros: HashMap<String, Vec<(CrateId, Arc<MacroRules>)>>,
    mentions: HashMap<Mention, Vec<FileId>>,
    /// The files that could not be skimmed, and so may mention anything.
    unskimmed: Vec<FileId>,
    renames: HashMap<String, BTreeSet<String>>,
    marker_names: BTreeSet<String>,
    errors: Vec<Diagnostic>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GlueSource {
    /// `include_generated!()`.
    BuildScript,
    /// `mod generated;`, in some build at least.
    Committed,
}

pub(crate) struct Module {
    pub(crate) path: Path,
    pub(crate) krate: CrateId,
    /// When it is compiled, its parents' conditions included.
    pub(crate) cfg: Cfg,
    pub(crate) standing: Standing,
    /// Its name in its declaration, unless it is a crate's root.
    pub(crate) span: Option<Span>,
    pub(crate) parent: Option<ModuleId>,
    pub(crate) attributes: Attributes,
    visibility: syntax::Visibility,
    /// Its own items, and those that it includes.
    parts: Vec<Part>,
    /// Whether it has items that cannot be read, such as a build script's output.
    opaque: bool,
}

#[derive(Clone)]
pub(crate) enum Standing {
    Scanned,
    /// Declared in the input of this macro, which may or may not emit it.
    InMacro(Span),
    /// By the config. Its types still resolve, but nothing in it is discovered or reported.
    Excluded,
    /// In a crate of [`Reach::Unlisted`].
    Unlisted,
}

struct Part {
    file: FileId,
    body: BodyId,
    cfg: Cfg,
}

impl<'a> Index<'a> {
    pub(crate) fn build(config: &Config, workspace: &'a Workspace, files: &dyn Files) -> Self {
        let mut index = tree::build(config, workspace, files);
        for (id, file) in index.files.iter_mut().enumerate() {
            let Some(skim) = &mut file.skim else {
                index.unskimmed.push(id);
                continue;
            };
            for mention in std::mem::take(&mut skim.mentions) {
                index.mentions.entry(mention).or_default().push(id);
            }
            for (from, to) in std::mem::take(&mut skim.renames) {
                let text = &file.source.text;
                index.renames.entry(text[from].to_owned()).or_default().insert(text[to].to_owned());
            }
        }
        let markers = convention::RUNTIME_EXPORTS
            .iter()
            .filter(|it| it.starts_with(char::is_lowercase) || **it == "Event");
        index.marker_names = markers.flat_map(|it| index.names_for(it)).map(String::from).collect();
        index
    }

    /// What is wrong with the module tree, and with the files that have been parsed so far.
    pub(crate) fn errors(&self) -> Vec<Diagnostic> {
        let required =
            |id: &FileId| self.mounts[*id].iter().any(|&module| self.is_required(module));
        let parsed = (0..self.files.len()).filter(required).filter_map(|id| self.files[id].error());
        self.errors.iter().chain(parsed).cloned().collect()
    }

    /// The paths of all the files that were read.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &std::path::Path> {
        self.files.iter().map(|file| file.source.path.as_path())
    }

    /// The first line of a module's file.
    pub(crate) fn start_of(&self, module: ModuleId) -> Option<Span> {
        Some(self.files[self.modules[module].parts.first()?.file].source.first_line())
    }

    pub(crate) fn crate_of(&self, module: ModuleId) -> &'a Crate {
        &self.workspace.crates[self.modules[module].krate]
    }

    pub(crate) fn modules_at(&self, path: &Path) -> &[ModuleId] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// The modules of every file that may mention `name` in such a place, under any other name too.
    pub(crate) fn modules_mentioning(&self, place: Place, name: &str) -> BTreeSet<ModuleId> {
        let files = self.files_mentioning(&[place, Place::Macro], name).into_iter();
        files
            .chain(self.unskimmed.iter().copied())
            .flat_map(|file| &self.mounts[file])
            .copied()
            .collect()
    }

    /// The modules of the files that may define a function `name` in such a place.
    pub(crate) fn modules_with_method(
        &self,
        place: Place,
        name: &str,
    ) -> impl Iterator<Item = ModuleId> + use<'_> {
        let files = self.mentions.get(&mention(place, name)).into_iter().flatten();
        files.chain(&self.unskimmed).flat_map(|&file| &self.mounts[file]).copied()
    }

    /// Parses a function from its keyword on, or else the value of a constant.
    pub(crate) fn body(
        &self,
        module: ModuleId,
        text: &Span,
        is_function: bool,
    ) -> Option<body::Body> {
        lower::parse_body(text, is_function, self.crate_of(module))
    }

    /// Whether a macro in the crate has `name` in its input, and so could implement a trait for it.
    fn is_in_a_macro(&self, krate: CrateId, name: &str) -> bool {
        self.files_mentioning(&[Place::Macro], name)
            .iter()
            .any(|&file| self.files[file].krate == krate)
    }

    fn files_mentioning(&self, places: &[Place], name: &str) -> BTreeSet<FileId> {
        let names = self.names_for(name);
        let mentions =
            names.iter().flat_map(|name| places.iter().map(|&place| mention(place, name)));
        mentions.filter_map(|it| self.mentions.get(&it)).flatten().copied().collect()
    }

    /// `name`, and every name that some rename or alias could lead from to it.
    fn names_for<'n>(&'n self, name: &'n str) -> BTreeSet<&'n str> {
        let (mut names, mut pending) = (BTreeSet::from([name]), vec![name]);
        while let Some(name) = pending.pop() {
            let others = self.renames.get(name).into_iter().flatten().map(String::as_str);
            pending.extend(others.filter(|other| *other != "_" && names.insert(other)));
        }
        names
    }

    /// Whether `name` is that of one of the runtime's attributes, or some rename could lead from one to it.
    fn may_be_marker(&self, name: &str) -> bool {
        self.marker_names.contains(name)
    }

    /// Parses the files of `modules` on all threads, ahead of the questions about them.
    pub(crate) fn prefetch(&self, modules: &BTreeSet<ModuleId>) {
        let parts = modules.iter().flat_map(|&module| &self.modules[module].parts);
        let files: BTreeSet<_> = parts.map(|part| part.file).collect();
        files.par_iter().for_each(|&file| _ = self.parsed(file));
    }

    /// The definitions that a call of `name` in `krate` could mean: the crate's own, or else any.
    pub(crate) fn macros_named(&self, krate: CrateId, name: &str) -> Vec<&MacroRules> {
        let all = self.macros.get(name).map_or(&[][..], Vec::as_slice);
        let has_own = all.iter().any(|(owner, _)| *owner == krate);
        let is_shared = |owner: CrateId| self.workspace.crates[owner].reach != Reach::Unlisted;
        all.iter()
            .filter(|(owner, _)| *owner == krate || (!has_own && is_shared(*owner)))
            .map(|(_, rules)| &**rules)
            .collect()
    }

    /// The names of the macros whose definitions seem to hold a handler.
    pub(crate) fn macros_with_handlers(&self) -> impl Iterator<Item = &str> {
        let all = self.macros.values().flatten().map(|(_, rules)| rules);
        all.filter(|rules| rules.clues.has_handler_name || rules.clues.has_marker)
            .map(|rules| rules.name.as_str())
    }

    /// The condition that a call of `name` puts on its items, if that is all that it does.
    fn wrapper_condition(&self, krate: CrateId, name: &str) -> Option<Cfg> {
        // Another crate's condition would be in terms of that crate's features.
        let own = self.macros.get(name)?.iter().filter(|(owner, _)| *owner == krate);
        let mut conditions = own.map(|(_, rules)| rules.wraps_in.as_ref());
        let first = conditions.next()??;
        conditions.all(|other| other == Some(first)).then(|| first.clone())
    }

    /// The handlers that are declared inside the bodies of functions and constants, each with
    /// whether an attribute marks it.
    pub(crate) fn buried_handlers(&self) -> impl Iterator<Item = (ModuleId, Span, bool)> {
        self.files.iter().zip(&self.mounts).flat_map(|(file, mounts)| {
            let names = file.skim.iter().flat_map(|skim| &skim.buried_handlers);
            names.filter_map(|(name, is_marked)| {
                Some((*mounts.first()?, file.source.span(name.clone()), *is_marked))
            })
        })
    }

    fn parsed(&self, file: FileId) -> Option<&Parsed> {
        let file = &self.files[file];
        file.signatures(&self.workspace.crates[file.krate])
    }

    /// Whether a module that cannot be read could hide one of the app's handlers.
    fn is_required(&self, module: ModuleId) -> bool {
        let module = &self.modules[module];
        matches!(module.standing, Standing::Scanned)
            && self.workspace.crates[module.krate].reach == Reach::Linked
    }
}
