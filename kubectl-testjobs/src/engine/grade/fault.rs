//! Grades a process that ended badly: which tests answer for that, and what becomes of the others.

use std::time::Duration;

use super::{Graded, Grader, Said, error, outcome, reported, unrunnable};
use crate::model::{Cause, Next, Outcome, Reason, Verdict};

/// Each try learns of one more node to avoid, so this only ends a loop that something else keeps up.
const MOST_MISPLACED: usize = 50;

impl Grader<'_> {
    /// Not even a failure counts, and no retry is used.
    pub(super) fn misplaced(&self, cause: &Cause) -> Vec<Outcome> {
        let size = if self.plan.are_alone(self.tests) { 1 } else { self.tests.len() };
        let grade = |&test| {
            let earlier =
                self.ledger.outcomes(test).filter(|it| it.reason.as_ref() == Some(&cause.reason));
            error(
                test,
                cause,
                if earlier.count() < MOST_MISPLACED { Next::Split(size) } else { Next::Done },
            )
        };
        self.tests.iter().map(grade).collect()
    }

    pub(super) fn failed_exit(&self, cause: &Cause, code: Option<i32>) -> Graded {
        let failures = self.count(|said| matches!(said, Said::Failed(_)));
        let started = self.count(|said| said == Said::Started);
        let unreported = started + self.count(|said| said == Said::Nothing);
        // A Go panic is reported as a failure, and ends the tests that run beside it too. And a log
        // that broke off may end in any test.
        let crashed = failures == 0
            && !self.evidence.log_incomplete
            && (started == 1 || (started > 1 && self.alone));
        let explained = failures > 0 || crashed;
        let only_failures = (self.framework().zip(code))
            .is_some_and(|(framework, code)| framework.means_only_failures(code));
        let failed = |test| outcome(test, Verdict::Failed, Some(cause), self.after_failure(test));
        let mut outcomes = self.each(|test, said| match said {
            Said::Started if crashed => failed(test),
            Said::Unrunnable(why, message) if explained => unrunnable(test, why, message),
            Said::Good { report, confirmed: true } if failures > 0 && only_failures => {
                reported(test, report, Next::Done)
            }
            Said::Good { report, .. } if explained => reported(test, report, Next::Held(0)),
            _ if explained => self.again(test, said, "crashed", unreported, started),
            _ if self.alone => failed(test),
            _ => self.again(test, said, &cause.message, self.tests.len(), started),
        });
        self.hold(&mut outcomes, 1);
        Graded { outcomes, unexplained: (!explained && !self.alone).then(|| cause.message.clone()) }
    }

    /// For memory, or with its worker. No pass counts: the kernel may have killed only a child of the
    /// test that seems fine.
    pub(super) fn killed(&self, cause: &Cause) -> Vec<Outcome> {
        let started = self.count(|said| said == Said::Started);
        let failed = |test, next| outcome(test, Verdict::Failed, Some(cause), next);
        if let (&[test], true) = (self.tests, self.alone) {
            return vec![failed(test, self.after_failure(test))];
        }
        self.each(|test, said| match said {
            _ if self.alone && (said == Said::Started || started == 0) => {
                failed(test, self.after_failure(test))
            }
            // The memory was the whole batch's, so a try alone is owed to it and is no retry.
            Said::Started if started == 1 => failed(test, Next::Split(1)),
            // Tied tests answer together for their worker's end, as one test would.
            _ if started == 0 && self.plan.are_alone(self.tests) => failed(test, Next::Split(1)),
            _ => self.again(test, said, &cause.message, self.tests.len(), started),
        })
    }

    pub(super) fn timed_out(&self, cause: &Cause) -> Vec<Outcome> {
        let timeout = |test, next| outcome(test, Verdict::Timeout, Some(cause), next);
        if let (&[test], true) = (self.tests, self.alone) {
            return vec![timeout(test, self.after_failure(test))];
        }
        let limit = self.plan.timeout(self.tests[0]);
        let durations = self.said().filter_map(|said| match said {
            Said::Good { report, .. } | Said::Failed(report) => report.duration,
            _ => None,
        });
        let slow = durations.fold(Duration::ZERO, Duration::saturating_add) > limit / 2;
        let started = self.count(|said| said == Said::Started);
        let unreported = started + self.count(|said| said == Said::Nothing);
        // A log that was read later may hold passes from past the limit, or from a signal's handler.
        let keeps = self.seen_running && started > 0;
        let open = if keeps { unreported } else { self.tests.len() };
        let size = self.tests.len();
        let mut outcomes = self.each(|test, said| match said {
            _ if self.alone && (said == Said::Started || started == 0) => {
                timeout(test, self.after_failure(test))
            }
            // The time was the whole batch's, so a try alone is owed to it and is no retry.
            Said::Started if started == 1 && !slow => timeout(test, Next::Split(1)),
            Said::Started => {
                let message = format!("it was running when its batch of {size} timed out");
                error(test, &Cause::new(Reason::Unfinished, message), Next::Split(1))
            }
            Said::Good { report, .. } if keeps => reported(test, report, Next::Held(0)),
            // Without the test that was running, they would run out of time again.
            _ if self.alone && slow => {
                let message = "the tests that it is kept together with used up --test-timeout";
                error(test, &Cause::new(Reason::NoResult, message), Next::Done)
            }
            _ if slow => self.again(test, said, "timed out", open, 0),
            _ => self.again(test, said, "timed out", open, started),
        });
        self.hold(&mut outcomes, if slow { 2 } else { 1 });
        outcomes
    }

    /// Lets held results stand at once if the run is red already. Otherwise, should they have to
    /// run again, that is in this many `shares`.
    fn hold(&self, outcomes: &mut [Outcome], shares: usize) {
        let is_red = |outcome: &Outcome| {
            let is_final = outcome.next == Next::Done || self.plan.settings.fail_on_flaky;
            let counts =
                self.plan.quarantine_of(outcome.test).is_none() && !self.is_excused(outcome);
            outcome.verdict.is_failure() && is_final && counts
        };
        let stand = outcomes.iter().any(is_red);
        let held: Vec<_> =
            outcomes.iter_mut().filter(|outcome| matches!(outcome.next, Next::Held(_))).collect();
        let next = if stand { Next::Done } else { Next::Held(held.len().div_ceil(shares)) };
        for outcome in held {
            outcome.next = next;
        }
    }
}
