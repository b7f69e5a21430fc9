//! Why a test does not start, as its pod's status, events and the server's refusals tell it.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, PodStatus};

use super::{condition, quota, text};
use crate::model::{Cause, Reason};

/// The words of containerd, CRI-O and Docker.
const WRONG_PLATFORM: [&str; 3] =
    ["no match for platform", "no image found in", "no matching manifest for"];

/// Why a Job may not have been created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No answer came, so it may exist.
    NoAnswer,
    /// The server is in trouble, or a webhook is.
    Unavailable(String),
    Quota(String),
    /// The quota is filled by what will not go by itself, this run's own Jobs aside.
    Blocked(String),
    /// Trying again would not help.
    Denied(String),
}

/// Why a test has not started.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    /// The Job or pod is in a queue, and may wait there for any length of time.
    Queue,
    /// A queue that the Job controller looks at ever more rarely.
    Quota,
    /// It lacks room, which the run's own pods may be holding.
    Room,
    /// It may clear by itself.
    Fault,
    /// It will not.
    Fatal,
}

/// A warning event about a Job or a pod: the only trace of some obstacles.
#[derive(Clone, Debug, PartialEq)]
pub struct WarningEvent {
    pub uid: String,
    pub obstacle: Obstacle,
}

pub fn is_quota_message(message: &str) -> bool {
    // The second is the answer until the quota controller has first counted.
    message.contains("exceeded quota") || message.contains("status unknown for quota")
}

/// Whether the server could not get an answer from an admission webhook.
pub fn is_webhook_failure(message: &str) -> bool {
    message.contains("failed calling webhook")
}

/// Whether the registry answered that it has no such image, in containerd's or CRI-O's words.
pub(super) fn is_missing_image(message: &str) -> bool {
    message.ends_with(": not found") || message.contains("manifest unknown")
}

pub fn with_webhook_remedy(message: String) -> String {
    if !is_webhook_failure(&message) {
        return message;
    }
    format!(
        "{message}. Have the cluster's administrator fix that webhook, or exempt this namespace"
    )
}

pub(super) fn unscheduled(status: &PodStatus) -> Option<Obstacle> {
    let refusal = condition(status, "PodScheduled", "False")?;
    let (kind, reason) = match refusal.reason.as_deref() {
        Some("SchedulingGated") => (ObstacleKind::Queue, Reason::SchedulingGated),
        _ => (ObstacleKind::Room, Reason::Unschedulable),
    };
    Some(Obstacle { kind, cause: Cause::new(reason, text(refusal.message.as_ref())) })
}

pub(super) fn held_back(container: &ContainerStatus) -> Option<Obstacle> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let message = text(waiting.message.as_ref());
    let missing = is_missing_image(&message);
    if WRONG_PLATFORM.iter().any(|words| message.contains(words)) {
        let message = format!(
            "the image is not built for this node's architecture. Build it for that, or give the \
             pod template a nodeSelector for kubernetes.io/arch: {message}"
        );
        let cause = Cause::new(Reason::WrongPlatform, message);
        return Some(Obstacle { kind: ObstacleKind::Fatal, cause });
    }
    // containerd, CRI-O and Docker all use these words.
    if message.to_lowercase().contains("no command specified") {
        let message = format!(
            "container {:?} has nothing to run, since its image has no entrypoint. Choose a test \
             framework with --framework, give a command after --, or set `command` in the pod template",
            container.name
        );
        let cause = Cause::new(waiting.reason.as_deref()?, message);
        return Some(Obstacle { kind: ObstacleKind::Fatal, cause });
    }
    // CRI-O looks for the program when it creates the container, and containerd when it starts it.
    if waiting.reason.as_deref() == Some("CreateContainerError") && unexecutable(&message).is_some()
    {
        return Some(Obstacle { kind: ObstacleKind::Fatal, cause: start_error(&message) });
    }
    let (kind, reason) = match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "InvalidImageName" | "ErrImageNeverPull" => (ObstacleKind::Fatal, Reason::ImagePull),
        "ErrImagePull" | "ImagePullBackOff" if missing => (ObstacleKind::Fatal, Reason::ImagePull),
        "ErrImagePull" | "ImagePullBackOff" => (ObstacleKind::Fault, Reason::ImagePull),
        reason => (ObstacleKind::Fault, reason.into()),
    };
    Some(Obstacle { kind, cause: Cause::new(reason, message) })
}

/// The program that runc or crun could not execute, and why. CRI-O may quote runc's words.
fn unexecutable(message: &str) -> Option<(&str, &str)> {
    let marks = [
        ("exec: \"", "\": "),
        ("exec: \\\"", "\\\": "),
        ("executable file `", "` "),
        ("the path `", "` "),
    ];
    marks.iter().find_map(|(before, after)| message.split_once(before)?.1.split_once(after))
}

/// Rewords the container runtime's `message` for a command that it could not execute.
pub(super) fn start_error(message: &str) -> Cause {
    let message = &message.replace("\\\"", "\"");
    let Some((program, error)) = unexecutable(message) else {
        return Cause::new(Reason::StartError, message);
    };
    let error = error.trim_end().trim_end_matches('"').trim_end_matches(": unknown");
    // Other modules know a missing shell by runc's words.
    let lead = if error.starts_with("not found") { "executable file " } else { "" };
    let may_be_tests = program.contains(['/', '.']) && !program.starts_with('/');
    let advice = if may_be_tests {
        format!(
            "The words after -- are the command to run. To run the tests in a file or folder, give \
             --framework, and {program} before the -- instead"
        )
    } else {
        "Check that the image has this program, and that the container's user may run it".into()
    };
    Cause::new(Reason::StartError, format!("cannot execute \"{program}\": {lead}{error}. {advice}"))
}

impl Obstacle {
    /// Whether the scheduler has no node for the pod, and none is merely full.
    pub fn rules_out_every_node(&self) -> bool {
        let is_full =
            ["Insufficient ", "Too many pods"].iter().any(|it| self.cause.message.contains(it));
        self.kind == ObstacleKind::Room && !is_full
    }
}

impl WarningEvent {
    pub fn of(event: &Event) -> Option<Self> {
        let mut message = with_webhook_remedy(event.message.clone()?);
        let (kind, reason) = match event.reason.as_deref()? {
            "FailedCreate" if is_quota_message(&message) => match quota::never_fits(&message) {
                Some(why) => {
                    message = format!("the pod is refused: {why}");
                    (ObstacleKind::Fatal, "Quota")
                }
                None => (ObstacleKind::Quota, "Quota"),
            },
            reason @ ("FailedCreate"
            | "FailedMount"
            | "FailedAttachVolume"
            | "FailedCreatePodSandBox") => (ObstacleKind::Fault, reason),
            _ => return None,
        };
        let obstacle = Obstacle { kind, cause: Cause::new(reason, message) };
        Some(Self { uid: event.involved_object.uid.clone()?, obstacle })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_program_under_cri_o_is_fatal_and_has_a_remedy() {
        let obstacle = |message: &str| {
            let waiting = json!({"reason": "CreateContainerError", "message": message});
            held_back(&serde_json::from_value(json!({"state": {"waiting": waiting}})).unwrap())
                .unwrap()
        };
        for message in [
            r#"container create failed: time="2025-04-16" level=error msg="runc create failed: unable to start container process: exec: \"pytest\": executable file not found in $PATH""#,
            "container create failed: executable file `pytest` not found in $PATH: No such file or directory",
            "container create failed: the path `pytest` exists but it is not executable: Permission denied",
        ] {
            let Obstacle { kind, cause } = obstacle(message);
            assert_eq!((kind, cause.reason), (ObstacleKind::Fatal, Reason::StartError));
            assert!(
                cause.message.starts_with("cannot execute \"pytest\": ")
                    && cause.message.contains("Check that"),
                "{}",
                cause.message
            );
        }
        assert_eq!(obstacle("context deadline exceeded").kind, ObstacleKind::Fault);
    }
}
