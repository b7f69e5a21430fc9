//! The policy's settings, and the file that holds them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer};

use crate::{labels, yaml};

/// The settings that a platform team can choose. [`Policy::default`] equals a policy file that sets
/// nothing.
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
    /// Changes and denies nothing, but warns about everything that `Enforce` would do.
    Warn,
}

/// Reads null as the default, since a YAML section whose lines are all commented out is null.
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

/// The default TTL and its bounds in seconds, with `0 <= min <= default <= max`.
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

/// A label's key. Labels are checked when the policy is loaded, because one invalid label would
/// make the API server refuse every test Job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct LabelKey(String);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct LabelValue(String);

impl TryFrom<String> for LabelKey {
    type Error = labels::Invalid;

    fn try_from(key: String) -> Result<Self, labels::Invalid> {
        labels::check_key(&key).map(|()| Self(key))
    }
}

impl TryFrom<String> for LabelValue {
    type Error = labels::Invalid;

    fn try_from(value: String) -> Result<Self, labels::Invalid> {
        labels::check_value(&value).map(|()| Self(value))
    }
}
