//! The entries of the journal.

use std::fmt;

use jiff::Timestamp;

use crate::model::{Cause, Coverage, Execution, Next, Reason, TestId};

/// One thing that has happened in a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// An execution has ended, with an outcome for each of its tests.
    Ended(Box<Execution>),
    /// These tests had provisional results, or lack coverage data. `next` says whether they run
    /// again or their results become final.
    Rescheduled { tests: Vec<TestId>, next: Next },
    /// From here on, only this digest of the image counts.
    Pinned { image: String, digest: String },
    /// The coverage of each part that measured any. No test runs after this entry.
    Coverage(Vec<Coverage>),
    /// No further test may start, and the running tests are to be cancelled.
    Stopped(Stop),
    /// The last entry. A test that has no verdict by now never runs.
    Finished(Timestamp),
}

/// Why a run was stopped early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    MaxFail,
    RunTimeout,
    /// One test could not start, for a reason that applies to all tests.
    SharedFault(Cause),
}

impl Entry {
    pub fn execution(&self) -> Option<&Execution> {
        match self {
            Self::Ended(execution) => Some(execution),
            _ => None,
        }
    }
}

impl Stop {
    /// The reason given to the tests that this stop cancels.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Cancelled => Reason::Cancelled,
            Self::MaxFail => Reason::MaxFail,
            Self::RunTimeout => Reason::RunTimeout,
            Self::SharedFault(_) => Reason::SharedFault,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::MaxFail => f.write_str("the run reached --max-fail"),
            Self::RunTimeout => f.write_str("the run reached --run-timeout"),
            Self::SharedFault(Cause { reason, message }) => {
                write!(f, "no test can start: {reason}: {message}")
            }
        }
    }
}
