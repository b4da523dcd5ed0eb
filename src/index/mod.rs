//! Finds the modules of the scanned crates, and answers what a name in them means.
//!
//! It knows Rust, and nothing of handlers, chains or queues. [`Index`] is the module tree, built at once from
//! skimmed files. [`Resolver`] parses a file only when a question touches it.

pub(crate) mod body;

mod file;
mod lower;
pub(crate) mod prelude;
mod resolve;
mod skim;
pub(crate) mod syntax;
mod tree;
pub(crate) mod ty;
mod watchlist;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use self::file::File;
pub(crate) use self::lower::parse_type;
pub(crate) use self::resolve::{Bound, Context, Definition, Entry, Fork, Namespace, Resolver};
pub(crate) use self::skim::{Docs, Position, WATCHED_TYPE};
use self::skim::{Mention, mention};
use self::syntax::{Attributes, BodyStart, MacroRules, Parsed};
use self::ty::Path;
pub(crate) use self::watchlist::Watchlist;
use crate::cfg::Cfg;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::disk::Files;
use crate::id::{IdVec, id_type};
use crate::source::Span;
use crate::workspace::{Crate, CrateId, Reach, Workspace};

id_type!(pub(crate) ModuleId);
id_type!(FileId);

impl ModuleId {
    /// The crates' roots are the first modules, in the order of the crates.
    pub(crate) fn root_of(krate: CrateId) -> Self {
        Self(krate.into())
    }
}

pub(crate) struct Index<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) modules: IdVec<ModuleId, Module>,
    /// The module of the glue, and where the app takes it from, if it declares it.
    pub(crate) glue: (Path, Option<GlueSource>),
    /// The modules of unlisted crates that could not be read.
    pub(crate) unread: Vec<ModuleId>,
    files: IdVec<FileId, File>,
    /// The modules that each file is a part of.
    mounts: IdVec<FileId, Vec<ModuleId>>,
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
    pub(crate) status: ModuleStatus,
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
pub(crate) enum ModuleStatus {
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
    body: BodyStart,
    cfg: Cfg,
}

impl<'a> Index<'a> {
    pub(crate) fn build(
        config: &Config,
        workspace: &'a Workspace,
        files: &dyn Files,
        watchlist: &Watchlist,
    ) -> Self {
        let mut index = tree::build(config, workspace, files, watchlist);
        for (id, file) in index.files.iter_mut_enumerated() {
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
        let markers = prelude::RUNTIME_EXPORTS
            .iter()
            .filter(|it| it.starts_with(char::is_lowercase) || **it == "Event");
        index.marker_names = markers.flat_map(|it| index.names_for(it)).map(String::from).collect();
        index
    }

    /// What is wrong with the module tree, and with the files that have been parsed so far.
    pub(crate) fn errors(&self) -> Vec<Diagnostic> {
        let required =
            |id: &FileId| self.mounts[*id].iter().any(|&module| self.is_required(module));
        let parsed = self.files.keys().filter(required).filter_map(|id| self.files[id].error());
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

    /// The modules of every file that may mention `name` in such a position, under any other name too.
    pub(crate) fn modules_mentioning(&self, position: Position, name: &str) -> BTreeSet<ModuleId> {
        let files = self.files_mentioning(&[position, Position::Macro], name).into_iter();
        files
            .chain(self.unskimmed.iter().copied())
            .flat_map(|file| &self.mounts[file])
            .copied()
            .collect()
    }

    /// The modules of the files that may define a function `name` in such a position.
    pub(crate) fn modules_with_method(
        &self,
        position: Position,
        name: &str,
    ) -> impl Iterator<Item = ModuleId> + use<'_> {
        let files = self.mentions.get(&mention(position, name)).into_iter().flatten();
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
        self.files_mentioning(&[Position::Macro], name)
            .iter()
            .any(|&file| self.files[file].krate == krate)
    }

    fn files_mentioning(&self, positions: &[Position], name: &str) -> BTreeSet<FileId> {
        let names = self.names_for(name);
        let mentions =
            names.iter().flat_map(|name| positions.iter().map(|&position| mention(position, name)));
        mentions.filter_map(|it| self.mentions.get(&it)).flatten().copied().collect()
    }

    /// `name`, and every name that some rename or alias could lead from to it.
    fn names_for<'n>(&'n self, name: &'n str) -> BTreeSet<&'n str> {
        let mut names = BTreeSet::from([name]);
        let mut pending = vec![name];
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

    pub(crate) fn all_macros(&self) -> impl Iterator<Item = &MacroRules> {
        self.macros.values().flatten().map(|(_, rules)| &**rules)
    }

    /// The condition that a call of `name` puts on its items, if that is all that it does.
    fn wrapper_condition(&self, krate: CrateId, name: &str) -> Option<Cfg> {
        // Another crate's condition would be in terms of that crate's features.
        let own = self.macros.get(name)?.iter().filter(|(owner, _)| *owner == krate);
        let mut conditions = own.map(|(_, rules)| rules.wraps_in.as_ref());
        let first = conditions.next()??;
        conditions.all(|other| other == Some(first)).then(|| first.clone())
    }

    /// The functions on the watchlist that are declared inside the bodies of functions and constants, each with
    /// whether an attribute marks it.
    pub(crate) fn local_functions(&self) -> impl Iterator<Item = (ModuleId, Span, bool)> {
        self.files.iter().zip(&self.mounts).flat_map(|(file, mounts)| {
            let names = file.skim.iter().flat_map(|skim| &skim.local_functions);
            names.filter_map(|(name, is_marked)| {
                Some((*mounts.first()?, file.source.span(name.clone()), *is_marked))
            })
        })
    }

    fn parsed(&self, file: FileId) -> Option<&Parsed> {
        let file = &self.files[file];
        file.signatures(&self.workspace.crates[file.krate])
    }

    /// Whether a module that cannot be read is an error.
    fn is_required(&self, module: ModuleId) -> bool {
        let module = &self.modules[module];
        matches!(module.status, ModuleStatus::Scanned)
            && self.workspace.crates[module.krate].reach == Reach::Linked
    }
}
