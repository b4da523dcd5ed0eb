//! Loads and saves one document, for sagas and projections alike.

use std::any::{Any, type_name};
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::recorded::encode;
use super::{Catalog, id_text};
use crate::base::Error;
use crate::base::error::Kind;
use crate::base::fresh_id;
use crate::store::{Address, Records, Result, Revision};

/// A document as it was loaded, or the lack of one.
pub(crate) struct LoadedDocument {
    pub(crate) address: Address,
    /// The stored document's, or that of one which is made in its place.
    pub(crate) instance: String,
    stored: Option<(Revision, String)>,
}

impl LoadedDocument {
    pub(crate) async fn load(
        records: &mut dyn Records,
        address: Address,
        locks: bool,
    ) -> Result<Self> {
        let stored = records.document(&address, locks).await?;
        let instance = stored.as_ref().map_or_else(fresh_id, |(it, _)| it.instance.clone());
        Ok(Self { address, instance, stored })
    }

    pub(crate) fn json(&self) -> Option<&str> {
        self.stored.as_ref().map(|(_, json)| json.as_str())
    }

    pub(crate) fn decode<D: DeserializeOwned>(&self) -> Result<Option<D>> {
        self.json().map(serde_json::from_str).transpose().map_err(|error| {
            let what = format!("`{}` of `{}`", self.address.id, self.address.name());
            Kind::Decode { what, source: error.into() }.into()
        })
    }

    pub(crate) fn encode<D: Serialize + DeserializeOwned>(
        document: Option<&D>,
    ) -> Result<Option<String>> {
        document.map(|document| encode(type_name::<D>(), document)).transpose()
    }

    /// Writes the document, or deletes it, unless it has changed since it was loaded.
    pub(crate) async fn save(&self, records: &mut dyn Records, json: Option<&str>) -> Result<()> {
        let at = &self.address;
        at.check_race(match (&self.stored, json) {
            (None, None) => Ok(true),
            (None, Some(json)) => records.insert_document(at, &self.instance, json).await,
            (Some((was, _)), Some(json)) => records.update_document(at, was, json).await,
            (Some((was, _)), None) => records.delete_document(at, was).await,
        })
    }
}

/// Reads the projected documents of the current tenant, inside the current transaction.
///
/// A handler, an endpoint, a hook ahead of the commit and a projection's `enrich` can take it as
/// `&mut Documents<'_>`.
pub struct Documents<'a> {
    pub(crate) records: &'a mut dyn Records,
    pub(crate) catalog: &'a Catalog,
    pub(crate) tenant: Option<&'a str>,
}

impl Documents<'_> {
    /// The document of the projection `D` that has this id.
    ///
    /// # Errors
    /// If `D` is no projection of this app, if the store fails, or if the document does not decode.
    pub async fn load<D: DeserializeOwned + Any>(
        &mut self,
        id: impl Serialize,
    ) -> std::result::Result<Option<D>, Error> {
        let address = Address::of_document(
            &self.catalog.projection::<D>()?.kind,
            self.tenant,
            id_text(&id)?,
        )?;
        LoadedDocument::load(self.records, address, false).await?.decode()
    }
}

impl fmt::Debug for Documents<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Documents").field("tenant", &self.tenant).finish_non_exhaustive()
    }
}
