//! The state machine that runs a plan. It takes what was observed and the time, and returns what
//! to do. It performs no I/O and reads no clock.
//!
//! [`dispatch`] decides what runs and what is stored, and [`jobs`] runs it as Jobs and on workers.

mod dispatch;
mod grade;
mod jobs;
mod pins;
mod protocol;
mod queue;
#[cfg(test)]
mod simulation;

pub use self::grade::{Ended, Evidence, grade, grade_after};
pub use self::jobs::{Engine, PROBES, Tenure};
pub use self::pins::Pins;
pub use self::protocol::{Effect, Input, News};
pub use self::queue::Queue;
