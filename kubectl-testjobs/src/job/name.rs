//! The names of Jobs, and of a record's other objects.

use std::fmt::Write;

use testjobs_common::naming::{RunId, job_name};

use crate::journal::Ledger;
use crate::model::TestId;

/// Gives every driver of a run the same name for the same attempt, so none is made twice.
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

    /// No driver needs to make the same worker as another, so `serial` only has to be new.
    pub fn worker(&self, number: u32, serial: u128) -> String {
        job_name(&self.run, &format!("worker-{number}"), &format!("{} {serial}", self.record_uid))
    }

    /// Whether `job` is that Job. Only the hash counts: record 1 named a batch after its first test.
    pub fn is_name(&self, job: &str, ledger: &Ledger, tests: &[TestId]) -> bool {
        job.rsplit('-').next() == self.name(ledger, tests).rsplit('-').next()
    }
}

/// The name of one of a record's ConfigMaps. The UID sets it apart from those of an earlier run with
/// this id that are still going.
pub fn record_object(run: &RunId, record_uid: &str, kind: &str, suffix: &str) -> String {
    let name = format!("{run}-{}-{kind}-{suffix}", record_uid.get(..8).unwrap_or_default());
    name.trim_end_matches('-').to_owned()
}
