//! Lets the deserializer of a nested value see the text of the whole document.
//!
//! Serde passes a derived `Deserialize` nothing but a deserializer. So the text travels in a
//! wrapper around the deserializer, and the wrapper also wraps every visitor and seed that it
//! passes on.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The name of the newtype struct by which [`beside`] asks the wrapper for the text.
const REQUEST: &str = "$testjobs::document";

/// A seed, deserializer, visitor, list or mapping, with the text of its document.
pub struct InDocument<'de, T>(pub &'de str, pub T);

/// Reads a value, and returns the text of the whole document with the value.
pub fn beside<'de, D, T>(deserializer: D) -> Result<(&'de str, T), D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    struct Pair<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Pair<T> {
        type Value = (&'de str, T);

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a value of a YAML document")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut reply: A) -> Result<Self::Value, A::Error> {
            reply.next_entry()?.ok_or_else(|| de::Error::invalid_length(0, &self))
        }
    }

    deserializer.deserialize_newtype_struct(REQUEST, Pair(PhantomData))
}

/// The wrapper's reply to [`beside`]: a mapping with one entry, whose key is the document's text
/// and whose value is the value being read.
struct Reply<'de, D>(&'de str, Option<D>);

impl<'de, D: Deserializer<'de>> MapAccess<'de> for Reply<'de, D> {
    type Error = D::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, D::Error> {
        let document = de::value::BorrowedStrDeserializer::new(self.0);
        self.1.is_some().then(|| seed.deserialize(document)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, D::Error> {
        let value = self.1.take().ok_or_else(|| de::Error::custom("a value was read twice"))?;
        seed.deserialize(InDocument(self.0, value))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for InDocument<'de, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.1.deserialize(InDocument(self.0, deserializer))
    }
}

macro_rules! forward_requests {
    ($($method:ident($($arg:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.1.$method($($arg,)* InDocument(self.0, visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for InDocument<'de, D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        match name {
            REQUEST => visitor.visit_map(Reply(self.0, Some(self.1))),
            _ => self.1.deserialize_newtype_struct(name, InDocument(self.0, visitor)),
        }
    }

    forward_requests! {
        deserialize_any() deserialize_ignored_any() deserialize_identifier() deserialize_bool()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_f32() deserialize_f64() deserialize_char() deserialize_str()
        deserialize_string() deserialize_bytes() deserialize_byte_buf() deserialize_option()
        deserialize_unit() deserialize_seq() deserialize_map() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }
}

macro_rules! forward_scalars {
    ($($method:ident($($arg:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, $arg: $type)?) -> Result<V::Value, E> {
            self.1.$method($($arg)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for InDocument<'de, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.expecting(f)
    }

    // Serde's default methods forward every other kind of scalar to one of these methods.
    forward_scalars! {
        visit_unit() visit_none() visit_bool(it: bool) visit_i64(it: i64) visit_u64(it: u64)
        visit_f64(it: f64) visit_str(it: &str) visit_borrowed_str(it: &'de str) visit_bytes(it: &[u8])
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.1.visit_some(InDocument(self.0, value))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.1.visit_newtype_struct(InDocument(self.0, value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<V::Value, A::Error> {
        self.1.visit_seq(InDocument(self.0, seq))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.1.visit_map(InDocument(self.0, map))
    }

    /// The variant is not wrapped, since a suite's enums are plain words with no nested values.
    fn visit_enum<A: de::EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.1.visit_enum(variant)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for InDocument<'de, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.1.next_element_seed(InDocument(self.0, seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for InDocument<'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.1.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.1.next_value_seed(InDocument(self.0, seed))
    }
}
