//! Turns the end of a process, and what its log says, into an outcome for each of its tests.
//!
//! [`attribute`] says what each test did, and [`reschedule`] which tests run again. The journal then
//! gives each test one verdict from all its outcomes.

mod attribute;
mod outcome;
#[cfg(test)]
mod quarantine_tests;
mod reschedule;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod traps;

use self::attribute::attribute;
use self::outcome::outcomes;
pub use self::reschedule::recheck;
use self::reschedule::{Budget, reschedule};
use crate::framework::Reading;
use crate::journal::Ledger;
use crate::model::{
    Cause, Digests, End, Execution, InterruptionWindow, Measurement, PartId, Plan, Reason, TestId,
};

/// What was read and saved of one execution's log and artifacts.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Whether there is a log in the results folder.
    pub log: bool,
    pub log_incomplete: bool,
    pub tail: Option<String>,
    /// The framework's reports. Empty unless the run has a framework and the log could be read.
    pub reading: Reading,
    pub artifacts: bool,
    pub coverage: Measured,
}

/// What a log shows of its process's coverage data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measured {
    #[default]
    Nothing,
    /// The process measures coverage, and the log does not have all its data.
    WithoutData,
    WithData,
}

impl Evidence {
    /// What to store about the coverage of a process that ended as `end`. A process that something
    /// else has ended may have run code that no plain run would, so its data does not count.
    pub fn measurement(&self, part: PartId, end: &End) -> Option<Measurement> {
        let delivered = self.coverage == Measured::WithData && matches!(end, End::Exited(_));
        (self.coverage != Measured::Nothing && !matches!(end, End::WrongImage(_)))
            .then_some(Measurement { part, delivered })
    }

    /// The fault that the framework has named as the project's own, and not any test's.
    pub fn problem(&self) -> Option<Cause> {
        let message = self.reading.notes.problem.as_ref()?.lines().next()?;
        Some(Cause::new(Reason::ExitCode, message))
    }
}

/// An execution that has ended and has yet to be graded.
pub struct Ended<'a> {
    /// All that is known of the execution but its evidence and outcomes.
    pub facts: Execution,
    pub tests: &'a [TestId],
    pub end: &'a End,
    pub interruption: Option<InterruptionWindow>,
    pub evidence: &'a Evidence,
    /// The process is a worker's, and an earlier assignment of it failed.
    pub follows_failure: bool,
}

/// Gives an execution its outcomes.
pub fn grade(ledger: &Ledger, ended: Ended<'_>) -> Execution {
    grade_after(ledger, 0, ledger.digests(), ended)
}

/// Does as [`grade`], after entries that are not yet in the ledger have granted this many `retries`, and
/// settled these `digests`.
pub fn grade_after(
    ledger: &Ledger,
    retries: usize,
    digests: &Digests,
    ended: Ended<'_>,
) -> Execution {
    let (plan, evidence) = (ledger.plan(), ended.evidence);
    let image = &plan.part_of(ended.tests[0]).image;
    let wrong_image =
        digests.objection(image, ended.facts.pod.image_id.as_deref()).map(End::WrongImage);
    let ended = Ended { end: wrong_image.as_ref().unwrap_or(ended.end), ..ended };
    let result = attribute(plan, &ended);
    let next = reschedule(Budget { ledger, unstored: retries }, &ended, &result);

    Execution {
        outcomes: outcomes(ledger, &ended, &result, &next),
        log: evidence.log,
        log_incomplete: evidence.log_incomplete,
        artifacts: evidence.artifacts,
        fault: result.fault,
        coverage: evidence.measurement(plan.test(ended.tests[0]).part, ended.end),
        checks: result.checks.max(ended.facts.checks),
        ..ended.facts
    }
}

impl<'a> Ended<'a> {
    pub fn new(
        facts: Execution,
        tests: &'a [TestId],
        end: &'a End,
        evidence: &'a Evidence,
    ) -> Self {
        Self { facts, tests, end, interruption: None, evidence, follows_failure: false }
    }

    /// Whether another unit may have caused the way that the process ended. What ends a worker may
    /// be the doing of an earlier assignment.
    fn is_shared(&self, plan: &Plan) -> bool {
        (self.facts.is_assignment() && !matches!(self.end, End::Exited(_)))
            || !self.tests.iter().all(|&test| plan.same_unit(self.tests[0], test))
    }
}
