//! What a driver and a worker say to each other. No I/O.
//!
//! Orders go in on the worker's standard input. Results come back as frames in its log, which says
//! all that a later driver needs to know. `worker.sh` is the other side, and so is pytest's plugin.

mod frame;
mod order;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use testjobs_common::naming::digest;

pub use self::frame::{Frame, Piece, Splitter, TurnEnd};
pub use self::order::{Order, Turn};
use crate::framework::Bundle;
use crate::model::Part;

/// A worker gets turns for this long and is then replaced, so that its pod can have a deadline.
pub const LIFETIME: Duration = Duration::from_hours(1);

/// The least time that a resident process gets to collect its tests, and to end its session.
pub const COLLECTING: Duration = Duration::from_mins(10);

/// What a resident process writes when it has, before it can know its token.
pub const COLLECTED: &str = "[testjobs-worker] collected\n";

/// The exit code of a worker whose image lacks something. Its log says what.
pub const UNFIT_IMAGE: i32 = 78;

/// Sets a worker's frames apart from what its tests print. Every driver of the run can work it
/// out, and it reaches the pod only as the first order.
#[derive(Clone, Debug)]
pub struct Token(String);

impl Token {
    pub fn new(record_uid: &str, job: &str) -> Self {
        Self(digest(format!("worker {record_uid} {job}").as_bytes())[..16].to_owned())
    }

    /// How each of its frames begins.
    pub fn prefix(&self) -> String {
        format!("[testjobs-worker {self}] ")
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The command of a part's workers, and the files that it and their turns need.
pub fn program(part: &Part, timeout: Duration) -> (Vec<String>, Vec<Bundle>) {
    let framework = part.framework.as_ref();
    if let Some((command, bundle)) = framework.and_then(|it| it.resident(&part.command, timeout)) {
        return (command, vec![bundle]);
    }
    let files = vec![("worker.sh", include_str!("worker.sh").to_owned())];
    let own = Bundle { name: "testjobs-worker", files };
    let command = vec!["sh".into(), format!("/{}/worker.sh", own.name)];
    (command, framework.and_then(|it| it.bundle(timeout)).into_iter().chain([own]).collect())
}
