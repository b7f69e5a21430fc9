//! Executions. An execution is one run of some tests in one process: a Job's test container, or one
//! assignment of a worker. It records where the tests ran, how the process ended, and each test's
//! outcome.

use std::time::Duration;

use jiff::Timestamp;

use super::coverage::Measurement;
use super::origin::Origin;
use super::plan::{PartId, TestId};
use super::reason::{Cause, Reason};
use super::run::{Case, Verdict};

/// One run of some tests in one process. A worker has an execution for each assignment, and a last
/// execution with no outcomes for its own exit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Execution {
    /// Unique in the run, and also the name of the log. This is the Job's name, except for a
    /// worker's assignments.
    pub name: String,
    pub pod: Pod,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub exit_code: Option<i32>,
    /// Whether the driver saved a log in its results folder.
    pub log: bool,
    /// Part of the log could not be read.
    pub log_incomplete: bool,
    /// Whether the driver saved artifacts in its results folder.
    pub artifacts: bool,
    /// A fault that no test is blamed for. A fault that a test is blamed for is in that test's
    /// outcome.
    pub fault: Option<Fault>,
    pub checks: Checks,
    /// Set if the process measured coverage.
    pub coverage: Option<Measurement>,
    pub outcomes: Vec<Outcome>,
}

/// Something that went wrong in a process as a whole: a non-zero exit, a crash, a hang, or running
/// out of memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub cause: Cause,
    /// The tests that may have caused the fault. Empty if no test is more suspect than the others.
    pub suspects: Vec<TestId>,
}

/// What became of the checks at the end of a process, such as teardown or a search for leaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checks {
    #[default]
    Passed,
    /// The process is a worker's, and runs the checks after a later assignment.
    Pending,
    /// The checks never ran, or a test's failure may hide their result.
    Unproven,
}

/// The Job and pod in which an execution ran, or was meant to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub job: String,
    pub name: Option<String>,
    pub node: Option<String>,
    pub image_id: Option<String>,
    /// When the Job was created.
    pub created_at: Option<Timestamp>,
    /// Whether the logs of the pod's other containers were saved.
    pub sidecars: bool,
    /// The worker's number, if the pod is a worker.
    pub worker: Option<u32>,
}

/// What a Job is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// One test, or a batch of tests from one package or binary.
    Tests(Vec<TestId>),
    Worker(WorkerId),
    /// A worker that `--watch` keeps from one round to the next.
    KeptWorker(WorkerId),
}

/// Identifies a worker by the part whose tests it runs, and by a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId {
    pub part: PartId,
    /// Counts from 1. No two workers have the same number at the same time.
    pub number: u32,
}

/// What one execution says about one test. `run.json` combines an outcome and its execution into an
/// attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub test: TestId,
    pub verdict: Verdict,
    /// This is stored and not derived, so that a later release reads the same verdicts from the
    /// journal.
    pub next: Next,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub seconds: Option<f64>,
    /// The last lines of the test's output.
    pub tail: Option<String>,
    /// The byte ranges of a batch's log that belong to this test.
    pub log_ranges: Vec<[u64; 2]>,
    pub cases: Vec<Case>,
    /// The list of cases is complete, and nothing went wrong outside the cases.
    pub cases_say_all: bool,
    pub origin: Origin,
}

/// What becomes of a test after an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// The test does not run again.
    Done,
    /// The test passed or was skipped, but its process does not prove that. The result stands in a
    /// run that fails anyway. Otherwise the test runs again before the run ends.
    Provisional,
    Rerun(Rerun),
}

/// Why a test runs again, and with which other tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rerun {
    pub why: Why,
    pub on: Placement,
}

/// Why a test runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// The test failed, and uses one of its `--retries`.
    Retry,
    /// The cluster cut the attempt short.
    Interrupted,
    /// The rerun finds the test to blame for a fault, or shows whether a blamed test also fails
    /// alone.
    Isolate,
    /// The rerun confirms a provisional result.
    Verify,
    /// The pod had the wrong image or architecture.
    WrongImage,
    /// The process ended before the test did, or another test of its unit runs again.
    Unfinished,
    /// The test's result stands, but its coverage data was lost.
    Coverage,
}

/// Which other tests a test runs with when it runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// The test runs in a Job with the same tests as in its last attempt.
    SameBatch,
    /// The test runs in a Job with only the rest of its unit.
    OwnJob,
    /// The test runs in a batch of at most this many tests.
    Batch(usize),
}

/// How an execution ended.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// The process exited by itself with this code.
    Exited(i32),
    OutOfMemory,
    /// The worker failed in the middle of the assignment.
    WorkerFailed(Cause),
    /// The pod is gone, and only the Job's status shows that the execution failed.
    JobFailed(Cause),
    TimedOut(Cause),
    /// The cluster stopped or lost the pod. Another attempt may well succeed.
    Interrupted(Cause),
    /// The tests never started.
    CannotStart(Cause),
    /// The pod had the wrong image or architecture, so none of its results count.
    WrongImage(Cause),
    /// The run was stopped before the execution ended.
    Cancelled,
}

/// When the cluster began to stop a test's process. The test is not blamed for what the process did
/// after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterruptionWindow {
    pub began: Began,
    /// The process ended badly, and may have done so before the interruption began.
    pub exit_in_doubt: bool,
}

/// What is known of when an interruption began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Began {
    /// The interruption began between these two times.
    Between(Timestamp, Timestamp),
    /// The interruption began at most this long before the process ended.
    BeforeTheEnd(Duration),
}

/// A message for the user that is not stored in the journal.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// A Job was created, or a worker began an assignment, for these tests.
    Started { job: String, tests: Vec<TestId> },
    /// A test cannot start yet.
    Waiting { job: String, test: TestId, cause: Cause },
    /// Workers keep failing to start, so the tests of a part run in Jobs.
    WithoutWorkers(Cause),
    /// The set-up of a Job has taken this long, and the run's other Jobs repeat it.
    SlowSetup(std::time::Duration),
    /// A worker's set-up has failed. No test has the worker's log, which ends with `tail`.
    WorkerSetupFailed { tail: String },
}

impl Execution {
    /// Whether this execution is an assignment of a worker.
    pub fn is_assignment(&self) -> bool {
        self.pod.worker.is_some() && self.name != self.pod.job
    }

    /// Whether this is the end of a worker itself, which has what happened outside its assignments.
    pub fn is_worker_exit(&self) -> bool {
        self.pod.worker.is_some() && !self.is_assignment()
    }

    pub fn tests(&self) -> impl Iterator<Item = TestId> {
        self.outcomes.iter().map(|outcome| outcome.test)
    }

    /// How many retries this execution counts against `--max-retries`. The retry of a whole batch
    /// counts as one.
    pub fn retries(&self) -> usize {
        let retries = self.outcomes.iter().filter_map(|outcome| outcome.next.rerun());
        let mut retries = retries.filter(|rerun| rerun.why == Why::Retry).peekable();
        if retries.peek().is_some_and(|it| it.on == Placement::SameBatch) {
            1
        } else {
            retries.count()
        }
    }
}

impl End {
    /// How the process failed, unless it succeeded or something outside the process ended it.
    pub fn fault(&self) -> Option<Cause> {
        match self {
            Self::Exited(0)
            | Self::Interrupted(_)
            | Self::CannotStart(_)
            | Self::WrongImage(_)
            | Self::Cancelled => None,
            Self::Exited(code) => {
                Some(Cause::new(Reason::ExitCode, format!("exited with code {code}")))
            }
            Self::OutOfMemory => Some(Cause::new(Reason::OutOfMemory, "ran out of memory")),
            Self::WorkerFailed(cause) | Self::JobFailed(cause) | Self::TimedOut(cause) => {
                Some(cause.clone())
            }
        }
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
            cases_say_all: false,
            origin: Origin::default(),
        }
    }
}

impl Next {
    pub fn rerun(self) -> Option<Rerun> {
        match self {
            Self::Rerun(rerun) => Some(rerun),
            Self::Done | Self::Provisional => None,
        }
    }

    pub fn why(self) -> Option<Why> {
        self.rerun().map(|rerun| rerun.why)
    }

    pub fn runs_again(self) -> bool {
        self.rerun().is_some()
    }
}

impl Why {
    pub fn on(self, on: Placement) -> Rerun {
        Rerun { why: self, on }
    }
}
