//! From a ledger to a [`Run`].

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use testjobs_common::naming::{MAX_NAME, slug};

use super::{Ledger, Stop};
use crate::model::{
    API_VERSION, Attempt, Execution, Outcome, Problem, Reason, Results, Run, State, Summary,
    TestId, TestResult, Verdict,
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

/// Where a results folder differs from what the journal says was saved.
#[derive(Debug, Default)]
pub struct Gaps {
    pub missing: HashSet<String>,
    /// The logs of which it has only the last lines.
    pub tails: HashSet<String>,
}

impl Gaps {
    fn mark(&self, attempt: &mut Attempt) {
        attempt.log_incomplete |= attempt.log.as_deref().is_some_and(|it| self.tails.contains(it));
        attempt.log.take_if(|path| self.missing.contains(&**path));
        for path in [&mut attempt.sidecar_logs, &mut attempt.artifacts] {
            path.take_if(|path| self.missing.contains(path));
        }
    }
}

// A Job's name is its own slug. Taking the slug keeps a tampered record inside the results folder.

pub fn turn_name(job: &str, turn: u32) -> String {
    format!("{job}.{turn}")
}

/// The logs of a worker's turns are in one folder.
pub fn log_path(execution: &str) -> String {
    match execution.rsplit_once('.').map(|(job, turn)| (job, turn.parse::<u32>())) {
        Some((job, Ok(turn))) => format!("{}/{turn}.log", turns_path(job)),
        _ => format!("{}.log", sidecar_path(execution)),
    }
}

pub fn turns_path(job: &str) -> String {
    format!("{}.turns", sidecar_path(job))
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
        let problem = |job: &Execution| {
            let how = job.unexplained.as_deref().unwrap_or_default();
            let (reason, message) = match (job.pod.worker, job.outcomes.len()) {
                (Some(number), 0) => {
                    (Reason::WorkerFailed, format!("worker {number} {how} after its last test"))
                }
                (_, tests) => {
                    let command = repeat_command(&identity.id, &job.name);
                    let message = format!(
                        "a batch of {tests} tests {how}, and they all passed when run apart. To \
                         repeat it: {command}"
                    );
                    (Reason::BatchFailed, message)
                }
            };
            let log = job.log.then(|| log_path(&job.name));
            Problem { reason, message, job: job.pod.job.clone(), log }
        };
        Run {
            api_version: API_VERSION.into(),
            kind: "Run".into(),
            id: identity.id.clone(),
            namespace: identity.namespace.clone(),
            image: self.plan().image().map(str::to_owned),
            image_digests: self.digests().clone(),
            image_ids: Vec::new(),
            source: self.plan().settings.source.as_ref().map(|source| source.summary.clone()),
            quarantine: None,
            state,
            exit_code: finished_at.map(|_| self.exit() as u8),
            message: self.stop().map(Stop::to_string),
            started_at: Some(identity.started_at),
            finished_at,
            summary: Summary {
                tests: self.summary(),
                cases: self.case_summary(),
                quarantined: self.quarantined(),
            },
            problems: self.unexplained().take(MAX_PROBLEMS).map(problem).collect(),
            tests: Results::default(),
        }
    }

    /// The run with all but its tests.
    fn heading(&self, identity: &Identity, unfinished: State) -> Run {
        let counts = |outcome: &Outcome| outcome.reason != Some(Reason::ImageChanged);
        let counted = self.executions().filter(|it| it.outcomes.iter().any(counts));
        let spellings: BTreeSet<&String> = counted.flat_map(|job| &job.pod.image_id).collect();
        let mut digests = HashSet::new();
        let image_ids = spellings.into_iter().filter(|&id| digests.insert(id.rsplit('@').next()));
        Run {
            quarantine: self.quarantine_notes(),
            image_ids: image_ids.cloned().collect(),
            ..self.overview(identity, unfinished)
        }
    }

    pub fn run(&self, identity: &Identity, unfinished: State) -> Run {
        let mut texts = HashSet::new();
        Run {
            tests: self.plan().ids().map(|id| share_texts(self.result(id), &mut texts)).collect(),
            ..self.heading(identity, unfinished)
        }
    }

    /// The same as a results folder has it, in no more memory than the ledger took.
    pub fn into_run(self, identity: &Identity, unfinished: State, gaps: Gaps) -> Run {
        let heading = self.heading(identity, unfinished);
        let tests = Results::made_by(self.plan().tests.len(), move |position| {
            let mut test = self.result(TestId(position));
            test.attempts.iter_mut().for_each(|attempt| gaps.mark(attempt));
            test
        });
        Run { tests, ..heading }
    }

    pub fn result(&self, id: TestId) -> TestResult {
        let test = self.plan().test(id);
        let verdict = self.verdict(id);
        let deciding = verdict.and_then(|_| self.deciding(id));
        let stop = self.stop().filter(|_| verdict == Some(Verdict::Cancelled));
        // A collected vector has room for four, and most of 50,000 tests need one.
        let mut attempts = Vec::with_capacity(self.attempts(id).count());
        attempts.extend(self.attempts(id).map(|(job, outcome)| job.attempt(outcome)));
        TestResult {
            name: test.name.clone(),
            part: self.plan().part(test.part).name.clone(),
            cases: verdict.map(|_| self.cases(id)).unwrap_or_default(),
            group: test.group.clone(),
            iteration: test.iteration,
            verdict,
            quarantined: self.is_quarantined(id),
            history: test.past,
            reason: stop.map(Stop::reason).or_else(|| deciding?.reason.clone()),
            message: deciding.and_then(|outcome| outcome.message.clone()),
            duration_seconds: deciding.and_then(|outcome| outcome.seconds),
            attempts,
        }
    }
}

/// Keeps one copy of what every test of a batch repeats, which is much of a large run's memory.
fn share_texts(mut test: TestResult, known: &mut HashSet<Arc<str>>) -> TestResult {
    for Attempt { pod, node, image_id, log, .. } in &mut test.attempts {
        for text in [pod, node, image_id, log].into_iter().flatten() {
            match known.get(text) {
                Some(shared) => *text = Arc::clone(shared),
                None => _ = known.insert(Arc::clone(text)),
            }
        }
    }
    test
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
            worker: self.pod.worker,
            turn: self.is_turn().then(|| self.name.clone()),
            pod: self.pod.name.as_deref().map(Arc::from),
            node: self.pod.node.as_deref().map(Arc::from),
            image_id: self.pod.image_id.as_deref().map(Arc::from),
            created_at: self.pod.created_at,
            started_at: self.started_at,
            finished_at: self.finished_at,
            log: self.log.then(|| log_path(&self.name).into()),
            log_incomplete: self.log_incomplete,
            sidecar_logs: self.pod.sidecars.then(|| sidecar_path(&self.pod.job)),
            artifacts: self.artifacts.then(|| artifacts_path(&self.pod.job)),
            ..Attempt::default()
        }
    }
}
