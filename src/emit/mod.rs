//! Prints the glue: one file for each chain, aggregate and projection, and a `mod.rs`. It cannot fail.

mod call;
mod chain;
mod endpoint;
mod fold;
mod imports;
mod locals;
mod open;
mod print;
mod provider;
mod root;
mod session;
mod state;
mod tokens;
mod wire;

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use rayon::prelude::*;

pub(crate) use self::print::MARK;
use crate::discover::naming::full_name;
use crate::ident::{is_keyword, unique};
use crate::index::convention::PRIMITIVES;
use crate::index::ty::Spelling;
use crate::lint::App;
use crate::workspace::{APP, RUNTIME};

pub(crate) const ROOT: &str = "mod.rs";

/// One file of the glue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl File {
    /// Its name in the glue's folder, such as `raise_alert.rs`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its source code.
    pub fn text(&self) -> &str {
        &self.text
    }
}

struct Emitter<'a> {
    app: App<'a>,
    /// The path of the runtime crate.
    runtime: TokenStream,
    /// The name of the module of each chain, then of each aggregate, then of each projection.
    modules: Vec<String>,
}

/// The files in the order of their modules, and then the root.
pub(crate) fn emit(app: App<'_>) -> Vec<File> {
    let modules = module_names(app);
    let runtime = Spelling(vec![app.index.workspace.runtime().unwrap_or(RUNTIME).to_owned()]);
    // Tokens cannot be shared between threads, so each has an emitter of its own.
    let emitter = || Emitter { app, runtime: tokens::path(&runtime), modules: modules.clone() };
    let count = app.model.chains.len();
    let chains = (0..count).into_par_iter().with_min_len(count.div_ceil(16).max(1));
    let mut files: Vec<_> = chains.map_init(emitter, |it, chain| it.chain_file(chain)).collect();
    let last = emitter();
    files.extend(last.fold_files().into_iter().chain([last.root_file()]));
    files
}

/// All of `files` as one text, each under its name.
pub(crate) fn listing(files: &[File]) -> String {
    let each = files.iter().map(|File { name, text }| format!("// ---- {name} ----\n{text}"));
    each.collect::<Vec<_>>().join("\n")
}

/// A module of the glue must not hide a name that the glue uses, and needs a name that every
/// file system takes.
fn module_names(app: App<'_>) -> Vec<String> {
    const USED: &[&str] = &["alloc", "clippy", "core", "glue", "rustfmt", "std", RUNTIME];
    let dependencies = &app.index.workspace.crates[APP].dependencies;
    let is_device = |name: &str| {
        let port = name.strip_prefix("com").or(name.strip_prefix("lpt"));
        matches!(name, "aux" | "con" | "nul" | "prn")
            || matches!(port.map(str::as_bytes), Some([b'0'..=b'9']))
    };
    let mut taken: BTreeSet<_> = app.model.chains.iter().map(|it| it.name.clone()).collect();
    let names = app.model.chains.iter().map(|chain| {
        let name = chain.name.as_str();
        let is_used = USED.iter().chain(PRIMITIVES).any(|it| *it == name)
            || dependencies.iter().any(|it| it.name == name);
        if !is_used && !is_keyword(name) && !is_device(name) {
            return name.to_owned();
        }
        let name = unique(&format!("{name}_chain"), |name| taken.contains(name));
        taken.insert(name.clone());
        name
    });
    let mut names: Vec<_> = names.collect();
    let aggregates = app.model.aggregates.iter().map(|it| (it, "aggregate"));
    for (entity, kind) in
        aggregates.chain(app.model.projections.iter().map(|it| (&it.entity, "projection")))
    {
        let wanted = format!("{}_{kind}", full_name(&entity.ty).trim_end_matches('_'));
        let name = unique(&wanted, |name| {
            taken.contains(name) || dependencies.iter().any(|it| it.name == name)
        });
        taken.insert(name.clone());
        names.push(name);
    }
    names
}
