//! How the glue registers a projection, and what its functions work on.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Completed, Documents, RecordedEvent, Slice};
use super::{LoadedDocument, Project, Projection, SliceResult, Synthetic, id_text};
use crate::base::{BoxError, Error};

/// The settings of the projection whose documents are `D`.
#[must_use]
pub struct ProjectionSettings<D> {
    name: &'static str,
    is_background: bool,
    stream: Option<&'static str>,
    notices: Vec<(Synthetic, TypeId)>,
    identify: fn(&RecordedEvent, &mut Ids) -> Result<(), BoxError>,
    marker: PhantomData<fn(D)>,
}

impl<D: Any + Default + Send + Serialize + DeserializeOwned> ProjectionSettings<D> {
    /// An inline projection across streams, which is stored under `name`.
    pub fn new(name: &'static str) -> Self {
        let (notices, marker) = (Vec::new(), PhantomData);
        Self { name, is_background: false, stream: None, notices, identify: |_, _| Ok(()), marker }
    }

    /// It runs in the background.
    pub fn in_background(self) -> Self {
        Self { is_background: true, ..self }
    }

    /// It has one document for each stream of the aggregate that is stored under `name`.
    pub fn of_stream(self, name: &'static str) -> Self {
        Self { stream: Some(name), ..self }
    }

    /// `identify` says which documents an event is for.
    pub fn identified_by(
        self,
        identify: fn(&RecordedEvent, &mut Ids) -> Result<(), BoxError>,
    ) -> Self {
        Self { identify, ..self }
    }

    /// It takes `Updated<Earlier>`.
    pub fn after_updates_of<Earlier: Any>(mut self) -> Self {
        self.notices.push((Synthetic::Updated, TypeId::of::<Earlier>()));
        self
    }

    /// It takes `Deleted<Earlier>`.
    pub fn after_deletions_of<Earlier: Any>(mut self) -> Self {
        self.notices.push((Synthetic::Deleted, TypeId::of::<Earlier>()));
        self
    }

    pub(crate) fn erased<S, F>(self, services: Arc<S>, project: F) -> Projection
    where
        S: Send + Sync + 'static,
        F: for<'a> ProjectFn<'a, S, D> + Copy + Send + Sync + 'static,
    {
        let Self { name, is_background, stream, notices, identify, .. } = self;
        let project: Project = Box::new(move |slice, loaded, documents| {
            let services = services.clone();
            Box::pin(async move {
                let mut document = Document { state: loaded.decode()?, is_touched: false };
                let Documents { records, catalog, tenant } = documents;
                project(&services, slice, &mut document, Documents { records, catalog, tenant })
                    .await?;
                Ok(match document.is_touched {
                    true => SliceResult::Changed(LoadedDocument::encode(document.state())?),
                    false => SliceResult::Untouched,
                })
            })
        });
        let identify = Box::new(move |event: &RecordedEvent| {
            let mut ids = Ids(None);
            identify(event, &mut ids).map(|()| ids.0)
        });
        let (id, kind) = (TypeId::of::<D>(), format!("projection:{name}"));
        Projection { id, name, kind, is_background, stream, notices, identify, project }
    }
}

/// A generated `async fn project`, which borrows its arguments.
pub trait ProjectFn<'a, S: 'a, D: 'a>:
    Fn(
    &'a S,
    &'a mut Slice,
    &'a mut Document<D>,
    Documents<'a>,
) -> <Self as ProjectFn<'a, S, D>>::Running
{
    /// The function's future.
    type Running: Future<Output = Result<(), BoxError>> + Send + 'a;
}

impl<'a, S: 'a, D: 'a, F, Running> ProjectFn<'a, S, D> for F
where
    F: Fn(&'a S, &'a mut Slice, &'a mut Document<D>, Documents<'a>) -> Running,
    Running: Future<Output = Result<(), BoxError>> + Send + 'a,
{
    type Running = Running;
}

/// The ids of the documents that one event is for.
pub struct Ids(Option<Vec<String>>);

impl Ids {
    /// Adds what an `identify` function returned.
    pub fn add(&mut self, ids: impl IntoIterator<Item: Serialize>) -> Result<(), Error> {
        let known = self.0.get_or_insert_default();
        ids.into_iter().try_for_each(|id| id_text(&id).map(|id| known.push(id)))
    }

    /// Fails for an event that the projection applies and has no `identify` for.
    pub fn refuse(&self) -> Result<(), BoxError> {
        Err("it applies this event, and has no `identify` function for it".into())
    }
}

/// The document of one slice.
pub struct Document<D> {
    state: Option<D>,
    is_touched: bool,
}

impl<D: Default> Document<D> {
    /// Ends the enrichment of `slice`, and returns the events to apply.
    pub fn events_of(&self, slice: &mut Slice) -> Vec<RecordedEvent> {
        slice.seal()
    }

    /// The document to apply an event to, which is made if there is none.
    pub fn edit(&mut self) -> &mut D {
        self.is_touched = true;
        self.state.get_or_insert_default()
    }

    /// Deletes the document, if an `apply` has returned `Completed`.
    pub fn complete(&mut self, completed: impl Into<Option<Completed>>) {
        if completed.into().is_some() {
            self.state = None;
        }
    }

    /// The document, unless it has been deleted or was never made.
    pub fn state(&self) -> Option<&D> {
        self.state.as_ref()
    }
}
