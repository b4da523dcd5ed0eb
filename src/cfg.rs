//! Conditions of compilation, and what can be proved about them.

use std::fmt;
use std::sync::Arc;

/// Keys that have one value on any target.
const SINGLE_VALUED: &[&str] = &[
    "panic",
    "target_abi",
    "target_arch",
    "target_endian",
    "target_env",
    "target_os",
    "target_pointer_width",
    "target_vendor",
];

/// How many cases a proof may split into. Past it, a condition is assumed able to hold.
const PROOF_BUDGET: usize = 4096;

/// A `cfg` predicate. `All` and `Any` are flat, sorted and free of repeats.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cfg {
    Atom(Arc<str>, Option<Arc<str>>),
    Not(Arc<Cfg>),
    All(Vec<Cfg>),
    Any(Vec<Cfg>),
}

impl Cfg {
    pub(crate) const ALWAYS: Self = Self::All(Vec::new());
    pub(crate) const NEVER: Self = Self::Any(Vec::new());

    pub(crate) fn feature(name: &str) -> Self {
        Self::Atom("feature".into(), Some(name.into()))
    }

    pub(crate) fn is_always(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    pub(crate) fn is_never(&self) -> bool {
        matches!(self, Self::Any(parts) if parts.is_empty())
    }

    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true)
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false)
    }

    /// Like [`Self::any`], but `ALWAYS` if the parts leave out no build.
    pub(crate) fn either(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::any(parts).given(&Self::ALWAYS)
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        if other.is_always() { self.clone() } else { Self::all([self.clone(), other.clone()]) }
    }

    pub(crate) fn negated(&self) -> Self {
        match self {
            Self::Not(inner) => (**inner).clone(),
            _ if self.is_always() => Self::NEVER,
            _ if self.is_never() => Self::ALWAYS,
            _ => Self::Not(Arc::new(self.clone())),
        }
    }

    /// Whether some build satisfies this. In doubt the answer is yes.
    pub(crate) fn can_hold(&self) -> bool {
        self.search(&mut { PROOF_BUDGET })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.and(other).can_hold()
    }

    pub(crate) fn implies(&self, other: &Self) -> bool {
        other.is_always() || self == other || !self.overlaps(&other.negated())
    }

    /// The shortest form of this that holds in the same builds, given that `context` holds.
    pub(crate) fn given(&self, context: &Self) -> Self {
        match self {
            _ if context.implies(self) => Self::ALWAYS,
            Self::All(parts) => Self::all(parts.iter().map(|part| part.given(context))),
            _ => self.clone(),
        }
    }

    /// The names of all atoms, such as `feature` and `unix`.
    pub(crate) fn keys(&self) -> Vec<&str> {
        match self {
            Self::Atom(key, _) => vec![key],
            Self::Not(inner) => inner.keys(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::keys).collect(),
        }
    }

    /// Whether rustc or cargo sets `key` alike for all crates of one build.
    pub(crate) fn is_standard(key: &str) -> bool {
        key.starts_with("target_")
            || matches!(key, "feature" | "unix" | "windows" | "debug_assertions" | "panic")
    }

    fn join(parts: impl IntoIterator<Item = Self>, all: bool) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::All(inner) if all => flat.extend(inner),
                Self::Any(inner) if !all => flat.extend(inner),
                absorbing if absorbing.is_always() || absorbing.is_never() => return absorbing,
                other => flat.push(other),
            }
        }
        flat.sort();
        flat.dedup();
        match <[Self; 1]>::try_from(flat) {
            Ok([only]) => only,
            Err(flat) if all => Self::All(flat),
            Err(flat) => Self::Any(flat),
        }
    }

    fn search(&self, budget: &mut usize) -> bool {
        let Some(atom) = self.first_atom() else { return !self.is_never() };
        let Some(left) = budget.checked_sub(1) else { return true };
        *budget = left;
        [true, false].into_iter().any(|holds| self.assume(atom, holds).search(budget))
    }

    fn first_atom(&self) -> Option<&Self> {
        match self {
            Self::Atom(..) => Some(self),
            Self::Not(inner) => inner.first_atom(),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(Self::first_atom),
        }
    }

    fn assume(&self, atom: &Self, holds: bool) -> Self {
        match self {
            _ if self == atom && holds => Self::ALWAYS,
            _ if self == atom || (holds && atom.excludes(self)) => Self::NEVER,
            Self::Atom(..) => self.clone(),
            Self::Not(inner) => inner.assume(atom, holds).negated(),
            Self::All(parts) => Self::all(parts.iter().map(|part| part.assume(atom, holds))),
            Self::Any(parts) => Self::any(parts.iter().map(|part| part.assume(atom, holds))),
        }
    }

    /// Whether two different atoms cannot both hold.
    fn excludes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Atom(a, Some(_)), Self::Atom(b, Some(_)))
                if a == b && &**a != "target_family" =>
            {
                SINGLE_VALUED.contains(&&**a)
            }
            _ => self.is_unix().zip(other.is_unix()).is_some_and(|(a, b)| a != b),
        }
    }

    /// Whether an atom means Unix or Windows, if it means either.
    fn is_unix(&self) -> Option<bool> {
        let system = match self {
            Self::Atom(key, None) => key,
            Self::Atom(key, Some(value)) if matches!(&**key, "target_os" | "target_family") => {
                value
            }
            _ => return None,
        };
        match &**system {
            "unix" | "linux" | "macos" | "freebsd" | "android" | "ios" => Some(true),
            "windows" => Some(false),
            _ => None,
        }
    }
}

impl fmt::Display for Cfg {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |parts: &[Self]| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Atom(key, None) => formatter.write_str(key),
            Self::Atom(key, Some(value)) => write!(formatter, "{key} = {value:?}"),
            Self::Not(inner) => write!(formatter, "not({inner})"),
            Self::All(parts) => write!(formatter, "all({})", list(parts)),
            Self::Any(parts) => write!(formatter, "any({})", list(parts)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Cfg;

    fn os(name: &str) -> Cfg {
        Cfg::Atom("target_os".into(), Some(name.into()))
    }

    #[test]
    fn two_features_can_hold_together_and_two_systems_cannot() {
        assert!(Cfg::feature("a").overlaps(&Cfg::feature("b")));
        assert!(!os("linux").overlaps(&os("macos")));
        assert!(!os("linux").overlaps(&Cfg::Atom("windows".into(), None)));
    }

    #[test]
    fn a_condition_and_its_negation_cover_every_build() {
        let either = Cfg::any([Cfg::feature("a"), Cfg::feature("a").negated()]);
        assert!(Cfg::ALWAYS.implies(&either));
        assert!(!Cfg::ALWAYS.implies(&Cfg::feature("a")));
    }

    #[test]
    fn what_the_context_says_is_not_repeated() {
        let both = Cfg::feature("a").and(&Cfg::feature("b"));
        assert_eq!(both.given(&Cfg::feature("a")), Cfg::feature("b"));
    }
}
