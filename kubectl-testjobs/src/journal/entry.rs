//! What can happen in a run.

use std::fmt;

use jiff::Timestamp;

use crate::model::{Cause, Execution, Next, Reason, TestId};

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Ended(Box<Execution>),
    /// Results that were held now stand (`Done`), or their tests run again (`Split`).
    Released {
        tests: Vec<TestId>,
        next: Next,
    },
    /// From here on, only this digest of the image counts.
    Pinned {
        image: String,
        digest: String,
    },
    /// No further test may start, and those under way are to be cancelled.
    Stopped(Stop),
    /// The last entry. Tests with no verdict by now never get to run.
    Finished(Timestamp),
}

/// Why a run was stopped early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    MaxFail,
    RunTimeout,
    /// What keeps one test from starting would keep them all.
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
    /// The reason given to the tests that it cancels.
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
