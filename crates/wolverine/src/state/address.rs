//! Turns a tenant and an id into what every store can hold and compare exactly.

use serde::Serialize;
use serde_json::Value;

use crate::base::Error;
use crate::base::StateError;
use crate::store::Address;

const LIMIT: usize = Address::LIMIT;

/// An id's JSON, without the quotes of a string. So `7`, `"7"` and `AlertId(7)` name one stream, as
/// does the `7` in a URL.
pub(crate) fn id_text(id: &(impl Serialize + ?Sized)) -> Result<String, Error> {
    let invalid = |why: String| StateError::InvalidId { why };
    let json = serde_json::to_string(id).map_err(|error| invalid(error.to_string()))?;
    match serde_json::from_str(&json) {
        Ok(Value::Null) => Err(invalid("it is null".into()).into()),
        Ok(Value::String(text)) => Ok(text),
        _ => Ok(json),
    }
}

impl Address {
    pub(crate) fn of_saga(name: &str, tenant: Option<&str>, id: String) -> Result<Self, Error> {
        Self::new(&Self::saga_kind(name), tenant, id)
    }

    pub(crate) fn saga_kind(name: &str) -> String {
        format!("saga:{name}")
    }

    pub(crate) fn new(kind: &str, tenant: Option<&str>, id: String) -> Result<Self, Error> {
        for (what, text) in [("its tenant", tenant.unwrap_or_default()), ("it", &id)] {
            let why = match tenant {
                Some("") => "its tenant is empty".into(),
                _ if text.len() > LIMIT => format!("{what} is longer than {LIMIT} bytes"),
                _ if text.contains('\0') => format!("{what} has a NUL in it"),
                _ => continue,
            };
            return Err(StateError::InvalidId { why }.into());
        }
        Ok(Self { kind: kind.into(), tenant: tenant.unwrap_or_default().into(), id })
    }

    /// A projected document's id can be any text, since it is taken from events that are stored already.
    pub(crate) fn of_document(kind: &str, tenant: Option<&str>, id: String) -> Result<Self, Error> {
        Ok(Self { id, ..Self::new(kind, tenant, String::new())? })
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        Some(self.tenant.as_str()).filter(|tenant| !tenant.is_empty())
    }

    /// The stored name of its aggregate, saga or projection.
    pub(crate) fn name(&self) -> String {
        Self::name_in(&self.kind).into()
    }

    /// The stored name in a kind.
    pub(crate) fn name_in(kind: &str) -> &str {
        kind.split_once(':').map_or(kind, |(_, name)| name)
    }
}

impl Address {
    pub(crate) fn conflict(&self) -> Error {
        StateError::Conflict { name: self.name(), id: self.id.clone() }.into()
    }

    /// Each store has its own way to lose a race: no row written, a deadlock, a write conflict.
    pub(crate) fn check_race(&self, written: Result<bool, Error>) -> Result<(), Error> {
        match written {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.conflict()),
            // It stays a conflict of the store, so that callers know that the transaction has ended.
            Err(error) if error.is_conflict() => Err(Error::of_store(true, self.conflict())),
            Err(error) => Err(error),
        }
    }
}
