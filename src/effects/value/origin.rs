//! Where a value comes from: what it is, and what it has been computed from.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::index::body::Word;

/// How many fields deep a place is told apart from its parent.
const PATH_LIMIT: usize = 4;
/// How many places one value is known to depend on.
const SOURCE_LIMIT: usize = 128;
/// The field of a [`Root::Row`] that stands for whether the statement found a row.
pub(in crate::effects) const PRESENCE: &str = "?";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) enum Root {
    Text(Word),
    Number(Word),
    /// A unit variant, or a constant of an unscanned crate.
    Name(Word),
    /// The current time.
    Clock,
    /// A part of an argument of the function that is being summarised.
    Input(usize),
    /// The chain's message, or any member of its batch.
    Message,
    /// What one of an endpoint's extractors holds.
    Request(usize),
    Service,
    /// What the statement at this position in the log has selected.
    Row(usize),
}

impl Root {
    pub(in crate::effects) fn constant(&self) -> Option<&Word> {
        match self {
            Self::Text(text) | Self::Number(text) | Self::Name(text) => Some(text),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) struct Place {
    pub(in crate::effects) root: Root,
    pub(in crate::effects) fields: Vec<Word>,
}

/// A set of places that is cheap to copy. Constants are left out, since nothing can change them.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) struct Sources(Option<Rc<BTreeSet<Place>>>);

impl Sources {
    pub(in crate::effects) fn iter(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().flat_map(|places| places.iter())
    }

    pub(in crate::effects) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(in crate::effects) fn add(&mut self, other: &Self) {
        if self.is_empty() {
            self.clone_from(other);
        } else {
            other.iter().for_each(|place| self.insert(place));
        }
    }

    pub(super) fn add_origin(&mut self, origin: &Origin) {
        self.add(&origin.others);
        origin.place.iter().for_each(|place| self.insert(place));
    }

    pub(in crate::effects) fn and(mut self, other: &Self) -> Self {
        self.add(other);
        self
    }

    fn insert(&mut self, place: &Place) {
        if place.root.constant().is_some() {
            return;
        }
        let places = self.0.get_or_insert_default();
        if places.len() < SOURCE_LIMIT && !places.contains(place) {
            Rc::make_mut(places).insert(place.clone());
        }
    }

    /// `replace` gives the origin of each root that is to be replaced.
    pub(in crate::effects) fn replaced(&self, replace: &impl Fn(&Root) -> Option<Origin>) -> Self {
        let each = self.iter().map(|place| Origin::of(place, replace).sources());
        each.fold(Self::default(), |all, sources| all.and(&sources))
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) struct Origin {
    /// Set if the value is a copy of what is at this place.
    pub(in crate::effects) place: Option<Place>,
    others: Sources,
}

impl Origin {
    pub(in crate::effects) fn at(root: Root) -> Self {
        Self { place: Some(Place { root, fields: Vec::new() }), others: Sources::default() }
    }

    pub(in crate::effects) fn computed(others: Sources) -> Self {
        Self { place: None, others }
    }

    pub(in crate::effects) fn root(&self) -> Option<&Root> {
        self.place.as_ref().map(|place| &place.root)
    }

    pub(in crate::effects) fn constant(&self) -> Option<&Word> {
        self.root()?.constant()
    }

    pub(in crate::effects) fn sources(&self) -> Sources {
        let mut all = Sources::default();
        all.add_origin(self);
        all
    }

    pub(in crate::effects) fn field(&self, name: &Word) -> Self {
        match &self.place {
            Some(place) if place.root.constant().is_none() && place.fields.len() < PATH_LIMIT => {
                let fields = place.fields.iter().chain([name]).cloned().collect();
                Self {
                    place: Some(Place { root: place.root.clone(), fields }),
                    others: self.others.clone(),
                }
            }
            _ => Self::computed(self.sources()),
        }
    }

    /// `replace` gives the origin of each root that is to be replaced.
    pub(in crate::effects) fn replaced(&self, replace: &impl Fn(&Root) -> Option<Self>) -> Self {
        let mut origin =
            self.place.as_ref().map(|place| Self::of(place, replace)).unwrap_or_default();
        origin.others.add(&self.others.replaced(replace));
        origin
    }

    fn of(place: &Place, replace: &impl Fn(&Root) -> Option<Self>) -> Self {
        match replace(&place.root) {
            Some(root) => place.fields.iter().fold(root, |origin, name| origin.field(name)),
            None => Self { place: Some(place.clone()), others: Sources::default() },
        }
    }
}
