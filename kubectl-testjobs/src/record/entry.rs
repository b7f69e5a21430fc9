//! The journal's entries. Their serialized form is a stored format.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::plan::TestId;
use crate::run::Verdict;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    /// A Job's attempt ended.
    Job(Box<JobEntry>),
    /// Results that were held now stand (`Done`), or their tests run again (`Split`).
    Released { tests: Vec<TestId>, next: Next },
    /// No further test may start, and those under way are to be cancelled.
    Stopped(Stop),
    /// The last entry. Tests with no verdict by now never get to run.
    Finished(Timestamp),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct JobEntry {
    pub job: String,
    pub pod: Option<String>,
    pub node: Option<String>,
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub exit_code: Option<i32>,
    /// Whether the driver saved a log in its results folder. Likewise `sidecars` and `artifacts`.
    pub log: bool,
    pub log_incomplete: bool,
    pub sidecars: bool,
    pub artifacts: bool,
    /// How a batch failed, if nothing says which of its tests is at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unexplained: Option<String>,
    pub outcomes: Vec<Outcome>,
}

/// What one attempt says about one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub test: TestId,
    pub verdict: Verdict,
    /// Stored, not derived, so that a later release reads the same verdicts from this journal.
    pub next: Next,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
    /// The bytes of a batch's log that are this test's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_ranges: Vec<[u64; 2]>,
}

/// What becomes of a test after an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Next {
    Done,
    /// It runs again, alone, using one of `--retries`.
    Retry,
    /// It runs again, alone, using one of `--infra-retries`.
    InfraRetry,
    /// Its batch did not settle it. It runs again in one of at most this size, using no retry.
    Split(usize),
    /// Its result is good and its process failed. It stands if a suspect of that batch keeps the
    /// run red. Otherwise the test runs again, in a batch of at most this size.
    Held(usize),
}

impl Next {
    pub fn runs_again(self) -> bool {
        !matches!(self, Self::Done | Self::Held(_))
    }
}

/// The reason of a test that was running when its batch was stopped.
pub const UNFINISHED: &str = "Unfinished";

impl Outcome {
    /// Whether this test may be why its process failed.
    pub fn is_suspect(&self) -> bool {
        self.verdict.is_failure() || self.reason.as_deref() == Some(UNFINISHED)
    }
}

/// Why a run was stopped early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
    Cancelled,
    MaxFail,
    RunTimeout,
    /// What keeps one test from starting would keep them all.
    SharedFault {
        reason: String,
        message: String,
    },
}

impl Stop {
    /// The reason given to the tests that it cancels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Cancelled => "Cancelled",
            Self::MaxFail => "MaxFail",
            Self::RunTimeout => "RunTimeout",
            Self::SharedFault { .. } => "SharedFault",
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::MaxFail => f.write_str("the run reached --max-fail"),
            Self::RunTimeout => f.write_str("the run reached --run-timeout"),
            Self::SharedFault { reason, message } => {
                write!(f, "no test can start: {reason}: {message}")
            }
        }
    }
}
