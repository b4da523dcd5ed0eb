//! The aggregates, events and projections that the glue registered.

use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeSet, HashMap};

use futures_util::future::BoxFuture;

use super::events::NewEvent;
use super::{Documents, Event, LoadedDocument, RecordedEvent, Slice, Synthetic};
use crate::base::BoxError;
use crate::base::error::Kind;
use crate::store::{Address, Records, Result, Sequence};

const STREAM_PAGE: usize = 1000;

type Fallible<T> = std::result::Result<T, BoxError>;
/// An aggregate's generated `apply`.
type Apply<A> = fn(&mut A, &RecordedEvent) -> Fallible<()>;
/// A projection's generated `identify`. `None` means that no function of it takes the event.
type Identify = Box<dyn Fn(&RecordedEvent) -> Fallible<Option<Vec<String>>> + Send + Sync>;
/// A projection's generated `project`, with its types erased.
pub(crate) type Project = Box<
    dyn for<'a> Fn(
            &'a mut Slice,
            &'a LoadedDocument,
            Documents<'a>,
        ) -> BoxFuture<'a, Fallible<SliceResult>>
        + Send
        + Sync,
>;

/// What a slice has made of its document.
pub(crate) enum SliceResult {
    Untouched,
    /// `None` deletes it.
    Changed(Option<String>),
}

pub(crate) struct Projection {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
    /// What its documents and its checkpoint are stored under.
    pub(crate) kind: String,
    pub(crate) is_background: bool,
    /// The aggregate for whose streams it has one document each.
    pub(crate) stream: Option<&'static str>,
    /// The notices that it applies, each with the type of the earlier stage.
    pub(crate) notices: Vec<(Synthetic, TypeId)>,
    pub(crate) identify: Identify,
    pub(crate) project: Project,
}

#[derive(Default)]
pub(crate) struct Catalog {
    aggregates: HashMap<TypeId, (&'static str, Box<dyn Any + Send + Sync>)>,
    /// The name that each saga is stored under.
    pub(crate) sagas: HashMap<TypeId, &'static str>,
    /// Every name and alias, with its type if the glue can name that.
    events: HashMap<&'static str, Option<(TypeId, &'static str)>>,
    /// Each comes after the stages that feed it.
    pub(crate) projections: Vec<Projection>,
    /// The stored names that the app has given up for good.
    pub(crate) retired: &'static [&'static str],
    pub(crate) clash: Option<Kind>,
}

impl Catalog {
    pub(crate) fn add_aggregate<A: Any>(&mut self, name: &'static str, apply: Apply<A>) {
        self.aggregates.insert(TypeId::of::<A>(), (name, Box::new(apply)));
    }

    pub(crate) fn add_event_name(&mut self, name: &'static str) {
        self.events.entry(name).or_default();
    }

    pub(crate) fn add_event<E: Event>(&mut self) {
        let (id, second) = (TypeId::of::<E>(), type_name::<E>());
        for name in std::iter::once(E::NAME).chain(E::ALIASES.iter().copied()) {
            let earlier = self.events.insert(name, Some((id, second))).flatten();
            if let Some((_, first)) = earlier.filter(|(other, _)| *other != id) {
                self.clash = Some(Kind::DuplicateName { name, first, second });
            }
        }
    }

    pub(crate) fn aggregate_name(
        &self,
        (id, name): (TypeId, &'static str),
    ) -> Result<&'static str> {
        Ok(self.aggregates.get(&id).ok_or(Kind::Unmarked(name, "aggregate"))?.0)
    }

    pub(crate) fn stream_of<A: Any>(&self, tenant: Option<&str>, id: String) -> Result<Address> {
        Address::new(self.aggregate_name((TypeId::of::<A>(), type_name::<A>()))?, tenant, id)
    }

    pub(crate) fn saga_of<S: Any>(&self, tenant: Option<&str>, id: String) -> Result<Address> {
        let name = self.sagas.get(&TypeId::of::<S>());
        Address::of_saga(name.ok_or(Kind::Unmarked(type_name::<S>(), "saga"))?, tenant, id)
    }

    pub(crate) fn projection<D: Any>(&self) -> Result<&Projection> {
        let found = self.projections.iter().find(|projection| projection.id == TypeId::of::<D>());
        Ok(found.ok_or(Kind::Unmarked(type_name::<D>(), "projection"))?)
    }

    /// An event that no type would be found for is never stored.
    pub(super) fn check_new(&self, event: &NewEvent) -> Result<()> {
        match self.events.get(event.name) {
            None => Err(Kind::UnscannedEvent(event.type_name).into()),
            Some(&Some((id, first))) if id != event.id => {
                Err(Kind::DuplicateName { name: event.name, first, second: event.type_name }.into())
            }
            Some(_) => Ok(()),
        }
    }

    /// An event that has lost its type would otherwise be passed over, as if it had not happened.
    pub(super) fn check_stored(&self, event: &RecordedEvent) -> Result<()> {
        let kind = event.row.stream.kind.as_str();
        let is_retired = || {
            self.retired.contains(&kind) && self.aggregates.values().all(|(name, _)| *name != kind)
        };
        if self.events.contains_key(event.name()) || is_retired() {
            return Ok(());
        }
        Err(Kind::UnknownEvent { name: event.name().into(), title: event.title() }.into())
    }

    pub(crate) fn event_names(&self) -> Vec<String> {
        self.events.keys().map(|&name| name.into()).collect()
    }

    /// What the streams of its aggregates and its sagas are stored under.
    pub(crate) fn kinds(&self) -> BTreeSet<String> {
        let sagas = self.sagas.values().map(|name| Address::saga_kind(name));
        self.aggregates.values().map(|&(name, _)| name.into()).chain(sagas).collect()
    }

    /// The composites, each as indexes into `projections`, earlier stages first.
    pub(crate) fn composites(&self) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, stage) in self.projections.iter().enumerate() {
            let is_earlier = |id: TypeId| stage.notices.iter().any(|(_, earlier)| *earlier == id);
            let feeds_it = |group: &mut Vec<usize>| {
                group.iter().any(|&other| is_earlier(self.projections[other].id))
            };
            let mut joined: Vec<_> =
                groups.extract_if(.., feeds_it).flatten().chain([index]).collect();
            joined.sort_unstable();
            groups.push(joined);
        }
        groups
    }

    /// The aggregate and its version, unless the stream has no events.
    pub(crate) async fn rebuild<A: Any + Default>(
        &self,
        records: &mut dyn Records,
        stream: &Address,
    ) -> Result<Option<(A, i64)>> {
        let apply = self.aggregates.get(&TypeId::of::<A>()).and_then(|it| it.1.downcast_ref());
        let apply: Apply<A> = *apply.ok_or(Kind::Unmarked(type_name::<A>(), "aggregate"))?;
        let mut rebuilt = None;
        read_stream(records, stream, |event| {
            self.check_stored(&event)?;
            let (aggregate, version) = rebuilt.get_or_insert_with(|| (A::default(), 0));
            *version = event.row.version;
            apply(aggregate, &event)
                .map_err(|source| Kind::Apply { event: event.title(), source }.into())
        })
        .await?;
        Ok(rebuilt)
    }
}

/// Gives `visit` each event of a stream, holding one page at a time.
pub(crate) async fn read_stream(
    records: &mut dyn Records,
    stream: &Address,
    mut visit: impl FnMut(RecordedEvent) -> Result<()>,
) -> Result<()> {
    let mut after = Some(0);
    while let Some(version) = after {
        let page = records.events(Sequence::Stream(stream), version, STREAM_PAGE).await?;
        after = page.get(STREAM_PAGE - 1).map(|(version, _)| *version);
        page.into_iter().try_for_each(|(_, row)| visit(RecordedEvent::appended(row.into())))?;
    }
    Ok(())
}
