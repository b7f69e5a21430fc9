//! The options that apply to a whole run.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

use super::{Bounds, Digests, EnvSecrets, PullPolicy, Source};

/// The entries of `--quarantine`. Each entry is a test's name, a case's name, or the two joined by
/// `::`. With several parts, a test's name without its part matches that test in every part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quarantine(pub BTreeSet<String>);

/// The run-wide options. Most fields are the value of the flag with the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub parallelism: NonZeroU32,
    pub workers: Option<NonZeroU32>,
    pub test_timeout: Duration,
    pub start_timeout: Duration,
    pub run_timeout: Option<Duration>,
    pub retries: u32,
    pub infra_retries: u32,
    pub max_fail: Option<NonZeroU32>,
    pub fail_on_flaky: bool,
    pub batch: Batch,
    pub keep: Keep,
    pub linger: Duration,
    pub ttl: Duration,
    pub record_ttl: Duration,
    pub max_retries: Option<u32>,
    pub quarantine: Quarantine,
    pub history: Option<HistoryUse>,
    pub source: Option<Source>,
    pub env_secrets: EnvSecrets,
    /// The digests that are known before the run starts: from a probe pod, from the pods that
    /// listed the tests, or from the run that this run repeats.
    pub digests: Digests,
    /// The pull policy for each image that could not be pinned.
    pub pull_policies: BTreeMap<String, PullPolicy>,
    /// A Job in the cluster drives the run. Clients do not take over from that Job, and get the
    /// run's logs through the record.
    pub driven_in_cluster: bool,
}

/// How to run the driver in the cluster, for `--driver-image`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverPod {
    pub image: String,
    pub service_account: String,
    pub bounds: Vec<Bounds>,
}

/// Which history a run reads, and whether the run is added to that history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryUse {
    pub name: String,
    pub read_only: bool,
}

impl Settings {
    /// How many Secrets must be created to store the run. A plan that was read from a record needs
    /// none.
    pub fn secrets_to_store(&self) -> usize {
        let source = self.source.as_ref().filter(|source| source.archive.is_some());
        source.map_or(0, |source| source.chunks)
            + self.env_secrets.values.as_ref().map_or(0, |values| values.len())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parallelism: const { NonZeroU32::new(50).unwrap() },
            workers: None,
            test_timeout: Duration::from_mins(30),
            start_timeout: Duration::from_mins(5),
            run_timeout: None,
            retries: 0,
            infra_retries: 3,
            max_fail: None,
            fail_on_flaky: false,
            batch: Batch::NONE,
            keep: Keep::Failed,
            linger: Duration::from_secs(30),
            ttl: Duration::from_hours(1),
            record_ttl: Duration::from_hours(24),
            max_retries: None,
            quarantine: Quarantine::default(),
            history: None,
            source: None,
            env_secrets: EnvSecrets::default(),
            digests: Digests::default(),
            pull_policies: BTreeMap::new(),
            driven_in_cluster: false,
        }
    }
}

/// How many tests share a Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    Fixed(NonZeroU32),
    Auto,
}

impl Batch {
    /// Each test gets a Job of its own.
    pub const NONE: Self = Self::Fixed(NonZeroU32::MIN);
}

/// Which finished Jobs stay until their TTL.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    Failed,
    All,
    None,
}
