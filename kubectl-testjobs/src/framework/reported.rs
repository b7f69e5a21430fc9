//! What a framework says about a test that it was asked to run.

use std::time::Duration;

use crate::model::{Case, Origin};

/// What a framework said about one test.
#[derive(Clone, Debug, PartialEq)]
pub enum Reported {
    Nothing,
    /// The report is missing, empty, cut short or too large, as the text explains. Graded like
    /// `Nothing`.
    Unusable(String),
    /// The test began, or was next, and never finished. It is the likely cause of a crash or a
    /// hang.
    Started,
    /// The test's own lines say that it ended, but the process never wrote the closing report that
    /// confirms a pass.
    Unconfirmed(Report),
    Ended(Report),
    /// This process cannot give the test a true verdict, and a retry would do no better.
    Unrunnable(Unrunnable, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrunnable {
    /// The test was skipped only because a test that it depends on is not in this process.
    MissingPrerequisite,
    /// The test has a different name in every process.
    UnstableId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub duration: Option<Duration>,
    /// One line that says why the test failed or was skipped.
    pub message: Option<String>,
    /// For a failure, the last 4 KiB or less of this test's own output.
    pub output: Option<String>,
    /// Empty if a test is the smallest thing that the framework reports.
    pub cases: Vec<Case>,
    /// Whether the cases fully explain the result: the report is complete, nothing failed outside
    /// the cases, and no failed case kept another case from running.
    pub cases_say_all: bool,
    pub origin: Origin,
}

#[cfg(test)]
impl Report {
    /// A report that tells only its status.
    pub fn new(status: Status) -> Self {
        let (duration, message, output, cases, origin) = Default::default();
        Self { status, duration, message, output, cases, cases_say_all: false, origin }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    /// The test failed, and then passed on the framework's own retry.
    Flaky,
    Failed,
    /// The test was skipped, or failed as expected.
    Skipped,
}
