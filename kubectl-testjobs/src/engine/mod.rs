//! The state machine that runs a plan. The engine takes what was observed and the current time, and
//! returns what to do. It performs no I/O and reads no clock.
//!
//! The driver is the process that feeds the engine and carries out its effects. A driver can die at
//! any moment, and another can then take the run over from the stored journal. So the engine acts
//! on a result only after that result is stored.
//!
//! [`dispatch`] decides what runs and what is stored, [`queue`] orders and batches the tests, and
//! [`grade`](mod@grade) turns the end of a process into outcomes. [`jobs`] runs tests in Jobs, and
//! [`workers`] runs tests in pods that stay alive.

mod dispatch;
mod grade;
mod jobs;
mod pins;
mod protocol;
mod queue;
#[cfg(test)]
mod simulation;
mod workers;

pub use self::grade::{Ended, Evidence, Measured, grade, grade_after};
pub use self::jobs::{Engine, PROBES};
pub use self::pins::Pins;
pub use self::protocol::{Effect, Input, Progress, WorkerEvent};
pub use self::queue::Queue;
pub use self::workers::Ownership;
