//! Tells which provider a value is a session or a pool of, and what database is behind it.

use super::library::{LIBRARIES, LibraryId};
use super::model::{Connection, ConnectionKind};
use super::value::{Shape, Value};
use crate::config::{Config, Dialect, Provider};
use crate::discover::model::{Model, ProviderId};
use crate::id::IdVec;
use crate::workspace::Workspace;

pub(super) struct Providers<'r> {
    config: &'r Config,
    model: &'r Model,
    dialects: IdVec<ProviderId, Option<Dialect>>,
}

impl<'r> Providers<'r> {
    pub(super) fn new(config: &'r Config, model: &'r Model, workspace: &Workspace) -> Self {
        let dialects =
            config.providers.iter().map(|provider| dialect(provider, workspace)).collect();
        Self { config, model, dialects }
    }

    pub(super) fn connection(&self, value: &Value) -> Option<Connection> {
        let by_type = value.ty.exact().filter(|ty| ty.path().is_some()).and_then(|ty| {
            let types = &self.model.providers;
            let pool = types.position(|it| it.pools.iter().any(|pool| pool.is_like(ty)));
            let session =
                || types.position(|it| it.sessions.iter().any(|session| session.is_like(ty)));
            match pool {
                Some(provider) => Some((provider, ConnectionKind::Pool)),
                None => Some((session()?, ConnectionKind::Unknown)),
            }
        });
        match value.shape {
            Shape::Connection(connection) => {
                // A provider from the config may wrap the session of a built-in one.
                let driver = by_type
                    .map(|(provider, _)| provider)
                    .filter(|_| self.library(connection).is_none());
                Some(Connection { provider: driver.or(connection.provider), ..connection })
            }
            Shape::Plain => {
                by_type.map(|(provider, kind)| Connection { provider: Some(provider), kind })
            }
            Shape::Wrapped | Shape::Either => {
                value.parts.iter().find_map(|part| self.connection(part))
            }
            _ => None,
        }
    }

    pub(super) fn library(&self, connection: Connection) -> Option<LibraryId> {
        let name = &self.config.providers[connection.provider?].name.text;
        LIBRARIES.position(|library| library.providers.contains(name))
    }

    pub(super) fn first_of(&self, library: LibraryId) -> Option<ProviderId> {
        self.config.providers.position(|it| LIBRARIES[library].providers.contains(&it.name.text))
    }

    /// A connection of no known provider is taken to be to the store.
    pub(super) fn dialect(&self, connection: Connection) -> Dialect {
        let provider = connection.provider.or(self.config.store);
        provider.and_then(|id| self.dialects[id]).unwrap_or(Dialect::Postgres)
    }
}

fn dialect(provider: &Provider, workspace: &Workspace) -> Option<Dialect> {
    let package = provider.name.text.replace('-', "_");
    let dependencies = workspace.crates.iter().flat_map(|krate| &krate.dependencies);
    let features: Vec<_> =
        dependencies.filter(|it| it.package == package).flat_map(|it| &it.features).collect();
    let mut dialects = provider.dialects.iter();
    let found = dialects
        .find(|(_, feature)| feature.as_ref().is_none_or(|it| features.contains(&&it.text)));
    found.map(|(dialect, _)| *dialect)
}
