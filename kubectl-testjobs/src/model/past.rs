//! A summary of one test's history.

use serde::{Deserialize, Serialize};

/// How many recent runs judged a test, and in how many of those the test failed or was flaky.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Past {
    pub runs: u8,
    pub failed: u8,
    pub flaky: u8,
}

/// How early a test starts, regardless of its duration. Earlier variants start first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// The test failed the last time that it was judged.
    FailedLast,
    /// The history has no verdict for the test.
    New,
    #[default]
    Usual,
}

impl Past {
    /// The percentage of the test's runs in which it was flaky.
    pub fn flakiness(self) -> f64 {
        100.0 * f64::from(self.flaky) / f64::from(self.runs.max(1))
    }

    /// A phrase about the test's history, to show beside a failure.
    pub fn remark(self) -> String {
        let runs = match self.runs {
            1 => "the last run".to_owned(),
            runs => format!("the last {runs} runs"),
        };
        match (self.flaky, self.failed) {
            _ if self.runs == 0 => "new: it has not run before".into(),
            (0, 0) => format!("new: it passed in {runs}"),
            (1, 0) if self.runs == 1 => format!("flaky in {runs}"),
            (0, 1) if self.runs == 1 => format!("failed in {runs}"),
            (flaky, 0) => format!("flaky in {flaky} of {runs}"),
            (0, failed) => format!("failed in {failed} of {runs}"),
            (flaky, failed) => format!("flaky in {flaky} and failed in {failed} of {runs}"),
        }
    }
}
