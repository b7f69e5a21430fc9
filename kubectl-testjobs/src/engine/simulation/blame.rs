//! Checks each test's verdict against what the test really did, whatever the run's exit code is.

use super::World;
use super::model::Disruption;
use super::pod::Pod;
use super::process::{Act, Reaction};
use super::scenario::When;
use crate::model::{Execution, Exit, Reason, TestId, Verdict};

impl Act {
    fn is_fault(self) -> bool {
        self.is_reported_failure()
            || matches!(
                self,
                Self::Leak | Self::HangAtExit | Self::Crash | Self::OutOfMemory | Self::Hang
            )
    }
}

impl World {
    pub(super) fn check_verdicts(&self) {
        self.stored.executions().for_each(|job| self.check_blame(job));
        for test in self.scenario.plan.ids() {
            self.check_pass(test);
            self.check_behaviour(test);
        }
        let fails = |test| match self.verdict(test) {
            _ if self.stored.is_quarantined(test) => false,
            Verdict::Flaky => self.scenario.plan.settings.fail_on_flaky,
            verdict => verdict.is_failure(),
        };
        let (exit, fails) = (self.stored.exit(), self.scenario.plan.ids().any(fails));
        assert!(
            fails || exit != Exit::TestsFailed || self.has_a_doubtful_case(),
            "no test has the verdict that the exit code calls for"
        );
        assert!(!fails || exit != Exit::Success, "the run exits 0 though a verdict fails it");
    }

    /// Whether a test is an `error` only for a quarantined case that failed during an interruption.
    /// That test counts as flaky.
    fn has_a_doubtful_case(&self) -> bool {
        let in_doubt = |test| self.stored.result(test).reason == Some(Reason::Interrupted);
        self.scenario.plan.settings.fail_on_flaky && self.scenario.plan.ids().any(in_doubt)
    }

    fn verdict(&self, test: TestId) -> Verdict {
        self.stored.verdict(test).expect("every test has a verdict")
    }

    pub(super) fn pods_of(&self, job: &str) -> impl Iterator<Item = &Pod> {
        self.model.pods.iter().filter(move |pod| pod.view.job == job)
    }

    pub(super) fn has_the_runs_image(&self, pod: &Pod) -> bool {
        let own = self.stored.digests().0.get("image").map(|digest| format!("image@{digest}"));
        own.is_none() || self.host_of(pod).image_id == own
    }

    /// Asserts that a good verdict comes from a process in which the test really passed or was
    /// skipped.
    fn check_pass(&self, test: TestId) {
        let verdict = self.verdict(test);
        let Some((job, _)) = self.stored.attempts(test).next_back().filter(|_| verdict.is_good())
        else {
            return;
        };
        let pod = self.model.pod(if job.is_assignment() {
            &job.name
        } else {
            job.pod.name.as_ref().unwrap()
        });
        let is_true = pod.process.act_of(test).is_some_and(|actual| match actual {
            Act::Skip => verdict != Verdict::Passed,
            _ => actual.is_reported_pass() && verdict != Verdict::Skipped,
        });
        assert!(is_true && self.has_the_runs_image(pod), "a false pass: {test:?} in {}", job.name);
    }

    /// Whether a disruption of this Job could be mistaken for a test's own failure. Such a mistake
    /// can fail a run, but never pass one.
    fn may_be_wrongly_blamed(&self, job: &str) -> bool {
        // A test on a lost node seems to hang until the node is reported as lost.
        self.pods_of(job).any(|pod| pod.node_lost_at.is_some() || self.was_stopped_unseen(pod))
    }

    /// Whether the cluster stopped a test, and the driver had no way to know that before it judged
    /// the test. The test's reaction to the signal, or its slow death, then looks like its own fault.
    fn was_stopped_unseen(&self, pod: &Pod) -> bool {
        let host = self.host_of(pod);
        let mut disruptions = self.model.disruptions_of(&host.view.job);
        let fails_on_signal = pod.process.reaction == Some(Reaction::ReportsFailure);
        // A driver that cancels or times out an attempt does not wait to see how its pod ends.
        let is_cut_off = |it: &Execution| {
            it.pod.name.as_ref() == Some(&host.view.name) && it.exit_code.is_none()
        };
        let is_cut_off = self.stored.executions().any(is_cut_off);
        let is_by_kubelet = host.kill.as_ref().is_some_and(|kill| kill.late_interruption.is_some());
        if is_by_kubelet && host.disrupted {
            // The kubelet says that it evicted a pod only when the pod has ended. A second disruption
            // can remove the pod before then.
            return is_cut_off || (fails_on_signal && disruptions.count() > 1);
        }
        // Only an eviction through the API leaves a condition with its time on the pod, and that
        // condition goes with the Job. A plain deletion leaves nothing.
        let is_job_deleted =
            disruptions.any(|it| matches!(it, Disruption::DeleteJob | Disruption::OrphanPod));
        fails_on_signal
            && (!host.disrupted || is_job_deleted || (is_cut_off && self.stored.stop().is_some()))
    }

    /// Asserts that no test is blamed for something that it did not do, and no process for a fault
    /// that it did not have.
    fn check_blame(&self, job: &Execution) {
        let has_fault = |pod: &Pod| pod.process.performed.iter().any(|it| it.0.is_fault());
        for outcome in job.outcomes.iter().filter(|outcome| outcome.verdict.is_failure()) {
            // A unit that has a process to itself is blamed as a whole for that process's fault.
            let is_at_fault = self.pods_of(&job.name).any(|pod| {
                pod.process.act_of(outcome.test).is_some_and(Act::is_fault)
                    || (self.scenario.is_alone(&pod.process.tests) && has_fault(pod))
            });
            assert!(
                is_at_fault || self.may_be_wrongly_blamed(&job.name),
                "a false failure: {job:?}"
            );
        }
        let mut pods = self.model.pods.iter().filter(|pod| pod.view.job.starts_with(&job.name));
        let is_true =
            job.fault.is_none() || pods.any(has_fault) || self.may_be_wrongly_blamed(&job.name);
        assert!(is_true, "a false problem: {job:?}");
    }

    /// Asserts that a test which always behaves the same gets the verdict that it would get on a
    /// healthy cluster.
    fn check_behaviour(&self, test: TestId) {
        let (act, when) = self.scenario.behaviours[test.0];
        let is_plain = |other: TestId| {
            other == test || matches!(self.scenario.behaviours[other.0].0, Act::Pass | Act::Slow)
        };
        if when != When::Always
            || act == Act::NeedsPrevious
            || !self.scenario.unit(test).all(is_plain)
        {
            return;
        }
        let verdict = self.verdict(test);
        let is_red = self.stored.exit() != Exit::Success;
        let is_true = match (act, verdict) {
            (Act::Pass | Act::Slow, Verdict::Passed)
            | (Act::Recover, Verdict::Flaky)
            | (Act::Skip, Verdict::Skipped)
            | (Act::ExitEarly, Verdict::Error)
            | (Act::Hang | Act::HangAtExit, Verdict::Timeout) => true,
            // As in a plain run, the test has passed and its process has failed.
            (Act::Leak | Act::HangAtExit, Verdict::Passed) => is_red,
            (_, Verdict::Failed) => act.is_fault(),
            _ => false,
        };
        let was_suspect = |(job, it): (&Execution, &crate::model::Outcome)| {
            let worker = self.stored.executions().find(|end| end.name == job.pod.job);
            job.fault.is_some()
                || worker.is_some_and(|it| it.fault.is_some())
                || it.reason == Some(Reason::Interrupted)
        };
        let is_excused = match verdict {
            Verdict::Cancelled => self.stored.stop().is_some(),
            Verdict::Error => {
                self.scenario.has_lasting_fault()
                    || self.is_out_of_infra_retries(test)
                    || self.stored.attempts(test).any(was_suspect)
            }
            Verdict::Flaky => self.stored.attempts(test).any(was_suspect),
            _ => false,
        };
        let is_wrongly_blamed =
            self.stored.attempts(test).any(|(job, _)| self.may_be_wrongly_blamed(&job.name));
        assert!(
            is_true || is_excused || is_wrongly_blamed,
            "{test:?} is {verdict}, and does {act:?}"
        );
    }
}
