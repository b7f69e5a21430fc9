//! The state of one container, and what its end means.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerStatus;

use super::{KILLED, TERMINATED, instant, text};
use crate::model::{Cause, Reason};

/// The state of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Container {
    #[default]
    Waiting,
    /// The container has been running since this time, by the node's clock.
    Running(Timestamp),
    Ended(Termination),
}

/// How a container ended, as the kubelet reports it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Termination {
    pub code: i32,
    pub reason: String,
    pub message: String,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

/// Whether an exit code is a failure that the kubelet's SIGTERM or SIGKILL does not explain.
pub fn is_own_exit(code: i32) -> bool {
    ![0, KILLED, TERMINATED].contains(&code)
}

impl Termination {
    /// Whether the test's command never started.
    pub fn is_start_error(&self) -> bool {
        matches!(self.reason.as_str(), "StartError" | "ContainerCannotRun")
            || self.refused_source()
            || self.setup_failure().is_some()
    }

    /// Whether the pod could not be made to test the files of `--source`. The message says why.
    pub fn refused_source(&self) -> bool {
        self.code != 0 && self.message.starts_with("--source cannot be ")
    }

    /// Why the container ended during its set-up, if it did.
    pub fn setup_failure(&self) -> Option<Cause> {
        let message = self.message.trim();
        let has_failed = message.starts_with("--setup ") && !message.starts_with("--setup took ");
        let message = match self.reason.as_str() {
            "OOMKilled" => "--setup ran out of memory",
            _ => message,
        };
        has_failed.then(|| Cause::new(Reason::SetupFailed, message))
    }

    /// Whether the container failed in a way that a signal from the kubelet does not explain.
    pub fn is_own_failure(&self) -> bool {
        self.ran() && (self.reason == "OOMKilled" || is_own_exit(self.code))
    }

    /// Whether the exit code came from the test. The kubelet invents a code for a container that it
    /// has lost.
    pub fn ran(&self) -> bool {
        !self.is_start_error()
            && !matches!(self.reason.as_str(), "ContainerStatusUnknown" | "Unknown")
    }
}

impl Container {
    pub(super) fn of(status: &ContainerStatus) -> Self {
        // Another client's pod may restart a failed test in place. The first failure still counts.
        let earlier = status.last_state.as_ref().filter(|_| status.restart_count > 0);
        let states = || earlier.into_iter().chain(&status.state);
        if let Some(end) = states().find_map(|state| state.terminated.as_ref()) {
            return Self::Ended(Termination {
                code: end.exit_code,
                reason: text(end.reason.as_ref()),
                message: text(end.message.as_ref()),
                started: instant(end.started_at.as_ref()),
                finished: instant(end.finished_at.as_ref()),
            });
        }
        let running =
            states().find_map(|state| instant(state.running.as_ref()?.started_at.as_ref()));
        running.map_or(Self::Waiting, Self::Running)
    }
}
