//! Turns the end of an attempt, and what its log says, into an outcome for each of its tests.

mod fault;
#[cfg(test)]
mod quarantine_tests;
#[cfg(test)]
mod tests;
mod ties;
#[cfg(test)]
mod traps;

use std::cell::Cell;

use jiff::Timestamp;

use crate::framework::{Reading, Report, Reported, Status, Unrunnable};
use crate::journal::{Ledger, repeat_command};
use crate::model::{
    Cause, Digests, Disturbance, End, Execution, FrameworkConfig, Next, Outcome, Plan, Reason,
    TestId, Verdict, since,
};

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

/// An execution that has ended, with its report.
pub struct Ended<'a> {
    /// All that is known of it but its evidence and outcomes.
    pub facts: Execution,
    pub tests: &'a [TestId],
    pub end: &'a End,
    pub disturbance: Disturbance,
    pub evidence: &'a Evidence,
}

/// Completes an execution of the run with the id `run`.
pub fn grade(ledger: &Ledger, run: &str, ended: Ended<'_>) -> Execution {
    grade_after(ledger, 0, ledger.digests(), run, ended)
}

/// The same, after entries that are not yet in the ledger have granted this many `retries`, and
/// settled these `digests`.
pub fn grade_after(
    ledger: &Ledger,
    retries: usize,
    digests: &Digests,
    run: &str,
    ended: Ended<'_>,
) -> Execution {
    let Ended { facts, tests, end, disturbance, evidence } = ended;
    let plan = ledger.plan();
    let objection = digests.objection(&plan.part_of(tests[0]).image, facts.pod.image_id.as_deref());
    let misplaced = objection.map(End::Misplaced);
    let end = misplaced.as_ref().unwrap_or(end);
    let ended_at = facts.finished_at.filter(|_| facts.exit_code.is_some());
    let (is_unit, is_turn) = (plan.are_alone(tests), facts.is_turn());
    let grader = Grader {
        ledger,
        plan,
        tests,
        evidence,
        // What ends a worker may be the doing of an earlier turn.
        alone: is_unit && (!is_turn || matches!(end, End::Exited(_))),
        is_turn,
        retries_used: Cell::new(ledger.retries() + retries),
        disturbed_at: match disturbance {
            Disturbance::None => None,
            Disturbance::From(at) => Some(at),
            Disturbance::Untimed(most) => {
                ended_at.or(evidence.reading.last_line_at).map(|it| it - most)
            }
        },
        exited: matches!(end, End::Exited(0..126)),
        seen_running: facts.exit_code.is_none(),
    };
    let Graded { mut outcomes, unexplained } = grader.outcomes(end);
    if is_turn && is_unit {
        let in_doubt = |it: &&mut Outcome| {
            matches!(it.next, Next::Split(_)) || it.reason == Some(Reason::NoResult)
        };
        outcomes.iter_mut().filter(in_doubt).for_each(|outcome| outcome.next = Next::Split(1));
    }
    ties::keep_together(plan, &mut outcomes);

    let seconds =
        facts.started_at.zip(facts.finished_at).map(|(start, end)| since(start, end).as_secs_f64());
    let mut budget = TAIL_BUDGET;
    for (index, outcome) in outcomes.iter_mut().enumerate() {
        if tests.len() == 1 {
            outcome.seconds = outcome.seconds.or(seconds);
        } else if let Some(part) = evidence.reading.shares.get(index) {
            outcome.log_ranges.clone_from(&part.ranges);
            outcome.tail = outcome.tail.take().or_else(|| part.tail.clone());
        }
        outcome.excused = grader.is_excused(outcome);
        let passed_on = matches!(outcome.next, Next::Split(_)) && !outcome.is_suspect();
        // The end of a batch's log may be another test's.
        let is_own = is_unit || evidence.reading.shares.is_empty();
        let wanted = !outcome.verdict.is_good() && !passed_on;
        let tail =
            outcome.tail.take().or_else(|| evidence.tail.clone().filter(|_| wanted && is_own));
        outcome.tail = tail.filter(|tail| wanted && tail.len() <= budget);
        budget -= outcome.tail.as_ref().map_or(0, String::len);
        if grader.alone && outcome.verdict == Verdict::Passed {
            outcome.message = failed_beside_others(ledger, run, outcome.test);
        }
        match evidence.reading.reports.get(index) {
            // Where the report itself is not believed, nor are its cases.
            Some(Reported::Ended(report) | Reported::Unconfirmed(report))
                if !matches!(outcome.verdict, Verdict::Error | Verdict::Cancelled) =>
            {
                outcome.cases.clone_from(&report.cases);
            }
            Some(Reported::Unusable(why)) => match (&outcome.reason, outcome.next) {
                (Some(Reason::NoResult), Next::Done) if !evidence.log_incomplete => {
                    outcome.message = clipped(&format!("the test exited 0, but {why}"));
                }
                (Some(Reason::ExitCode), _) => {
                    outcome.message =
                        outcome.message.as_ref().and_then(|it| clipped(&format!("{it}; {why}")));
                }
                _ => {}
            },
            _ => {}
        }
    }
    Execution {
        log: evidence.log,
        log_incomplete: evidence.log_incomplete,
        artifacts: evidence.artifacts,
        unexplained,
        outcomes,
        ..facts
    }
}

/// What to say of a test that has now passed alone, if it only ever failed in a batch.
fn failed_beside_others(ledger: &Ledger, run: &str, test: TestId) -> Option<String> {
    let (job, _) = ledger.attempts(test).rfind(|(_, outcome)| outcome.verdict.is_failure())?;
    let others = job.outcomes.iter().filter(|it| !ledger.plan().are_tied(test, it.test)).count();
    if others == 0 && job.is_turn() {
        return Some("failed on a worker and passed in a Job of its own".into());
    }
    (others > 0).then(|| {
        let command = repeat_command(run, &job.name);
        format!("failed beside other tests and passed alone. To repeat its batch: {command}")
    })
}

#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
struct Grader<'a> {
    ledger: &'a Ledger,
    plan: &'a Plan,
    tests: &'a [TestId],
    evidence: &'a Evidence,
    /// The tests cannot be parted, so they answer for their process themselves.
    alone: bool,
    is_turn: bool,
    /// By the whole run.
    retries_used: Cell<usize>,
    /// Its process ended by itself, and not by a signal.
    exited: bool,
    disturbed_at: Option<Timestamp>,
    /// The log was read while the process ran.
    seen_running: bool,
}

struct Graded {
    outcomes: Vec<Outcome>,
    unexplained: Option<String>,
}

/// What the log says of one test, as far as that can be believed.
#[derive(Clone, Copy, PartialEq)]
enum Said<'a> {
    Nothing,
    Started,
    Failed(&'a Report),
    /// Passed or skipped.
    Good {
        report: &'a Report,
        confirmed: bool,
    },
    Unrunnable(Unrunnable, &'a str),
}

impl<'a> Grader<'a> {
    fn outcomes(&self, end: &End) -> Graded {
        let outcomes = match end {
            End::CannotStart(cause) => self.each(|test, _| error(test, cause, Next::Done)),
            End::Misplaced(cause) => self.misplaced(cause),
            End::Cancelled => {
                self.each(|test, _| outcome(test, Verdict::Cancelled, None, Next::Done))
            }
            // No pass counts here: a test may have passed by handling the signal.
            End::Interrupted(cause) => {
                self.each(|test, _| error(test, cause, self.after_interruption(test)))
            }
            End::Exited(0) => self.clean_exit(),
            End::Exited(code) => {
                let cause = Cause::new(Reason::ExitCode, format!("exited with code {code}"));
                return self.failed_exit(&cause, Some(*code));
            }
            End::JobFailed(cause) => return self.failed_exit(cause, None),
            End::OutOfMemory => self.killed(&Cause::new(Reason::OutOfMemory, "ran out of memory")),
            End::WorkerFailed(cause) => self.killed(cause),
            End::TimedOut(cause) => self.timed_out(cause),
        };
        Graded { outcomes, unexplained: None }
    }

    /// Whether nothing went wrong but cases that are in quarantine.
    fn is_excused(&self, outcome: &Outcome) -> bool {
        let report = self
            .tests
            .binary_search(&outcome.test)
            .ok()
            .and_then(|at| self.evidence.reading.reports.get(at));
        let Some(Reported::Ended(Report { cases, cases_say_all: true, .. })) = report else {
            return false;
        };
        let mut at_fault = cases.iter().filter(|case| case.verdict == outcome.verdict).peekable();
        // A failure with another reason is one of the process.
        (outcome.reason == Some(Reason::TestFailed) || outcome.verdict == Verdict::Flaky)
            && self.exited
            && !self.evidence.log_incomplete
            && at_fault.peek().is_some()
            && at_fault.all(|case| self.plan.quarantine_of_case(outcome.test, &case.name).is_some())
    }

    /// A reported failure stands however its process ended. `other` grades every other test.
    fn each(&self, other: impl Fn(TestId, Said<'a>) -> Outcome) -> Vec<Outcome> {
        let grade = |(&test, said)| match said {
            Said::Failed(report) => reported(test, report, self.after_failure(test)),
            said => other(test, said),
        };
        self.tests.iter().zip(self.said()).map(grade).collect()
    }

    fn said(&self) -> impl Iterator<Item = Said<'a>> {
        let reading = &self.evidence.reading;
        (0..self.tests.len()).map(move |index| {
            let written = reading.shares.get(index).and_then(|part| part.last_line_at);
            let in_peace = self.disturbed_at.is_none_or(|at| written.is_some_and(|it| it < at));
            match reading.reports.get(index) {
                // A turn's beginning says as much of its only test.
                None | Some(Reported::Nothing | Reported::Unusable(_))
                    if self.is_turn && !self.alone && self.tests.len() == 1 =>
                {
                    Said::Started
                }
                None | Some(Reported::Nothing | Reported::Unusable(_)) => Said::Nothing,
                Some(Reported::Started) => Said::Started,
                Some(Reported::Unrunnable(why, message)) => Said::Unrunnable(*why, message),
                Some(_) if !in_peace => Said::Nothing,
                Some(Reported::Ended(report) | Reported::Unconfirmed(report))
                    if report.status == Status::Failed =>
                {
                    Said::Failed(report)
                }
                Some(Reported::Ended(report)) => Said::Good { report, confirmed: true },
                Some(Reported::Unconfirmed(report)) => Said::Good { report, confirmed: false },
            }
        })
    }

    fn framework(&self) -> Option<&FrameworkConfig> {
        self.plan.part_of(self.tests[0]).framework.as_ref()
    }

    fn count(&self, which: impl Fn(Said<'a>) -> bool) -> usize {
        self.said().filter(|&said| which(said)).count()
    }

    fn clean_exit(&self) -> Vec<Outcome> {
        let is_open = |said| {
            matches!(said, Said::Nothing | Said::Started | Said::Good { confirmed: false, .. })
        };
        let (open, started) = (self.count(is_open), self.count(|said| said == Said::Started));
        let no_result =
            |text: &str| Cause::new(Reason::NoResult, format!("the test exited 0, but {text}"));
        // A test that exits 0 skips the process's closing checks, such as one for leaks, so that exit
        // vouches for no pass. Where the log is incomplete, nothing shows that this did not happen.
        // Tied tests answer for it together, with an error, unless a quarantine would excuse that.
        let counts = |(&test, said)| is_open(said) && self.plan.quarantine_of(test).is_none();
        let is_answered_for = self.alone
            && (self.evidence.log_incomplete || self.tests.iter().zip(self.said()).any(counts));
        let may_have_left_early = open > 0 && !is_answered_for;
        let size = self.tests.len();
        // Once the test that was running is set apart, all the others can share a batch.
        let unsettled = if may_have_left_early && started > 0 { size } else { open };
        self.each(|test, said| match said {
            _ if self.framework().is_none() => outcome(test, Verdict::Passed, None, Next::Done),
            Said::Good { confirmed: true, .. } if may_have_left_early => {
                let suspects = if started > 0 { started } else { open };
                self.again(test, said, "may have skipped its closing checks", size, suspects)
            }
            Said::Good { report, confirmed: true } => reported(test, report, Next::Done),
            Said::Unrunnable(why, message) => unrunnable(test, why, message),
            _ if self.alone && self.evidence.log_incomplete => error(
                test,
                &no_result("the log with its result was lost"),
                self.after_interruption(test),
            ),
            _ if self.alone && (said == Said::Started || started == 0) => {
                error(test, &no_result("the framework did not report its result"), Next::Done)
            }
            _ => self.again(test, said, "ended without reporting it", unsettled, started),
        })
    }

    /// For one of `open` tests that a batch left unsettled, of which `started` were running. The
    /// next batch is always smaller than this one, so that splitting ends.
    fn again(
        &self,
        test: TestId,
        said: Said<'_>,
        what: &str,
        open: usize,
        started: usize,
    ) -> Outcome {
        let size = match said {
            Said::Started => 1,
            _ if started > 0 => open - started,
            _ => open.div_ceil(2),
        };
        let cause =
            Cause::new(Reason::Unreported, format!("its batch of {} {what}", self.tests.len()));
        error(test, &cause, Next::Split(size))
    }

    fn after_failure(&self, test: TestId) -> Next {
        let used = self.ledger.outcomes(test).filter(|outcome| outcome.next == Next::Retry).count();
        let most = self.plan.settings.max_retries.map_or(usize::MAX, |most| most as usize);
        if used >= self.plan.retries(test) as usize || self.retries_used.get() >= most {
            return Next::Done;
        }
        self.retries_used.update(|count| count + 1);
        Next::Retry
    }

    fn after_interruption(&self, test: TestId) -> Next {
        let used = self.ledger.outcomes(test).filter(|o| o.next == Next::InfraRetry).count();
        // A test can get its own pod evicted, by filling a disk say. Halving the batch, and never
        // giving up on a test in one, keeps that from becoming its neighbours' verdict.
        if !self.alone {
            Next::Split(self.tests.len().div_ceil(2))
        } else if used < self.plan.settings.infra_retries as usize {
            Next::InfraRetry
        } else {
            Next::Done
        }
    }
}

fn reported(test: TestId, report: &Report, next: Next) -> Outcome {
    let verdict = Verdict::from(report.status);
    let reason = (verdict == Verdict::Failed).then_some(Reason::TestFailed);
    Outcome {
        reason,
        message: report.message.as_deref().and_then(clipped),
        seconds: report.duration.map(|duration| duration.as_secs_f64()),
        tail: report.output.clone(),
        ..outcome(test, verdict, None, next)
    }
}

fn unrunnable(test: TestId, why: Unrunnable, message: &str) -> Outcome {
    let reason = match why {
        Unrunnable::MissingPrerequisite => Reason::MissingPrerequisite,
        Unrunnable::UnstableId => Reason::UnstableId,
    };
    error(test, &Cause::new(reason, message), Next::Done)
}

fn error(test: TestId, cause: &Cause, next: Next) -> Outcome {
    outcome(test, Verdict::Error, Some(cause), next)
}

fn outcome(test: TestId, verdict: Verdict, cause: Option<&Cause>, next: Next) -> Outcome {
    Outcome {
        reason: cause.map(|cause| cause.reason.clone()),
        message: cause.and_then(|cause| clipped(&cause.message)),
        ..Outcome::new(test, verdict, next)
    }
}

fn clipped(message: &str) -> Option<String> {
    (!message.is_empty()).then(|| message.chars().take(MAX_MESSAGE_CHARS).collect())
}
