//! The names of Jobs, and of a record's other objects.

use std::fmt::Write;

use testjobs_common::naming::{RunId, job_name};

use crate::journal::Ledger;
use crate::model::TestId;

/// Gives an attempt the same Job name in every driver of a run, so that no Job is created twice.
#[derive(Clone, Debug)]
pub struct Namer {
    pub run: RunId,
    /// The UID distinguishes this run from an earlier run with the same id.
    pub record_uid: String,
}

impl Namer {
    /// The name of the Job for the next attempt at `tests`.
    pub fn name(&self, ledger: &Ledger, tests: &[TestId]) -> String {
        let mut identity = self.record_uid.clone();
        for &test in tests {
            let _ = write!(identity, " {}.{}", test.0, ledger.outcomes(test).count());
        }
        // A batch is not named after one of its tests, since its log would then be too.
        let title = if let &[test] = tests { &ledger.plan().test(test).name } else { "batch" };
        job_name(&self.run, title, &identity)
    }

    /// The name of a worker's Job. Drivers need not agree on it, so `serial` only has to be new.
    pub fn worker(&self, number: u32, serial: u128) -> String {
        job_name(&self.run, &format!("worker-{number}"), &format!("{} {serial}", self.record_uid))
    }
}

/// The name of one of a record's ConfigMaps or Secrets. The UID distinguishes it from the objects
/// of an earlier run with this id, which may still be awaiting deletion.
pub fn record_object(run: &RunId, record_uid: &str, kind: &str, suffix: &str) -> String {
    let name = format!("{run}-{}-{kind}-{suffix}", record_uid.get(..8).unwrap_or_default());
    name.trim_end_matches('-').to_owned()
}
