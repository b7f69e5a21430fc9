//! What a run is to do. A plan never changes, and is stored in the run's record, so its serialized
//! form is a format: a field is never renamed or removed. A new one has a default and is left out
//! while it holds that, since `--if-exists resume` compares digests of this form.

pub mod container;
mod job;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::job::{DEFAULT_CONTAINER, JobRequest, PLACEHOLDER, VARIABLES};
use crate::framework;

/// A plan with its pod template: all that is needed to make the run's Jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub plan: Arc<Plan>,
    /// A Job's `spec.template`, complete but for what depends on the run's id and on the test. It
    /// is valid as it stands, since the record's owner Job holds it. Read back from there, it has
    /// the server's defaults too.
    pub template: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub image: String,
    /// The name of the container that is the test.
    pub container: String,
    /// With `{test}` still in it. Empty for the image's own command, or the framework's default.
    pub command: Vec<String>,
    pub framework: Option<framework::Config>,
    /// The folder in the test container that is saved after each attempt.
    pub artifacts: Option<String>,
    /// The user's labels, for Jobs, pods and the record.
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub job: JobBase,
    pub settings: Settings,
    /// In the order of reports.
    pub tests: Vec<Test>,
}

/// What a Job's manifest, given as the pod template, has outside its pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobBase {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: Map<String, Value>,
}

/// The container that hands over `--artifacts`. It runs `tar -tf -` with `stdin` and `stdinOnce`,
/// so it needs nothing but tar, and waits until a client attaches and sends an empty archive.
pub const ARTIFACTS_CONTAINER: &str = "testjobs-artifacts";

/// Where [`ARTIFACTS_CONTAINER`] sees the test's artifacts.
pub const ARTIFACTS_MOUNT: &str = "/testjobs-artifacts";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    Failed,
    All,
    None,
}

/// A test's position in [`Plan::tests`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestId(pub usize);

/// One iteration of one test: the unit that gets a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Test {
    /// Unique within the run, but for iterations.
    pub name: String,
    /// The package or binary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// What the framework calls the test, where that is not `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// From 1.
    pub iteration: u32,
    /// From `--timings`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Box<Overrides>>,
    /// Tests with the same number and iteration always share a process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tie: Option<usize>,
}

/// What one test does differently from the rest of its run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overrides {
    pub test_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub command: Option<Vec<String>>,
    /// Whether `{test}` in `command` is plain text.
    pub verbatim: bool,
    pub env: BTreeMap<String, String>,
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
}

impl Overrides {
    /// These, with `later` laid over them.
    #[must_use]
    pub fn then(mut self, later: Self) -> Self {
        self.test_timeout = later.test_timeout.or(self.test_timeout);
        self.retries = later.retries.or(self.retries);
        self.command = later.command.or(self.command);
        self.env.extend(later.env);
        self.requests.extend(later.requests);
        self.limits.extend(later.limits);
        self
    }
}

impl Test {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            group: None,
            selector: None,
            iteration: 1,
            expected_seconds: None,
            overrides: None,
            tie: None,
        }
    }

    pub fn selector(&self) -> &str {
        self.selector.as_deref().unwrap_or(&self.name)
    }
}

impl Plan {
    /// A plan with default settings that runs the image's own command.
    pub fn new(image: impl Into<String>, tests: Vec<Test>) -> Self {
        Self {
            image: image.into(),
            container: "test".into(),
            command: Vec::new(),
            framework: None,
            artifacts: None,
            labels: BTreeMap::new(),
            job: JobBase::default(),
            settings: Settings::default(),
            tests,
        }
    }

    pub fn test(&self, id: TestId) -> &Test {
        &self.tests[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = TestId> + use<> {
        (0..self.tests.len()).map(TestId)
    }

    pub fn timeout(&self, id: TestId) -> Duration {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.test_timeout);
        own.unwrap_or(self.settings.test_timeout)
    }

    pub fn retries(&self, id: TestId) -> u32 {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.retries);
        own.unwrap_or(self.settings.retries)
    }

    /// Whether two tests are one, or can never be parted.
    pub fn are_tied(&self, a: TestId, b: TestId) -> bool {
        let (first, second) = (self.test(a), self.test(b));
        a == b
            || (first.tie.is_some()
                && (first.tie, first.iteration) == (second.tie, second.iteration))
    }

    /// Whether these tests are as few as can run: one, or some that can never be parted.
    pub fn are_alone(&self, tests: &[TestId]) -> bool {
        tests.iter().all(|&test| self.are_tied(tests[0], test))
    }

    /// Whether tests start different programs, so that one which cannot be started says nothing
    /// about the others.
    pub fn program_varies(&self) -> bool {
        self.command.first().is_some_and(|program| program.contains(PLACEHOLDER))
            || self.framework.as_ref().is_some_and(|f| f.binaries.len() > 1)
    }
}
