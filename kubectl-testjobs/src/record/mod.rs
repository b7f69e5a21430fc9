//! A run's record: its plan, a journal of what happened, and the fold from those to a
//! [`Run`](crate::run::Run). No I/O; `docs/record.md` describes the stored form.

pub mod codec;
mod entry;
#[cfg(test)]
pub mod fixture;
mod head;
mod ledger;
mod view;

pub use self::entry::{Entry, JobEntry, Next, Outcome, Stop, UNFINISHED};
pub use self::head::{HEARTBEAT, Head, SILENCE, Segment};
pub use self::ledger::Ledger;
pub use self::view::{Identity, artifacts_path, log_path, repeat_command, sidecar_path};
