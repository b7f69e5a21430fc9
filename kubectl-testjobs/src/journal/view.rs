//! From a ledger to a [`Run`].

use std::collections::BTreeSet;

use jiff::Timestamp;
use testjobs_common::naming::{MAX_NAME, slug};

use super::{Ledger, Stop};
use crate::model::{
    API_VERSION, Attempt, Execution, Outcome, Problem, Reason, Run, State, Summary, TestId,
    TestResult, Verdict,
};

/// The head of a record holds them, and must stay small.
const MAX_PROBLEMS: usize = 100;

/// What a run is apart from its plan and journal.
#[derive(Clone, Debug)]
pub struct Identity {
    pub id: String,
    pub namespace: String,
    pub started_at: Timestamp,
}

// A Job's name is its own slug. Taking the slug keeps a tampered record inside the results folder.

pub fn log_path(job: &str) -> String {
    format!("{}.log", sidecar_path(job))
}

pub fn sidecar_path(job: &str) -> String {
    format!("logs/{}", slug(job, MAX_NAME))
}

pub fn artifacts_path(job: &str) -> String {
    format!("artifacts/{}", slug(job, MAX_NAME))
}

/// The command that runs the tests of one Job together again.
pub fn repeat_command(run: &str, job: &str) -> String {
    format!("kubectl testjobs rerun {run} --job {job}")
}

impl Ledger {
    /// The run without its tests. `unfinished` is its state unless the journal has ended.
    pub fn overview(&self, identity: &Identity, unfinished: State) -> Run {
        let finished_at = self.finished_at();
        let state = match (finished_at, self.stop()) {
            (None, _) => unfinished,
            (Some(_), Some(Stop::Cancelled)) => State::Cancelled,
            (Some(_), _) => State::Finished,
        };
        let problem = |job: &Execution| Problem {
            reason: Reason::BatchFailed,
            message: format!(
                "a batch of {} tests {}, and they all passed when run apart. To repeat it: {}",
                job.outcomes.len(),
                job.unexplained.as_deref().unwrap_or_default(),
                repeat_command(&identity.id, &job.name),
            ),
            job: job.pod.job.clone(),
            log: job.log.then(|| log_path(&job.name)),
        };
        Run {
            api_version: API_VERSION.into(),
            kind: "Run".into(),
            id: identity.id.clone(),
            namespace: identity.namespace.clone(),
            image: self.plan().image().map(str::to_owned),
            image_ids: Vec::new(),
            state,
            exit_code: finished_at.map(|_| self.exit() as u8),
            message: self.stop().map(Stop::to_string),
            started_at: Some(identity.started_at),
            finished_at,
            summary: Summary { tests: self.summary(), cases: self.case_summary() },
            problems: self.unexplained().take(MAX_PROBLEMS).map(problem).collect(),
            tests: Vec::new(),
        }
    }

    pub fn run(&self, identity: &Identity, unfinished: State) -> Run {
        let image_ids: BTreeSet<&String> =
            self.executions().flat_map(|job| &job.pod.image_id).collect();
        Run {
            image_ids: image_ids.into_iter().cloned().collect(),
            tests: self.plan().ids().map(|id| self.result(id)).collect(),
            ..self.overview(identity, unfinished)
        }
    }

    pub fn result(&self, id: TestId) -> TestResult {
        let test = self.plan().test(id);
        let verdict = self.verdict(id);
        let deciding = verdict.and_then(|_| self.deciding(id));
        let stop = self.stop().filter(|_| verdict == Some(Verdict::Cancelled));
        let mut attempts: Vec<Attempt> =
            self.attempts(id).map(|(job, outcome)| job.attempt(outcome)).collect();
        // A vector starts with room for four, and most of 50,000 tests need one.
        attempts.shrink_to_fit();
        TestResult {
            name: test.name.clone(),
            part: self.plan().part(test.part).name.clone(),
            cases: verdict.map(|_| self.cases(id)).unwrap_or_default(),
            group: test.group.clone(),
            iteration: test.iteration,
            verdict,
            reason: stop.map(Stop::reason).or_else(|| deciding?.reason.clone()),
            message: deciding.and_then(|outcome| outcome.message.clone()),
            duration_seconds: deciding.and_then(|outcome| outcome.seconds),
            attempts,
        }
    }
}

impl Execution {
    pub fn attempt(&self, outcome: &Outcome) -> Attempt {
        Attempt {
            // The framework's own retries are within the attempt.
            verdict: Some(if outcome.verdict == Verdict::Flaky {
                Verdict::Passed
            } else {
                outcome.verdict
            }),
            reason: outcome.reason.clone(),
            message: outcome.message.clone(),
            duration_seconds: outcome.seconds,
            log_tail: outcome.tail.clone(),
            log_ranges: outcome.log_ranges.clone(),
            ..self.open_attempt()
        }
    }

    /// What is known of an attempt that has no verdict yet.
    pub fn open_attempt(&self) -> Attempt {
        Attempt {
            exit_code: self.exit_code,
            job: Some(self.pod.job.clone()),
            pod: self.pod.name.clone(),
            node: self.pod.node.clone(),
            image_id: self.pod.image_id.clone(),
            created_at: self.pod.created_at,
            started_at: self.started_at,
            finished_at: self.finished_at,
            log: self.log.then(|| log_path(&self.name)),
            log_incomplete: self.log_incomplete,
            sidecar_logs: self.pod.sidecars.then(|| sidecar_path(&self.pod.job)),
            artifacts: self.artifacts.then(|| artifacts_path(&self.name)),
            ..Attempt::default()
        }
    }
}
