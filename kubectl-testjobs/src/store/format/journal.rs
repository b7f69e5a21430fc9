//! The stored form of the journal's entries. Each version has only added fields and values, so one
//! reader serves all versions, and this release can add to a journal that an earlier release began.

use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::coverage::{Coverage, Measurement};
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
    /// Since version 3.
    Coverage(Vec<Coverage>),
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
    /// The execution's name. Absent if it is the same as the Job's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Only in version 2, where this field holds what is now the message of `fault`.
    #[serde(skip_serializing)]
    unexplained: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<u32>,
    // Since version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Fault>,
    /// Absent if the closing checks passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    checks: Option<Checks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Measurement>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fault {
    reason: String,
    message: String,
    suspects: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Checks {
    Passed,
    Pending,
    Unproven,
}
mirror!(enum Checks = model::Checks { Passed Pending Unproven });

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
    /// Version 2 stores this field only if the failed cases are in quarantine.
    #[serde(default, alias = "excused", skip_serializing_if = "std::ops::Not::not")]
    cases_say_all: bool,
    // Since version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Names>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Names {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
}
mirror!(struct Names = model::Names { file class title });

impl Names {
    fn of(origin: &model::Origin) -> Option<Self> {
        Some(origin.names().into()).filter(|it| *it != Self::default())
    }
}

fn origin(line: Option<NonZeroU32>, names: Option<Names>) -> model::Origin {
    model::Origin::new(line, names.unwrap_or_default().into())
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
    // Since version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Names>,
}

impl From<model::Case> for Case {
    fn from(
        model::Case { name, verdict, message, duration_seconds, origin, .. }: model::Case,
    ) -> Self {
        let (line, names) = (origin.line, Names::of(&origin));
        Self { name, verdict: verdict.into(), message, duration_seconds, line, names }
    }
}

impl From<Case> for model::Case {
    fn from(Case { name, verdict, message, duration_seconds, line, names }: Case) -> Self {
        Self {
            message,
            duration_seconds,
            origin: origin(line, names),
            ..Self::new(name, verdict.into())
        }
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
    // Up to version 2.
    Retry,
    InfraRetry,
    Split(usize),
    Held(usize),
    // Since version 3.
    Provisional,
    Rerun { why: Why, on: Placement },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Why {
    Retry,
    Interrupted,
    Isolate,
    Verify,
    WrongImage,
    Unfinished,
    Coverage,
}
mirror!(enum Why = model::Why { Retry Interrupted Isolate Verify WrongImage Unfinished Coverage });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    SameBatch,
    OwnJob,
    Batch(usize),
}
mirror!(enum Placement = model::Placement { SameBatch OwnJob Batch(size) });

impl From<model::Next> for Next {
    fn from(next: model::Next) -> Self {
        match next {
            model::Next::Done => Self::Done,
            model::Next::Provisional => Self::Provisional,
            model::Next::Rerun(model::Rerun { why, on }) => {
                Self::Rerun { why: why.into(), on: on.into() }
            }
        }
    }
}

impl Next {
    /// Converts to the model's type. `split` is the reason to give a `Split`, since versions 1 and
    /// 2 store no reason.
    fn open(self, split: model::Why) -> model::Next {
        let (why, on) = match self {
            Self::Done => return model::Next::Done,
            Self::Held(_) | Self::Provisional => return model::Next::Provisional,
            Self::Retry => (model::Why::Retry, model::Placement::OwnJob),
            Self::InfraRetry => (model::Why::Interrupted, model::Placement::OwnJob),
            Self::Split(size) => (split, model::Placement::Batch(size)),
            Self::Rerun { why, on } => (why.into(), on.into()),
        };
        model::Next::Rerun(model::Rerun { why, on })
    }
}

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
            journal::Entry::Rescheduled { tests, next } => {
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
            journal::Entry::Coverage(parts) => Self::Coverage(all(parts)),
            journal::Entry::Finished(at) => Self::Finished(at),
        }
    }
}

impl From<Entry> for journal::Entry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Job(execution) => Self::Ended(Box::new((*execution).into())),
            Entry::Released { tests, next } => Self::Rescheduled {
                tests: tests.into_iter().map(model::TestId).collect(),
                next: next.open(model::Why::Verify),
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
            Entry::Coverage(parts) => Self::Coverage(all(parts)),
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
            cases_say_all: it.cases_say_all,
            line: it.origin.line,
            names: Names::of(&it.origin),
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
            unexplained: None,
            fault: it.fault.map(|model::Fault { cause, suspects }| Fault {
                reason: cause.reason.into(),
                message: cause.message,
                suspects: suspects.iter().map(|id| id.0).collect(),
            }),
            checks: (it.checks != model::Checks::Passed).then(|| it.checks.into()),
            coverage: it.coverage.map(Into::into),
            outcomes: it.outcomes.into_iter().map(outcome).collect(),
        }
    }
}

impl From<Execution> for model::Execution {
    fn from(it: Execution) -> Self {
        // Up to version 2, any failed test that ran again was flaky if it then passed.
        let split = |verdict: &Verdict| match verdict {
            Verdict::Failed | Verdict::Timeout => model::Why::Retry,
            _ => model::Why::Unfinished,
        };
        let older_fault = it.unexplained.map(|message| Fault {
            reason: model::Reason::ExitCode.into(),
            message,
            suspects: Vec::new(),
        });
        let outcome = |it: Outcome| model::Outcome {
            test: model::TestId(it.test),
            next: it.next.open(split(&it.verdict)),
            verdict: it.verdict.into(),
            reason: it.reason.map(Into::into),
            message: it.message,
            seconds: it.seconds,
            tail: it.tail,
            log_ranges: it.log_ranges,
            cases: all(it.cases),
            cases_say_all: it.cases_say_all,
            origin: origin(it.line, it.names),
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
            fault: it.fault.or(older_fault).map(|Fault { reason, message, suspects }| {
                model::Fault {
                    cause: model::Cause::new(reason, message),
                    suspects: suspects.into_iter().map(model::TestId).collect(),
                }
            }),
            checks: it.checks.map(Into::into).unwrap_or_default(),
            coverage: it.coverage.map(Into::into),
            outcomes: it.outcomes.into_iter().map(outcome).collect(),
        }
    }
}
