//! The policy's settings, and the file that holds them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer};

use crate::naming::MAX_NAME;
use crate::{labels, yaml};

/// What a platform team can choose. [`Policy::default`] equals a file that sets nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    api_version: Version,
    kind: Kind,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, deserialize_with = "or_default", rename = "ttlSecondsAfterFinished")]
    pub(super) ttl: Ttl,
    #[serde(default = "one_day")]
    pub(super) active_deadline_seconds: NonZeroU32,
    #[serde(default, deserialize_with = "or_default")]
    labels: BTreeMap<LabelKey, LabelValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Version {
    #[serde(rename = "testjobs.dev/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Kind {
    Policy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Changes and denies nothing, and warns of all that `Enforce` would do.
    Warn,
}

/// A section whose lines are all commented out is null.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    section: D,
) -> Result<T, D::Error> {
    Option::deserialize(section).map(Option::unwrap_or_default)
}

const fn one_day() -> NonZeroU32 {
    const { NonZeroU32::new(24 * 3600).expect("a day is not zero") }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            api_version: Version::V1,
            kind: Kind::Policy,
            mode: Mode::default(),
            ttl: Ttl::default(),
            active_deadline_seconds: one_day(),
            labels: BTreeMap::new(),
        }
    }
}

impl Policy {
    pub fn from_yaml(document: &[u8]) -> Result<Self, yaml::Error> {
        yaml::parse(document)
    }

    /// The labels that every test Job and its pods carry.
    pub(super) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.labels.iter().map(|(key, value)| (key.0.as_str(), value.0.as_str()));
        [(labels::TEST_JOB, "true")].into_iter().chain(own)
    }
}

/// Seconds, with `0 <= min <= default <= max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(super) struct Ttl {
    pub default: i32,
    min: i32,
    max: i32,
}

impl Default for Ttl {
    fn default() -> Self {
        Self { default: 3600, min: 60, max: 7 * 24 * 3600 }
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ttl @ Self { default, min, max } = Self::deserialize(deserializer)?;
        if [0, min, default, max].is_sorted() {
            return Ok(ttl);
        }
        Err(serde::de::Error::custom(format_args!(
            "expected 0 <= min <= default <= max, but min is {min}, default {default} and max {max}"
        )))
    }
}

impl Ttl {
    pub fn bound(self, seconds: i64) -> i64 {
        seconds.clamp(self.min.into(), self.max.into())
    }
}

/// Checked on loading, because one invalid label would make the server refuse every test Job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct LabelKey(String);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct LabelValue(String);

const LABEL_RULE: &str =
    "use up to 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit";

impl TryFrom<String> for LabelKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let (prefix, name) = key.split_once('/').map_or((None, &*key), |(a, b)| (Some(a), b));
        let reserved = match prefix {
            Some(prefix) => ["testjobs.dev", "batch.kubernetes.io"].contains(&prefix),
            None => ["job-name", "controller-uid"].contains(&name),
        };
        if reserved {
            Err(format!("the label {key:?} is reserved for testjobs or the Job controller"))
        } else if !is_label_word(name) || !prefix.is_none_or(is_domain) {
            Err(format!(
                "{key:?} is not a label key: after an optional domain and '/', {LABEL_RULE}"
            ))
        } else {
            Ok(Self(key))
        }
    }
}

impl TryFrom<String> for LabelValue {
    type Error = String;

    fn try_from(value: String) -> Result<Self, String> {
        if value.is_empty() || is_label_word(&value) {
            Ok(Self(value))
        } else {
            Err(format!("{value:?} is not a label value: {LABEL_RULE}"))
        }
    }
}

fn is_label_word(word: &str) -> bool {
    word.len() <= MAX_NAME && is_word(word, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253 && name.split('.').all(|part| is_word(part, plain, "-"))
}

/// Whether `word` has only `plain` characters, and `inner` ones between them.
fn is_word(word: &str, plain: fn(char) -> bool, inner: &str) -> bool {
    word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|c| plain(c) || inner.contains(c))
}
