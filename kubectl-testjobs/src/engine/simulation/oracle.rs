//! Holds verdicts to what each process really did. It shares no logic with the engine.

use std::time::Duration;

use super::World;
use super::model::Mishap;
use super::pod::{GRACE, Pod};
use super::process::{Act, Reaction};
use super::scenario::When;
use crate::journal::Identity;
use crate::model::{Execution, Exit, State, TestId, Verdict, since};

impl Act {
    fn is_reported_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Careless)
    }

    fn spoils_the_exit(self) -> bool {
        matches!(self, Self::Fail | Self::Leak | Self::Crash | Self::OutOfMemory | Self::Hang)
    }
}

/// The model pod that holds an execution's process.
pub fn process_name(execution: &Execution) -> Option<&String> {
    if execution.is_turn() { Some(&execution.name) } else { execution.pod.name.as_ref() }
}

impl World {
    pub(super) fn check_verdicts(&self) {
        for job in self.stored.executions().filter(|job| !job.outcomes.is_empty()) {
            self.check_blame(job);
            if self.is_of_another_digest(&job.pod.job, job.pod.name.as_deref())
                && job.pod.image_id.is_some()
            {
                let counted = job.outcomes.iter().find(|it| it.verdict != Verdict::Error);
                assert_eq!(counted, None, "another digest counts");
            } else {
                self.check_nothing_is_dropped(job);
            }
        }
        for test in self.scenario.plan.ids() {
            self.check_pass(test);
            self.check_habit(test);
        }
        let red = self.scenario.plan.ids().any(|test| self.keeps_the_run_red(test));
        assert_eq!(
            self.stored.exit() == Exit::TestsFailed,
            red,
            "the exit code is not the verdicts'"
        );
    }

    pub(super) fn is_of_another_digest(&self, job: &str, pod: Option<&str>) -> bool {
        let own = self.stored.digests().0.get("image").map(|digest| format!("image@{digest}"));
        self.pods_of(job).any(|it| Some(&*it.view.name) == pod && it.image_id != own)
    }

    fn verdict(&self, test: TestId) -> Verdict {
        self.stored.verdict(test).expect("every test has a verdict")
    }

    pub(super) fn is_green(&self) -> bool {
        let identity =
            Identity { id: "run".into(), namespace: "ns".into(), started_at: self.start };
        self.stored.overview(&identity, State::Running).exit_code == Some(0)
    }

    fn keeps_the_run_red(&self, test: TestId) -> bool {
        let verdict = self.verdict(test);
        let is_red = verdict.is_failure()
            || (verdict == Verdict::Flaky && self.scenario.plan.settings.fail_on_flaky);
        is_red && !self.scenario.is_quarantined(test)
    }

    pub(super) fn pods_of(&self, job: &str) -> impl Iterator<Item = &Pod> {
        self.model.pods.iter().filter(move |pod| pod.view.job == job)
    }

    /// A pass needs a process in which the test passed, and whose exit was clean or is answered for.
    fn check_pass(&self, test: TestId) {
        let wanted: &[Act] = match self.verdict(test) {
            Verdict::Passed | Verdict::Flaky => &[Act::Pass, Act::Leak],
            Verdict::Skipped => &[Act::Skip],
            _ => return,
        };
        let (job, _) = self.stored.attempts(test).next_back().unwrap();
        let process = &self.model.pod(process_name(job).expect("a pass has a pod")).process;
        let deed = process.deed(test);
        assert!(deed.is_some_and(|deed| wanted.contains(&deed)), "a false pass: {test:?} {deed:?}");

        let clean = [Some(0), self.scenario.dialect.only_failures];
        let clean = process.own_exit.is_some() && clean.contains(&process.own_exit);
        let answers = |&other: &TestId| {
            let ran_badly = process.deed(other).is_some_and(|it| it != Act::Pass);
            (ran_badly || self.is_in_doubt(&job.name)) && self.keeps_the_run_red(other)
        };
        assert!(
            clean || process.tests.iter().any(answers),
            "a pass whose process failed, with nothing to answer for that: {test:?} in {}",
            job.name
        );
        if self.verdict(test) == Verdict::Skipped && self.scenario.habits[test.0].0 != Act::Skip {
            let earlier = self.scenario.unit(test).take_while(|&other| other < test).last();
            let passed = matches!(self.verdict(earlier.unwrap()), Verdict::Passed | Verdict::Flaky);
            assert!(!passed, "{test:?} is skipped though what it needs has passed");
        }
    }

    /// The stated limits, within which the cluster's doing can be taken for the test's own.
    fn is_in_doubt(&self, job: &str) -> bool {
        // Behind a lost node, a test looks as if it hung until the node is marked.
        self.pods_of(job).any(|pod| pod.node_lost_at.is_some() || self.reaction_looks_real(pod))
    }

    /// Whether a test answered a signal with a failure, and nothing need show that it came first.
    fn reaction_looks_real(&self, pod: &Pod) -> bool {
        let mishaps = self.model.mishaps_of(&pod.view.job).count();
        let by_kubelet = pod.kill.as_ref().is_some_and(|kill| kill.late_mark.is_some());
        let hidden = if by_kubelet {
            // Its mark comes last, by when the pod may be gone or its attempt cancelled or timed out.
            let is_cut_off =
                |it: &Execution| process_name(it) == Some(&pod.view.name) && it.exit_code.is_none();
            mishaps > 1 || self.stored.stop().is_some() || self.stored.executions().any(is_cut_off)
        } else {
            // A plain deletion leaves no time behind, and a deleted Job no word of an eviction.
            let job_deleted = self
                .model
                .mishaps_of(&pod.view.job)
                .any(|it| matches!(it, Mishap::DeleteJob | Mishap::OrphanPod));
            !pod.disrupted || job_deleted || self.reacted_at_once(pod)
        };
        pod.process.reaction == Some(Reaction::ReportsFailure) && mishaps > 0 && hidden
    }

    /// The API's times are whole seconds.
    fn reacted_at_once(&self, pod: &Pod) -> bool {
        let kill = pod.kill.as_ref().filter(|kill| kill.late_mark.is_none());
        let (kill, last) = (kill.map(|kill| kill.at.as_second()), pod.process.log().last_line_at);
        self.scenario.plan.parts[0].framework.is_some()
            && kill == last.map(jiff::Timestamp::as_second)
    }

    /// No test is blamed for what it did not do.
    fn check_blame(&self, job: &Execution) {
        for outcome in job.outcomes.iter().filter(|outcome| outcome.verdict.is_failure()) {
            let at_fault = self.pods_of(&job.name).any(|pod| {
                let process = &pod.process;
                let own = |deed: Act| deed.spoils_the_exit() || deed.is_reported_failure();
                // Tests that cannot be parted answer for their process together.
                let shared = self.scenario.is_alone(&process.tests)
                    && process.deeds.iter().any(|&(deed, _)| deed.spoils_the_exit());
                process.deed(outcome.test).is_some_and(own) || shared
            });
            assert!(at_fault || self.is_in_doubt(&job.name), "a false failure: {job:?}");
        }
    }

    fn check_nothing_is_dropped(&self, job: &Execution) {
        let settings = &self.scenario.plan.settings;
        let stands = |test| match self.verdict(test) {
            Verdict::Flaky => settings.retries > 0,
            verdict => verdict.is_failure(),
        };
        for &(test, _) in
            self.shown_failures.iter().filter(|(_, pod)| process_name(job) == Some(pod))
        {
            assert!(stands(test), "a reported failure is dropped: {test:?} in {}", job.name);
        }

        let harmless = |mishap| mishap == Mishap::RemoveEndedPod;
        let mut pods = self.pods_of(&job.name);
        let (Some(pod), None) = (pods.next(), pods.next()) else { return };
        let (process, stopped) = (&pod.process, self.stored.stop().is_some());
        // A quota can make room just after its test was given up, which is an error all the same.
        let given_up = job.outcomes.iter().all(|it| {
            it.reason == Some(crate::model::Reason::Quota)
                && self.verdict(it.test) == Verdict::Error
        });
        if stopped || given_up || !self.model.mishaps_of(&job.name).all(harmless) {
            return;
        }
        // Nothing witnessed a turn's end that rotation took from its log.
        if job.is_turn() && job.exit_code.is_none() && job.log_incomplete {
            return;
        }
        // The tests of a batch share its memory, so that limit says little about any one of them.
        let alone = self.scenario.is_alone(&process.tests);
        if process.own_exit.is_none_or(|code| code == 0)
            || (process.did(Act::OutOfMemory) && !alone)
        {
            return;
        }
        let outweighed = !alone && settings.retries > 0 && !settings.fail_on_flaky;
        // What ends a worker is owed a try in a Job, which is no retry.
        let ended_worker = process.did(Act::OutOfMemory)
            || (self.scenario.is_resident() && process.did(Act::Crash));
        let shows = !self.is_green()
            || process.tests.iter().any(|&test| self.verdict(test) == Verdict::Flaky);
        assert!(
            process.tests.iter().any(|&test| stands(test))
                || (job.is_turn() && ended_worker && shows)
                || (!alone && !self.is_green())
                || outweighed,
            "a failed exit is dropped{}: {}",
            if pod.gone && job.exit_code.is_none() { " with its pod" } else { "" },
            job.name
        );
    }

    /// Notes the failures that a log shows from well before anything disturbed its pod.
    pub(super) fn note_shown_failures(&mut self, pod: &str) {
        let pod = self.model.pod(pod);
        let margin = match &pod.kill {
            None => None,
            Some(kill) if kill.late_mark.is_none() && !pod.gone => Some((kill.at, Duration::ZERO)),
            // Behind a lost node, or after its own end, nothing shows that the kill came later than the log.
            Some(kill) if pod.node_lost_at.is_some() || pod.process.own_exit.is_some() => {
                Some((pod.process.log().last_line_at.map_or(kill.at, |at| at.min(kill.at)), GRACE))
            }
            Some(kill) => Some((kill.at, GRACE)),
        };
        let early =
            |at| margin.is_none_or(|(kill, wait)| since(at, kill) > wait + Duration::from_secs(2));
        for (&test, &(deed, at)) in pod.process.tests.iter().zip(&pod.process.deeds) {
            if deed.is_reported_failure() && early(at) {
                self.pending_failures.push((test, pod.view.name.clone()));
            }
        }
    }

    /// A test that always does the same gets the verdict that it would get on a sound cluster.
    fn check_habit(&self, test: TestId) {
        let (act, when) = self.scenario.habits[test.0];
        let verdict = self.verdict(test);
        let true_verdict = match act {
            Act::Pass => Verdict::Passed,
            Act::Skip => Verdict::Skipped,
            Act::ExitEarly => Verdict::Error,
            Act::Hang => Verdict::Timeout,
            // A resident process checks at its own end, which `check_workers` sees to.
            Act::Leak if self.scenario.is_resident() => return,
            Act::Leak if verdict == Verdict::Passed && when == When::Always => {
                return assert!(!self.is_green(), "a leak is hidden: {test:?}");
            }
            _ => Verdict::Failed,
        };
        let plain = |other: TestId| other == test || self.scenario.habits[other.0].0 == Act::Pass;
        if when != When::Always || act == Act::NeedsPrevious || !self.scenario.unit(test).all(plain)
        {
            return;
        }
        let excused = match verdict {
            Verdict::Cancelled => self.stored.stop().is_some(),
            Verdict::Error => {
                self.scenario.has_lasting_fault() || self.is_out_of_infra_retries(test)
            }
            _ => {
                self.stored.attempts(test).any(|(job, _)| self.is_in_doubt(&job.name))
                    || (act == Act::Leak && !self.is_green())
            }
        };
        assert!(excused || verdict == true_verdict, "{test:?} is {verdict}, not {true_verdict}");
    }
}
