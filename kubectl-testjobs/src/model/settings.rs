//! The options that hold for a whole run.

use std::num::NonZeroU32;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub parallelism: NonZeroU32,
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
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parallelism: const { NonZeroU32::new(50).unwrap() },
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
