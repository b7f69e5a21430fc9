//! The journal's entries. Version 2 only adds to version 1, so one reader serves both, and a journal
//! that version 1 began can go on.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mirror::{all, mirror};
use crate::{journal, model};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Entry {
    Job(Box<Execution>),
    /// Since version 2.
    Released {
        tests: Vec<usize>,
        next: Next,
    },
    /// Since version 2.
    Pinned {
        image: String,
        digest: String,
    },
    Stopped(Stop),
    Finished(Timestamp),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Execution {
    job: String,
    pod: Option<String>,
    node: Option<String>,
    #[serde(rename = "imageID")]
    image_id: Option<String>,
    created_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    exit_code: Option<i32>,
    log: bool,
    log_incomplete: bool,
    sidecars: bool,
    artifacts: bool,
    outcomes: Vec<Outcome>,
    // Since version 2.
    /// Absent where it is the Job's.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unexplained: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Outcome {
    test: usize,
    verdict: Verdict,
    next: Next,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tail: Option<String>,
    // Since version 2.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    log_ranges: Vec<[u64; 2]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cases: Vec<Case>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    excused: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: String,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(rename = "seconds", skip_serializing_if = "Option::is_none")]
    duration_seconds: Option<f64>,
}
mirror!(@struct model::Case, Case, name verdict message duration_seconds);

impl From<Case> for model::Case {
    fn from(Case { name, verdict, message, duration_seconds }: Case) -> Self {
        Self { name, verdict: verdict.into(), message, duration_seconds, quarantined: false }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Passed,
    Flaky,
    Failed,
    Timeout,
    Skipped,
    Error,
    Cancelled,
}
mirror!(enum Verdict = model::Verdict { Passed Flaky Failed Timeout Skipped Error Cancelled });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Next {
    Done,
    Retry,
    InfraRetry,
    Split(usize),
    /// Since version 2.
    Held(usize),
}
mirror!(enum Next = model::Next { Done Retry InfraRetry Split(size) Held(size) });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
    Cancelled,
    MaxFail,
    RunTimeout,
    SharedFault { reason: String, message: String },
}

impl From<journal::Entry> for Entry {
    fn from(entry: journal::Entry) -> Self {
        match entry {
            journal::Entry::Ended(execution) => Self::Job(Box::new((*execution).into())),
            journal::Entry::Released { tests, next } => {
                Self::Released { tests: tests.iter().map(|id| id.0).collect(), next: next.into() }
            }
            journal::Entry::Stopped(stop) => Self::Stopped(match stop {
                journal::Stop::Cancelled => Stop::Cancelled,
                journal::Stop::MaxFail => Stop::MaxFail,
                journal::Stop::RunTimeout => Stop::RunTimeout,
                journal::Stop::SharedFault(model::Cause { reason, message }) => {
                    Stop::SharedFault { reason: reason.into(), message }
                }
            }),
            journal::Entry::Pinned { image, digest } => Self::Pinned { image, digest },
            journal::Entry::Finished(at) => Self::Finished(at),
        }
    }
}

impl From<Entry> for journal::Entry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Job(execution) => Self::Ended(Box::new((*execution).into())),
            Entry::Released { tests, next } => Self::Released {
                tests: tests.into_iter().map(model::TestId).collect(),
                next: next.into(),
            },
            Entry::Stopped(stop) => Self::Stopped(match stop {
                Stop::Cancelled => journal::Stop::Cancelled,
                Stop::MaxFail => journal::Stop::MaxFail,
                Stop::RunTimeout => journal::Stop::RunTimeout,
                Stop::SharedFault { reason, message } => {
                    journal::Stop::SharedFault(model::Cause::new(reason, message))
                }
            }),
            Entry::Pinned { image, digest } => Self::Pinned { image, digest },
            Entry::Finished(at) => Self::Finished(at),
        }
    }
}

impl From<model::Execution> for Execution {
    fn from(it: model::Execution) -> Self {
        let outcome = |it: model::Outcome| Outcome {
            test: it.test.0,
            verdict: it.verdict.into(),
            next: it.next.into(),
            reason: it.reason.map(Into::into),
            message: it.message,
            seconds: it.seconds,
            tail: it.tail,
            log_ranges: it.log_ranges,
            cases: all(it.cases),
            excused: it.excused,
        };
        let model::Pod { job, name: pod, node, image_id, created_at, sidecars, worker } = it.pod;
        Self {
            name: Some(it.name).filter(|name| *name != job),
            job,
            pod,
            node,
            image_id,
            created_at,
            sidecars,
            worker,
            started_at: it.started_at,
            finished_at: it.finished_at,
            exit_code: it.exit_code,
            log: it.log,
            log_incomplete: it.log_incomplete,
            artifacts: it.artifacts,
            unexplained: it.unexplained,
            outcomes: it.outcomes.into_iter().map(outcome).collect(),
        }
    }
}

impl From<Execution> for model::Execution {
    fn from(it: Execution) -> Self {
        let outcome = |it: Outcome| model::Outcome {
            reason: it.reason.map(Into::into),
            message: it.message,
            seconds: it.seconds,
            tail: it.tail,
            log_ranges: it.log_ranges,
            cases: all(it.cases),
            excused: it.excused,
            ..model::Outcome::new(model::TestId(it.test), it.verdict.into(), it.next.into())
        };
        let Execution { job, pod: name, node, image_id, created_at, sidecars, worker, .. } = it;
        Self {
            name: it.name.unwrap_or_else(|| job.clone()),
            pod: model::Pod { job, name, node, image_id, created_at, sidecars, worker },
            started_at: it.started_at,
            finished_at: it.finished_at,
            exit_code: it.exit_code,
            log: it.log,
            log_incomplete: it.log_incomplete,
            artifacts: it.artifacts,
            unexplained: it.unexplained,
            outcomes: it.outcomes.into_iter().map(outcome).collect(),
        }
    }
}
