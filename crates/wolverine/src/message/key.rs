//! Turns a message's field into a partition key, through whichever trait its type has.
//!
//! Method lookup tries the receiver with the most references first, which ranks the traits.
//! `Serialize` ranks highest because its text is stable enough to store.

use std::fmt::Display;
use std::hash::Hash;

use serde::Serialize;

use super::Payload;
use super::message_type::typed;
use crate::base::BoxError;
use crate::base::stable_hash::{StableHasher, hash_fingerprint};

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

pub(super) type KeyFn<M> = dyn Fn(&M) -> Result<String, BoxError> + Send + Sync;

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

    /// `shape` is the field's type, down to the types that are not scanned.
    pub(super) fn erased(self, field: &str, shape: &str) -> ErasedKey {
        let keyed_by = if self.is_hash {
            format!("{field}:{shape}#{:016x}", hash_fingerprint())
        } else {
            format!("{field}:{}", without_widths(shape))
        };
        ErasedKey { keyed_by, of: Box::new(move |message| (self.of)(typed(message)?)) }
    }
}

/// As text, an integer is the same in every width.
fn without_widths(shape: &str) -> String {
    const WIDTHS: [&str; 6] = ["8", "16", "32", "64", "128", "size"];
    let parts = shape.split_inclusive(|character: char| !character.is_alphanumeric());
    let part = |part: &str| {
        let word = part.trim_end_matches(|character: char| !character.is_alphanumeric());
        let is_integer = word.strip_prefix(['i', 'u']).is_some_and(|width| WIDTHS.contains(&width));
        if is_integer { part.replacen(word, "integer", 1) } else { part.to_owned() }
    };
    parts.map(part).collect()
}

/// A [`PartitionKey`] without its message's type.
pub(super) struct ErasedKey {
    /// What stored rows say that they are keyed by. A row that says anything else is rerouted at the
    /// start. That includes the rows of a build that hashed differently.
    pub(super) keyed_by: String,
    pub(super) of: Box<KeyFn<Payload>>,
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
