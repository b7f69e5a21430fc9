//! Says what each test of a process did, and who is to blame if the process failed.

use std::time::Duration;

use super::Ended;
use crate::framework::{Report, Reported, Status, Unrunnable};
use crate::model::{Began, Cause, Checks, End, Fault, Plan, Reason, since};

/// A shell gives this code or a higher one to a process that was killed or could not start.
const KILLED: i32 = 126;

/// Where one test stood when its process ended.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The test passed or was skipped.
    Passed,
    /// The framework reported a failure.
    Failed,
    /// The test crashed, hung, ran out of memory, or made its process fail in another way.
    Blamed(Cause),
    /// The test failed at about the time of an interruption.
    InDoubt,
    /// The test had begun and not ended, and is not blamed for that.
    Running,
    /// The test did not run, or its result cannot be believed.
    NotRun,
    /// The test cannot be judged, and another attempt would be no different.
    Unrunnable(Cause),
}

impl State {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed | Self::Blamed(_))
    }
}

#[derive(Debug)]
pub struct ProcessResult {
    /// The state of each test, in the order of [`Ended::tests`].
    pub tests: Vec<State>,
    /// A fault that no test is blamed for.
    pub fault: Option<Fault>,
    pub checks: Checks,
}

/// Reads the log first, and then lets the way that the process ended confirm or overrule the log.
pub fn attribute(plan: &Plan, ended: &Ended<'_>) -> ProcessResult {
    let framework = plan.part_of(ended.tests[0]).framework.as_ref();
    let limit = plan.timeout(ended.tests[0]);
    let tests = (0..ended.tests.len()).map(|position| ended.state(position, limit)).collect();
    let mut result = ProcessResult { tests, fault: None, checks: Checks::Unproven };
    let only_failures = |code| framework.is_some_and(|it| it.means_only_failures(code));
    match *ended.end {
        End::Exited(0) if framework.is_none() => {
            (result.tests[0], result.checks) = (State::Passed, Checks::Passed);
        }
        End::Exited(code) if code == 0 || (only_failures(code) && result.has_failure()) => {
            result.judge_clean_exit(ended);
        }
        // No test has caused a problem, so smaller batches would only repeat it.
        End::Exited(1..KILLED)
            if let Some(cause) = ended.evidence.problem()
                && result.is_complete() =>
        {
            result.fault = Some(Fault { cause, suspects: Vec::new() });
        }
        // The exit code may also hide a second fault, so the closing checks stay unproven.
        End::Exited(1..KILLED) | End::JobFailed(_) if result.failure_explains_exit(ended) => {}
        End::CannotStart(_) | End::WrongImage(_) => result.tests.fill(State::NotRun),
        End::Interrupted(_) | End::Cancelled => {
            if ended.interruption.is_some_and(|it| it.exit_in_doubt) && !result.has_failure() {
                result.suspects().into_iter().for_each(|at| result.tests[at] = State::InDoubt);
            }
            // A test may have passed by handling the signal.
            result.discard_passes();
        }
        _ => ended.end.fault().into_iter().for_each(|cause| result.blame(cause, plan, ended)),
    }
    result
}

impl Ended<'_> {
    pub(super) fn report(&self, position: usize) -> Option<&Report> {
        match self.evidence.reading.reports.get(position)? {
            Reported::Ended(report) | Reported::Unconfirmed(report) => Some(report),
            _ => None,
        }
    }

    /// What the log alone says of a test.
    fn state(&self, position: usize, limit: Duration) -> State {
        let reading = &self.evidence.reading;
        let report = match reading.reports.get(position) {
            Some(Reported::Ended(report) | Reported::Unconfirmed(report)) => report,
            Some(Reported::Started) => return State::Running,
            Some(Reported::Unrunnable(why, message)) => {
                let reason = match why {
                    Unrunnable::MissingPrerequisite => Reason::MissingPrerequisite,
                    Unrunnable::UnstableId => Reason::UnstableId,
                };
                return State::Unrunnable(Cause::new(reason, message));
            }
            None | Some(Reported::Nothing | Reported::Unusable(_)) => return State::NotRun,
        };
        let share = reading.shares.get(position);
        let written = share.and_then(|share| share.last_line_at);
        let (maybe_after, surely_after) = match self.interruption.map(|it| it.began) {
            None => (false, false),
            Some(Began::Between(from, to)) => {
                (written.is_none_or(|at| at >= from), written >= Some(to))
            }
            Some(Began::BeforeTheEnd(most)) => {
                let end = self.facts.exit_code.and(self.facts.finished_at).or(reading.last_line_at);
                (written.zip(end).is_none_or(|(at, end)| since(at, end) <= most), false)
            }
        };
        // A test that fakes the clock can make its framework report any duration.
        let whole =
            self.facts.started_at.zip(self.facts.finished_at).map(|(from, to)| since(from, to));
        let own = share.and_then(|share| share.ran_for).or(report.duration);
        let is_overdue = own > Some(limit) && whole.is_none_or(|whole| whole >= limit);
        match report.status {
            _ if surely_after => State::NotRun,
            Status::Failed if maybe_after => State::InDoubt,
            _ if maybe_after => State::NotRun,
            _ if is_overdue => State::Blamed(Cause::timeout(limit)),
            Status::Failed => State::Failed,
            _ => State::Passed,
        }
    }
}

impl ProcessResult {
    fn has(&self, state: &State) -> bool {
        self.tests.contains(state)
    }

    pub fn has_failure(&self) -> bool {
        self.tests.iter().any(State::is_failure)
    }

    /// Whether a test's cases can say all that went wrong in that test. They cannot if the process was
    /// killed or hung, unless that fault is stored in its own right or as another test's.
    pub fn cases_can_say_all(&self, ended: &Ended<'_>) -> bool {
        let is_normal = matches!(ended.end, End::Exited(0..KILLED) | End::Interrupted(_));
        let is_stored =
            self.fault.is_some() || self.tests.iter().any(|it| matches!(it, State::Blamed(_)));
        !ended.evidence.log_incomplete && (is_normal || is_stored)
    }

    fn positions(&self, state: &State) -> Vec<usize> {
        (0..self.tests.len()).filter(|&at| self.tests[at] == *state).collect()
    }

    /// The tests that were running or, if none was, all tests.
    fn suspects(&self) -> Vec<usize> {
        let running = self.positions(&State::Running);
        if running.is_empty() { (0..self.tests.len()).collect() } else { running }
    }

    fn discard_passes(&mut self) {
        self.positions(&State::Passed).into_iter().for_each(|at| self.tests[at] = State::NotRun);
    }

    /// Judges a process that exited with no fault. If it left tests unfinished then it exited early,
    /// and so skipped its closing checks.
    fn judge_clean_exit(&mut self, ended: &Ended<'_>) {
        for at in self.positions(&State::Passed) {
            if matches!(ended.evidence.reading.reports[at], Reported::Unconfirmed(_)) {
                self.tests[at] = State::NotRun;
            }
        }
        if self.is_complete() {
            self.checks = Checks::Passed;
        }
    }

    fn is_complete(&self) -> bool {
        !self.has(&State::Running) && !self.has(&State::NotRun)
    }

    /// Whether a reported failure accounts for the exit code. It does not if a test was still running.
    fn failure_explains_exit(&self, ended: &Ended<'_>) -> bool {
        let has_failed = |(at, state): (usize, &State)| {
            state.is_failure() && ended.report(at).is_some_and(|it| it.status == Status::Failed)
        };
        self.tests.iter().enumerate().any(has_failed) && !self.has(&State::Running)
    }

    /// Blames the only suspect, or the suspects of a process that held one unit. In a hang, every
    /// running test has used up its time.
    fn blame(&mut self, cause: Cause, plan: &Plan, ended: &Ended<'_>) {
        let limit = plan.timeout(ended.tests[0]);
        let is_silent = |&at: &usize| {
            let written = ended.evidence.reading.shares.get(at).and_then(|it| it.last_line_at);
            written.zip(ended.facts.finished_at).is_some_and(|(at, end)| since(at, end) >= limit)
        };
        let running = self.positions(&State::Running);
        // With no driver there, a test can hang until its process ends in some other way.
        let is_hang = matches!(ended.end, End::TimedOut(_))
            || (!running.is_empty() && running.iter().all(is_silent));
        // The overdue test can end, and the next begin, before the log is read.
        if is_hang
            && self.has(&State::Blamed(Cause::timeout(limit)))
            && !running.iter().any(is_silent)
        {
            return;
        }
        let is_one_unit = plan.units(ended.tests).len() == 1;
        // A log that broke off may end in any test.
        let is_clear = !ended.evidence.log_incomplete
            && (running.len() == 1 || (is_hang && !running.is_empty()));
        let cause = if is_hang && ended.tests.len() > 1 { Cause::timeout(limit) } else { cause };
        let is_memory = cause.reason == Reason::OutOfMemory;
        if is_one_unit || is_clear {
            // A hang or a lack of memory says more than a report does. Where memory was shared, a
            // reported failure must not get the second chance that a lack of memory gets.
            let outranks_report = is_hang || (is_memory && !ended.is_shared(plan));
            for at in self.suspects() {
                if self.tests[at] != State::Failed || outranks_report {
                    self.tests[at] = State::Blamed(cause.clone());
                }
            }
        } else {
            // A test whose child the kernel killed has failed, and one that died unannounced has not run.
            let not_passed = (0..self.tests.len()).filter(|&at| self.tests[at] != State::Passed);
            let suspects =
                if running.is_empty() && is_memory { not_passed.collect() } else { running };
            if suspects.is_empty() {
                self.discard_passes();
            }
            let suspects = suspects.into_iter().map(|at| ended.tests[at]).collect();
            self.fault = Some(Fault { cause, suspects });
        }
        // The kernel may have killed only a child of a test that seems fine.
        if is_memory {
            self.discard_passes();
        }
    }
}
