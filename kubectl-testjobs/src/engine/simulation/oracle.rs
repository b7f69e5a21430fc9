//! Checks that a green run deserves to be green. The rules are the table in `docs/results.md`,
//! applied to what each process really did.
//!
//! The oracle shares no logic with the engine, and takes only the verdicts from the journal.

use std::time::Duration;

use jiff::Timestamp;

use super::World;
use super::model::Disruption;
use super::pod::{GRACE, Pod};
use super::process::{Act, Process};
use crate::model::{Exit, TestId, Verdict, since};

/// Something that went wrong in a process, and the test that caused it.
#[derive(Clone, Copy)]
struct Fault<'a> {
    pod: &'a Pod,
    test: TestId,
    act: Act,
    at: Timestamp,
}

impl World {
    /// If the run is green, asserts that a documented rule excuses every fault, and that some
    /// process proves every test that is not quarantined.
    pub(super) fn check_green(&self) {
        if self.stored.exit() != Exit::Success {
            return;
        }
        for fault in self.model.pods.iter().flat_map(|pod| self.faults_of(pod)) {
            let is_explained = self.follows_an_interruption(fault)
                || self.may_follow_an_interruption(fault)
                || self.passed_on_a_retry(fault)
                || self.passed_on_the_frameworks_retry(fault)
                || self.passed_with_more_memory(fault)
                || self.is_in_quarantine(fault)
                || self.left_no_trace(fault);
            let Fault { pod, test, act, .. } = fault;
            assert!(is_explained, "a false green: {act:?} of {test:?} in {}", pod.view.name);
        }
        for test in self.scenario.plan.ids().filter(|&test| !self.scenario.is_quarantined(test)) {
            let is_proven = self.model.pods.iter().any(|pod| self.proves(pod, test));
            assert!(is_proven, "a false green: no process proves {test:?}");
        }
    }

    /// The faults in a pod's process. A process with the wrong image, or of a replaced driver, is not
    /// the run's. Nor does anything count that a test does after it is told to stop.
    fn faults_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Fault<'a>> {
        let (process, session) = (&pod.process, self.session_of(pod));
        let limit = self.scenario.plan.settings.test_timeout;
        // A hang counts only once it has lasted for a timeout, with a margin for timestamps in
        // whole seconds.
        let last_act_at = process.performed.last().map_or(process.alive_at, |it| it.1);
        let hung = Some(last_act_at + limit).filter(|&at| {
            since(at, process.alive_at) > Duration::from_secs(2) || self.was_timed_out(pod)
        });
        let has_failure = process.performed.iter().any(|it| it.0.is_reported_failure());
        let fault = move |(&test, &(act, at)): (&TestId, &(Act, Timestamp))| {
            let at = match act {
                Act::Hang => hung?,
                Act::HangAtExit => {
                    hung.filter(|_| process.performed.len() == process.tests.len())?
                }
                Act::Leak if session.is_some() => session?.own_exit.filter(|it| it.0 == 1)?.1,
                // A process has only one exit code, so a leak is not a separate fault when a test
                // is reported as failed.
                Act::Leak => process.own_exit.filter(|it| it.0 == 1 && !has_failure)?.1,
                Act::Crash | Act::OutOfMemory | Act::Recover => at,
                // A command with no framework fails only by its exit code.
                Act::Fail if self.scenario.plan.parts[0].framework.is_none() => process.own_exit?.1,
                _ => Some(at).filter(|_| act.is_reported_failure())?,
            };
            // Only a log tells which case failed.
            let act = if matches!(act, Act::FailCase(_)) && self.is_unread(pod) {
                Act::Fail
            } else {
                act
            };
            Some(Fault { pod, test, act, at })
        };
        process
            .tests
            .iter()
            .zip(&process.performed)
            .filter_map(fault)
            .filter(|_| self.has_the_runs_image(pod) && !self.is_stray(pod))
    }

    /// Whether the cluster destroyed a process's log before a driver could read it.
    fn is_unread(&self, pod: &Pod) -> bool {
        self.has_lost_its_evidence(pod, true) && !self.was_witnessed(pod, Act::FailWithExit0)
    }

    /// Whether the run reports the test as flaky or quarantined, and allows flaky tests.
    fn is_flaky(&self, test: TestId) -> bool {
        // A test with a failed quarantined case is `failed`, whatever its other cases did.
        let shows =
            self.stored.verdict(test) == Some(Verdict::Flaky) || self.stored.is_quarantined(test);
        shows && !self.scenario.plan.settings.fail_on_flaky
    }

    /// The other processes in which the failed test or case passed.
    fn passes<'a>(&'a self, fault: Fault<'a>) -> impl Iterator<Item = &'a Process> {
        let others = self.model.pods.iter().filter(move |it| !std::ptr::eq(*it, fault.pod));
        others.map(|pod| &pod.process).filter(move |process| {
            match (fault.act, process.act_of(fault.test)) {
                (_, None) | (Act::FailCase("extra"), _) => false,
                (failed, Some(actual @ Act::FailCase(_))) => actual != failed,
                (_, Some(actual)) => actual.is_reported_pass(),
            }
        })
    }

    /// Whether the pod's Job had been deleted before the fault. Any other interruption stops the process.
    fn follows_an_interruption(&self, fault: Fault<'_>) -> bool {
        self.host_of(fault.pod).orphaned_at.is_some_and(|at| at < fault.at)
    }

    /// Whether the fault was so close to an interruption that their order is unknown, and the test
    /// also passed. An eviction by the kubelet has no timestamp, and shows up to a grace period
    /// late.
    fn may_follow_an_interruption(&self, fault: Fault<'_>) -> bool {
        let pod = self.host_of(fault.pod);
        let last_sign =
            fault.pod.process.log().last_line_at.map_or(fault.at, |at| at.max(fault.at));
        let is_close = pod.kill.as_ref().is_some_and(|kill| {
            let has_time = kill.late_interruption.is_none() && !pod.gone;
            let (end, doubt) =
                if has_time { (kill.at, Duration::ZERO) } else { (kill.at.min(last_sign), GRACE) };
            since(fault.at, end) <= doubt + Duration::from_secs(2)
        });
        let is_interrupted =
            self.model.disruptions_of(&pod.view.job).any(|it| it != Disruption::RemoveEndedPod);
        is_interrupted
            && is_close
            && self.is_flaky(fault.test)
            && self.passes(fault).next().is_some()
    }

    /// Whether the test passed on one of its `--retries`. A fault at the exit of a shared process
    /// needs a clean run of all that process's tests together.
    fn passed_on_a_retry(&self, fault: Fault<'_>) -> bool {
        let (settings, tests) = (&self.scenario.plan.settings, &fault.pod.process.tests);
        let is_at_exit = matches!(fault.act, Act::Leak | Act::HangAtExit);
        let is_named =
            !is_at_exit || (self.scenario.is_alone(tests) && self.session_of(fault.pod).is_none());
        let is_together = |it: &Process| {
            it.exit_code() == Some(0) && tests.iter().all(|test| it.tests.contains(test))
        };
        settings.retries > 0
            && settings.max_retries != Some(0)
            && self.is_flaky(fault.test)
            && self.passes(fault).any(|process| is_named || is_together(process))
    }

    fn passed_on_the_frameworks_retry(&self, fault: Fault<'_>) -> bool {
        fault.act == Act::Recover && self.is_flaky(fault.test)
    }

    /// Whether the test ran out of memory in a shared process or worker, and passed elsewhere.
    fn passed_with_more_memory(&self, fault: Fault<'_>) -> bool {
        let was_packed = self.worker_of_assignment(fault.pod).is_some()
            || !self.scenario.is_alone(&fault.pod.process.tests);
        fault.act == Act::OutOfMemory
            && was_packed
            && self.is_flaky(fault.test)
            && self.passes(fault).next().is_some()
    }

    fn is_in_quarantine(&self, Fault { test, act, .. }: Fault<'_>) -> bool {
        match act {
            Act::FailCase(case) => self.scenario.is_case_quarantined(test, case),
            Act::Recover => self.scenario.is_case_quarantined(test, "first"),
            _ => self.scenario.is_quarantined(test),
        }
    }

    /// Whether the cluster destroyed all evidence of the fault before a driver could read any. No
    /// driver can store such a fault. The test must then have run again, which [`Self::proves`]
    /// checks.
    fn left_no_trace(&self, Fault { pod, act, .. }: Fault<'_>) -> bool {
        let is_only_in_log = matches!(act, Act::FailWithExit0 | Act::Recover);
        self.has_lost_its_evidence(pod, is_only_in_log) && !self.was_witnessed(pod, act)
    }

    /// Whether the test passed or was really skipped in this process, and the checks at the end of
    /// the process passed.
    fn proves(&self, pod: &Pod, test: TestId) -> bool {
        let process = &pod.process;
        let needed = self.scenario.unit(test).take_while(|&other| other < test);
        let is_true_skip = needed.chain([test]).any(|it| {
            process.act_of(it) == Some(Act::Skip) && self.scenario.behaviours[it.0].0 == Act::Skip
        });
        let is_clean = match self.session_of(pod) {
            Some(session) if self.scenario.has_closing_checks => session.exit_code() == Some(0),
            _ => {
                process.own_exit.is_some()
                    && [Some(0), self.scenario.dialect.only_failures].contains(&process.exit_code())
                    && !process.did(Act::ExitEarly)
            }
        };
        self.has_the_runs_image(pod)
            && match process.act_of(test) {
                // The failed case explains the exit code, so the code shows nothing more.
                Some(Act::FailCase(case)) => self.scenario.is_case_quarantined(test, case),
                Some(Act::Skip) => is_true_skip && is_clean,
                actual => actual.is_some_and(Act::is_reported_pass) && is_clean,
            }
    }
}
