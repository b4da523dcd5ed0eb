//! What is kept of a source file: small owned items, which are `Send` as syn's trees are not.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::ty::{Ty, Written};
use crate::cfg::Cfg;
use crate::source::{Name, Span};

/// Where a list of items starts in its file: at an inline module's name, or else `None`.
pub(crate) type BodyStart = Option<usize>;

#[derive(Default)]
pub(crate) struct Parsed {
    /// The inner attributes of the file.
    pub(crate) attributes: Attributes,
    pub(crate) bodies: HashMap<BodyStart, Vec<Item>>,
}

pub(crate) struct Item {
    pub(crate) attributes: Attributes,
    pub(crate) visibility: Visibility,
    pub(crate) kind: ItemKind,
}

pub(crate) enum ItemKind {
    Module {
        name: Name,
        inline: bool,
    },
    Use(Vec<Import>),
    ExternCrate {
        krate: String,
        name: String,
    },
    Type(TypeDef),
    Function(Function),
    /// A `const` or a `static`.
    Constant(Constant),
    Impl(Impl),
    /// The items of one branch of `cfg_if!` or `cfg_select!`.
    Branch(Vec<Item>),
    /// The path is `None` unless it is a literal.
    Include {
        path: Option<String>,
        span: Span,
    },
    MacroCall(MacroCall),
    MacroRules(Arc<MacroRules>),
}

#[derive(Clone)]
pub(crate) enum Visibility {
    Public,
    Private,
    /// `pub(crate)`, `pub(super)` or `pub(in path)`.
    In(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Attributes {
    /// In terms of the app's features and the target.
    pub(crate) cfg: Cfg,
    /// The values of `#[path]`, each with the condition of its `cfg_attr`.
    pub(crate) paths: Vec<(Cfg, String)>,
    /// Those that could be a marker, a derive or another macro.
    pub(crate) others: Vec<Attribute>,
    /// What stands inside `#[serde(..)]` and `#[serde_as(..)]`.
    pub(crate) serde: Vec<SerdeSetting>,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { cfg: Cfg::ALWAYS, paths: Vec::new(), others: Vec::new(), serde: Vec::new() }
    }
}

impl Attributes {
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Attribute> {
        self.others.iter().filter(move |attribute| attribute.path.last() == name)
    }
}

#[derive(Clone)]
pub(crate) struct Attribute {
    pub(crate) path: Written,
    /// The condition of its `cfg_attr`.
    pub(crate) cfg: Cfg,
    /// The arguments that are paths, as in `derive(Clone)`.
    pub(crate) paths: Vec<Written>,
    /// The arguments of the form `key = ".."` or `key = ["..", ".."]`, one entry a string.
    pub(crate) values: Vec<(String, Name)>,
    /// The arguments of the form `key = Path`.
    pub(crate) types: Vec<(String, Written)>,
    /// The entries of an argument of the form `key(Path = "..", ..)`.
    pub(crate) pairs: Vec<(Written, Name)>,
}

impl Attribute {
    /// The strings of `key`. One that stands alone has the empty key.
    pub(crate) fn strings(&self, key: &str) -> impl Iterator<Item = &Name> {
        self.values.iter().filter(move |(it, _)| it == key).map(|(_, value)| value)
    }
}

/// `key`, `key = ".."`, or `key(serialize = "..", deserialize = "..")`.
#[derive(Clone)]
pub(crate) struct SerdeSetting {
    pub(crate) key: String,
    /// The condition of its `cfg_attr`.
    pub(crate) cfg: Cfg,
    pub(crate) serialize: Option<Name>,
    pub(crate) deserialize: Option<Name>,
}

pub(crate) struct Import {
    pub(crate) path: Written,
    /// `None` for a glob.
    pub(crate) name: Option<String>,
}

pub(crate) struct TypeDef {
    pub(crate) name: Name,
    pub(crate) generics: Generics,
    pub(crate) kind: TypeKind,
}

impl TypeDef {
    /// Its fields, if it is a struct.
    pub(crate) fn fields(&self) -> &[Field] {
        if let TypeKind::Struct(_, fields) = &self.kind { fields } else { &[] }
    }
}

pub(crate) enum TypeKind {
    Struct(Style, Vec<Field>),
    /// An enum or a union. Each variant is a struct among the members.
    Enum(Members),
    Trait {
        supertraits: Vec<Ty<Written>>,
        members: Members,
    },
    Alias(Ty<Written>),
}

/// How the fields of a struct or a variant are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Unit,
    Tuple,
    Named,
}

/// The inside of an enum or a trait, which is parsed when it is first needed.
pub(crate) struct Members {
    /// The definition, from its keyword on.
    pub(super) text: Span,
    pub(super) items: OnceLock<Vec<Item>>,
}

#[derive(Default)]
pub(crate) struct Generics {
    pub(crate) lifetimes: usize,
    /// Type and const parameters, with their defaults.
    pub(crate) parameters: Vec<(String, Option<Ty<Written>>)>,
}

pub(crate) struct Field {
    pub(crate) name: Name,
    pub(crate) visibility: Visibility,
    pub(crate) ty: Ty<Written>,
    pub(crate) attributes: Attributes,
}

pub(crate) struct Constant {
    pub(crate) name: Name,
    pub(crate) ty: Ty<Written>,
    pub(crate) value: Span,
}

pub(crate) struct Function {
    pub(crate) name: Name,
    pub(crate) is_async: bool,
    pub(crate) is_unsafe: bool,
    pub(crate) is_generic: bool,
    /// A receiver comes first, with a type in terms of `Self`.
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) output: Ty<Written>,
    pub(crate) output_span: Span,
    pub(crate) generics: Generics,
    /// The function from its keyword to the end of its body, if it has one.
    pub(crate) text: Option<Span>,
}

pub(crate) struct Parameter {
    pub(crate) is_receiver: bool,
    pub(crate) cfg: Cfg,
    pub(crate) ty: Ty<Written>,
    pub(crate) span: Span,
}

pub(crate) struct Impl {
    pub(crate) generics: Generics,
    pub(crate) of_trait: Option<Ty<Written>>,
    pub(crate) self_ty: Ty<Written>,
    pub(crate) span: Span,
    pub(crate) items: Vec<Item>,
}

/// A call of a macro that the generator does not know.
pub(crate) struct MacroCall {
    pub(crate) name: Name,
    /// Its input, as far as that can be read as items.
    pub(crate) items: Vec<Item>,
    pub(crate) clues: Clues,
    /// What it declares, if it is diesel's `table!`.
    pub(crate) table: Option<Table>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Table {
    pub(crate) rust_name: String,
    pub(crate) sql_name: String,
    /// The name of each in Rust, and in SQL.
    pub(crate) columns: Vec<(String, String)>,
    /// The primary key's columns, by their names in Rust.
    pub(crate) key: Vec<String>,
}

impl Table {
    /// The name in SQL of the column that Rust calls `field`.
    pub(crate) fn column(&self, field: &str) -> Option<&str> {
        self.columns.iter().find(|(name, _)| name == field).map(|(_, column)| column.as_str())
    }
}

pub(crate) struct MacroRules {
    pub(crate) name: String,
    /// Set if all that the macro does is to put this condition on the items that it is given.
    pub(crate) wraps_in: Option<Cfg>,
    pub(crate) clues: Clues,
}

/// What a macro's tokens suggest that it makes.
#[derive(Default)]
pub(crate) struct Clues {
    /// The capitalized words.
    pub(crate) mentions: BTreeSet<String>,
    /// The names after `struct` and the like, and those that are a whole argument.
    pub(crate) defines: BTreeSet<String>,
    /// The names in `mod name;`.
    pub(crate) modules: Vec<Name>,
    /// All words but metavariables, fields and the names of method calls.
    pub(crate) words: BTreeSet<String>,
    /// The names after `fn`.
    pub(crate) functions: BTreeSet<String>,
    /// The names after `impl`.
    pub(crate) implements: BTreeSet<String>,
    /// The names after `wolverine::`.
    pub(crate) runtime_names: BTreeSet<String>,
}
