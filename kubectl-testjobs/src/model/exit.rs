//! The plugin's exit codes, and errors that carry an exit code.

use super::Counts;

/// The exit code of the plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Exit {
    /// Every test passed, was flaky or was skipped.
    Success = 0,
    /// A test failed or timed out, or coverage is under its floor.
    TestsFailed = 1,
    /// The input was invalid, and nothing was created.
    BadInput = 2,
    /// No test failed, but the run is incomplete or the cluster refused a request.
    Incomplete = 3,
    /// The run has no tests.
    NoTests = 4,
    /// The plugin got SIGINT.
    Interrupted = 130,
    /// The plugin got SIGTERM.
    Terminated = 143,
}

impl Exit {
    /// The exit code for a run with these verdicts.
    pub fn of(summary: Counts, fail_on_flaky: bool) -> Self {
        if summary.failed + summary.timeout > 0 || (fail_on_flaky && summary.flaky > 0) {
            Self::TestsFailed
        } else if summary.total == 0 {
            Self::NoTests
        } else if summary.passed + summary.flaky + summary.skipped == summary.total {
            Self::Success
        } else {
            Self::Incomplete
        }
    }

    /// An error that ends the program with this code.
    pub fn because(self, cause: impl std::fmt::Display) -> anyhow::Error {
        Failure { exit: self, message: format!("{cause:#}") }.into()
    }

    /// The exit code for an error. An error that carries no code is attributed to the cluster.
    pub fn for_error(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Failure>().map_or(Self::Incomplete, |failure| failure.exit)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    exit: Exit,
    message: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Verdict;
    use crate::model::Verdict::{Cancelled, Error, Failed, Flaky, Passed, Skipped, Timeout};

    fn exit(total: usize, verdicts: &[Verdict], fail_on_flaky: bool) -> u8 {
        let mut summary = Counts { total, ..Counts::default() };
        for &verdict in verdicts {
            summary.change(verdict, 1);
        }
        Exit::of(summary, fail_on_flaky) as u8
    }

    #[test]
    fn only_a_run_in_which_every_test_is_good_exits_0() {
        assert_eq!(exit(3, &[Passed, Flaky, Skipped], false), 0);
        assert_eq!(exit(3, &[Passed, Flaky, Skipped], true), 1);
        assert_eq!(exit(2, &[Failed, Error], false), 1);
        assert_eq!(exit(2, &[Timeout, Cancelled], false), 1);
        assert_eq!(exit(2, &[Passed, Error], false), 3);
        assert_eq!(exit(2, &[Passed, Cancelled], false), 3);
        assert_eq!(exit(2, &[Passed], false), 3);
        assert_eq!(exit(0, &[], false), 4);
    }
}
