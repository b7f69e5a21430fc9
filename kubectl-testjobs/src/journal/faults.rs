//! The faults that no test is blamed for, and what explains each.

use super::ledger::{Explanation, Ledger, Unblamed};
use crate::model::{Checks, Execution, Fault, Next, Outcome, Reason, TestId, Verdict};

/// A fault that keeps a run from being green.
#[derive(Clone, Copy)]
pub struct OpenFault<'a> {
    pub execution: &'a Execution,
    pub fault: &'a Fault,
    pub tests: &'a [TestId],
    entry: usize,
}

impl Ledger {
    fn open<'a>(&'a self, unblamed: &'a Unblamed) -> Option<OpenFault<'a>> {
        let Unblamed { entry, ref tests, .. } = *unblamed;
        let execution = self.entries()[entry].execution()?;
        Some(OpenFault { execution, fault: execution.fault.as_ref()?, tests, entry })
    }

    pub fn open_faults(&self) -> impl Iterator<Item = OpenFault<'_>> {
        let is_open =
            |it: &&Unblamed| matches!(it.state, Explanation::Undecided | Explanation::None);
        self.faults.iter().filter(is_open).filter_map(|it| self.open(it))
    }

    /// The open faults that a user needs to hear of: not those that a test's later failure or a
    /// smaller batch's fault shows better.
    pub fn problems(&self) -> impl Iterator<Item = OpenFault<'_>> {
        self.open_faults().filter(|open| {
            open.tests.iter().all(|&test| {
                let is_red = self.counted_verdict(test).is_none_or(|it| !it.is_good());
                let mut later = self.attempts_after(test, open.entry);
                !self.runs_again(test) && !later.any(|(it, _)| is_red || it.fault.is_some())
            })
        })
    }

    /// The explained fault that makes a test flaky, if there is one.
    pub(super) fn flaky_by(&self, test: TestId) -> Option<&Fault> {
        let explained = self.faults_of(test).filter(|it| it.state == Explanation::Flaky);
        let mut faults = explained.filter_map(|it| Some(self.open(it)?.fault));
        faults.find(|fault| fault.suspects.is_empty() || fault.suspects.contains(&test))
    }

    /// What is known now of the fault with this number. `retry` is the execution just stored, if it
    /// was the retry of a whole batch.
    pub(super) fn explain(&self, number: usize, retry: Option<&Execution>) -> Explanation {
        let unblamed = &self.faults[number];
        let Some(OpenFault { fault, tests, entry, .. }) = self.open(unblamed) else {
            return unblamed.state;
        };
        let is_pass = |it: &Outcome| matches!(it.verdict, Verdict::Passed | Verdict::Flaky);
        // A test that is skipped now proves nothing, if it had passed or was a suspect.
        let is_repeated = |test: TestId, now: &Outcome| {
            let before = self.outcomes(test).rev().nth(self.attempts_after(test, entry).count());
            is_pass(now) || !(before.is_some_and(is_pass) || fault.suspects.contains(&test))
        };
        let passed_together = retry.is_some_and(|Execution { outcomes, checks, .. }| {
            let find =
                |test| outcomes.binary_search_by_key(test, |it| it.test).map(|at| &outcomes[at]);
            *checks == Checks::Passed
                && outcomes.iter().all(|it| it.verdict.is_good() && it.next == Next::Done)
                && outcomes.iter().any(is_pass)
                && tests.iter().all(|test| find(test).is_ok_and(|now| is_repeated(*test, now)))
        });
        if passed_together || unblamed.state == Explanation::Flaky {
            return Explanation::Flaky;
        } else if tests.iter().any(|&test| self.runs_again(test)) {
            return Explanation::Undecided;
        }
        let later = |test| self.attempts_after(test, entry);
        let has_fitted =
            |&test: &TestId| later(test).next().is_some() || self.next(test) == Some(Next::Done);
        let has_run = |&test: &TestId| {
            let is_suspect = fault.suspects.is_empty() || fault.suspects.contains(&test);
            is_suspect
                && self.outcomes(test).next_back().is_some_and(|it| it.verdict != Verdict::Skipped)
        };
        let lacks_memory = |(execution, outcome): (&Execution, &Outcome)| {
            let reasons = execution.fault.iter().map(|it| &it.cause.reason).chain(&outcome.reason);
            reasons.into_iter().any(|reason| *reason == Reason::OutOfMemory)
        };
        if fault.cause.reason != Reason::OutOfMemory
            || !tests.iter().any(has_run)
            || !tests.iter().all(has_fitted)
        {
            Explanation::None
        } else if tests.iter().any(|&test| later(test).any(lacks_memory)) {
            Explanation::Narrowed
        } else {
            Explanation::Flaky
        }
    }
}
