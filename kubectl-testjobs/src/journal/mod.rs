//! What has happened in a run, and the fold from that and its plan to a [`Run`](crate::model::Run).
//! No I/O.

mod entry;
mod ledger;
mod quarantine;
#[cfg(test)]
mod tests;
mod view;

pub use self::entry::{Entry, Stop};
pub use self::ledger::Ledger;
pub use self::view::{
    Gaps, Identity, artifacts_path, log_path, repeat_command, sidecar_path, turn_name, turns_path,
};
