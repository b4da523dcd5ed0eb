//! Types and paths, in the three forms that they pass through: as written, as defined, and as the
//! glue spells them.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::errors::{INPUT_TOO_LARGE, UNRESOLVED_TYPE};
use crate::diagnostic::{Diagnostic, list};
use crate::source::Span;
use crate::workspace::CrateId;

pub(crate) const ARC: &str = "std::sync::Arc";
pub(crate) const BOX: &str = "std::boxed::Box";
pub(crate) const OPTION: &str = "std::option::Option";
pub(crate) const VEC: &str = "std::vec::Vec";

/// A path as it stands in the source.
#[derive(Clone, Debug)]
pub(crate) struct Written {
    /// Whether it starts with `::`.
    pub(crate) global: bool,
    pub(crate) segments: Vec<String>,
    pub(crate) span: Span,
}

impl Written {
    pub(crate) fn last(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }
}

/// The defining path of an item, starting with its crate's name. Equal paths are one item.
///
/// Inside an unscanned crate the defining path is unknown, so the imported one stands in for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path {
    pub(crate) segments: Arc<[String]>,
    /// `None` for an unscanned crate, and for a primitive type.
    pub(crate) krate: Option<CrateId>,
}

impl Path {
    pub(crate) fn root(name: &str, krate: Option<CrateId>) -> Self {
        Self { segments: Arc::new([name.to_owned()]), krate }
    }

    pub(crate) fn unscanned(text: &str) -> Self {
        Self { segments: text.split("::").map(str::to_owned).collect(), krate: None }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let segments = self.segments.iter().cloned().chain([name.to_owned()]).collect();
        Self { segments, krate: self.krate }
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        (self.segments.len() > 1).then(|| self.prefix(self.segments.len() - 1))
    }

    pub(crate) fn name(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }

    /// The last two segments, as in `Owner::function`.
    pub(crate) fn tail(&self) -> String {
        self.segments[self.segments.len().saturating_sub(2)..].join("::")
    }

    /// Whether this is the unscanned item `text`.
    pub(crate) fn is(&self, text: &str) -> bool {
        self.krate.is_none() && self.segments.iter().map(String::as_str).eq(text.split("::"))
    }

    pub(crate) fn is_within(&self, module: &Self) -> bool {
        self.krate == module.krate && self.segments.starts_with(&module.segments)
    }

    /// The innermost module that holds both.
    pub(crate) fn common(&self, other: &Self) -> Option<Self> {
        let shared = self.segments.iter().zip(&*other.segments).take_while(|(a, b)| a == b).count();
        (self.krate == other.krate && shared > 0).then(|| self.prefix(shared))
    }

    /// Whether `suffix`, such as `orders::Created`, is how this path ends.
    pub(crate) fn ends_with(&self, suffix: &str) -> bool {
        let mut segments = self.segments.iter().rev();
        suffix
            .rsplit("::")
            .all(|part| segments.next().is_some_and(|it| it == part.trim_start_matches("r#")))
    }

    fn prefix(&self, length: usize) -> Self {
        if length == self.segments.len() {
            return self.clone();
        }
        Self { segments: self.segments[..length].into(), krate: self.krate }
    }
}

impl fmt::Display for Path {
    /// The alternate form prints the last segment only.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if formatter.alternate() {
            formatter.write_str(self.name())
        } else {
            formatter.write_str(&self.segments.join("::"))
        }
    }
}

/// A path by which the glue can name an item. It starts with `crate` or a dependency's name, unless
/// it is a primitive's or the prelude's single word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spelling(pub(crate) Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ty<P = Path> {
    Named(P, Vec<Ty<P>>),
    Ref(Box<Ty<P>>),
    Mut(Box<Ty<P>>),
    Slice(Box<Ty<P>>),
    /// An element type and a `Const`.
    Array(Box<[Ty<P>; 2]>),
    Tuple(Vec<Ty<P>>),
    Dyn(Vec<Ty<P>>),
    Impl(Vec<Ty<P>>),
    /// A lifetime among generic arguments. The glue needs only `'static` ones.
    Lifetime,
    /// A literal among generic arguments.
    Const(String),
    /// `Name = Type` among generic arguments.
    Assoc(String, Box<Ty<P>>),
    /// The `(A, B) -> C` of a function trait, with the output last.
    Call(Vec<Ty<P>>),
    /// `_`, which only the glue writes.
    Infer,
    /// It causes an error only if the glue needs it.
    Unknown(Arc<Problem>),
}

impl<P> Ty<P> {
    pub(crate) const UNIT: Self = Self::Tuple(Vec::new());

    pub(crate) fn unknown(span: &Span, cause: Cause) -> Self {
        Self::Unknown(Arc::new(Problem { span: span.clone(), cause }))
    }

    pub(crate) fn is_unit(&self) -> bool {
        matches!(self, Self::Tuple(parts) if parts.is_empty())
    }

    pub(crate) fn path(&self) -> Option<&P> {
        if let Self::Named(path, _) = self { Some(path) } else { None }
    }

    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Named(_, parts) | Self::Tuple(parts) | Self::Dyn(parts) => parts,
            Self::Impl(parts) | Self::Call(parts) => parts,
            Self::Ref(one) | Self::Mut(one) | Self::Slice(one) | Self::Assoc(_, one) => {
                std::slice::from_ref(one)
            }
            Self::Array(both) => &**both,
            Self::Lifetime | Self::Const(_) | Self::Infer | Self::Unknown(_) => &[],
        }
    }

    /// This type and all the types inside it.
    pub(crate) fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|ty| stack.extend(ty.parts().iter().rev())))
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.walk()
            .filter_map(|ty| if let Self::Unknown(problem) = ty { Some(&**problem) } else { None })
    }

    /// Rebuilds the type from the inside out. `named` gets each path with its rebuilt arguments.
    pub(crate) fn rebuild<Q, E>(
        &self,
        named: &mut impl FnMut(&P, Vec<Ty<Q>>) -> Result<Ty<Q>, E>,
    ) -> Result<Ty<Q>, E> {
        let mut all = |parts: &[Self]| {
            parts.iter().map(|part| part.rebuild(named)).collect::<Result<Vec<_>, E>>()
        };
        Ok(match self {
            Self::Named(path, arguments) => {
                let arguments = all(arguments)?;
                named(path, arguments)?
            }
            Self::Tuple(parts) => Ty::Tuple(all(parts)?),
            Self::Dyn(parts) => Ty::Dyn(all(parts)?),
            Self::Impl(parts) => Ty::Impl(all(parts)?),
            Self::Call(parts) => Ty::Call(all(parts)?),
            Self::Ref(inner) => Ty::Ref(inner.rebuild(named)?.into()),
            Self::Mut(inner) => Ty::Mut(inner.rebuild(named)?.into()),
            Self::Slice(inner) => Ty::Slice(inner.rebuild(named)?.into()),
            Self::Assoc(name, inner) => Ty::Assoc(name.clone(), inner.rebuild(named)?.into()),
            Self::Array(both) => {
                Ty::Array([both[0].rebuild(named)?, both[1].rebuild(named)?].into())
            }
            Self::Lifetime => Ty::Lifetime,
            Self::Infer => Ty::Infer,
            Self::Const(text) => Ty::Const(text.clone()),
            Self::Unknown(problem) => Ty::Unknown(problem.clone()),
        })
    }
}

impl Ty {
    pub(crate) fn wrapped(wrapper: &str, inner: Self) -> Self {
        Self::Named(Path::unscanned(wrapper), vec![inner])
    }

    /// Whether this is the unscanned type `path`, with any arguments.
    pub(crate) fn is(&self, path: &str) -> bool {
        self.path().is_some_and(|it| it.is(path))
    }

    /// The `T` of `wrapper<T>`.
    pub(crate) fn inside(&self, wrapper: &str) -> Option<&Self> {
        self.parts().first().filter(|_| self.is(wrapper))
    }

    /// The `T` of `&T`.
    pub(crate) fn borrowed(&self) -> Option<&Self> {
        if let Self::Ref(inner) = self { Some(inner) } else { None }
    }

    /// The `T` of `&T` or `&mut T`, or else the type itself.
    pub(crate) fn peeled(&self) -> &Self {
        if let Self::Ref(inner) | Self::Mut(inner) = self { inner } else { self }
    }

    /// The `T` of `[T]` or `Vec<T>`.
    pub(crate) fn element(&self) -> Option<&Self> {
        if let Self::Slice(element) = self { Some(element) } else { self.inside(VEC) }
    }

    /// The path that the type is named after: its own, or that of a `dyn` type's main trait.
    pub(crate) fn head(&self) -> Option<&Path> {
        self.walk().find_map(Self::path)
    }

    /// Whether the two differ in their lifetimes at most.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(a, left), Self::Named(b, right)) if a == b => {
                let [left, right] =
                    [left, right].map(|it| it.iter().filter(|ty| **ty != Self::Lifetime));
                left.clone().count() == right.clone().count()
                    && left.zip(right).all(|(a, b)| a.is_like(b))
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for Ty {
    /// The alternate form leaves out modules, as in `Vec<Order>`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = formatter.alternate();
        let one = |ty: &dyn fmt::Display| if short { format!("{ty:#}") } else { ty.to_string() };
        let many = |parts: &[Self], glue: &str| {
            parts.iter().map(|part| one(part)).collect::<Vec<_>>().join(glue)
        };
        formatter.write_str(&match self {
            Self::Named(path, arguments) => match &arguments[..] {
                [] => one(path),
                [call @ Self::Call(_)] => one(path) + &one(call),
                _ => format!("{}<{}>", one(path), many(arguments, ", ")),
            },
            Self::Ref(inner) => format!("&{}", one(inner)),
            Self::Mut(inner) => format!("&mut {}", one(inner)),
            Self::Slice(inner) => format!("[{}]", one(inner)),
            Self::Array(both) => format!("[{}]", many(&**both, "; ")),
            Self::Tuple(parts) => format!("({})", many(parts, ", ")),
            Self::Dyn(bounds) => format!("dyn {}", many(bounds, " + ")),
            Self::Impl(bounds) => format!("impl {}", many(bounds, " + ")),
            Self::Lifetime => "'_".into(),
            Self::Infer => "_".into(),
            Self::Const(text) => text.clone(),
            Self::Assoc(name, ty) => format!("{name} = {}", one(ty)),
            Self::Call(parts) => match parts.split_last() {
                Some((output, inputs)) => format!("({}) -> {}", many(inputs, ", "), one(output)),
                None => "()".into(),
            },
            Self::Unknown(problem) => problem.span.text().chars().take(60).collect(),
        })
    }
}

/// Why a type is unknown.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Problem {
    pub(crate) span: Span,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    NotFound(String),
    Ambiguous(String, Vec<Path>),
    Cycle(String),
    TooLarge,
    /// A form that takes a compiler to resolve, such as `an associated type`.
    Unsupported(&'static str),
}

/// The most parts that one type may have, with its aliases expanded.
pub(super) const SIZE_LIMIT: usize = 4096;

impl Problem {
    pub(crate) fn diagnostic(&self) -> Diagnostic {
        let unresolved = |message: String| UNRESOLVED_TYPE.at(&self.span, message);
        match &self.cause {
            Cause::NotFound(name) => unresolved(format!("cannot find `{name}`"))
                .label("the glue needs this type")
                .help("import it, or write its whole path"),
            Cause::Ambiguous(name, candidates) => unresolved(format!("`{name}` is ambiguous"))
                .label(format!("this could be {}", list(candidates, "or")))
                .help("import it by name, or write its whole path"),
            Cause::Cycle(name) => unresolved(format!("the alias `{name}` leads back to itself")),
            Cause::TooLarge => INPUT_TOO_LARGE
                .at(&self.span, "this type is too large once its aliases are expanded")
                .note(format!("the limit is {SIZE_LIMIT} parts")),
            Cause::Unsupported(what) => unresolved(format!("cannot see through {what}"))
                .label("the glue needs this type")
                .help("write the type by its own name"),
        }
    }
}
