//! What the engine is told, and what it asks for. Jobs and pods go by name.

use super::grade::Evidence;
use crate::journal::Entry;
use crate::model::{Notice, TestId};
use crate::observe::{Complaint, JobView, PodView, Refusal, Snapshot};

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
}

/// Each names the [`Input`] that answers it, if one does. Only `Create` can fail: the others are
/// repeated until they succeed, or matter too little.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// `Created`. If it is `repeated`, an earlier try may have made the Job.
    Create {
        job: String,
        tests: Vec<TestId>,
        repeated: bool,
    },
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
