//! Turns a message's field into a partition key, through whichever trait its type has.
//!
//! Method lookup tries the receiver with the most references first, which ranks the traits.
//! `Serialize` ranks highest because its text is stable enough to store.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;

use crate::BoxError;

/// The partition key of a field.
#[doc(hidden)]
#[macro_export]
macro_rules! __partition_key {
    ($field:expr) => {{
        #[allow(unused_imports)]
        use $crate::__glue::{ByDisplay as _, ByHash as _, BySerde as _};
        (&&&$crate::__glue::KeyOf(&$field)).partition_key()
    }};
}

/// A field that is to become a key.
pub struct KeyOf<'a, T: ?Sized>(pub &'a T);

/// The key is the field's JSON.
pub trait BySerde {
    /// The key.
    fn partition_key(&self) -> Result<String, BoxError>;
}

impl<T: Serialize + ?Sized> BySerde for &&KeyOf<'_, T> {
    fn partition_key(&self) -> Result<String, BoxError> {
        Ok(serde_json::to_string(self.0)?)
    }
}

/// The key is the field's hash. A collision only makes two keys take turns.
pub trait ByHash {
    /// The key.
    fn partition_key(&self) -> Result<String, BoxError>;
}

impl<T: Hash + ?Sized> ByHash for &KeyOf<'_, T> {
    fn partition_key(&self) -> Result<String, BoxError> {
        let mut hasher = DefaultHasher::new();
        self.0.hash(&mut hasher);
        Ok(hasher.finish().to_string())
    }
}

/// The key is the field's text.
pub trait ByDisplay {
    /// The key.
    fn partition_key(&self) -> Result<String, BoxError>;
}

impl<T: Display + ?Sized> ByDisplay for KeyOf<'_, T> {
    fn partition_key(&self) -> Result<String, BoxError> {
        Ok(self.0.to_string())
    }
}
