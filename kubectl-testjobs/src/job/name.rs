//! The names of Jobs.

use std::fmt::Write;

use testjobs_common::naming::{RunId, job_name};

use crate::journal::Ledger;
use crate::model::TestId;

/// Gives every driver of a run the same name for the same active, so none is made twice.
#[derive(Clone, Debug)]
pub struct Namer {
    pub run: RunId,
    /// Sets this run apart from an earlier one with its id.
    pub record_uid: String,
}

impl Namer {
    /// The name of the Job for the next attempt at `tests`.
    pub fn name(&self, ledger: &Ledger, tests: &[TestId]) -> String {
        let mut identity = self.record_uid.clone();
        for &test in tests {
            let _ = write!(identity, " {}.{}", test.0, ledger.outcomes(test).count());
        }
        // A batch, and so its log, is not named after one of its tests.
        let title = if let &[test] = tests { &ledger.plan().test(test).name } else { "batch" };
        job_name(&self.run, title, &identity)
    }

    /// Whether `job` is that Job. Only the hash counts: record 1 named a batch after its first test.
    pub fn is_name(&self, job: &str, ledger: &Ledger, tests: &[TestId]) -> bool {
        job.rsplit('-').next() == self.name(ledger, tests).rsplit('-').next()
    }
}
