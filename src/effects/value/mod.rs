//! What is known of a value without running the code: its type, its origin and its shape.

mod join;
mod origin;

use std::ops::Deref;
use std::rc::Rc;

pub(super) use self::join::join;
pub(super) use self::origin::{Origin, PRESENCE, Place, Root, Sources};
use super::library::{LibraryId, Role};
use super::model::Connection;
use super::program::{FunctionId, Target};
use crate::index::body::Word;
use crate::index::syntax::Table;
use crate::index::ty::{Path, Ty};
use crate::source::Span;

/// A value with more parts loses its shape.
const SIZE_LIMIT: usize = 4096;
/// The most bytes of text that are put together.
pub(super) const TEXT_LIMIT: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Value(Rc<Node>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    pub(super) shape: Shape,
    /// That of a builder is the type of its rows.
    pub(super) ty: Type,
    pub(super) origin: Origin,
    pub(super) parts: Vec<Value>,
    size: usize,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    #[default]
    Unknown,
    /// Without references and smart pointers.
    Exact(Rc<Ty>),
    /// Unknown, but returned by this unscanned function or by a method of this unscanned type.
    MadeBy(Path),
    /// Unknown, but converted from this scanned type by `into` or `try_into`.
    From(Rc<Ty>),
}

impl Type {
    pub(super) fn exact(&self) -> Option<&Ty> {
        if let Self::Exact(ty) = self { Some(ty) } else { None }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Plain,
    /// No value: that of a `return`, or what is inside a `None`.
    Never,
    /// An `Option`, a `Result` or a list around its one part. Its origin says whether the part is
    /// there, so that a row's existence is told apart from its columns.
    Wrapped,
    /// A list whose elements are all known.
    List,
    /// The names of the parts. Any other field comes from the record's origin.
    Record(Rc<[Word]>),
    /// The text of its parts, one after the other.
    Concat,
    /// One of its parts.
    Either,
    /// A closure of this function. Its parts are what it captures.
    Closure(FunctionId, usize),
    Function(Rc<Target>),
    Connection(Connection),
    Table(LibraryId, Rc<Table>),
    /// With its name in SQL.
    Column(LibraryId, Rc<Table>, Word),
    /// What a library's call has built from its parts, the first of which is what it builds on.
    Built(LibraryId, Role, Option<Span>),
}

impl Deref for Value {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Value {
    pub(super) fn new(shape: Shape, ty: Type, origin: Origin, parts: Vec<Self>) -> Self {
        let size = parts.iter().map(|part| part.size).sum::<usize>() + 1;
        if size > SIZE_LIMIT {
            return Self::computed(sources_of(&parts).and(&origin.sources()));
        }
        Self(Rc::new(Node { shape, ty, origin, parts, size }))
    }

    pub(super) fn of(shape: Shape, parts: Vec<Self>) -> Self {
        Self::new(shape, Type::Unknown, Origin::default(), parts)
    }

    pub(super) fn plain(origin: Origin) -> Self {
        Self::new(Shape::Plain, Type::Unknown, origin, Vec::new())
    }

    pub(super) fn at(root: Root) -> Self {
        Self::plain(Origin::at(root))
    }

    pub(super) fn computed(sources: Sources) -> Self {
        Self::plain(Origin::computed(sources))
    }

    pub(super) fn unknown() -> Self {
        Self::plain(Origin::default())
    }

    pub(super) fn never() -> Self {
        Self::of(Shape::Never, Vec::new())
    }

    pub(super) fn wrapped(presence: Sources, inner: Self) -> Self {
        Self::new(Shape::Wrapped, Type::Unknown, Origin::computed(presence), vec![inner])
    }

    pub(super) fn present(inner: Self) -> Self {
        Self::wrapped(Sources::default(), inner)
    }

    pub(super) fn record(ty: Type, origin: Origin, fields: Vec<(Word, Self)>) -> Self {
        let (names, parts): (Vec<_>, _) = fields.into_iter().unzip();
        Self::new(Shape::Record(names.into()), ty, origin, parts)
    }

    pub(super) fn tuple(parts: impl IntoIterator<Item = Self>) -> Self {
        let fields = parts
            .into_iter()
            .enumerate()
            .map(|(position, part)| (position.to_string().into(), part));
        Self::record(Type::Unknown, Origin::default(), fields.collect())
    }

    pub(super) fn concat(parts: Vec<Self>) -> Self {
        let texts: Option<Vec<&str>> = parts.iter().map(Self::text).collect();
        match texts {
            Some(texts) if texts.iter().map(|text| text.len()).sum::<usize>() > TEXT_LIMIT => {
                Self::unknown()
            }
            Some(texts) => Self::at(Root::Text(texts.concat().into())),
            None => Self::of(Shape::Concat, parts),
        }
    }

    /// What it reads as, if it is a literal.
    pub(super) fn text(&self) -> Option<&str> {
        match self.origin.root()? {
            Root::Text(text) | Root::Number(text) if self.shape == Shape::Plain => Some(text),
            _ => None,
        }
    }

    pub(super) fn is_text(&self) -> bool {
        match self.shape {
            Shape::Concat => true,
            Shape::Either => self.parts.iter().any(Self::is_text),
            _ => {
                matches!(self.origin.root(), Some(Root::Text(_)))
                    || self
                        .ty
                        .exact()
                        .is_some_and(|ty| ty.is("str") || ty.is("std::string::String"))
            }
        }
    }

    pub(super) fn is_container(&self) -> bool {
        matches!(self.shape, Shape::Wrapped | Shape::List)
    }

    /// The fields that a record has been given.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&Word, &Self)> {
        let names = if let Shape::Record(names) = &self.shape { &names[..] } else { &[] };
        names.iter().zip(&self.parts)
    }

    /// Its field, without a look at its type.
    pub(super) fn field(&self, name: &Word) -> Self {
        match self.fields().find(|(own, _)| *own == name) {
            Some((_, given)) => given.clone(),
            None if matches!(self.shape, Shape::Plain | Shape::Record(_)) => {
                Self::plain(self.origin.field(name))
            }
            // A provider's own session may be a struct around a driver's.
            None if matches!(self.shape, Shape::Connection(_)) => self.with_type(Type::Unknown),
            None => Self::computed(self.sources()),
        }
    }

    pub(super) fn with_field(&self, name: &Word, value: Self) -> Self {
        match self.shape {
            Shape::Wrapped => self.with_parts(vec![self.parts[0].with_field(name, value)]),
            Shape::Plain | Shape::Record(_) => {
                let others = self.fields().filter(|(own, _)| *own != name);
                let fields = others
                    .map(|(name, part)| (name.clone(), part.clone()))
                    .chain([(name.clone(), value)]);
                Self::record(self.ty.clone(), self.origin.clone(), fields.collect())
            }
            _ => self.clone(),
        }
    }

    pub(super) fn with_type(&self, ty: Type) -> Self {
        Self(Rc::new(Node { ty, ..Node::clone(self) }))
    }

    pub(super) fn with_parts(&self, parts: Vec<Self>) -> Self {
        Self::new(self.shape.clone(), self.ty.clone(), self.origin.clone(), parts)
    }

    /// The value after something unknown has been done to it with `sources`.
    pub(super) fn changed_by(&self, sources: &Sources) -> Self {
        match self.shape {
            Shape::Wrapped | Shape::List => {
                Self::wrapped(self.presence(), self.inner().changed_by(sources))
            }
            Shape::Plain | Shape::Never | Shape::Concat => {
                Self::computed(self.sources().and(sources))
            }
            _ => return self.clone(),
        }
        .with_type(self.ty.clone())
    }

    /// What is inside a container, which may be [`Shape::Never`]. Any other value is its own inside.
    pub(super) fn inner(&self) -> Self {
        match self.shape {
            Shape::Wrapped => self.parts[0].clone(),
            Shape::List => {
                join(self.parts.iter().map(|part| (part.clone(), Sources::default())).collect())
            }
            _ => self.clone(),
        }
    }

    /// What decides whether there is something inside it.
    pub(super) fn presence(&self) -> Sources {
        self.origin.sources()
    }

    /// All that it and its parts depend on.
    pub(super) fn sources(&self) -> Sources {
        sources_of(std::slice::from_ref(self))
    }

    /// How many values it is made of.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// It and all the values inside it.
    pub(super) fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            stack.pop().inspect(|value| stack.extend(value.parts.iter().rev()))
        })
    }

    pub(super) fn map_origins(&self, map: &mut impl FnMut(&Origin) -> Origin) -> Self {
        let origin = map(&self.origin);
        let parts = self.parts.iter().map(|part| part.map_origins(map)).collect();
        Self::new(self.shape.clone(), self.ty.clone(), origin, parts)
    }
}

pub(super) fn sources_of(values: &[Value]) -> Sources {
    let mut all = Sources::default();
    values.iter().flat_map(Value::walk).for_each(|value| all.add_origin(&value.origin));
    all
}
