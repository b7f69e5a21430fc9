//! What a framework says about a test that it was asked to run.

use std::time::Duration;

use crate::model::Case;

/// What a framework said about one test.
#[derive(Clone, Debug, PartialEq)]
pub enum Reported {
    Nothing,
    /// Its report is missing, empty, cut short or too large, as the text says. Otherwise as `Nothing`.
    Unusable(String),
    /// It began, or was next, and was never finished: the likely cause of a crash or a hang.
    Started,
    /// Its own lines say that it ended, but the process never gave the closing report that has the
    /// last word on a pass.
    Unconfirmed(Report),
    Ended(Report),
    /// This process cannot give it a true verdict, and another try would be no different.
    Unrunnable(Unrunnable, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unrunnable {
    /// It was skipped only because a test that it depends on is not in this process.
    MissingPrerequisite,
    /// Its name is another in every process.
    UnstableId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub duration: Option<Duration>,
    /// One line: why it failed or was skipped.
    pub message: Option<String>,
    /// For a failure, the end of this test's own output, readable, in at most 4 KiB.
    pub output: Option<String>,
    /// Empty where a test is the smallest thing that the framework reports.
    pub cases: Vec<Case>,
    /// It is whole, and has no failure but those of its cases.
    pub cases_say_all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    /// It passed when the framework itself retried it.
    Flaky,
    Failed,
    /// An expected failure too.
    Skipped,
}
