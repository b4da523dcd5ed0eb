//! Turns a message's field into a partition key, through whichever trait its type has.
//!
//! Method lookup tries the receiver with the most references first, which ranks the traits.
//! `Serialize` ranks highest because its text is stable enough to store.

use std::fmt::Display;
use std::hash::Hash;

use serde::Serialize;

use crate::BoxError;
use crate::stable_hash::{StableHasher, hash_fingerprint};

/// The partition key of a message's field.
#[doc(hidden)]
#[macro_export]
macro_rules! __partition_key {
    ($message:ty, $field:tt) => {{
        #[allow(unused_imports)]
        use $crate::__glue::{ByDisplay as _, ByHash as _, BySerde as _};
        (&&&$crate::__glue::KeyField::<$message, _>(|message| &message.$field)).partition_key()
    }};
}

/// A field of `M` that is to become a key.
pub struct KeyField<M, T>(pub fn(&M) -> &T);

type KeyFn<M> = dyn Fn(&M) -> Result<String, BoxError> + Send + Sync;

/// How to get the key of an `M`.
pub struct PartitionKey<M> {
    is_hash: bool,
    of: Box<KeyFn<M>>,
}

impl<M: 'static> PartitionKey<M> {
    fn new<T: 'static>(
        &KeyField(field): &KeyField<M, T>,
        text: fn(&T) -> Result<String, BoxError>,
    ) -> Self {
        Self { is_hash: false, of: Box::new(move |message| text(field(message))) }
    }

    pub(super) fn of(&self, message: &M) -> Result<String, BoxError> {
        (self.of)(message)
    }

    /// What stored rows say that they are keyed by. Rows that say anything else get their keys anew
    /// at the start, and so do those of a build that hashed differently.
    pub(super) fn keyed_by(&self, field: &str) -> String {
        if self.is_hash { format!("{field}#{:016x}", hash_fingerprint()) } else { field.into() }
    }
}

/// The key is the field's JSON.
pub trait BySerde<M> {
    /// The key.
    fn partition_key(&self) -> PartitionKey<M>;
}

impl<M: 'static, T: Serialize + 'static> BySerde<M> for &&KeyField<M, T> {
    fn partition_key(&self) -> PartitionKey<M> {
        PartitionKey::new(self, |field| Ok(serde_json::to_string(field)?))
    }
}

/// The key is the field's hash. A collision only makes two keys take turns.
pub trait ByHash<M> {
    /// The key.
    fn partition_key(&self) -> PartitionKey<M>;
}

impl<M: 'static, T: Hash + 'static> ByHash<M> for &KeyField<M, T> {
    fn partition_key(&self) -> PartitionKey<M> {
        let key = PartitionKey::new(self, |field| Ok(StableHasher::hash_of(field).to_string()));
        PartitionKey { is_hash: true, ..key }
    }
}

/// The key is the field's text.
pub trait ByDisplay<M> {
    /// The key.
    fn partition_key(&self) -> PartitionKey<M>;
}

impl<M: 'static, T: Display + 'static> ByDisplay<M> for KeyField<M, T> {
    fn partition_key(&self) -> PartitionKey<M> {
        PartitionKey::new(self, |field| Ok(field.to_string()))
    }
}
