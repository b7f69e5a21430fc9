//! Reads suite files and manifests, so that a scalar which stands for text keeps its spelling:
//! `1.10` stays `1.10`, and `no` stays `no`.

mod document;

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use anyhow::{anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};
use testjobs_common::yaml;

use self::document::InDocument;
use super::file;

/// Reads a YAML file. An error starts with `FILE:LINE:COLUMN:`, and quotes no lines of the file,
/// since they may hold secrets.
pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let (name, document) = (file::name(path), file::read(path)?);
    ensure!(!document.trim().is_empty(), "{name} is empty");
    let parsed = yaml::parse_with(&document, InDocument(&document, PhantomData));
    parsed.map_err(|error| match error {
        yaml::Error::Invalid(error) => match error.location() {
            Some(at) => anyhow!("{name}:{}:{}: {}", at.line(), at.column(), explain(&error)),
            None => anyhow!("{name}: {}", explain(&error)),
        },
        other => anyhow!("{name}: {other}"),
    })
}

fn explain(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::{
        AliasError, InvalidScalar, SerdeInvalidType, SerdeInvalidValue, SerdeUnknownField,
        SerdeUnknownVariant, Unexpected,
    };
    match error.without_snippet() {
        AliasError { error, .. } => explain(error),
        SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
        SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        Unexpected { expected: "sequence start", .. } => "expected a list".into(),
        Unexpected { expected: "mapping start", .. } => "expected lines of `key: value`".into(),
        Unexpected { expected: "string scalar", .. } => {
            "expected text; put it in quotes if it starts with { or [, or holds `: `".into()
        }
        InvalidScalar { ty: "u32", .. } => "expected a whole number".into(),
        SerdeInvalidValue { expected, .. } if expected == "a nonzero u32" => {
            "expected 1 or more".into()
        }
        SerdeInvalidType { unexpected, .. } if unexpected == "unit value" => {
            "a value is missing".into()
        }
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

fn unknown(what: &str, given: &str, known: &[&str]) -> String {
    let plain = |word: &str| word.replace(['-', '_'], "").to_lowercase();
    let likeness = |word: &str| {
        let (given, word) = (plain(given), plain(word));
        let score = strsim::jaro_winkler(&given, &word);
        // Suggests "testTimeout" for "timeout".
        if given.len() > 3 && word.ends_with(&given) { score.max(0.9) } else { score }
    };
    // `max_by` returns the last of equal keys, so `rev` makes the first key win.
    let closest = known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let mut message = format!("unknown {what} {given:?}");
    let _ = match closest.filter(|word| likeness(word) > 0.8) {
        Some(word) => write!(message, "; did you mean {word:?}?"),
        None => write!(message, "; expected one of: {}", known.join(", ")),
    };
    message
}

/// Parses a scalar as if it were the text of a flag. Parsing inside the visitor gives an error its
/// line number.
pub fn parsed<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    struct Parse<T>(PhantomData<T>);

    impl<T: FromStr<Err: Display>> Visitor<'_> for Parse<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a single value")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_string(Parse(PhantomData))
}

pub fn parsed_option<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    #[derive(Deserialize)]
    #[serde(transparent, bound = "T: FromStr<Err: Display>")]
    struct Parsed<T>(#[serde(deserialize_with = "parsed")] T);

    Ok(Option::<Parsed<T>>::deserialize(deserializer)?.map(|parsed| parsed.0))
}

/// A scalar with its original spelling, or else a list or mapping.
pub enum TextOr<T> {
    Text(String),
    Other(T),
}

impl<T> TextOr<T> {
    /// Reads a value that has a short form, which is text, and a long form.
    pub fn read<'de, D: Deserializer<'de>, U>(
        deserializer: D,
        short: impl FnOnce(&str) -> anyhow::Result<U>,
        long: impl FnOnce(T) -> anyhow::Result<U>,
    ) -> Result<U, D::Error>
    where
        T: Deserialize<'de>,
    {
        let value = match Self::deserialize(deserializer)? {
            Self::Text(text) => short(&text),
            Self::Other(other) => long(other),
        };
        value.map_err(de::Error::custom)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (document, Spanned { value: Inferred(value), defined, .. }) =
            document::beside(deserializer)?;
        let spelling = || {
            let start = usize::try_from(defined.span().byte_offset()?).ok()?;
            let length = usize::try_from(defined.span().byte_len()?).ok()?;
            Some(Self::Text(document.get(start..start + length)?.to_owned()))
        };
        value.or_else(spelling).ok_or_else(|| de::Error::custom("put this value in quotes"))
    }
}

/// A value as YAML infers its type. It is `None` for a number or a boolean, because the parser has
/// then lost the spelling.
struct Inferred<T>(Option<TextOr<T>>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Inferred<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Inferred<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(Some(TextOr::Text(text.to_owned()))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Self, A::Error> {
        Ok(Self(Some(TextOr::Other(T::deserialize(SeqAccessDeserializer::new(seq))?))))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Ok(Self(Some(TextOr::Other(T::deserialize(MapAccessDeserializer::new(map))?))))
    }
}

impl<T: JsonSchema> JsonSchema for TextOr<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("TextOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}

/// The form of a repeatable flag in a suite file: a list, or a single item.
pub type OneOrMany<T> = TextOr<Vec<T>>;

impl<T> OneOrMany<T> {
    pub fn vec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error>
    where
        T: Deserialize<'de>,
    {
        match Option::<Self>::deserialize(deserializer)? {
            Some(Self::Text(one)) => Ok(vec![T::deserialize(one.into_deserializer())?]),
            Some(Self::Other(many)) => Ok(many),
            None => Ok(Vec::new()),
        }
    }
}
