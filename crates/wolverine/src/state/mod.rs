//! What an app keeps through the runtime: the streams of aggregates, and the documents of sagas and
//! projections.
//!
//! The logic here is written once, against [`Records`](crate::store::Records).

mod access;
mod address;
mod append;
mod catalog;
mod document;
mod events;
mod missed;
mod project;
mod projection;
mod recorded;
mod slice;

pub(crate) use self::access::StateStore;
pub(crate) use self::address::id_text;
pub use self::append::Streams;
pub(crate) use self::catalog::{Catalog, Project, Projection, SliceResult, read_stream};
pub use self::document::Documents;
pub(crate) use self::document::LoadedDocument;
pub use self::events::{Completed, Event, EventsToAppend};
pub(crate) use self::missed::{
    CatchUp, MISSED_PAGE, OtherVersions, catch_up, known_set_aside, missed_among, set_aside_kind,
};
pub(crate) use self::project::{Page, Published, Rebuild};
pub(crate) use self::projection::ProjectFn;
pub use self::projection::{Document, Ids, ProjectionSettings};
pub(crate) use self::recorded::Synthetic;
pub use self::recorded::{Deleted, RecordedEvent, Referenced, Updated};
pub use self::slice::Slice;
