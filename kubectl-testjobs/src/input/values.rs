//! The types of options' values. Each type parses the same text in a flag and in a suite file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use testjobs_common::labels;

use super::yaml::{self, OneOrMany, TextOr};
use crate::model::Batch;

/// Makes types deserialize from a suite file by the same parser that reads their flags.
macro_rules! from_text {
    ($($name:ident $(<$min:ident>)?),*) => {$(
        impl<'de $(, const $min: u64)?> Deserialize<'de> for $name $(<$min>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                yaml::parsed(deserializer)
            }
        }
    )*};
}

from_text!(Period<MIN>, Pattern, Variable, Resource, Quantity, Text, LabelKey, LabelValue);

/// A duration of at least `MIN` seconds, such as 90s, 5m or 1h30m.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(inline, with = "String")]
pub struct Period<const MIN: u64>(pub Duration);

impl<const MIN: u64> FromStr for Period<MIN> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let duration = humantime::parse_duration(text)
            .map_err(|_| anyhow!("expected a duration with its unit, such as 90s, 5m or 1h30m"))?;
        ensure!(duration.as_secs() >= MIN, "expected at least {MIN}s");
        // This limit also catches `1M`, which means a month and not a minute.
        ensure!(
            duration <= Duration::from_hours(30 * 24),
            "expected at most 30d (minutes are m, and M is months)"
        );
        Ok(Self(duration))
    }
}

/// A regular expression, which may match anywhere in a name.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline, with = "String")]
pub struct Pattern(pub Regex);

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, regex::Error> {
        text.parse().map(Self)
    }
}

impl FromStr for Batch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => text.parse().map(Self::Fixed).context("expected auto, or a number from 1"),
        }
    }
}

/// A command: a list of words, or a line that is split into words with no shell.
#[derive(Clone, Debug)]
pub struct Words(pub Vec<String>);

impl Words {
    pub fn vec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
        Ok(Option::<Self>::deserialize(deserializer)?.map(|words| words.0).unwrap_or_default())
    }

    fn new(words: Vec<String>) -> Result<Self> {
        ensure!(words.first().is_some_and(|word| !word.is_empty()), "the command is empty");
        ensure!(!words.iter().any(|word| word.contains('\0')), "the command contains a NUL byte");
        Ok(Self(words))
    }
}

impl FromStr for Words {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let words = shlex::split(line).context("a quote is not closed")?;
        let shell_syntax = |word: &&String| {
            ["|", "||", "&&", ";", ">", ">>", "<", "2>&1"].contains(&word.as_str())
                && line.split_whitespace().any(|bare| bare == *word)
        };
        if let Some(word) = words.iter().find(shell_syntax) {
            bail!("no shell runs this command, so {word} would be an argument: use sh -c '...'");
        }
        Self::new(words)
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        TextOr::read(deserializer, str::parse, Self::new)
    }
}

impl JsonSchema for Words {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Words".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        OneOrMany::<String>::json_schema(generator)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[value(rename_all = "verbatim")]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

/// `KEY=VALUE` in a flag, or an entry of a mapping in a suite file.
#[derive(Clone, Debug)]
pub struct Pair<K, V>(K, V);

pub type Label = Pair<LabelKey, LabelValue>;

impl<K: FromStr<Err = Error>, V: FromStr<Err = Error>> FromStr for Pair<K, V> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (key, value) = text.split_once('=').context("expected a name, = and a value")?;
        Ok(Self(key.trim().parse()?, value.parse()?))
    }
}

impl<K: Ord + AsRef<str>, V: AsRef<str>> Pair<K, V> {
    pub fn vec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Self>, D::Error>
    where
        K: Deserialize<'de>,
        V: Deserialize<'de>,
    {
        // Null is a value that was left out, as in `DEBUG:`.
        let map = Option::<BTreeMap<K, Option<V>>>::deserialize(deserializer)?;
        let empty = || V::deserialize("".into_deserializer());
        map.into_iter().flatten().map(|(k, v)| Ok(Self(k, v.map_or_else(empty, Ok)?))).collect()
    }

    /// Collects the pairs into a map. If two pairs have the same key, the later pair wins.
    pub fn map(pairs: &[Self]) -> BTreeMap<String, String> {
        pairs.iter().map(|Self(k, v)| (k.as_ref().to_owned(), v.as_ref().to_owned())).collect()
    }
}

impl<K, V: AsRef<str> + FromStr<Err = Error>> Pair<K, V> {
    /// Substitutes a matrix combination's values for their `{key}` placeholders.
    pub fn fill(pairs: &mut [Self], fill: &impl Fn(&str) -> String) -> Result<()> {
        for Self(_, value) in pairs {
            *value = fill(value.as_ref()).parse()?;
        }
        Ok(())
    }

    /// Like [`Self::fill`], and also refuses a leftover placeholder. This is for value types whose
    /// parser skips its check while the text has a placeholder.
    pub fn fill_checked(pairs: &mut [Self], fill: &impl Fn(&str) -> String) -> Result<()> {
        Self::fill(pairs, fill)?;
        match pairs.iter().map(|Self(_, value)| value.as_ref()).find(|it| has_placeholder(it)) {
            Some(value) => bail!(
                "{value:?} names a key that the matrix does not have: add the key to `matrix`, or fix its spelling"
            ),
            None => Ok(()),
        }
    }
}

fn has_placeholder(text: &str) -> bool {
    text.contains('{') && text.contains('}')
}

/// Defines a string type whose values have passed a check.
macro_rules! checked {
    ($(#[$doc:meta])* $name:ident, |$text:ident| $check:block) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = Error;

            fn from_str($text: &str) -> Result<Self> {
                $check
                Ok(Self($text.to_owned()))
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }
    };
}

checked!(
    /// An environment variable's name.
    Variable,
    |name| {
        let valid = !name.is_empty() && name.bytes().all(|b| b.is_ascii_graphic() && b != b'=');
        ensure!(valid, "{name:?} is not a variable's name");
        ensure!(!crate::job::VARIABLES.contains(&name), "{name} is set for each test already, by testjobs: use another name");
    }
);

checked!(
    /// An environment variable's value.
    Text,
    |value| {
        ensure!(!value.contains('\0'), "a variable cannot contain a NUL byte");
    }
);

checked!(
    /// The name of a resource, such as `cpu` or `nvidia.com/gpu`.
    Resource,
    |name| {
        ensure!(
            ["cpu", "memory", "ephemeral-storage"].contains(&name)
                || name.starts_with("hugepages-")
                || name.contains('/'),
            "unknown resource {name:?}: expected cpu, memory, ephemeral-storage, hugepages-SIZE \
             or DOMAIN/NAME"
        );
    }
);

checked!(
    /// An amount of a resource.
    Quantity,
    |amount| {
        const UNITS: [&str; 15] =
            ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];
        let number = UNITS.iter().find_map(|unit| amount.strip_suffix(unit)).unwrap_or(amount);
        let valid = number.parse().is_ok_and(|n: f64| n.is_finite() && n >= 0.0);
        ensure!(valid || has_placeholder(amount), "{amount:?} is not an amount such as 2, 500m, 512Mi or 1Gi");
    }
);

checked!(LabelKey, |key| {
    labels::check_key(key)?;
});

checked!(LabelValue, |value| {
    if !has_placeholder(value) {
        labels::check_value(value)?;
    }
});
