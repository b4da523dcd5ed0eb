//! The one model of a type's JSON, read from the source as serde's derives would read it.
//!
//! A type has one [`Node`] for what it writes, and one for what it reads. `compat` compares nodes, and
//! `describe` prints them.

mod derive;
mod library;
mod members;
mod outline;
mod reader;
pub(crate) mod schema;
mod settings;

#[cfg(feature = "cli")]
pub(crate) use self::members::Member;
pub(crate) use self::members::Members;
pub(crate) use self::reader::Reader;
use crate::cfg::Cfg;
use crate::id::{IdVec, id_type};
use crate::index::Fork;
use crate::index::ty::Ty;
use crate::source::Span;

id_type!(pub(crate) NodeId);

/// What [`Field::default`] is for `Default::default`.
pub(crate) const DEFAULT: &str = "default";
/// How many newtypes may stand around a value. Only one that holds itself has more.
const WRAPPER_LIMIT: usize = 128;

#[derive(Default)]
pub(crate) struct Graph(IdVec<NodeId, Node>);

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.0[id]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Direction {
    /// By `Serialize`.
    Written,
    /// By `Deserialize`.
    Read,
}

pub(crate) struct Node {
    pub(crate) json: Json,
    /// `None` for a part of a type, such as the fields of a variant.
    pub(crate) ty: Option<Ty>,
    /// The name in the definition of a scanned type. Only such a node is shared, or part of a cycle.
    pub(crate) span: Option<Span>,
    pub(crate) direction: Direction,
}

pub(crate) enum Json {
    Null,
    Bool,
    Integer(Integer),
    /// With its bits.
    Float(u8),
    Text(Format),
    /// A library's type, whose JSON depends on that library's features.
    Library(Format),
    /// `serde_json::Value`.
    Any,
    Opaque(Opaque),
    /// The same as another node, in every way.
    Same(NodeId),
    /// The same, but only the values that a `TryFrom` takes.
    Validated(NodeId),
    /// The same, but it cannot be missing even if it holds an `Option`.
    Newtype(NodeId),
    Optional(NodeId),
    List {
        item: NodeId,
        is_set: bool,
    },
    /// Past the first `required`, items have defaults.
    Tuple {
        items: Vec<NodeId>,
        required: usize,
    },
    Map {
        key: NodeId,
        value: NodeId,
    },
    Object(Object),
    Enum(Enum),
    /// The first variant that fits is taken.
    Untagged(Vec<Variant>),
    /// One node for each set of builds.
    Conditional(Vec<(Cfg, NodeId)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Integer {
    pub(crate) is_signed: bool,
    pub(crate) bits: u32,
    pub(crate) is_nonzero: bool,
}

impl Integer {
    pub(crate) fn min(self) -> i128 {
        if self.is_signed { i128::MIN >> (128 - self.bits) } else { self.is_nonzero.into() }
    }

    pub(crate) fn max(self) -> u128 {
        u128::MAX >> (128 - self.bits + u32::from(self.is_signed))
    }

    pub(crate) fn is_within(self, other: Self) -> bool {
        self.min() >= other.min()
            && self.max() <= other.max()
            && self.is_nonzero >= other.is_nonzero
    }
}

/// A kind of string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub(crate) name: &'static str,
    /// Its `format` in JSON Schema, or nothing.
    pub(crate) standard: &'static str,
    /// The name of a format that has all its strings, or nothing.
    pub(crate) wider: &'static str,
}

impl Format {
    pub(crate) const ANY: Self = Self { name: "string", standard: "", wider: "" };
    pub(crate) const CHAR: Self = Self { name: "char", ..Self::ANY };

    pub(crate) fn is_within(self, other: Self) -> bool {
        self == other || other == Self::ANY || self.wider == other.name
    }

    /// Whether it is read from a number too.
    pub(crate) fn is_decimal(self) -> bool {
        self.standard == "decimal"
    }
}

/// JSON that the source does not show.
pub(crate) struct Opaque {
    /// The path of the type or the functions. Two with one path are presumed to be the same.
    pub(crate) path: String,
    /// Finishes the sentence "it is not checked, because ..".
    pub(crate) why: String,
}

#[derive(Default)]
pub(crate) struct Object {
    pub(crate) fields: Vec<Field>,
    pub(crate) flattened: Vec<NodeId>,
    /// The fields that it writes, and does not read.
    pub(crate) unread: Vec<Field>,
    pub(crate) denies_unknown: bool,
}

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) node: NodeId,
    /// Whether it has a `skip_serializing_if` when it is written, or a default when it is read.
    pub(crate) may_be_absent: bool,
    /// Whether it has a `skip_serializing_if`, in either direction.
    pub(crate) is_left_out_at_times: bool,
    /// The name of the function that makes its default.
    pub(crate) default: Option<String>,
    pub(crate) rust_name: String,
    /// Without modules, and without an `Option` around it.
    pub(crate) rust_type: String,
    /// Its name in the source, unless it is a library's.
    pub(crate) span: Option<Span>,
}

impl Field {
    /// One that is always there, and has no place in the source.
    fn plain(name: &str, node: NodeId) -> Self {
        Self {
            name: name.to_owned(),
            aliases: Vec::new(),
            node,
            may_be_absent: false,
            is_left_out_at_times: false,
            default: None,
            rust_name: name.to_owned(),
            rust_type: String::new(),
            span: None,
        }
    }

    /// Its name, and then its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }
}

pub(crate) struct Enum {
    pub(crate) tagging: Tagging,
    pub(crate) variants: Vec<Variant>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Tagging {
    External,
    Internal { tag: String },
    Adjacent { tag: String, content: String },
}

pub(crate) struct Variant {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    /// `None` for a unit variant that has a tag.
    pub(crate) content: Option<NodeId>,
    /// Whether it is read for any unknown tag.
    pub(crate) is_other: bool,
    /// Whether it has `#[default]`.
    pub(crate) is_default: bool,
    pub(crate) rust_name: String,
    /// Its name in the source, unless it is a library's.
    pub(crate) span: Option<Span>,
}

impl Variant {
    /// One that has no place in the source.
    fn plain(name: &str, content: Option<NodeId>) -> Self {
        let (name, rust_name) = (name.to_owned(), name.to_owned());
        Self {
            name,
            aliases: Vec::new(),
            content,
            is_other: false,
            is_default: false,
            rust_name,
            span: None,
        }
    }

    /// Its name, and then its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }
}

impl Graph {
    /// `id`, and then each node that it wraps. The last one has the JSON.
    pub(crate) fn wrappers(&self, id: NodeId, assumed: &Cfg) -> Result<Vec<NodeId>, Fork> {
        let mut chain = vec![id];
        let mut last = id;
        while chain.len() < WRAPPER_LIMIT {
            last = match &self[last].json {
                Json::Same(inner) | Json::Validated(inner) | Json::Newtype(inner) => *inner,
                Json::Conditional(cases) => {
                    let mut chosen = cases[0].1;
                    for (cfg, case) in cases {
                        if Fork::decide(assumed, cfg)? {
                            chosen = *case;
                        }
                    }
                    chosen
                }
                _ => break,
            };
            chain.push(last);
        }
        Ok(chain)
    }

    /// The node that has `id`'s JSON.
    pub(crate) fn unwrapped(&self, id: NodeId, assumed: &Cfg) -> Result<NodeId, Fork> {
        Ok(self.wrappers(id, assumed)?.pop().unwrap_or(id))
    }

    /// What an `Option` holds, or else the node that has `id`'s JSON.
    pub(crate) fn without_option(&self, id: NodeId, assumed: &Cfg) -> Result<NodeId, Fork> {
        let id = self.unwrapped(id, assumed)?;
        if let Json::Optional(inner) = self[id].json {
            self.unwrapped(inner, assumed)
        } else {
            Ok(id)
        }
    }

    /// Whether an object that lacks the field can be read.
    pub(crate) fn is_optional(&self, field: &Field, assumed: &Cfg) -> Result<bool, Fork> {
        let chain = self.wrappers(field.node, assumed)?.into_iter().map(|id| &self[id].json);
        let decides =
            chain.into_iter().find(|it| matches!(it, Json::Newtype(_) | Json::Optional(_)));
        Ok(field.may_be_absent
            || field.default.is_some()
            || matches!(decides, Some(Json::Optional(_))))
    }

    /// The scanned types that `roots` lead to, each once, and the nearest first.
    pub(crate) fn scanned_types(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut pending: std::collections::VecDeque<_> = roots.into_iter().collect();
        let mut seen = std::collections::HashSet::new();
        let mut found = Vec::new();
        while let Some(id) = pending.pop_front() {
            if seen.insert(id) {
                found.extend(self[id].span.is_some().then_some(id));
                pending.extend(self[id].json.parts());
            }
        }
        found
    }
}

impl Json {
    fn parts(&self) -> Vec<NodeId> {
        match self {
            Self::Same(one) | Self::Validated(one) | Self::Newtype(one) => vec![*one],
            Self::Optional(one) | Self::List { item: one, .. } => vec![*one],
            Self::Tuple { items, .. } => items.clone(),
            Self::Map { key, value } => vec![*key, *value],
            Self::Object(Object { fields, flattened, .. }) => {
                fields.iter().map(|field| field.node).chain(flattened.iter().copied()).collect()
            }
            Self::Enum(Enum { variants, .. }) | Self::Untagged(variants) => {
                variants.iter().filter_map(|variant| variant.content).collect()
            }
            Self::Conditional(cases) => cases.iter().map(|(_, id)| *id).collect(),
            Self::Null | Self::Bool | Self::Integer(_) | Self::Float(_) => Vec::new(),
            Self::Text(_) | Self::Library(_) | Self::Any | Self::Opaque(_) => Vec::new(),
        }
    }
}
