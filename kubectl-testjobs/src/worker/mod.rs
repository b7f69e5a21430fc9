//! The protocol between a driver and a worker. This module does no I/O.
//!
//! The driver writes commands to the worker's standard input. The worker writes results as frames
//! in its log, so a later driver can learn everything from the log alone. A frame is a mark with the
//! worker's token. `worker.sh` implements the worker's side, and so does the pytest plugin, which
//! needs no shell. `conformance.rs` holds both to the same tests.

mod command;
#[cfg(test)]
mod conformance;
mod frame;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use testjobs_common::naming::digest;

pub use self::command::{Assignment, Command};
pub use self::frame::{AssignmentEnd, Frame, Piece, Splitter};
use crate::framework::{Bundle, Resident, marks};
use crate::model::Part;

/// A worker gets assignments for this long and is then replaced, so that the worker's pod can have
/// a deadline.
pub const LIFETIME: Duration = Duration::from_hours(1);

/// The minimum time that a resident worker gets to collect its tests, and to end its session.
pub const COLLECTING: Duration = Duration::from_mins(10);

/// The line that a resident worker writes after collecting its tests. The worker has no token yet.
pub const COLLECTED: &str = "[testjobs -] collected\n";

/// The exit code of a worker whose image lacks a required program. The worker's log names the
/// program.
pub const UNFIT_IMAGE: i32 = 78;

/// Distinguishes a worker's frames from what its tests print. Every driver of the run can derive
/// the token, and the pod gets the token only through its first command.
#[derive(Clone, Debug)]
pub struct Token(String);

impl Token {
    pub fn new(record_uid: &str, job: &str) -> Self {
        Self(digest(format!("worker {record_uid} {job}").as_bytes())[..16].to_owned())
    }

    /// The text that starts each of the worker's frames.
    pub fn prefix(&self) -> String {
        marks::prefix(&self.0)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The command of a part's workers, and the files that the workers and their assignments need.
pub fn program(part: &Part, timeout: Duration) -> (Vec<String>, Vec<Bundle>) {
    let framework = part.framework.as_ref();
    let files = vec![("worker.sh", include_str!("worker.sh").to_owned())];
    let own = Bundle { name: "testjobs-worker", files };
    let shell = vec!["sh".into(), format!("/{}/worker.sh", own.name)];
    match framework.and_then(|it| it.resident(&part.command, timeout)) {
        Some(Resident { command, bundle, reads_commands: true }) => (command, vec![bundle]),
        Some(Resident { command, bundle, reads_commands: false }) => {
            let limit = timeout.saturating_add(COLLECTING).as_secs().to_string();
            ([shell, vec!["resident".into(), limit], command].concat(), vec![bundle, own])
        }
        None => (
            shell,
            framework
                .and_then(|it| it.bundle(&part.command, timeout))
                .into_iter()
                .chain([own])
                .collect(),
        ),
    }
}
