//! Reads a return type by its types, never by position.

use crate::index::ty::{BOX, OPTION, Ty, VEC};

pub(crate) const COMMIT: &str = "wolverine::Commit";
pub(crate) const OUTGOING: &str = "wolverine::OutgoingMessages";
pub(crate) const MEMBERSHIP: &str = "wolverine::signalr::Membership";
const DELAYED: &str = "wolverine::Delayed";
const WITH_METADATA: &str = "wolverine::WithMetadata";
const PUSH: &str = "wolverine::signalr::Push";
pub(crate) const REPLY: &str = "wolverine::Reply";

/// A return type, opened.
pub(crate) enum Shape {
    Unit,
    /// `ok` is `None` for an unscanned alias without arguments, which is presumed to hold `()`.
    Result {
        ok: Option<Box<Shape>>,
        error: Option<Ty>,
    },
    Option(Box<Shape>),
    Vec(Box<Shape>),
    Tuple(Vec<Shape>),
    Flow {
        stop: Ty,
        go: Box<Shape>,
    },
    /// `Commit<T>`.
    Commit(Box<Shape>),
    /// A result whose error is a response that commits. `ok` is always an `Option`.
    CommitError {
        ok: Box<Shape>,
        error: Ty,
    },
    Leaf(Wrapper, Ty),
}

/// What stands around a value to give it its meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wrapper {
    None,
    Reply,
    Local,
    /// With metadata or not.
    Delayed,
    WithMetadata,
    /// A `Push`, delayed or not, or a `Membership`. Only a hub takes these.
    Push,
    Outgoing,
}

/// How many of a leaf one call returns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Count {
    One,
    Optional,
    Many,
}

#[derive(Clone, Copy)]
pub(crate) struct Leaf<'a> {
    pub(crate) wrapper: Wrapper,
    pub(crate) ty: &'a Ty,
    pub(crate) count: Count,
}

impl Leaf<'_> {
    /// The type of all that one call returns of it: `T`, `Option<T>` or `Vec<T>`.
    pub(crate) fn whole(&self) -> Ty {
        match self.count {
            Count::One => self.ty.clone(),
            Count::Optional => Ty::wrapped(OPTION, self.ty.clone()),
            Count::Many => Ty::wrapped(VEC, self.ty.clone()),
        }
    }
}

impl Shape {
    /// If it `has_values`, as a `before` hook does, a container of containers is opened once only.
    pub(super) fn of(ty: &Ty, has_values: bool) -> Self {
        let mut arguments = ty.parts().iter().filter(|part| **part != Ty::Lifetime);
        let first = arguments.next();
        let second = arguments.next();
        let open = |inner: &Ty| Box::new(Self::of(inner, has_values));
        let whole = |inner: &Ty| Box::new(Self::Leaf(Wrapper::None, inner.clone()));
        let item = |inner: &Ty| match open(inner) {
            shape if !has_values || !shape.is_plain() => shape,
            shape if ty.is(OPTION) && matches!(*shape, Self::Tuple(_)) => shape,
            _ => whole(inner),
        };
        // What a driver's `execute` returns is called a result too, and stands inside the real one.
        let success = |inner: &Ty| match open(inner) {
            shape if matches!(*shape, Self::Result { ok: None, .. }) => whole(inner),
            shape => shape,
        };
        match (ty, first) {
            _ if ty.is_unit() => Self::Unit,
            (Ty::Tuple(parts), _) => Self::Tuple(parts.iter().map(|part| *open(part)).collect()),
            _ if is_result(ty) => {
                let result = Self::Result { ok: first.map(success), error: second.cloned() };
                if second.is_some_and(|error| error.is(COMMIT)) {
                    result.committing()
                } else {
                    result
                }
            }
            (_, Some(inner)) if ty.is(COMMIT) => Self::Commit(open(inner).committing().into()),
            // An `Option<()>` says something that nobody would hear, so it is not opened.
            (_, Some(inner)) if ty.is(OPTION) && !inner.is_unit() => Self::Option(item(inner)),
            (_, Some(inner)) if ty.is(VEC) && !inner.is_unit() && !inner.is("u8") => {
                Self::Vec(item(inner))
            }
            (_, Some(stop)) if ty.is("std::ops::ControlFlow") => {
                Self::Flow { stop: stop.clone(), go: open(second.unwrap_or(&Ty::UNIT)) }
            }
            (_, Some(inner)) if ty.is(REPLY) => Self::Leaf(Wrapper::Reply, inner.clone()),
            (_, Some(inner)) if ty.is("wolverine::Local") => {
                Self::Leaf(Wrapper::Local, inner.clone())
            }
            (_, Some(inner)) if ty.is(DELAYED) || ty.is(WITH_METADATA) => Self::sent(ty, inner),
            (_, Some(inner)) if ty.is(PUSH) => Self::Leaf(Wrapper::Push, inner.clone()),
            _ if ty.is(MEMBERSHIP) => Self::Leaf(Wrapper::Push, ty.clone()),
            _ if ty.is(OUTGOING) => Self::Leaf(Wrapper::Outgoing, ty.clone()),
            _ => Self::Leaf(Wrapper::None, ty.clone()),
        }
    }

    /// A `Delayed` or a `WithMetadata`. The other of the two can be inside, and inside that a `Push`.
    fn sent(outer: &Ty, inner: &Ty) -> Self {
        let other = if outer.is(DELAYED) { WITH_METADATA } else { DELAYED };
        let message = inner.inside(other).unwrap_or(inner);
        match message.inside(PUSH) {
            Some(pushed) => Self::Leaf(Wrapper::Push, pushed.clone()),
            None if message.is(MEMBERSHIP) => Self::Leaf(Wrapper::Push, message.clone()),
            None if outer.is(DELAYED) || inner.is(DELAYED) => {
                Self::Leaf(Wrapper::Delayed, message.clone())
            }
            None => Self::Leaf(Wrapper::WithMetadata, message.clone()),
        }
    }

    /// The same shape, in which no error rolls back.
    fn committing(self) -> Self {
        let inside = |inner: Box<Self>| Box::new(inner.committing());
        match self {
            Self::Result { ok: Some(ok), error: Some(error) } => {
                Self::CommitError { ok: Self::Option(ok).into(), error }
            }
            Self::Option(inner) => Self::Option(inside(inner)),
            Self::Tuple(parts) => Self::Tuple(parts.into_iter().map(Self::committing).collect()),
            other => other,
        }
    }

    pub(super) fn has_result(&self) -> bool {
        self.walk().iter().any(|(shape, _)| matches!(shape, Self::Result { .. }))
    }

    /// Whether it has a `Commit`.
    pub(crate) fn commits(&self) -> bool {
        self.walk().iter().any(|(it, _)| matches!(it, Self::Commit(_) | Self::CommitError { .. }))
    }

    /// The errors that stand in or under a `Commit`. One is `None` if an alias hides it.
    pub(crate) fn committing_errors(&self) -> Vec<Option<&Ty>> {
        let errors = self.walk().into_iter().filter_map(|(shape, _)| match shape {
            Self::CommitError { error, .. } => Some(Some(error.inside(COMMIT).unwrap_or(error))),
            Self::Commit(inner) if matches!(**inner, Self::Result { .. }) => Some(None),
            _ => None,
        });
        errors.collect()
    }

    /// Whether it is only containers of values, with nothing in it that has a meaning of its own.
    fn is_plain(&self) -> bool {
        let mut parts = self.walk().into_iter();
        parts.all(|(it, _)| {
            matches!(
                it,
                Self::Unit
                    | Self::Option(_)
                    | Self::Vec(_)
                    | Self::Tuple(_)
                    | Self::Leaf(Wrapper::None, _)
            )
        })
    }

    /// The values inside, in the order in which they are written.
    pub(crate) fn leaves(&self) -> Vec<Leaf<'_>> {
        let leaves = self.walk().into_iter().filter_map(|(shape, count)| match shape {
            Self::Leaf(wrapper, ty) => Some(Leaf { wrapper: *wrapper, ty, count }),
            _ => None,
        });
        leaves.collect()
    }

    /// The types that it can `Break` with.
    pub(crate) fn stops(&self) -> Vec<&Ty> {
        let stops = self.walk().into_iter();
        stops
            .filter_map(|(it, _)| if let Self::Flow { stop, .. } = it { Some(stop) } else { None })
            .collect()
    }

    /// The types that it can fail with, as far as they are known.
    pub(crate) fn errors(&self) -> Vec<&Ty> {
        let errors = self.walk().into_iter();
        errors
            .filter_map(
                |(it, _)| if let Self::Result { error, .. } = it { error.as_ref() } else { None },
            )
            .collect()
    }

    fn walk(&self) -> Vec<(&Self, Count)> {
        let mut found = Vec::new();
        let mut stack = vec![(self, Count::One)];
        while let Some((shape, count)) = stack.pop() {
            found.push((shape, count));
            match shape {
                Self::Result { ok: Some(inner), .. }
                | Self::Flow { go: inner, .. }
                | Self::Commit(inner)
                | Self::CommitError { ok: inner, .. } => stack.push((inner, count)),
                Self::Option(inner) => stack.push((inner, count.max(Count::Optional))),
                Self::Vec(inner) => stack.push((inner, Count::Many)),
                Self::Tuple(parts) => stack.extend(parts.iter().rev().map(|part| (part, count))),
                Self::Unit | Self::Result { ok: None, .. } | Self::Leaf(..) => {}
            }
        }
        found
    }
}

/// An alias from an unscanned crate counts by its name.
pub(crate) fn is_result(ty: &Ty) -> bool {
    ty.path().is_some_and(|path| path.krate.is_none() && path.name().ends_with("Result"))
}

/// The `T` of `impl Future<Output = T>`, or of a boxed future.
pub(crate) fn awaited(ty: &Ty) -> Option<&Ty> {
    let bounds = match ty.inside("std::pin::Pin").and_then(|it| it.inside(BOX)).unwrap_or(ty) {
        Ty::Impl(bounds) | Ty::Dyn(bounds) => bounds,
        Ty::Named(path, arguments) if path.krate.is_none() && path.name() == "BoxFuture" => {
            return arguments.last();
        }
        _ => return None,
    };
    let futures = bounds.iter().filter(|bound| {
        bound.path().is_some_and(|path| path.krate.is_none() && path.name() == "Future")
    });
    futures
        .flat_map(Ty::parts)
        .find_map(|it| if let Ty::Assoc(_, output) = it { Some(&**output) } else { None })
}
