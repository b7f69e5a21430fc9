//! The value of `--framework`.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, VariantAccess, Visitor,
};

use super::BUILT_IN;

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| BUILT_IN.iter().map(|it| it.name).collect());
static NAMES: LazyLock<Vec<Name>> = LazyLock::new(|| WORDS.iter().copied().map(Name).collect());

/// The name of a built-in framework.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(pub &'static str);

impl clap::ValueEnum for Name {
    fn value_variants<'a>() -> &'a [Self] {
        &NAMES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.0))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_enum("Framework", &WORDS, Self(""))
    }
}

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

/// The name is deserialized as an enum, so that an error points to the value's place in the file.
impl<'de> Visitor<'de> for Name {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a framework's name")
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<Self, A::Error> {
        let (name, variant) = data.variant_seed(self)?;
        variant.unit_variant().map(|()| name)
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Self, E> {
        let known = NAMES.iter().find(|name| name.0 == word);
        known.copied().ok_or_else(|| E::unknown_variant(word, &WORDS))
    }
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Framework".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": *WORDS})
    }
}
