//! Answers questions about names: what one means, where it is defined, and how the glue can say it.

mod bounds;
mod impls;
mod items;
mod lookup;
mod paths;
mod scope;
mod spell;
mod tables;
mod types;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;

pub(crate) use self::bounds::Bound;
pub(crate) use self::scope::Entry;
use self::scope::Scope;
pub(crate) use self::types::{Context, Definition, Fork};
use super::ty::Path;
use super::{Index, ModuleId};
use crate::cfg::Cfg;
use crate::id::IdVec;

/// Rust keeps apart the names of types and modules, of functions, and of macros.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    Type,
    Value,
    Macro,
}

/// One thing that a name can mean, and when it does.
#[derive(Clone)]
pub(crate) struct Meaning {
    pub(crate) path: Path,
    pub(crate) cfg: Cfg,
    /// Whether it rests on what an unscanned glob or a macro presumably supplies.
    presumed: bool,
}

pub(crate) struct Resolver<'a> {
    pub(crate) index: &'a Index<'a>,
    scopes: IdVec<ModuleId, OnceCell<Scope<'a>>>,
    imports: RefCell<paths::Imports>,
    /// What a name in a module means to a viewer.
    members: RefCell<HashMap<(Path, Namespace, Path), lookup::Found>>,
    impls: RefCell<impls::Impls<'a>>,
    spellings: RefCell<HashMap<(Path, Namespace), spell::Routes>>,
    /// What is left of the size limit of the type that is being resolved.
    budget: Cell<usize>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(index: &'a Index<'a>) -> Self {
        Self {
            index,
            scopes: index.modules.iter().map(|_| OnceCell::new()).collect(),
            imports: RefCell::default(),
            members: RefCell::default(),
            impls: RefCell::default(),
            spellings: RefCell::default(),
            budget: Cell::new(0),
        }
    }

    /// The items of a module that some build compiles.
    pub(crate) fn entries(&self, module: ModuleId) -> &[Entry<'a>] {
        &self.scope(module).entries
    }

    fn scope(&self, module: ModuleId) -> &Scope<'a> {
        self.scopes[module].get_or_init(|| Scope::new(self.index, module))
    }
}
