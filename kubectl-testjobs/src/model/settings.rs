//! The options that hold for a whole run.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use super::{Bounds, Digests, Source};

/// What `--quarantine` names. Each entry is a test's name, a case's, or the two joined by `::`.
/// With several parts, a test's name without its part stands for all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quarantine(pub BTreeSet<String>);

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
    /// Known before the run: from the pods that listed its tests, or from the run that it repeats.
    pub digests: Digests,
    /// A Job drives the run. Clients leave that to it, and get its logs through the record.
    pub driven_in_cluster: bool,
}

/// `--driver-image`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverPod {
    pub image: String,
    pub service_account: String,
    pub bounds: Vec<Bounds>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryUse {
    pub name: String,
    pub read_only: bool,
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
            digests: Digests::default(),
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
    /// A Job for each test.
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
