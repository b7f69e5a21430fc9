//! Writes down what was decided about each test of a process: a verdict, a message and an excerpt of the log.

use super::Ended;
use super::attribute::{ProcessResult, State};
use crate::framework::{Report, Reported, Status};
use crate::journal::Ledger;
use crate::model::{Cause, End, Next, Outcome, Reason, TestId, Verdict, Why, since};

/// Bounds what a batch in which every test fails adds to the record in one entry.
const TAIL_BUDGET: usize = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 500;

/// One test of a process that has ended.
struct Attempt<'a> {
    ended: &'a Ended<'a>,
    position: usize,
    state: &'a State,
    next: Next,
    /// See [`Ended::is_shared`].
    is_shared: bool,
}

pub fn outcomes(
    ledger: &Ledger,
    ended: &Ended<'_>,
    result: &ProcessResult,
    next: &[Next],
) -> Vec<Outcome> {
    let (is_shared, cases_can_say_all) =
        (ended.is_shared(ledger.plan()), result.cases_can_say_all(ended));
    let mut room = TAIL_BUDGET;
    let outcome = |(position, (state, &next))| {
        let mut outcome = Attempt { ended, position, state, next, is_shared }.outcome();
        outcome.cases_say_all &= cases_can_say_all;
        outcome.tail.take_if(|tail| tail.len() > room);
        room -= outcome.tail.as_ref().map_or(0, String::len);
        if outcome.verdict == Verdict::Passed && !is_shared {
            outcome.message = failed_beside_others(ledger, outcome.test);
        }
        outcome
    };
    result.tests.iter().zip(next).enumerate().map(outcome).collect()
}

impl Attempt<'_> {
    fn outcome(&self) -> Outcome {
        let (Ended { facts, tests, evidence, .. }, position) = (self.ended, self.position);
        let (verdict, cause) = self.verdict();
        // The cases of a report that is not believed are left out too.
        let is_believed = *self.state == State::InDoubt
            || !matches!(verdict, Verdict::Error | Verdict::Cancelled);
        let report = self.ended.report(position).filter(|_| is_believed);
        let (reason, message) = cause.map(|it| (it.reason, it.message)).unzip();
        let message = message.or_else(|| report?.message.clone()).filter(|it| !it.is_empty());
        let whole = facts.started_at.zip(facts.finished_at).map(|(from, to)| since(from, to));
        let own = report
            .and_then(|it| it.duration)
            .filter(|_| verdict != Verdict::Timeout || tests.len() > 1);
        let share = evidence.reading.shares.get(position).filter(|_| tests.len() > 1);
        let cases_say_all = matches!(evidence.reading.reports.get(position), Some(Reported::Ended(it)) if it.cases_say_all)
            && matches!(
                (self.state, verdict),
                (State::Failed, _) | (State::Passed, Verdict::Flaky)
            )
            && report.is_some_and(|it| it.cases.iter().any(|case| case.verdict == verdict));
        Outcome {
            reason,
            message: message.map(|it| it.chars().take(MAX_MESSAGE_CHARS).collect()),
            seconds: own.or(whole.filter(|_| tests.len() == 1)).map(|it| it.as_secs_f64()),
            tail: if verdict.is_good() { None } else { self.excerpt(report) },
            log_ranges: share.map(|it| it.ranges.clone()).unwrap_or_default(),
            cases: report.map(|it| it.cases.clone()).unwrap_or_default(),
            cases_say_all,
            origin: report.map(|it| it.origin.clone()).unwrap_or_default(),
            ..Outcome::new(tests[position], verdict, self.next)
        }
    }

    fn verdict(&self) -> (Verdict, Option<Cause>) {
        let (end, report) = (self.ended.end, self.ended.report(self.position));
        let status = report.map_or(Status::Passed, |report| report.status);
        // The framework's own retry has hidden a failure, which the next attempt must not erase.
        let stays_flaky =
            status == Status::Flaky && self.next.why().is_some_and(|it| it != Why::WrongImage);
        match self.state {
            State::Passed => (status.into(), None),
            State::NotRun if stays_flaky => (Verdict::Flaky, None),
            // The retry of a whole batch is compared with what its tests did here.
            State::NotRun if report.is_some() && self.next.why() == Some(Why::Retry) => {
                (status.into(), None)
            }
            State::Failed => {
                let message = report.and_then(|it| it.message.clone()).unwrap_or_default();
                (Verdict::Failed, Some(Cause::new(Reason::TestFailed, message)))
            }
            State::Blamed(cause)
                if cause.reason == Reason::Timeout || matches!(end, End::TimedOut(_)) =>
            {
                (Verdict::Timeout, Some(cause.clone()))
            }
            State::Blamed(cause) => {
                let why = self.unusable_report().filter(|_| cause.reason == Reason::ExitCode);
                let message =
                    why.map_or(cause.message.clone(), |why| format!("{}; {why}", cause.message));
                (Verdict::Failed, Some(Cause::new(cause.reason.clone(), message)))
            }
            _ if *end == End::Cancelled => (Verdict::Cancelled, None),
            _ => (Verdict::Error, Some(self.why_no_result())),
        }
    }

    fn why_no_result(&self) -> Cause {
        let no_result = |why| Cause::new(Reason::NoResult, format!("the test exited 0, but {why}"));
        match (self.state, self.ended.end) {
            (State::InDoubt, _) => Cause::new(
                Reason::Interrupted,
                "failed at about the time when the cluster interrupted its pod",
            ),
            (State::Unrunnable(cause), _)
            | (_, End::Interrupted(cause) | End::CannotStart(cause) | End::WrongImage(cause)) => {
                cause.clone()
            }
            (state, end)
                if self.is_shared || self.next.why().is_some_and(|it| it != Why::Interrupted) =>
            {
                let how = end.fault().map_or("ended without reporting it".into(), |it| it.message);
                let reason =
                    if *state == State::Running { Reason::Unfinished } else { Reason::Unreported };
                Cause::new(reason, format!("its batch of {} {how}", self.ended.tests.len()))
            }
            _ if self.ended.evidence.log_incomplete => {
                no_result("the log with its result was lost")
            }
            _ => no_result(
                self.unusable_report().unwrap_or("the framework did not report its result"),
            ),
        }
    }

    /// Why the test's report file could not be used, if that was so.
    fn unusable_report(&self) -> Option<&str> {
        match self.ended.evidence.reading.reports.get(self.position)? {
            Reported::Unusable(why) => Some(why),
            _ => None,
        }
    }

    /// The end of the test's own output. A test that is only passed on to another batch needs none.
    fn excerpt(&self, report: Option<&Report>) -> Option<String> {
        let (evidence, is_batch) = (self.ended.evidence, self.ended.tests.len() > 1);
        if is_batch && *self.state == State::NotRun && self.next.runs_again() {
            return None;
        }
        let own = report.filter(|_| *self.state == State::Failed).and_then(|it| it.output.as_ref());
        let share = evidence.reading.shares.get(self.position).filter(|_| is_batch);
        // The end of a batch's log may be another test's.
        let whole = evidence.tail.as_ref().filter(|_| share.is_none() || !self.is_shared);
        own.or(share.and_then(|it| it.tail.as_ref())).or(whole).cloned()
    }
}

/// What to say of a test that has now passed alone, if it failed beside other tests.
fn failed_beside_others(ledger: &Ledger, test: TestId) -> Option<String> {
    let (job, _) = ledger.attempts(test).rfind(|(_, outcome)| outcome.verdict.is_failure())?;
    if job.tests().all(|other| ledger.plan().same_unit(test, other)) {
        return job
            .is_assignment()
            .then(|| "failed on a worker and passed in a Job of its own".into());
    }
    Some("failed beside other tests and passed alone".into())
}
