//! The journal is the append-only list of what has happened in a run. This module folds a plan and
//! its journal into verdicts and a [`Run`](crate::model::Run), and performs no I/O.

mod coverage;
mod entry;
mod faults;
mod ledger;
mod measurements;
mod quarantine;
#[cfg(test)]
mod tests;
mod verdict;
mod view;

pub use self::coverage::Unmerged;
pub use self::entry::{Entry, Stop};
pub use self::faults::OpenFault;
pub use self::ledger::Ledger;
pub use self::view::{
    Gaps, Identity, artifacts_path, assignment_name, assignments_path, coverage_path, log_path,
    sidecar_path,
};
