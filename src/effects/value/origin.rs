//! Where a value comes from: what it is, and what it has been computed from.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::chain::frames::ValueId;
use crate::index::body::Word;

/// How many fields deep a place is told apart from its parent.
const PATH_LIMIT: usize = 4;
/// How many places one value is known to depend on.
const SOURCE_LIMIT: usize = 128;
/// How many places a value can be a copy of. It only depends on any further ones.
const ALTERNATIVE_LIMIT: usize = 8;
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
    /// The same, for a part that depends on what a statement has selected.
    SelectedInput(usize),
    /// The chain's message, or any member of its batch.
    Message,
    /// What one of an endpoint's extractors holds.
    Request(ValueId),
    Service,
    /// What the statement at this position in the log has selected.
    Row(usize),
}

impl Root {
    pub(in crate::effects) fn input(&self) -> Option<usize> {
        if let Self::Input(number) | Self::SelectedInput(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    fn is_selected(&self) -> bool {
        matches!(self, Self::Row(_) | Self::SelectedInput(_))
    }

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

impl Place {
    /// `None` if its fields are not told apart.
    fn field(&self, name: &Word) -> Option<Self> {
        let has_fields = self.root.constant().is_none() && self.fields.len() < PATH_LIMIT;
        has_fields.then(|| Self {
            root: self.root.clone(),
            fields: self.fields.iter().chain([name]).cloned().collect(),
        })
    }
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

    /// Those that depend on a statement. Only they matter to a decision, and they are few.
    pub(in crate::effects) fn selected(&self) -> Self {
        if self.iter().all(|place| place.root.is_selected()) {
            return self.clone();
        }
        let mut selected = Self::default();
        self.iter()
            .filter(|place| place.root.is_selected())
            .for_each(|place| selected.insert(place));
        selected
    }

    pub(in crate::effects) fn add(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (None, _) => self.clone_from(other),
            (Some(own), Some(others)) if Rc::ptr_eq(own, others) || own.len() >= SOURCE_LIMIT => {}
            (Some(own), Some(others)) => {
                let room = SOURCE_LIMIT - own.len();
                let new: Vec<_> = others.difference(own).take(room).cloned().collect();
                if !new.is_empty() {
                    Rc::make_mut(own).extend(new);
                }
            }
        }
    }

    /// Whether one is a copy of the other. It is much cheaper than a comparison.
    pub(in crate::effects) fn is_copy_of(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    pub(super) fn add_origin(&mut self, origin: &Origin) {
        self.add(&origin.others);
        self.add(&origin.alternatives);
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
        let mut all = Self::default();
        // The fields of one root come together, and share most of their sources.
        let mut added = Self::default();
        for place in self.iter() {
            let mut origin = Origin::of(place, replace);
            if origin.others.is_copy_of(&added) {
                origin.others = Self::default();
            } else {
                added = origin.others.clone();
            }
            all.add_origin(&origin);
        }
        all
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::effects) struct Origin {
    /// Set if the value is a copy of what is at this place.
    pub(in crate::effects) place: Option<Place>,
    /// It is a copy of one of these on some paths through the code.
    pub(in crate::effects) alternatives: Sources,
    others: Sources,
}

impl Origin {
    pub(in crate::effects) fn at(root: Root) -> Self {
        Self { place: Some(Place { root, fields: Vec::new() }), ..Self::default() }
    }

    pub(in crate::effects) fn computed(others: Sources) -> Self {
        Self { others, ..Self::default() }
    }

    /// One of `origins`, as `decision` has it.
    pub(super) fn one_of<'o>(
        origins: impl IntoIterator<Item = &'o Self>,
        decision: Sources,
    ) -> Self {
        let mut all = Self::computed(decision);
        origins.into_iter().for_each(|origin| all.add_alternative(origin));
        all
    }

    fn add_alternative(&mut self, origin: &Self) {
        for place in origin.place.iter().chain(origin.alternatives.iter()) {
            let known = self.alternatives.0.as_ref();
            if known.is_none_or(|it| it.len() < ALTERNATIVE_LIMIT || it.contains(place)) {
                self.alternatives.insert(place);
            } else {
                self.others.insert(place);
            }
        }
        self.others.add(&origin.others);
    }

    /// The part of it that depends on a statement.
    pub(in crate::effects) fn selected(&self) -> Self {
        Self {
            place: self.place.clone().filter(|place| place.root.is_selected()),
            alternatives: self.alternatives.selected(),
            others: self.others.selected(),
        }
    }

    /// Whether it depends on what a statement has selected.
    pub(in crate::effects) fn is_selected(&self) -> bool {
        let mut places =
            self.place.iter().chain(self.alternatives.iter()).chain(self.others.iter());
        places.any(|place| place.root.is_selected())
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
        let mut field = Self::computed(self.others.clone());
        if let Some(place) = &self.place {
            field.place = place.field(name);
            if field.place.is_none() {
                field.others.insert(place);
            }
        }
        for place in self.alternatives.iter() {
            match place.field(name) {
                Some(inner) => field.alternatives.insert(&inner),
                None => field.others.insert(place),
            }
        }
        field
    }

    /// `replace` gives the origin of each root that is to be replaced.
    pub(in crate::effects) fn replaced(&self, replace: &impl Fn(&Root) -> Option<Self>) -> Self {
        let mut origin =
            self.place.as_ref().map(|place| Self::of(place, replace)).unwrap_or_default();
        self.alternatives
            .iter()
            .for_each(|place| origin.add_alternative(&Self::of(place, replace)));
        origin.others.add(&self.others.replaced(replace));
        origin
    }

    fn of(place: &Place, replace: &impl Fn(&Root) -> Option<Self>) -> Self {
        match replace(&place.root) {
            Some(root) => place.fields.iter().fold(root, |origin, name| origin.field(name)),
            None => Self { place: Some(place.clone()), ..Self::default() },
        }
    }
}
