//! The invariants beyond verdicts: the window, the budgets, the cause of a stop, and a clean end.

use std::time::Duration;

use super::World;
use super::model::Job;
use super::pod::Pod;
use crate::engine::Effect;
use crate::journal::{Entry, Stop};
use crate::model::{Execution, Keep, Outcome, Reason, TestId, Verdict, Work, since};
use crate::observe::Container;
use crate::worker::Order;

impl World {
    /// For an effect of the driver that holds the run.
    pub(super) fn check_effect(&self, effect: &Effect) {
        let has_verdict = |job: &str| {
            self.stored.executions().any(|entry| entry.name == job) || self.is_unused_worker(job)
        };
        let is_ordinary =
            |job: &str| self.model.jobs.get(job).is_some_and(|it| self.is_ordinary(it));
        match effect {
            Effect::Create { job, work: Work::Worker(id), repeated: false } => {
                self.check_staff(job, *id)
            }
            Effect::Order { order: Order::Run { turn, .. }, .. } => self.check_ties(&turn.tests),
            Effect::Create { job, work: Work::Tests(tests), repeated: false } => {
                self.check_window(job);
                self.check_ties(tests);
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

    /// A test runs after all that it is tied to, but for those that have gone wrong for good.
    fn check_ties(&self, tests: &[TestId]) {
        assert!(tests.is_sorted(), "tests are out of order");
        for &test in tests {
            for earlier in self.scenario.unit(test).take_while(|&other| other < test) {
                let given_up = self.stored.verdict(earlier).is_some_and(|it| !it.is_good());
                assert!(given_up || tests.contains(&earlier), "{test:?} runs without {earlier:?}");
            }
        }
    }

    /// Whether the driver made it, and only the driver has touched it.
    pub(super) fn is_ordinary(&self, job: &Job) -> bool {
        self.model.mishaps_of(&job.view.name).next().is_none()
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

    /// The attempts of a test, with no others beside it that could be parted from it.
    fn attempts_alone(&self, test: TestId) -> impl Iterator<Item = (&Execution, &Outcome)> {
        self.stored.attempts(test).filter(|(job, _)| {
            !job.is_turn()
                && self
                    .scenario
                    .is_alone(&job.outcomes.iter().map(|it| it.test).collect::<Vec<_>>())
        })
    }

    /// How often the cluster kept a test that ran alone from a verdict.
    fn interruptions(&self, test: TestId) -> usize {
        let lost = |&(job, outcome): &(&Execution, &Outcome)| {
            let by_cluster = matches!(outcome.reason, Some(Reason::Evicted | Reason::Lost));
            let disturbed = self.model.mishaps_of(&job.name).next().is_some();
            let remade = self.late.values().any(|(name, _)| *name == job.name);
            assert!(disturbed || remade || !by_cluster, "lost without a cause: {job:?}");
            let unread = job.log_incomplete && outcome.reason == Some(Reason::NoResult);
            by_cluster || unread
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
        let failures = self.stored.outcomes(test).filter(|it| it.verdict.is_failure()).count();
        // The time and memory of a batch are shared, so to pass their limits there uses no retry.
        let free = self.stored.attempts(test).filter(|(job, outcome)| {
            let shared = matches!(
                outcome.reason,
                Some(Reason::Timeout | Reason::OutOfMemory | Reason::WorkerFailed)
            );
            shared && !self.attempts_alone(test).any(|(alone, _)| alone.name == job.name)
        });
        let counted = failures - free.count();
        let allowed = settings.retries as usize + 1;
        assert!(counted <= allowed, "{test:?} has too many retries");
        let last = self.stored.outcomes(test).next_back().map(|outcome| outcome.verdict);
        if last.is_some_and(Verdict::is_failure) && self.stored.stop().is_none() {
            assert_eq!(counted, allowed, "{test:?} has too few retries");
        }
        if self.stored.verdict(test) == Some(Verdict::Flaky) {
            assert!(counted < allowed, "{test:?} is flaky by a retry that nobody asked for");
        }
    }

    pub(super) fn check_end(&self) {
        let plan = &self.scenario.plan;
        assert_eq!(self.stored.summary().judged(), plan.tests.len());
        plan.ids().for_each(|test| self.check_budgets(test));

        // A create that lands after the run's last list is left to its deadline and TTL.
        let end = self.stored.finished_at().unwrap();
        let too_late = |uid: &String| {
            self.late.get(uid).is_some_and(|&(_, at)| since(at, end) < Duration::from_secs(30))
        };
        for pod in self.model.pods.iter().filter(|pod| !too_late(&pod.view.job_uid)) {
            let beyond_reach = pod.node_lost_at.is_some() || pod.view.orphaned;
            assert!(beyond_reach || !pod.is_running(), "pod {} is left running", pod.view.name);
        }
        for job in self.model.jobs.values().filter(|job| !too_late(&job.view.uid)) {
            let entry = self.stored.executions().find(|entry| entry.name == job.view.name);
            let mut outcomes = entry.iter().flat_map(|entry| &entry.outcomes);
            let wanted = match plan.settings.keep {
                Keep::All => entry.is_some(),
                Keep::Failed => {
                    outcomes.any(|outcome| !outcome.verdict.is_good())
                        || entry.is_some_and(|it| it.unexplained.is_some())
                }
                Keep::None => false,
            };
            assert!(wanted, "Job {} is left behind", job.view.name);
        }
    }
}
