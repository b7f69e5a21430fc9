//! What the cluster shows of a Job and its pods, and whether that is an ending. No I/O.

mod job;
mod judge;
mod obstacle;
mod pod;
pub mod quota;
mod state;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::job::JobView;
pub use self::judge::{Ending, Judgement, Limits};
pub use self::obstacle::{
    Complaint, Obstacle, ObstacleKind, Refusal, is_quota_message, is_webhook_failure,
    with_webhook_remedy,
};
pub use self::pod::{
    Container, Interrupter, JOB_NAME_LABEL, JOB_UID_LABEL, Mark, PodView, Termination, job_of,
};
pub use self::state::{JobState, PodTrack, Snapshot};

/// The exit codes of a process that SIGTERM ended, and of one that SIGKILL did.
pub const TERMINATED: i32 = 143;
const KILLED: i32 = 137;

/// The kubelet reports the epoch for a container that never started.
fn instant(time: Option<&Time>) -> Option<Timestamp> {
    time.map(|time| time.0).filter(|&time| time > Timestamp::UNIX_EPOCH)
}

fn text(text: Option<&String>) -> String {
    text.cloned().unwrap_or_default()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|c| c.type_ == kind && c.status == value)
}
