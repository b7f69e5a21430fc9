//! A run as people and programs see it: the content of `run.json`.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Coverage, Digests, JunitName, Origin, Past, Reason, Results, SourceSummary};

pub const API_VERSION: &str = "testjobs.dev/v1";

/// The state and results of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub api_version: String,
    pub kind: String,
    pub id: String,
    pub namespace: String,
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Digests::is_empty")]
    pub image_digests: Digests,
    /// The `imageID` that nodes reported for each image, in the attempts that count.
    #[serde(rename = "imageIDs", default)]
    pub image_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceSummary>,
    pub state: State,
    pub exit_code: Option<u8>,
    /// Why the run was stopped early.
    pub message: Option<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub summary: Summary,
    /// The failures that no test's verdict shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// An item for each part that measured coverage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<Coverage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quarantine: Option<QuarantineNotes>,
    /// Left out in a list of runs.
    #[serde(default, skip_serializing_if = "Results::is_empty")]
    pub tests: Results<TestResult>,
}

/// The entries of `--quarantine` that could be removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuarantineNotes {
    /// The entries that name no test or case of this run.
    pub unmatched: Vec<String>,
    /// The entries whose tests have passed throughout the history and in this run.
    pub passing: Vec<String>,
}

/// A failure of a process that no test is blamed for. A run with a problem never exits with 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
    pub job: String,
    pub log: Option<String>,
}

/// The state of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The run was created, and no driver has started on it.
    Submitted,
    Running,
    /// The run is unfinished, and its driver has gone.
    Abandoned,
    Finished,
    Cancelled,
}

/// The result of a test or a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    /// The test failed, and then passed.
    Flaky,
    Failed,
    Timeout,
    Skipped,
    /// The test could not be run or judged.
    Error,
    /// The run was stopped before the test had a result.
    Cancelled,
}

/// How many tests have each verdict. Tests with no verdict yet count only in `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub total: usize,
    pub passed: usize,
    pub flaky: usize,
    pub failed: usize,
    pub timeout: usize,
    pub skipped: usize,
    pub error: usize,
    pub cancelled: usize,
}

/// The counts of a run's tests and, if any test has cases, the counts of the cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub tests: Counts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases: Option<Counts>,
    /// How many of the tests with a verdict are quarantined, if the run has a quarantine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quarantined: Option<usize>,
}

/// One test's verdict, and the attempts that led to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    pub name: String,
    /// The name of the test's part, or null in a run of one part.
    #[serde(default)]
    pub part: Option<String>,
    pub group: Option<Arc<str>>,
    pub iteration: u32,
    #[serde(flatten)]
    pub location: Location,
    pub verdict: Option<Verdict>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub duration_seconds: Option<f64>,
    /// The test's verdict does not decide the run's exit code.
    #[serde(default)]
    pub quarantined: bool,
    /// The test's history before this run, if the run uses a history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<Past>,
    /// The cases of the attempt that decided the verdict.
    #[serde(default)]
    pub cases: Vec<Case>,
    /// The attempts, oldest first.
    pub attempts: Vec<Attempt>,
}

/// A result that a test's report holds, such as one `it()` of a test file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    pub verdict: Verdict,
    pub message: Option<String>,
    pub duration_seconds: Option<f64>,
    #[serde(default)]
    pub quarantined: bool,
    /// What the framework told, from which a run's report fills in `location`.
    #[serde(skip)]
    pub origin: Origin,
    #[serde(flatten)]
    pub location: Location,
}

/// Where a test or a case is, as far as its framework tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// Relative to the working directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<NonZeroU32>,
    /// Its place in the framework's own JUnit report.
    #[serde(skip)]
    pub junit: Option<JunitName>,
}

impl Case {
    pub fn new(name: impl Into<String>, verdict: Verdict) -> Self {
        let (message, duration_seconds, origin, location) = Default::default();
        Self {
            name: name.into(),
            verdict,
            message,
            duration_seconds,
            quarantined: false,
            origin,
            location,
        }
    }
}

/// One test's share of an execution. The tests of a batch share its Job, times and log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// Null while the attempt runs, and never `flaky`.
    pub verdict: Option<Verdict>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub exit_code: Option<i32>,
    pub job: Option<String>,
    /// The number of the worker that ran the attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    /// The name of the worker's assignment. The JSON field keeps its released name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    pub pod: Option<Arc<str>>,
    pub node: Option<Arc<str>>,
    #[serde(rename = "imageID")]
    pub image_id: Option<Arc<str>>,
    /// When the Job was created.
    pub created_at: Option<Timestamp>,
    /// When the test's container started.
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub duration_seconds: Option<f64>,
    /// The path of the log. Like all paths here, it is relative to the results folder.
    pub log: Option<Arc<str>>,
    pub log_incomplete: bool,
    /// The end of the test's output, for an attempt that did not pass.
    pub log_tail: Option<String>,
    /// In a batch, the start and end in bytes of each part of `log` that belongs to this test.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log_ranges: Vec<[u64; 2]>,
    /// The logs of the pod's other containers are in this folder.
    pub sidecar_logs: Option<String>,
    pub artifacts: Option<String>,
    /// The log of the attempt's worker outside its tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_log: Option<String>,
    /// Other tests had run before this one in its process, or on its worker.
    #[serde(skip)]
    pub follows_others: bool,
}

impl Attempt {
    /// The name that the attempts of one execution share.
    pub fn execution(&self) -> Option<&String> {
        self.turn.as_ref().or(self.job.as_ref())
    }
}

impl Run {
    /// The run without its tests.
    pub fn overview(&self) -> Self {
        Self {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            id: self.id.clone(),
            namespace: self.namespace.clone(),
            image: self.image.clone(),
            image_digests: self.image_digests.clone(),
            image_ids: self.image_ids.clone(),
            message: self.message.clone(),
            problems: self.problems.clone(),
            coverage: self.coverage.clone(),
            source: self.source.clone(),
            quarantine: self.quarantine.clone(),
            tests: Results::default(),
            ..*self
        }
    }

    /// The tests for which something went wrong in any attempt, each with its position in `tests`.
    pub fn troubled(&self) -> Vec<(usize, TestResult)> {
        let is_bad = |verdict: Option<Verdict>| {
            verdict.is_some_and(|it| {
                !matches!(it, Verdict::Passed | Verdict::Skipped | Verdict::Cancelled)
            })
        };
        let all = self.tests.iter().enumerate();
        all.filter(|(_, test)| {
            is_bad(test.verdict)
                || test.attempts.iter().any(|it| it.verdict.is_some_and(Verdict::is_failure))
        })
        .map(|(position, test)| (position, test.into_owned()))
        .collect()
    }
}

impl TestResult {
    pub fn title(&self) -> String {
        title(&self.name, self.iteration)
    }

    /// The notes to show beside the verdict: that the test is quarantined and, if it failed or was
    /// flaky, its history.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let at_fault = self.verdict.is_some_and(|it| it.is_failure() || it == Verdict::Flaky);
        let past = self.history.filter(|_| at_fault).map(Past::remark);
        self.quarantined.then(|| "quarantined".into()).into_iter().chain(past)
    }
}

/// A test's name for people, which tells its iterations apart.
pub fn title(name: &str, iteration: u32) -> String {
    if iteration > 1 { format!("{name} #{iteration}") } else { name.to_owned() }
}

impl State {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Cancelled)
    }
}

impl Verdict {
    pub const ALL: [Self; 7] = [
        Self::Passed,
        Self::Flaky,
        Self::Failed,
        Self::Timeout,
        Self::Skipped,
        Self::Error,
        Self::Cancelled,
    ];

    /// Whether this verdict lets the run exit with 0.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky | Self::Skipped)
    }

    /// Whether the test itself is at fault.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout)
    }
}

impl Counts {
    /// Adds `step`, which may be negative, to the count of this verdict.
    pub fn change(&mut self, verdict: Verdict, step: isize) {
        let count = self.slot(verdict);
        *count = count.saturating_add_signed(step);
    }

    pub fn count(mut self, verdict: Verdict) -> usize {
        *self.slot(verdict)
    }

    /// How many tests have a verdict.
    pub fn judged(self) -> usize {
        Verdict::ALL.into_iter().map(|verdict| self.count(verdict)).sum()
    }

    fn slot(&mut self, verdict: Verdict) -> &mut usize {
        match verdict {
            Verdict::Passed => &mut self.passed,
            Verdict::Flaky => &mut self.flaky,
            Verdict::Failed => &mut self.failed,
            Verdict::Timeout => &mut self.timeout,
            Verdict::Skipped => &mut self.skipped,
            Verdict::Error => &mut self.error,
            Verdict::Cancelled => &mut self.cancelled,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
