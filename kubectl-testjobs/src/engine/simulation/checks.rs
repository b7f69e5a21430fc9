//! The invariants, checked against what the model knows and the engine does not.

use super::World;
use super::model::{Job, Pod};
use crate::engine::{Container, Effect};
use crate::plan::Keep;
use crate::record::Entry;
use crate::run::Verdict;

impl World {
    pub(super) fn check_effect(&self, effect: &Effect) {
        match effect {
            Effect::Create { job, repeated: false, .. } => {
                let open =
                    |pod: &Pod| pod.is_running() && !matches!(pod.view.test, Container::Ended(_));
                let in_flight = |other: &&Job| {
                    let mut pods = self
                        .model
                        .pods
                        .iter()
                        .filter(|pod| pod.view.job_uid == other.view.uid)
                        .peekable();
                    // A repeated create makes a second Job if the first is gone by the time it lands.
                    let is_first = self.first_uids[&other.view.name] == other.view.uid;
                    other.view.name != *job
                        && is_first
                        && self.is_ordinary(other)
                        && (pods.peek().is_none() || pods.any(open))
                };
                let others = self.model.jobs.values().filter(in_flight).count();
                assert!(
                    others < self.scenario.plan.settings.parallelism.get() as usize,
                    "the window is exceeded"
                );
            }
            Effect::Remove { job, .. } => {
                let has_verdict = self.stored.jobs().any(|entry| entry.job == *job);
                let needs_one = self.stored.stop().is_none()
                    && self.model.jobs.get(job).is_some_and(|job| self.is_ordinary(job));
                assert!(
                    has_verdict || !needs_one,
                    "Job {job} is deleted before its verdict is stored"
                );
            }
            Effect::Stop { pod } => {
                let job = &self.model.pod(pod).view.job;
                let has_verdict = self.stored.jobs().any(|entry| entry.job == *job);
                let needs_one = self.model.jobs.get(job).is_some_and(|job| self.is_ordinary(job));
                assert!(
                    has_verdict || !needs_one,
                    "pod {pod} is stopped before its verdict is stored"
                );
            }
            _ => {}
        }
    }

    /// Whether the driver made it, and only the driver has touched it.
    fn is_ordinary(&self, job: &Job) -> bool {
        !job.disturbed && !self.late.contains(&job.view.uid)
    }

    pub(super) fn check_entry(&self, entry: &Entry) {
        let Entry::Job(job) = entry else { return };
        for (index, outcome) in job.outcomes.iter().enumerate() {
            let pod = job.pod.as_ref().map(|name| self.model.pod(name));
            // A test that has run alone must also have exited by itself.
            let finished = pod.is_some_and(|pod| {
                index < pod.finished && (job.outcomes.len() > 1 || pod.exited_by_itself)
            });
            assert!(finished || !outcome.verdict.is_good(), "a false pass: {entry:?}");

            let truth = self.scenario.true_verdict(outcome.test, false);
            // Behind a lost node, a test that will never end looks like one that hangs.
            let frozen = pod.is_some_and(|pod| pod.node_lost_at.is_some());
            let blamed = outcome.verdict.is_failure() && !frozen;
            assert!(!blamed || outcome.verdict == truth, "a false failure: {entry:?}");
        }
    }

    pub(super) fn check_end(&self) {
        let settings = &self.scenario.plan.settings;
        assert_eq!(self.stored.summary().judged(), self.scenario.plan.tests.len());
        for test in self.scenario.plan.ids() {
            let frozen = |name: &String| self.model.pod(name).node_lost_at.is_some();
            let excused = self.stored.stop().is_some()
                || (settings.infra_retries == 0 && self.rate > 0.0)
                || self.stored.attempts(test).any(|(job, _)| job.pod.as_ref().is_some_and(frozen));
            let (verdict, truth) =
                (self.stored.verdict(test).unwrap(), self.scenario.true_verdict(test, true));
            assert!(excused || verdict == truth, "test {} is {verdict}, not {truth}", test.0);
        }

        // A create that lands after the run's last list is left to its deadline and TTL.
        for pod in self.model.pods.iter().filter(|pod| !self.late.contains(&pod.view.job_uid)) {
            let beyond_reach = pod.node_lost_at.is_some() || pod.view.orphaned;
            assert!(beyond_reach || !pod.is_running(), "pod {} is left running", pod.view.name);
        }
        for job in self.model.jobs.values().filter(|job| !self.late.contains(&job.view.uid)) {
            let entry = self.stored.jobs().find(|entry| entry.job == job.view.name);
            let verdicts: Vec<Verdict> =
                entry.iter().flat_map(|entry| &entry.outcomes).map(|o| o.verdict).collect();
            let wanted = match settings.keep {
                Keep::All => entry.is_some(),
                Keep::Failed => verdicts.iter().any(|verdict| !verdict.is_good()),
                Keep::None => false,
            };
            assert!(wanted, "Job {} is left behind", job.view.name);
        }
    }
}
