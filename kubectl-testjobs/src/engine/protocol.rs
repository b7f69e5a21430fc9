//! The engine's interface: the inputs that the driver feeds in, and the effects that the driver
//! must carry out. Jobs and pods are identified by name.

use jiff::Timestamp;

use super::grade::Evidence;
use crate::journal::Entry;
use crate::model::{Adjustment, Cause, Coverage, Notice, PartId, TestId, Work};
use crate::observe::{JobView, PodView, Refusal, Snapshot, WarningEvent};
use crate::worker::{Assignment, AssignmentEnd, Command};

/// Something that has happened. Where a variant begins with a `String`, that is the name of a Job.
#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    /// The user has cancelled the run.
    Cancel,
    /// The watch reports that a Job was created or has changed.
    Job(JobView),
    /// The watch reports that a Job was deleted.
    JobDeleted(JobView),
    /// The watch reports that a pod was created or has changed.
    Pod(Box<PodView>),
    /// The watch reports that a pod was deleted.
    PodDeleted(Box<PodView>),
    /// A list of all the run's Jobs and pods. A list may be stale, so it does not prove that a
    /// missing object is gone.
    Listed(Snapshot),
    /// The answer to [`Effect::Create`].
    Created(String, Result<JobView, Refusal>),
    /// The answer to [`Effect::Inspect`]. This read is fresh, so a missing object is really gone.
    Inspected(String, Snapshot),
    /// The answer to [`Effect::Diagnose`].
    Diagnosed(Vec<WarningEvent>),
    /// A followed log has ended, which suggests that its container has exited.
    LogEnded(String),
    /// The answer to [`Effect::CheckProgress`].
    Progress(String, Progress),
    /// The answer to [`Effect::Collect`] or [`Effect::CollectWorker`].
    Collected(String, Evidence),
    /// The entries of the last [`Effect::Store`] are in the journal.
    Stored,
    /// The answer to [`Effect::CollectRest`].
    CollectedRest(String),
    /// The answer to [`Effect::Remove`].
    Removed(String),
    /// The answer to [`Effect::MergeCoverage`].
    Merged(Vec<Coverage>),
    /// An event from the log of, or the connection to, the worker in this Job.
    Worker(String, Box<WorkerEvent>),
}

/// What the log of a running batch says about when a test last began, continued or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The time of the last progress, by the node's clock.
    At(Timestamp),
    /// The log shows no test yet.
    NoTestBegan,
    /// The log could not be read, or rotation may have removed the answer.
    Unknown,
}

/// Something that a worker has reported, or that happened to its connection. An assignment is a
/// numbered list of tests that the worker runs in one go.
///
/// Events from the log arrive in order, and before the worker's [`Input::Collected`].
#[derive(Clone, Debug)]
pub enum WorkerEvent {
    /// The worker has started up and accepts assignments.
    Ready,
    /// The worker began this assignment at this time, by the node's clock. The previous assignment
    /// has already had its `Ended`.
    Began(Assignment, Option<Timestamp>),
    /// The assignment that began last has ended.
    Ended {
        end: AssignmentEnd,
        at: Option<Timestamp>,
        evidence: Evidence,
        /// The worker said that it has no teardown or closing hook left to run.
        nothing_pending: bool,
    },
    /// A test of the running assignment began, continued or ended at this time, by the node's clock.
    Progress(Timestamp),
    /// This assignment failed, and log rotation has removed its beginning or its end. A worker
    /// repeats its failures in the log so that none is lost, but this event comes only once for
    /// each.
    Failed(Assignment, AssignmentEnd),
    /// The log ends in the middle of the assignment that began last. This is its output so far.
    Cut(Evidence),
    /// All assignments up to this number have ended, even if the log no longer shows them.
    Over(u32),
    /// The running assignment is slow, so the worker has dropped the queued assignments of this
    /// generation. Other workers may now run those tests.
    Yielded(u32),
    /// The assignment with this number has only its teardown left, and pytest waits to be told
    /// which test is next.
    Wants(u32),
    /// The worker takes no more assignments, and is about to exit.
    Leaving,
    /// The process of a worker that `--watch` keeps has exited with this code. The pod stays.
    Exited(i32),
    /// The driver has read everything that the log held when the driver connected.
    CaughtUp,
    /// The connection for commands is closed. The text says why, if that is known.
    Detached(Option<String>),
    /// No worker of this run can be used, as when the user may not attach to pods.
    Refused(Cause),
}

/// Something that the driver must do. Only `Create` can fail: the driver retries each other effect
/// until it succeeds, or ignores a failure that does no harm.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Create a Job, and answer with [`Input::Created`]. With `repeated`, an earlier request may
    /// already have created the Job.
    Create { job: String, work: Work, repeated: bool },
    /// Apply this change to the manifest of every later `Create`.
    Adjust(Adjustment),
    /// List the run's Jobs and pods ahead of the next periodic list, and answer with
    /// [`Input::Listed`].
    List,
    /// Read one Job and its pods directly, and answer with [`Input::Inspected`].
    Inspect { job: String },
    /// Read the namespace's warning Events, and answer with [`Input::Diagnosed`].
    Diagnose,
    /// Touch a Job so that the Job controller retries its pod now, and not after its back-off.
    Nudge { job: String },
    /// Stream a running test's log, because the log may be rotated or deleted before the test ends.
    Follow { job: String, tests: Vec<TestId>, pod: Box<PodView> },
    /// Read a running batch's log, and answer with [`Input::Progress`].
    CheckProgress { job: String, tests: Vec<TestId>, pod: Box<PodView> },
    /// Save the tests' log and artifacts, and answer with [`Input::Collected`].
    Collect { job: String, tests: Vec<TestId>, pod: Box<PodView> },
    /// Follow a worker's log, and report what it says as [`Input::Worker`]. With `attach`, also
    /// open the worker's standard input for commands. A driver never attaches to another driver's
    /// worker.
    Connect { job: String, part: PartId, pod: Box<PodView>, attach: bool },
    /// Write a command to a worker's standard input.
    Send { job: String, command: Command },
    /// Close a worker's input, read the rest of its log, save its artifacts, and answer with
    /// [`Input::Collected`].
    CollectWorker { job: String, part: PartId, pod: Box<PodView> },
    /// Append entries to the journal, and answer with [`Input::Stored`]. A write with no entries
    /// proves that no other driver has taken over the run.
    Store(Vec<Entry>),
    /// Let the artifacts helper exit. The helper is a sidecar that keeps the files readable after
    /// the test has ended.
    Release { pod: String },
    /// Stop a pod's containers, keeping the pod and its logs.
    Stop { pod: String },
    /// Save the logs of the pod's other containers, and answer with [`Input::CollectedRest`]. With
    /// `test_log`, also save the test's log again, because the test was still running the first
    /// time.
    CollectRest { job: String, pod: Box<PodView>, test_log: bool },
    /// Delete a Job with its pods, and answer with [`Input::Removed`]. Force-delete the named pods,
    /// without waiting for their node.
    Remove { job: String, pods: Vec<String> },
    /// Delete a pod that was left behind when its Job was deleted.
    RemoveOrphan { pod: String },
    /// Merge the coverage data of every part, and answer with [`Input::Merged`].
    MergeCoverage,
    /// Show a message to the user.
    Notify(Notice),
}
