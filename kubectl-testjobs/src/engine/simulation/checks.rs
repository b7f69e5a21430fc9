//! The invariants other than verdicts: `--parallelism` and the retry limits are respected, every
//! stop has a cause, and the run leaves nothing behind.

use std::time::Duration;

use super::World;
use super::model::Job;
use super::pod::Pod;
use crate::engine::Effect;
use crate::journal::{Entry, Stop};
use crate::model::{Execution, Keep, Outcome, Reason, TestId, Verdict, Why, Work, since};
use crate::observe::Container;
use crate::worker::Command;

impl World {
    /// Checks an effect of the driver that holds the run's lease.
    pub(super) fn check_effect(&self, effect: &Effect) {
        let has_verdict = |job: &str| {
            self.stored.executions().any(|entry| entry.name == job) || self.is_unused_worker(job)
        };
        let is_ordinary =
            |job: &str| self.model.jobs.get(job).is_some_and(|it| self.is_ordinary(it));
        match effect {
            Effect::Create { job, work: Work::Worker(id), repeated: false } => {
                self.check_worker_number(job, *id)
            }
            Effect::Send { command: Command::Run { assignment, .. }, .. } => {
                self.check_units(&assignment.tests)
            }
            Effect::Create { job, work: Work::Tests(tests), repeated: false } => {
                self.check_window(job);
                self.check_units(tests);
            }
            Effect::Remove { job, .. } => assert!(
                has_verdict(job) || !is_ordinary(job) || self.stored.stop().is_some(),
                "Job {job} is deleted before its verdict is stored"
            ),
            Effect::Stop { pod } => {
                let job = &self.model.pod(pod).view.job;
                assert!(
                    has_verdict(job) || !is_ordinary(job),
                    "pod {pod} is stopped before its verdict is stored"
                );
            }
            _ => {}
        }
    }

    /// Asserts that a new Job does not exceed `--parallelism`.
    fn check_window(&self, job: &str) {
        let open = |pod: &Pod| pod.is_running() && !matches!(pod.view.test, Container::Ended(_));
        let in_flight = |other: &&Job| {
            let pods = self.model.pods.iter().filter(|pod| pod.view.job_uid == other.view.uid);
            let mut pods = pods.peekable();
            other.view.name != job
                && other.view.worker.is_none()
                && self.is_ordinary(other)
                && (pods.peek().is_none() || pods.any(open))
        };
        let others = self.model.jobs.values().filter(in_flight).count();
        let window = self.scenario.plan.settings.parallelism.get() as usize;
        assert!(others < window, "the window is exceeded");
    }

    /// Asserts that a test runs after the earlier tests of its unit, except those that already have
    /// a final bad verdict.
    fn check_units(&self, tests: &[TestId]) {
        assert!(tests.is_sorted(), "tests are out of order");
        for &test in tests {
            for earlier in self.scenario.unit(test).take_while(|&other| other < test) {
                let given_up = self.stored.verdict(earlier).is_some_and(|it| !it.is_good());
                assert!(given_up || tests.contains(&earlier), "{test:?} runs without {earlier:?}");
            }
        }
    }

    /// Whether the holder of the lease created the Job, and nothing has disrupted the Job.
    pub(super) fn is_ordinary(&self, job: &Job) -> bool {
        self.model.disruptions_of(&job.view.name).next().is_none()
            && !self.late.contains_key(&job.view.uid)
    }

    pub(super) fn check_stop(&self, entry: &Entry) {
        let Entry::Stopped(stop) = entry else { return };
        let counts = |&test: &TestId| {
            self.stored.verdict(test).is_some_and(Verdict::is_failure)
                && !self.scenario.is_quarantined(test)
        };
        let (settings, failures) =
            (&self.scenario.plan.settings, self.scenario.plan.ids().filter(counts).count());
        let has_cause = match stop {
            Stop::Cancelled => self.cancelled,
            Stop::MaxFail => settings.max_fail.is_some_and(|it| failures >= it.get() as usize),
            Stop::RunTimeout => {
                settings.run_timeout.is_some_and(|limit| since(self.start, self.now) >= limit)
            }
            Stop::SharedFault(_) => self.scenario.has_lasting_fault(),
        };
        assert!(has_cause, "a stop without a cause: {stop:?}");
    }

    /// The attempts in which a test ran in a Job with only its own unit.
    fn attempts_alone(&self, test: TestId) -> impl Iterator<Item = (&Execution, &Outcome)> {
        self.stored.attempts(test).filter(|(job, _)| {
            !job.is_assignment()
                && self
                    .scenario
                    .is_alone(&job.outcomes.iter().map(|it| it.test).collect::<Vec<_>>())
        })
    }

    /// How many attempts of a test in a Job of its own were cut short by the cluster.
    fn interruptions(&self, test: TestId) -> usize {
        let lost = |&(job, outcome): &(&Execution, &Outcome)| {
            let by_cluster = matches!(outcome.reason, Some(Reason::Evicted | Reason::Lost));
            let disrupted = self.model.disruptions_of(&job.name).next().is_some();
            let recreated = self.late.values().any(|(name, _)| *name == job.name);
            assert!(disrupted || recreated || !by_cluster, "lost without a cause: {job:?}");
            let unread = job.log_incomplete && outcome.reason == Some(Reason::NoResult);
            let stays_flaky = disrupted && outcome.next.why() == Some(Why::Interrupted);
            by_cluster || unread || stays_flaky || outcome.reason == Some(Reason::Interrupted)
        };
        self.attempts_alone(test).filter(lost).count()
    }

    pub(super) fn is_out_of_infra_retries(&self, test: TestId) -> bool {
        self.interruptions(test) > self.scenario.plan.settings.infra_retries as usize
    }

    fn check_budgets(&self, test: TestId) {
        let settings = &self.scenario.plan.settings;
        assert!(
            self.interruptions(test) <= settings.infra_retries as usize + 1,
            "{test:?} has too many infrastructure retries"
        );
        // A test that crashes or hangs in a batch runs alone once, and that does not count as a
        // retry.
        let failures: Vec<_> =
            self.stored.attempts(test).filter(|it| it.1.verdict.is_failure()).collect();
        let is_alone =
            |job: &Execution| self.attempts_alone(test).any(|(alone, _)| alone.name == job.name);
        let counted = failures
            .iter()
            .filter(|(job, it)| it.reason == Some(Reason::TestFailed) || is_alone(job));
        let allowed = settings.retries as usize + 1;
        assert!(counted.count() <= allowed, "{test:?} has too many retries");
        let shared_faults = self.stored.executions().any(|it| it.fault.is_some());
        let last = self.stored.outcomes(test).next_back().map(|outcome| outcome.verdict);
        if last.is_some_and(Verdict::is_failure)
            && self.stored.stop().is_none()
            && settings.max_retries.is_none()
            && !shared_faults
        {
            assert!(failures.len() >= allowed, "{test:?} has too few retries");
        }
    }

    /// Asserts that every test has a verdict within the retry limits, and that no pod or Job is
    /// left behind.
    pub(super) fn check_end(&self) {
        let plan = &self.scenario.plan;
        assert_eq!(self.stored.summary().judged(), plan.tests.len());
        plan.ids().for_each(|test| self.check_budgets(test));
        let most = plan.settings.max_retries.map_or(usize::MAX, |most| most as usize);
        assert!(self.stored.retries() <= most, "the run has too many retries");

        // A Job that is created after the run's last list is left to its deadline and TTL.
        let end = self.stored.finished_at().unwrap();
        let too_late = |uid: &String| {
            self.late.get(uid).is_some_and(|&(_, at)| since(at, end) < Duration::from_secs(30))
        };
        for pod in self.model.pods.iter().filter(|pod| !too_late(&pod.view.job_uid)) {
            let beyond_reach = pod.node_lost_at.is_some()
                || pod.view.orphaned
                || self.kept.contains(&pod.view.job);
            assert!(beyond_reach || !pod.is_running(), "pod {} is left running", pod.view.name);
        }
        for job in self.model.jobs.values().filter(|job| !too_late(&job.view.uid)) {
            let entry = self.stored.executions().find(|entry| entry.name == job.view.name);
            let mut outcomes = entry.iter().flat_map(|entry| &entry.outcomes);
            let wanted = match plan.settings.keep {
                Keep::All => entry.is_some(),
                Keep::Failed => {
                    outcomes.any(|outcome| !outcome.verdict.is_good())
                        || entry.is_some_and(|it| it.fault.is_some())
                }
                Keep::None => false,
            };
            assert!(
                wanted || self.kept.contains(&job.view.name),
                "Job {} is left behind",
                job.view.name
            );
        }
    }
}
