//! The keys of a suite file that have no matching flag.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::values::{Pair, Pattern, Period, Quantity, Resource, Text, Variable, Words};
use super::yaml::{OneOrMany, TextOr};
use crate::model::{Env, Overrides};

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum ApiVersion {
    #[default]
    #[serde(rename = "testjobs.dev/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum SuiteKind {
    #[default]
    Suite,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Matrix(pub BTreeMap<String, Values>);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Values(
    #[serde(deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "OneOrMany<String>")]
    pub Vec<String>,
);

/// Defines a struct with the given fields, plus the options that can be overridden for one test.
/// `#[serde(flatten)]` is not used because it loses line numbers and the spelling of scalars, and
/// accepts unknown keys.
macro_rules! with_overrides {
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            $($fields)*

            /// How long each attempt of the test may run
            #[serde(alias = "timeout")]
            test_timeout: Option<Period<1>>,

            /// How many times to retry the test after a failure or a timeout
            retries: Option<u32>,

            /// The command that runs the test, in place of the suite's command
            command: Option<Words>,

            /// Environment variables to add to those of the suite
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
            env: Vec<Pair<Variable, Text>>,

            /// Resource requests to add to those of the suite
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, String>>")]
            requests: Vec<Pair<Resource, Quantity>>,

            /// Resource limits to add to those of the suite
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, String>>")]
            limits: Vec<Pair<Resource, Quantity>>,
        }

        impl $name {
            /// Substitutes a matrix combination's values for their `{key}` placeholders.
            pub fn fill(&mut self, fill: &impl Fn(&str) -> String) -> anyhow::Result<()> {
                for word in self.command.iter_mut().flat_map(|words| &mut words.0) {
                    *word = fill(word);
                }
                Pair::fill(&mut self.env, fill)?;
                Pair::fill_checked(&mut self.requests, fill)?;
                Pair::fill_checked(&mut self.limits, fill)
            }

            pub fn overrides(&self) -> Overrides {
                Overrides {
                    test_timeout: self.test_timeout.map(|period| period.0),
                    retries: self.retries,
                    command: self.command.clone().map(|words| words.0),
                    verbatim: false,
                    env: Env::plain(Pair::map(&self.env)),
                    requests: Pair::map(&self.requests),
                    limits: Pair::map(&self.limits),
                    load_error: None,
                }
            }
        }
    };
}

with_overrides! {
    #[derive(Debug, Default)]
    #[serde(expecting = "a test's name, or `name:` and its options")]
    #[schemars(rename = "Test")]
    pub struct TestEntry {
        /// The test's name
        pub name: String,

        #[serde(skip)]
        pub line: u64,
    }
}

with_overrides! {
    #[derive(Debug)]
    #[serde(expecting = "`match:` and options")]
    pub struct Rule {
        /// A regular expression. The rule applies to the tests whose names match
        #[serde(rename = "match")]
        pub pattern: Pattern,
    }
}

impl TestEntry {
    /// Reads the `tests:` key. With nothing under it, the key means a suite of zero tests, which
    /// differs from leaving the key out.
    pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Self>>, D::Error> {
        let entries = Option::<Vec<Spanned<TextOr<Self>>>>::deserialize(deserializer)?;
        let entry = |entry: Spanned<TextOr<Self>>| {
            let line = entry.referenced.line();
            match entry.value {
                TextOr::Text(name) => Self { name, line, ..Self::default() },
                TextOr::Other(test) => Self { line, ..test },
            }
        };
        Ok(Some(entries.into_iter().flatten().map(entry).collect()))
    }
}
