//! One process that ran some tests: where, how it ended, and what it says of each.

use std::time::Duration;

use jiff::Timestamp;

use super::plan::{PartId, TestId};
use super::reason::{Cause, Reason};
use super::run::{Case, Verdict};

/// A worker has one for each of its turns, and at its end one with no outcomes for itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Execution {
    /// Unique in its run, and the name of its log. A pod's only execution has its Job's name.
    pub name: String,
    pub pod: Pod,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub exit_code: Option<i32>,
    /// Whether the driver saved a log in its results folder. Likewise `artifacts`.
    pub log: bool,
    pub log_incomplete: bool,
    pub artifacts: bool,
    /// How a batch or a worker failed, if nothing says which of its tests is at fault.
    pub unexplained: Option<String>,
    pub outcomes: Vec<Outcome>,
}

/// Where an execution happened, or was to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub job: String,
    pub name: Option<String>,
    pub node: Option<String>,
    pub image_id: Option<String>,
    /// When its Job was created.
    pub created_at: Option<Timestamp>,
    /// Whether the logs of its other containers were saved.
    pub sidecars: bool,
    /// Its number, if it is a worker.
    pub worker: Option<u32>,
}

/// What a Job is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// One test, or a batch from one group.
    Tests(Vec<TestId>),
    Worker(WorkerId),
    /// One that `--watch` keeps from round to round.
    KeptWorker(WorkerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId {
    pub part: PartId,
    /// From 1. No two workers have the same at one time.
    pub number: u32,
}

/// What one execution says about one test. `run.json` shows the two together, as an attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub test: TestId,
    pub verdict: Verdict,
    /// Stored, not derived, so that a later release reads the same verdicts from this journal.
    pub next: Next,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub seconds: Option<f64>,
    pub tail: Option<String>,
    /// The bytes of a batch's log that are this test's.
    pub log_ranges: Vec<[u64; 2]>,
    pub cases: Vec<Case>,
    /// Nothing went wrong but cases that are in quarantine.
    pub excused: bool,
}

/// What becomes of a test after an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// How an execution ended.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// By itself, with this exit code.
    Exited(i32),
    OutOfMemory,
    /// Its worker failed in the middle of it.
    WorkerFailed(Cause),
    /// Its pod is gone, and only its Job says that it failed.
    JobFailed(Cause),
    TimedOut(Cause),
    /// The cluster cut it short or lost it. Another try may well succeed.
    Interrupted(Cause),
    CannotStart(Cause),
    /// Its pod had the wrong image or node, so nothing that it did counts.
    Misplaced(Cause),
    Cancelled,
}

/// When something set out to stop a test's process, after which its reports say nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disturbance {
    None,
    From(Timestamp),
    /// At most this long before the process ended.
    Untimed(Duration),
}

/// News for the user, and not for the record.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Started {
        job: String,
        tests: Vec<TestId>,
    },
    /// A test cannot start yet.
    Waiting {
        job: String,
        test: TestId,
        cause: Cause,
    },
    /// Workers come to nothing, so the tests of a part get Jobs of their own.
    WithoutWorkers(Cause),
}

impl Execution {
    /// Whether it is one of several in its pod.
    pub fn is_turn(&self) -> bool {
        self.pod.worker.is_some() && self.name != self.pod.job
    }
}

impl Outcome {
    pub fn new(test: TestId, verdict: Verdict, next: Next) -> Self {
        Self {
            test,
            verdict,
            next,
            reason: None,
            message: None,
            seconds: None,
            tail: None,
            log_ranges: Vec::new(),
            cases: Vec::new(),
            excused: false,
        }
    }

    /// Whether this test may be why its process failed.
    pub fn is_suspect(&self) -> bool {
        self.verdict.is_failure() || self.reason == Some(Reason::Unfinished)
    }
}

impl Next {
    pub fn runs_again(self) -> bool {
        !matches!(self, Self::Done | Self::Held(_))
    }
}
