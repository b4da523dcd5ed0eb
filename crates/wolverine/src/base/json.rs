//! Writes the JSON that is stored or sent, and refuses a value that would not come back as it was.
//!
//! serde_json writes `null` for NaN, for infinity and for `Some(None)`, and writes more levels than
//! it reads. So a value is inspected before it is written.

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use super::BoxError;

/// How many arrays and objects serde_json reads inside each other.
const DEPTH_LIMIT: usize = 127;

/// The JSON of a value that only another program reads.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<String, BoxError> {
    inspect(value)?;
    Ok(serde_json::to_string(value)?)
}

/// The JSON of a value that this app reads again.
pub(crate) fn encode_readable<T: Serialize + DeserializeOwned>(
    value: &T,
) -> Result<String, BoxError> {
    let written = inspect(value)?;
    let json = serde_json::to_string(value)?;
    let read: T = serde_json::from_str(&json)
        .map_err(|error| format!("its JSON would not decode again: {error}"))?;
    // A type can keep `Some(None)` apart from `None` with a `Deserialize` of its own.
    if written.null_somes > 0 && inspect(&read)?.null_somes < written.null_somes {
        return Err(
            "it has a `Some` that is written as `null`, and would come back as `None`".into()
        );
    }
    Ok(json)
}

fn inspect<T: Serialize + ?Sized>(value: &T) -> Result<Inspector, Refusal> {
    let mut inspector = Inspector::default();
    value.serialize(&mut inspector)?;
    Ok(inspector)
}

#[derive(Debug)]
struct Refusal {
    why: String,
    /// The fields that lead to the value, the innermost first.
    fields: Vec<&'static str>,
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let path: Vec<_> = self.fields.iter().rev().take(SHOWN).copied().collect();
        if !path.is_empty() {
            write!(formatter, "in `{}`, ", path.join("."))?;
        }
        formatter.write_str(&self.why)
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: Display>(why: T) -> Self {
        Self { why: why.to_string(), fields: Vec::new() }
    }
}

/// A serializer that writes nothing.
#[derive(Default)]
struct Inspector {
    depth: usize,
    /// How many `Some`s hold a value that is written as `null`.
    null_somes: usize,
}

/// Whether a value is written as `null`.
type IsNull = bool;

/// An open array or object. An enum's variant is two of them.
struct Container<'a> {
    inspector: &'a mut Inspector,
    levels: usize,
}

impl Inspector {
    fn open(&mut self, levels: usize) -> Result<Container<'_>, Refusal> {
        self.depth += levels;
        if self.depth > DEPTH_LIMIT {
            return Err(ser::Error::custom(format_args!(
                "values are nested more than {DEPTH_LIMIT} deep, and could not be read again"
            )));
        }
        Ok(Container { inspector: self, levels })
    }
}

impl Container<'_> {
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Refusal> {
        value.serialize(&mut *self.inspector).map(drop)
    }

    fn field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Refusal> {
        self.element(value).map_err(|mut refusal| {
            refusal.fields.push(name);
            refusal
        })
    }

    fn close(self) -> Result<IsNull, Refusal> {
        self.inspector.depth -= self.levels;
        Ok(false)
    }
}

macro_rules! scalars {
    ($($method:ident($($ty:ty),*) => $is_null:literal;)*) => {$(
        fn $method(self $(, _: $ty)*) -> Result<IsNull, Refusal> {
            Ok($is_null)
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($ty:ty),*) => $associated:ident, $levels:literal;)*) => {$(
        type $associated = Container<'a>;

        fn $method(self $(, _: $ty)*) -> Result<Container<'a>, Refusal> {
            self.open($levels)
        }
    )*};
}

impl<'a> Serializer for &'a mut Inspector {
    type Ok = IsNull;
    type Error = Refusal;

    scalars! {
        serialize_bool(bool) => false;
        serialize_i64(i64) => false;
        serialize_i8(i8) => false;
        serialize_i16(i16) => false;
        serialize_i32(i32) => false;
        serialize_i128(i128) => false;
        serialize_u8(u8) => false;
        serialize_u16(u16) => false;
        serialize_u32(u32) => false;
        serialize_u64(u64) => false;
        serialize_u128(u128) => false;
        serialize_char(char) => false;
        serialize_str(&str) => false;
        serialize_bytes(&[u8]) => false;
        serialize_unit_variant(&'static str, u32, &'static str) => false;
        serialize_none() => true;
        serialize_unit() => true;
        serialize_unit_struct(&'static str) => true;
    }

    containers! {
        serialize_seq(Option<usize>) => SerializeSeq, 1;
        serialize_tuple(usize) => SerializeTuple, 1;
        serialize_tuple_struct(&'static str, usize) => SerializeTupleStruct, 1;
        serialize_map(Option<usize>) => SerializeMap, 1;
        serialize_struct(&'static str, usize) => SerializeStruct, 1;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) => SerializeTupleVariant, 2;
        serialize_struct_variant(&'static str, u32, &'static str, usize) => SerializeStructVariant, 2;
    }

    fn serialize_f32(self, number: f32) -> Result<IsNull, Refusal> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<IsNull, Refusal> {
        if number.is_finite() {
            return Ok(false);
        }
        Err(ser::Error::custom(format_args!("a number is {number}, which JSON cannot hold")))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<IsNull, Refusal> {
        let is_null = value.serialize(&mut *self)?;
        self.null_somes += usize::from(is_null);
        Ok(is_null)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<IsNull, Refusal> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<IsNull, Refusal> {
        let mut object = self.open(1)?;
        object.field(variant, value)?;
        object.close()
    }

    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Result<IsNull, Refusal> {
        Ok(false)
    }
}

macro_rules! members {
    ($($kind:ident { $($method:ident($($name:ident)?) => $inspect:ident),* })*) => {$(
        impl ser::$kind for Container<'_> {
            type Ok = IsNull;
            type Error = Refusal;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Result<(), Refusal> {
                self.$inspect($($name,)? value)
            })*

            fn end(self) -> Result<IsNull, Refusal> {
                self.close()
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() => element }
    SerializeTuple { serialize_element() => element }
    SerializeTupleStruct { serialize_field() => element }
    SerializeTupleVariant { serialize_field() => element }
    SerializeMap { serialize_key() => element, serialize_value() => element }
    SerializeStruct { serialize_field(name) => field }
    SerializeStructVariant { serialize_field(name) => field }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize};
    use serde_json::{Value, json};

    use super::{encode, encode_readable};

    #[derive(Serialize, Deserialize)]
    enum Reading {
        Bare(f32),
        Pair(u8, Option<f64>),
        Named { by_hour: BTreeMap<u8, Vec<Option<f64>>> },
    }

    #[test]
    fn a_number_that_json_cannot_hold_is_refused_wherever_it_stands() {
        let readings = |number: f64| {
            let by_hour = BTreeMap::from([(1, vec![None, Some(number)])]);
            [
                Reading::Bare(number as f32),
                Reading::Pair(1, Some(number)),
                Reading::Named { by_hour },
            ]
        };
        for reading in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().flat_map(readings) {
            assert!(encode(&reading).is_err() && encode_readable(&reading).is_err());
        }
        assert!(readings(-0.5).iter().all(|reading| encode_readable(reading).is_ok()));
        assert_eq!(
            encode(&readings(f64::INFINITY)[2]).unwrap_err().to_string(),
            "in `by_hour`, a number is inf, which JSON cannot hold"
        );
    }

    #[test]
    fn nesting_is_refused_exactly_where_it_could_not_be_read() {
        let mut value = json!(1);
        for level in 1..140 {
            value = if level % 2 == 0 { json!([value]) } else { json!({ "a": value }) };
            let is_readable = serde_json::from_str::<Value>(&value.to_string()).is_ok();
            assert_eq!(encode(&value).is_ok(), is_readable, "{level}");
        }
        assert!(encode(&vec![[[1]]; 200]).is_ok());
    }

    #[test]
    fn a_some_that_would_come_back_as_none_is_refused() {
        #[derive(Serialize, Deserialize)]
        struct Patch {
            #[serde(
                default,
                skip_serializing_if = "Option::is_none",
                deserialize_with = "present"
            )]
            name: Option<Option<String>>,
        }

        fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<String>>, D::Error> {
            Deserialize::deserialize(from).map(Some)
        }

        assert!(encode_readable(&Some(None::<u8>)).is_err());
        assert!(encode_readable(&vec![Some(Value::Null)]).is_err());
        assert_eq!(encode_readable(&Patch { name: Some(None) }).unwrap(), r#"{"name":null}"#);
    }
}
