//! The keys that a suite file has beyond the flags.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::values::{Pair, Pattern, Period, Quantity, Resource, Text, Variable, Words};
use super::yaml::{OneOrMany, TextOr};
use crate::model::Overrides;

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

/// Adds the options that one test can have for itself. `#[serde(flatten)]` would do, but that it
/// loses lines and spellings, and lets unknown keys through.
macro_rules! with_overrides {
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            $($fields)*

            /// How long an attempt may run
            #[serde(alias = "timeout")]
            test_timeout: Option<Period<1>>,

            /// Further attempts after a failure or a timeout
            retries: Option<u32>,

            /// The command, in place of the suite's
            command: Option<Words>,

            /// Environment variables, on top of the suite's
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
            env: Vec<Pair<Variable, Text>>,

            /// Resource requests, on top of the suite's
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, String>>")]
            requests: Vec<Pair<Resource, Quantity>>,

            /// Resource limits, on top of the suite's
            #[serde(default, deserialize_with = "Pair::vec")]
            #[schemars(with = "Option<BTreeMap<String, String>>")]
            limits: Vec<Pair<Resource, Quantity>>,
        }

        impl $name {
            /// Puts a matrix's values in.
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
                    env: Pair::map(&self.env),
                    requests: Pair::map(&self.requests),
                    limits: Pair::map(&self.limits),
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
        /// A regular expression over tests' names
        #[serde(rename = "match")]
        pub pattern: Pattern,
    }
}

impl TestEntry {
    /// `tests:` with nothing under it is a suite of no tests, not one without the key.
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
