//! Builds a [`Run`], the content of `run.json`, from a ledger. Also defines the paths in the
//! results folder.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use testjobs_common::naming::{MAX_NAME, digest, slug};

use super::{Ledger, OpenFault, Stop};
use crate::model::{
    API_VERSION, Attempt, Execution, Location, Origin, Outcome, Problem, Reason, Results, Run,
    State, Summary, TestId, TestResult, Verdict, Why,
};

/// The most problems that a run lists. They are stored in the head of the record, which must stay
/// small.
const MAX_PROBLEMS: usize = 100;

/// The facts about a run that are in neither its plan nor its journal.
#[derive(Clone, Debug)]
pub struct Identity {
    pub id: String,
    pub namespace: String,
    pub started_at: Timestamp,
}

/// Where a results folder differs from what the journal says was saved.
#[derive(Debug, Default)]
pub struct Gaps {
    /// The paths that the folder lacks.
    pub missing: HashSet<String>,
    /// The logs of which the folder has only the last lines.
    pub tails: HashSet<String>,
}

impl Gaps {
    /// Corrects an attempt's paths and `log_incomplete` to match the folder.
    fn apply_to(&self, attempt: &mut Attempt) {
        attempt.log_incomplete |= attempt.log.as_deref().is_some_and(|it| self.tails.contains(it));
        attempt.log.take_if(|path| self.missing.contains(&**path));
        for path in [&mut attempt.sidecar_logs, &mut attempt.artifacts, &mut attempt.worker_log] {
            path.take_if(|path| self.missing.contains(path));
        }
    }
}

// The paths below use the slug of a Job's name. A real name is its own slug, but the slug keeps the
// paths from a tampered record inside the results folder.

/// The name of the execution for a worker's assignment.
pub fn assignment_name(job: &str, assignment: u32) -> String {
    format!("{job}.{assignment}")
}

/// The path of an execution's log. The logs of a worker's assignments share one folder.
pub fn log_path(execution: &str) -> String {
    match execution.rsplit_once('.').map(|(job, assignment)| (job, assignment.parse::<u32>())) {
        Some((job, Ok(assignment))) => format!("{}/{assignment}.log", assignments_path(job)),
        _ => format!("{}.log", sidecar_path(execution)),
    }
}

pub fn assignments_path(job: &str) -> String {
    format!("{}.turns", sidecar_path(job))
}

pub fn sidecar_path(job: &str) -> String {
    format!("logs/{}", slug(job, MAX_NAME))
}

pub fn artifacts_path(job: &str) -> String {
    format!("artifacts/{}", slug(job, MAX_NAME))
}

/// The folder of the coverage reports of the part with this name, or of a run's only part.
pub fn coverage_path(part: Option<&str>) -> String {
    // Two names can have the same slug.
    let unique = |name: &str| match slug(name, MAX_NAME) {
        same if same == name => same,
        other => format!("{other}-{:.6}", digest(name.as_bytes())),
    };
    part.map_or("coverage".into(), |name| format!("coverage/{}", unique(name)))
}

impl Ledger {
    /// The run without its tests. `unfinished` is the state to report if the journal has not ended.
    pub fn overview(&self, identity: &Identity, unfinished: State) -> Run {
        let finished_at = self.finished_at();
        let state = match (finished_at, self.stop()) {
            (None, _) => unfinished,
            (Some(_), Some(Stop::Cancelled)) => State::Cancelled,
            (Some(_), _) => State::Finished,
        };
        let problem = |OpenFault { execution: job, fault, tests, .. }| {
            let how = &fault.cause.message;
            let (reason, message) = match (job.pod.worker, job.outcomes.is_empty()) {
                (Some(number), true) if job.is_assignment() => {
                    let name = tests.first().map_or("", |&test| &self.plan().test(test).name);
                    let message = format!("a second attempt at {name}, on worker {number}, {how}");
                    (Reason::WorkerFailed, message)
                }
                (Some(number), true) => {
                    (Reason::WorkerFailed, format!("worker {number} {how} after its last test"))
                }
                _ => {
                    let message = format!(
                        "a batch of {} tests {how}, and they all passed when run apart",
                        tests.len()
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
            problems: self.problems().take(MAX_PROBLEMS).map(problem).collect(),
            coverage: self.coverage().to_vec(),
            tests: Results::default(),
        }
    }

    /// The overview, plus the image IDs and the quarantine notes.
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

    /// The whole run, with all its tests.
    pub fn run(&self, identity: &Identity, unfinished: State) -> Run {
        let mut texts = HashSet::new();
        Run {
            tests: self.plan().ids().map(|id| share_texts(self.result(id), &mut texts)).collect(),
            ..self.heading(identity, unfinished)
        }
    }

    /// The whole run as it applies to a results folder with these gaps. Each test's result is built
    /// when it is read, so the run takes no more memory than the ledger did.
    pub fn into_run(self, identity: &Identity, unfinished: State, gaps: Gaps) -> Run {
        let heading = self.heading(identity, unfinished);
        let tests = Results::made_by(self.plan().tests.len(), move |position| {
            let mut test = self.result(TestId(position));
            test.attempts.iter_mut().for_each(|attempt| gaps.apply_to(attempt));
            test
        });
        Run { tests, ..heading }
    }

    pub fn result(&self, id: TestId) -> TestResult {
        let test = self.plan().test(id);
        let verdict = self.verdict(id);
        let deciding = verdict.and_then(|_| Some(self.judgement(id)?.attempt));
        let (reason, message) = verdict.map(|_| self.cause(id)).unwrap_or_default();
        let stop = self.stop().filter(|_| verdict == Some(Verdict::Cancelled));
        // `collect` would allocate room for four attempts, and nearly every test has only one.
        let mut attempts = Vec::with_capacity(self.attempts(id).count());
        attempts.extend(self.attempts(id).map(|(job, outcome)| Attempt {
            worker_log: self.worker_logs.contains(&job.pod.job).then(|| log_path(&job.pod.job)),
            ..job.attempt(outcome)
        }));
        let (mut cases, mut location) =
            (verdict.map(|_| self.cases(id)).unwrap_or_default(), Location::default());
        if let Some(framework) = &self.plan().part(test.part).framework {
            let told = self.outcomes(id).map(|it| &it.origin).rfind(|it| **it != Origin::default());
            location = framework.locate(test, told.unwrap_or(&Origin::default()));
            for case in &mut cases {
                case.location = framework.locate_case(&location, case);
            }
        }
        TestResult {
            name: test.name.clone(),
            part: self.plan().part(test.part).name.clone(),
            cases,
            location,
            group: test.group.clone(),
            iteration: test.iteration,
            verdict,
            quarantined: self.is_quarantined(id),
            history: test.past,
            reason: stop.map(Stop::reason).or(reason),
            message,
            duration_seconds: deciding.and_then(|outcome| outcome.seconds),
            attempts,
        }
    }

    /// The reason and the message that go with a test's verdict.
    pub fn cause(&self, id: TestId) -> (Option<Reason>, Option<String>) {
        let Some(judgement) = self.judgement(id) else { return (None, None) };
        let Outcome { reason, message, next, .. } = judgement.attempt;
        let last = self.outcomes(id).next_back().map(|outcome| outcome.verdict);
        if judgement.by_interruption {
            let message =
                "failed at about the time when the cluster interrupted its pod, and then passed";
            (Some(Reason::Interrupted), Some(message.into()))
        } else if let Some(fault) =
            self.flaky_by(id).filter(|_| judgement.verdict == Verdict::Passed)
        {
            (
                fault.suspects.is_empty().then_some(Reason::BatchFailed),
                Some(format!("passed after its batch or worker {}", fault.cause.message)),
            )
        } else if next.why() == Some(Why::Isolate) && last == Some(Verdict::Passed) {
            let how = message.as_deref().unwrap_or("failed");
            (reason.clone(), Some(format!("{how} beside other tests, and passed alone")))
        } else {
            (reason.clone(), message.clone())
        }
    }
}

/// Keeps one copy of the strings that every test of a batch repeats, which would otherwise be much
/// of a large run's memory.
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
            // A framework's own retries happen within one attempt, so a flaky outcome is an attempt
            // that passed.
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
            follows_others: self.outcomes[0].test != outcome.test
                || (self.is_assignment() && self.name != assignment_name(&self.pod.job, 1)),
            ..self.open_attempt()
        }
    }

    /// What is known of an attempt that has no verdict yet.
    pub fn open_attempt(&self) -> Attempt {
        Attempt {
            exit_code: self.exit_code,
            job: Some(self.pod.job.clone()).filter(|it| !it.is_empty()),
            worker: self.pod.worker,
            turn: self.is_assignment().then(|| self.name.clone()),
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
