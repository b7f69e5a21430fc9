//! What the engine is told, and what it asks for. Jobs and pods go by name.

use jiff::Timestamp;

use super::grade::Evidence;
use crate::journal::Entry;
use crate::model::{Adjustment, Cause, Notice, PartId, TestId, Work};
use crate::observe::{Complaint, JobView, PodView, Refusal, Snapshot};
use crate::worker::{Order, Turn, TurnEnd};

#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    Cancel,
    Job(JobView),
    JobDeleted(JobView),
    Pod(Box<PodView>),
    PodDeleted(Box<PodView>),
    /// All of the run's Jobs and pods. It may be stale, so what it lacks is only suspect.
    Listed(Snapshot),
    Created(String, Result<JobView, Refusal>),
    Inspected(String, Snapshot),
    Diagnosed(Vec<Complaint>),
    /// A followed log has ended, which is a sign that its container has.
    LogEnded(String),
    Collected(String, Evidence),
    Stored,
    CollectedRest(String),
    Removed(String),
    Worker(String, Box<News>),
}

/// Of a worker. What its log says comes in order, and before the `Collected` that ends it.
#[derive(Clone, Debug)]
pub enum News {
    Ready,
    /// With its node's time. The turn before it has had its `Ended`.
    Began(Turn, Option<Timestamp>),
    Ended {
        end: TurnEnd,
        at: Option<Timestamp>,
        evidence: Evidence,
    },
    /// The log ends in the turn that began last.
    Cut(Evidence),
    /// The turns up to this one are over, even if the log has lost them.
    Over(u32),
    Yielded(u32),
    Wants(u32),
    Leaving,
    /// The process of a worker that `--watch` keeps has ended.
    Exited(i32),
    /// The log has been read as far as it went.
    CaughtUp,
    /// No further order can reach it, and perhaps why.
    Detached(Option<String>),
    /// No worker of this run can be used.
    Refused(Cause),
}

/// Each names the [`Input`] that answers it, if one does. Only `Create` can fail: the others are
/// repeated until they succeed, or matter too little.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// `Created`. If it is `repeated`, an earlier try may have made the Job.
    Create {
        job: String,
        work: Work,
        repeated: bool,
    },
    /// It holds for every later `Create`.
    Adjust(Adjustment),
    /// `Listed`, sooner than it would come anyway.
    List,
    /// `Inspected`: read one Job and its pods directly.
    Inspect {
        job: String,
    },
    /// `Diagnosed`: read the warning events.
    Diagnose,
    /// Make the Job controller look at a Job again.
    Nudge {
        job: String,
    },
    /// Stream a running test's log, which may be rotated or deleted before it ends.
    Follow {
        job: String,
        tests: Vec<TestId>,
        pod: Box<PodView>,
    },
    /// `Collected`: save the test's log and artifacts.
    Collect {
        job: String,
        tests: Vec<TestId>,
        pod: Box<PodView>,
    },
    /// `Worker`: follow a worker's log and, unless it is another driver's, `attach` to give it orders.
    Connect {
        job: String,
        part: PartId,
        pod: Box<PodView>,
        attach: bool,
    },
    Order {
        job: String,
        order: Order,
    },
    /// `Collected`: close a worker's input, read the rest of its log, and save its artifacts.
    CollectWorker {
        job: String,
        part: PartId,
        pod: Box<PodView>,
    },
    /// `Stored`: append to the journal. With no entries, it proves that this driver is still the one.
    Store(Vec<Entry>),
    /// Let the artifacts helper end.
    Release {
        pod: String,
    },
    /// Stop a pod's containers, keeping the pod and its logs.
    Stop {
        pod: String,
    },
    /// `CollectedRest`: save the other containers' logs, and the test's again if it was running.
    CollectRest {
        job: String,
        pod: Box<PodView>,
        test_log: bool,
    },
    /// `Removed`: delete a Job with its pods, and the named pods without waiting for their node.
    Remove {
        job: String,
        pods: Vec<String>,
    },
    /// Delete a pod whose Job was deleted without it.
    RemoveOrphan {
        pod: String,
    },
    Notify(Notice),
}
