//! What is kept of a function's body: how values and control flow through it.
//!
//! References, casts and parentheses are gone, local names are numbered, and the macros of `std`
//! have been expanded.

use std::sync::Arc;

use super::ty::{Ty, Written};
use crate::id::id_type;
use crate::source::Span;

id_type!(
    /// The number of a local variable within its function.
    pub(crate) Slot
);
pub(crate) type Word = Arc<str>;

pub(crate) struct Body {
    /// One for each parameter that some build compiles.
    pub(crate) parameters: Vec<Pattern>,
    pub(crate) value: Expr,
    pub(crate) slots: usize,
    pub(crate) closures: Vec<Closure>,
    /// The traits that each type parameter must have.
    pub(crate) bounds: Vec<(String, Ty<Written>)>,
    /// The modules of its `use ..::*`. Its other imports have been written into its paths.
    pub(crate) globs: Vec<Written>,
}

/// A closure, or a function inside a body.
pub(crate) struct Closure {
    pub(crate) parameters: Vec<Pattern>,
    pub(crate) value: Expr,
    pub(crate) captures: Vec<Slot>,
}

pub(crate) enum Expr {
    Text(Word),
    /// Any other literal.
    Number(Word),
    Local(Slot),
    Path(Box<ItemPath>),
    Call(Box<Expr>, Arguments),
    Method(Box<Expr>, Word, Arguments),
    /// A macro that has not been expanded, with the expressions that its input seems to hold.
    Macro(Written, Arguments),
    Field(Box<Expr>, Word),
    Index(Box<Expr>, Box<Expr>),
    /// A struct's literal, a tuple, or a BSON document.
    Record {
        ty: Option<Box<ItemPath>>,
        fields: Vec<(Word, Expr)>,
        rest: Option<Box<Expr>>,
    },
    List(Vec<Expr>),
    /// `Some(..)`, `Ok(..)` or `Continue(..)`.
    Present(Box<Expr>),
    /// `None`, `Err(..)` or `Break(..)`.
    Absent(Box<Expr>),
    Concat(Vec<Expr>),
    /// `include_str!`.
    File(Box<Expr>, Span),
    Operation(Operator, Vec<Expr>),
    /// The operator is that of `+=` and its like.
    Assign(Box<Expr>, Option<Operator>, Box<Expr>),
    /// Binds a pattern, and yields whether it matches.
    Let(Box<Pattern>, Box<Expr>),
    /// Yields its last expression.
    Block(Vec<Expr>),
    /// A condition, and its two branches.
    If(Box<[Expr; 3]>),
    Match(Box<Expr>, Vec<(Pattern, Expr)>),
    /// A loop, or a block with a label.
    Loop(Box<Expr>),
    /// A block that `return` and `?` do not leave.
    Async(Box<Expr>),
    /// An index into [`Body::closures`].
    Closure(usize),
    Try(Box<Expr>),
    Await(Box<Expr>),
    Return(Box<Expr>),
    /// `break` or `continue`.
    Break(Option<Box<Expr>>),
    Panic,
    Unreadable(Span),
}

impl Expr {
    pub(crate) const UNIT: Self = Self::Block(Vec::new());
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Other,
}

pub(crate) struct ItemPath {
    pub(crate) written: Written,
    /// All that comes before the last segment, read as a type.
    pub(crate) owner: Option<Ty<Written>>,
}

pub(crate) struct Arguments {
    pub(crate) values: Vec<Expr>,
    /// Those of a turbofish.
    pub(crate) types: Vec<Ty<Written>>,
    /// The call, without its receiver.
    pub(crate) span: Span,
}

pub(crate) enum Pattern {
    Bind(Slot),
    /// A literal, a range or a constant.
    Test,
    /// `Some(..)`, `Ok(..)` or `Continue(..)`, or any element of a list.
    Present(Box<Pattern>),
    /// `None`, `Err(..)` or `Break(..)`.
    Absent(Box<Pattern>),
    Record {
        ty: Option<Box<ItemPath>>,
        fields: Vec<(Word, Pattern)>,
    },
    /// Several patterns of one value.
    All(Vec<Pattern>),
    Typed(Box<Pattern>, Ty<Written>),
    Guard(Box<Pattern>, Box<Expr>),
}

impl Pattern {
    pub(crate) const IGNORE: Self = Self::All(Vec::new());
}
