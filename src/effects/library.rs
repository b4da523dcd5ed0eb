//! What the calls of the database libraries mean, from the files in `templates/providers/calls`.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Deserializer};

use crate::id::{IdVec, id_type};
use crate::index::ty::Path;

id_type!(pub(super) LibraryId);
pub(super) const DIESEL: LibraryId = LibraryId(0);
pub(super) const SEA_ORM: LibraryId = LibraryId(1);

const FILES: [&str; 4] = [
    include_str!("../../templates/providers/calls/diesel.toml"),
    include_str!("../../templates/providers/calls/sea-orm.toml"),
    include_str!("../../templates/providers/calls/mongodb.toml"),
    include_str!("../../templates/providers/calls/sqlx.toml"),
];

pub(super) static LIBRARIES: LazyLock<IdVec<LibraryId, Library>> =
    LazyLock::new(|| FILES.iter().map(|text| toml::from_str(text).unwrap_or_default()).collect());

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Library {
    crates: Vec<String>,
    /// The providers whose sessions and pools it works on.
    pub(super) providers: Vec<String>,
    /// Whether a statement runs when it is awaited, since its session may be added after its verb.
    pub(super) runs_when_awaited: bool,
    /// By their last segment, or their last two.
    functions: Calls,
    pub(super) macros: Calls,
    /// The methods of statements that are being built, of tables and of columns.
    pub(super) methods: Calls,
    /// The methods of sessions and pools.
    pub(super) connections: Calls,
    /// The methods of a struct that is a row of a known table. They get it as their first argument.
    pub(super) records: Calls,
    /// The methods of a row whose type is the library's.
    pub(super) rows: Calls,
}

impl Library {
    pub(super) fn name(&self) -> &str {
        self.crates.first().map_or("", String::as_str)
    }

    pub(super) fn function(&self, path: &Path) -> Option<&[Role]> {
        let is_free =
            path.parent().is_some_and(|parent| !parent.name().starts_with(char::is_uppercase));
        self.functions
            .get(&path.tail())
            .or_else(|| self.functions.get(path.name()).filter(|_| is_free))
    }
}

pub(super) fn library_of(path: &Path) -> Option<LibraryId> {
    LIBRARIES.position(|library| path.krate.is_none() && library.crates.contains(&path.segments[0]))
}

/// The roles of each call. In a file, a list of roles is the key, and the calls are the value.
#[derive(Default)]
pub(super) struct Calls(HashMap<String, Vec<Role>>);

impl Calls {
    pub(super) fn get(&self, name: &str) -> Option<&[Role]> {
        self.0.get(name).map(Vec::as_slice)
    }
}

impl<'de> Deserialize<'de> for Calls {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut calls = HashMap::new();
        for (roles, names) in HashMap::<String, Vec<String>>::deserialize(deserializer)? {
            let roles =
                roles.split_whitespace().map(|role| Role::deserialize(role.into_deserializer()));
            let roles =
                roles.collect::<Result<Vec<_>, Error>>().map_err(serde::de::Error::custom)?;
            calls.extend(names.into_iter().map(|name| (name, roles.clone())));
        }
        Ok(Self(calls))
    }
}

/// One part of what a call does. A call's roles take its arguments in turn, and each works on the
/// *subject*: the receiver, or what the role before it has made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    /// Passes over an argument.
    Skip,
    /// Makes an argument the subject.
    Subject,
    /// Leaves the subject as it is.
    Keep,
    /// Takes an argument that names the type of the rows.
    RowType,
    /// Replaces the next argument by the text of the file that it names.
    File,
    /// Takes the name or the position of a column, and yields that of the row.
    Get,

    /// Takes the text of a statement, and then all its parameters.
    Sql,
    Bind,
    /// Takes a list of parameters.
    BindAll,
    /// Takes more text. This and the next three change the variable that holds the subject.
    Push,
    PushBind,
    /// Adds a `VALUES` list.
    PushValues,
    /// Adds text that cannot be followed.
    PushUnknown,

    /// Takes the name of a table.
    Table,
    Insert,
    Update,
    Delete,
    /// Takes the columns by which an insert finds the row that it updates instead.
    OnConflict,
    /// Takes assignments: `column.eq(..)`, a struct, or a tuple or list of them.
    Values,
    /// Takes a column and its new value.
    SetColumn,
    /// Takes a row of the table, whose key selects and whose other given fields are set.
    Record,
    /// Takes a field of a record that is not set.
    Unchanged,
    /// Takes a document of `$set`, `$inc` and their like.
    Operators,
    /// Takes a whole new row.
    Replace,
    Filter,
    /// Takes the primary key.
    Key,
    /// Takes the columns to yield.
    Select,
    /// Yields no column.
    Count,
    Lock,
    /// Takes what the subject equals, or a list that it is in.
    Equals,
    /// Takes what is added to the subject.
    Add,
    /// Takes conditions of which one must hold.
    Any,
    /// Takes all that is left, and means nothing more.
    Other,
    /// As `Other`, but it may touch tables that cannot be seen.
    Opaque,

    /// Takes the connection for a statement that runs when it is awaited.
    Session,
    /// This and the next three run the statement. Unless it is the receiver, they take the connection.
    Run,
    FetchOne,
    FetchOptional,
    FetchAll,
    /// Takes a closure that each row goes through.
    MapRows,
    /// Yields a connection from the subject, if that is a pool, or else the subject's own.
    Acquire,
    /// Yields a transaction on the subject.
    Begin,
    /// Takes a closure, and calls it with a transaction on the subject.
    Transaction,
    /// Yields the pool that the subject is from.
    Pool,
}

impl Role {
    pub(super) fn runs(self) -> bool {
        matches!(self, Self::Run | Self::FetchOne | Self::FetchOptional | Self::FetchAll)
    }

    /// How many arguments a role that only builds takes.
    pub(super) fn arity(self) -> usize {
        match self {
            Self::Insert | Self::Update | Self::Delete | Self::Count | Self::Lock => 0,
            Self::SetColumn => 2,
            Self::Sql | Self::Select | Self::Any | Self::Other | Self::Opaque => usize::MAX,
            _ => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_is_valid() {
        for text in super::FILES {
            assert_eq!(toml::from_str::<super::Library>(text).err().map(|it| it.to_string()), None);
        }
    }
}
