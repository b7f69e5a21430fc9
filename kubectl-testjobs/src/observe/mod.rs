//! Interprets what the cluster shows of a Job and its pods, and decides whether and how their tests
//! have ended. This module performs no I/O.
//!
//! [`JobView`] and [`PodView`] are single observations. [`JobState`] merges them over time, and
//! [`JobState::judge`] draws the conclusion.

mod container;
mod job;
mod judge;
mod obstacle;
mod pod;
pub mod quota;
mod setup;
mod state;
#[cfg(test)]
mod tests;
mod wrong_node;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::container::{Container, Termination, is_own_exit};
pub use self::job::JobView;
pub use self::judge::{Ending, Judgement, Limits};
pub use self::obstacle::{
    Obstacle, ObstacleKind, Refusal, WarningEvent, is_quota_message, is_webhook_failure,
    with_webhook_remedy,
};
pub use self::pod::{Interrupter, Interruption, JOB_NAME_LABEL, JOB_UID_LABEL, PodView, job_of};
pub use self::setup::SetupState;
pub use self::state::{JobState, PodTrack, Snapshot};
pub use self::wrong_node::wrong_node;

/// The exit code of a process that was ended by SIGTERM.
const TERMINATED: i32 = 143;
/// The exit code of a process that was ended by SIGKILL.
const KILLED: i32 = 137;

/// Converts an API time. The epoch counts as no time, because the kubelet reports it for a
/// container that never started.
fn instant(time: Option<&Time>) -> Option<Timestamp> {
    time.map(|time| time.0).filter(|&time| time > Timestamp::UNIX_EPOCH)
}

fn text(text: Option<&String>) -> String {
    text.cloned().unwrap_or_default()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|c| c.type_ == kind && c.status == value)
}
