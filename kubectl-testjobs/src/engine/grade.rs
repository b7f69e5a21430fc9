//! Turns the end of an attempt, and what its log says, into an outcome for each of its tests.

use super::judge::How;
use super::observe::Cause;
use crate::framework::{Reading, Report, Reported, Status};
use crate::plan::TestId;
use crate::record::{JobEntry, Ledger, Next, Outcome};
use crate::run::Verdict;
use crate::time::since;

/// Bounds what a batch in which every test fails adds to the record in one entry.
const TAIL_BUDGET: usize = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 500;

/// What was saved of an attempt.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Whether there is a log in the results folder.
    pub log: bool,
    pub log_incomplete: bool,
    pub tail: Option<String>,
    /// Empty unless the run has a framework and the log could be read.
    pub reading: Reading,
    pub artifacts: bool,
}

/// Completes `entry`, which holds the facts of the attempt.
pub fn grade(
    ledger: &Ledger,
    tests: &[TestId],
    how: &How,
    evidence: &Evidence,
    entry: JobEntry,
) -> JobEntry {
    let grader = Grader { ledger, tests, evidence };
    let mut outcomes = match (how, tests) {
        (How::Cancelled, _) => grader.all(Verdict::Cancelled, None, |_| Next::Done),
        (How::CannotStart(cause), _) => grader.all(Verdict::Error, Some(cause), |_| Next::Done),
        (How::Interrupted(cause), _) => grader.interrupted(cause),
        (_, &[test]) => vec![grader.alone(test, how)],
        _ => grader.batch(how, entry.exit_code.is_none()),
    };
    let seconds =
        entry.started_at.zip(entry.finished_at).map(|(start, end)| since(start, end).as_secs_f64());
    let mut budget = TAIL_BUDGET;
    for (index, outcome) in outcomes.iter_mut().enumerate() {
        if tests.len() == 1 {
            outcome.seconds = outcome.seconds.or(seconds);
        } else if let Some(part) = evidence.reading.parts.get(index) {
            outcome.log_ranges.clone_from(&part.ranges);
            outcome.tail = outcome.tail.take().or_else(|| part.tail.clone());
        }
        let wanted = !outcome.verdict.is_good() && !matches!(outcome.next, Next::Split(_));
        let tail = outcome.tail.take().or_else(|| evidence.tail.clone().filter(|_| wanted));
        outcome.tail = tail.filter(|tail| wanted && tail.len() <= budget);
        budget -= outcome.tail.as_ref().map_or(0, String::len);
    }
    JobEntry {
        log: evidence.log,
        log_incomplete: evidence.log_incomplete,
        artifacts: evidence.artifacts,
        outcomes,
        ..entry
    }
}

struct Grader<'a> {
    ledger: &'a Ledger,
    tests: &'a [TestId],
    evidence: &'a Evidence,
}

impl Grader<'_> {
    fn alone(&self, test: TestId, how: &How) -> Outcome {
        let report = self.report(0);
        let failure =
            |verdict, cause: &Cause| outcome(test, verdict, Some(cause), self.after_failure(test));
        match (how, report) {
            (How::TimedOut(cause), _) => failure(Verdict::Timeout, cause),
            (How::OutOfMemory, _) => {
                failure(Verdict::Failed, &Cause::new("OOMKilled", "ran out of memory"))
            }
            (_, Some(report)) if report.status == Status::Failed || *how == How::Exited(0) => {
                self.reported(test, report)
            }
            (How::Exited(0), _) if self.ledger.plan().framework.is_none() => {
                outcome(test, Verdict::Passed, None, Next::Done)
            }
            (How::Exited(0), _) if self.evidence.log_incomplete => {
                let cause = Cause::new(
                    "NoResult",
                    "the test exited 0, but the log with its result was lost",
                );
                outcome(test, Verdict::Error, Some(&cause), self.after_interruption(test))
            }
            (How::Exited(0), _) => {
                let cause = Cause::new(
                    "NoResult",
                    "the test exited 0, but the framework did not report its result",
                );
                outcome(test, Verdict::Error, Some(&cause), Next::Done)
            }
            (How::Exited(code), _) => failure(
                Verdict::Failed,
                &Cause::new("ExitCode", format!("exited with code {code}")),
            ),
            _ => unreachable!("other endings are graded alike for every test"),
        }
    }

    fn batch(&self, how: &How, still_running: bool) -> Vec<Outcome> {
        let size = self.tests.len();
        let reports = || (0..size).map(|index| self.report(index));
        // Reports stand only if they account for how the batch ended. Otherwise one of the tests
        // that look fine is the cause, and would not pass alone.
        let (trusted, what) = match how {
            How::Exited(0) => (true, "ended without reporting it"),
            How::Exited(_) => (reports().flatten().any(|r| r.status == Status::Failed), "crashed"),
            // Once it is stopped, a test may report a pass by handling the signal.
            How::TimedOut(_) => {
                let limit = self.ledger.plan().timeout(self.tests[0]);
                let in_time = reports().flatten().all(|report| report.duration < Some(limit));
                (still_running && in_time && reports().any(|report| report.is_none()), "timed out")
            }
            _ => (false, "ran out of memory"),
        };
        let cause = Cause::new("Unreported", format!("its batch of {size} {what}"));
        let suspect = |index| self.evidence.reading.reports.get(index) == Some(&Reported::Started);
        let suspects = (0..size).filter(|&index| suspect(index)).count();
        let unsettled = if trusted { reports().filter(Option::is_none).count() } else { size };
        // Always below `size`, so that splitting ends.
        let limit = if suspects > 0 { unsettled - suspects } else { unsettled.div_ceil(2) };
        let settle = |(index, &test)| match self.report(index).filter(|_| trusted) {
            Some(report) => self.reported(test, report),
            None => outcome(
                test,
                Verdict::Error,
                Some(&cause),
                Next::Split(if suspect(index) { 1 } else { limit }),
            ),
        };
        self.tests.iter().enumerate().map(settle).collect()
    }

    /// No report of an interrupted attempt counts: a test may have passed by handling the signal.
    fn interrupted(&self, cause: &Cause) -> Vec<Outcome> {
        self.all(Verdict::Error, Some(cause), |test| self.after_interruption(test))
    }

    fn all(
        &self,
        verdict: Verdict,
        cause: Option<&Cause>,
        next: impl Fn(TestId) -> Next,
    ) -> Vec<Outcome> {
        self.tests.iter().map(|&test| outcome(test, verdict, cause, next(test))).collect()
    }

    fn report(&self, index: usize) -> Option<&Report> {
        match self.evidence.reading.reports.get(index)? {
            Reported::Ended(report) => Some(report),
            _ => None,
        }
    }

    fn reported(&self, test: TestId, report: &Report) -> Outcome {
        let (verdict, reason, next) = match report.status {
            Status::Passed => (Verdict::Passed, None, Next::Done),
            Status::Skipped => (Verdict::Skipped, None, Next::Done),
            Status::Failed => {
                (Verdict::Failed, Some("TestFailed".into()), self.after_failure(test))
            }
        };
        Outcome {
            test,
            verdict,
            next,
            reason,
            message: report.message.as_deref().and_then(clipped),
            seconds: report.duration.map(|duration| duration.as_secs_f64()),
            tail: report.output.clone(),
            log_ranges: Vec::new(),
        }
    }

    fn after_failure(&self, test: TestId) -> Next {
        let used = self.ledger.outcomes(test).filter(|outcome| outcome.next == Next::Retry).count();
        if used < self.ledger.plan().retries(test) as usize { Next::Retry } else { Next::Done }
    }

    fn after_interruption(&self, test: TestId) -> Next {
        let used = self.ledger.outcomes(test).filter(|o| o.next == Next::InfraRetry).count();
        let allowed = self.ledger.plan().settings.infra_retries as usize;
        // A test can get its own pod evicted, by filling a disk say. Halving the batch, and never
        // giving up on a test in one, keeps that from becoming its neighbours' verdict.
        match self.tests.len() {
            size @ 2.. => Next::Split(size.div_ceil(2)),
            _ if used < allowed => Next::InfraRetry,
            _ => Next::Done,
        }
    }
}

fn outcome(test: TestId, verdict: Verdict, cause: Option<&Cause>, next: Next) -> Outcome {
    Outcome {
        test,
        verdict,
        next,
        reason: cause.map(|cause| cause.reason.clone()),
        message: cause.and_then(|cause| clipped(&cause.message)),
        seconds: None,
        tail: None,
        log_ranges: Vec::new(),
    }
}

fn clipped(message: &str) -> Option<String> {
    (!message.is_empty()).then(|| message.chars().take(MAX_MESSAGE_CHARS).collect())
}
