//! Reduces Jobs, pods and events to what verdicts depend on.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use testjobs_common::labels;

use super::quota;
use crate::plan::{ARTIFACTS_CONTAINER, TestId};

pub const JOB_NAME_LABEL: &str = "batch.kubernetes.io/job-name";
pub const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// The exit codes of a process that SIGTERM ended, and of one that SIGKILL did.
pub const TERMINATED: i32 = 143;
pub const KILLED: i32 = 137;

/// A reason from the open set in `run.json`, and the same for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobView {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub generation: i64,
    pub suspended: bool,
    pub resumed_at: Option<Timestamp>,
    pub deleting: bool,
    /// Its final condition. Never a verdict: a Job can be `Complete` when its test was cut short.
    pub end: Option<Cause>,
    /// What its status says of a failure that may be the test's own. That outlasts the pod.
    pub failure: Option<Cause>,
    /// How many pods must pass. More than one only in other clients' Jobs.
    pub completions: usize,
    /// Whether it starts another pod when one fails. Only other clients' Jobs do.
    pub replaces_pods: bool,
    pub tests: Vec<TestId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub job: String,
    pub job_uid: String,
    pub orphaned: bool,
    pub created: Timestamp,
    pub node: Option<String>,
    /// The node controller has stopped hearing from its node.
    pub node_silent: bool,
    pub grace: Duration,
    /// Its phase is `Succeeded` or `Failed`.
    pub over: bool,
    /// The name of the test's container.
    pub container: String,
    pub test: Container,
    pub image_id: Option<String>,
    /// The other containers that have a log, without the artifacts helper.
    pub others: Vec<String>,
    pub others_running: bool,
    /// Some other container is running or has yet to, so the pod will not end by itself.
    pub others_open: bool,
    pub helper_running: bool,
    /// The name of an init container that failed, and how.
    pub failed_init: Option<(String, Cause)>,
    pub mark: Option<Mark>,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Container {
    #[default]
    Waiting,
    Running(Timestamp),
    Ended(Termination),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Termination {
    pub code: i32,
    pub reason: String,
    pub message: String,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

/// A sign that something set out to stop a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub by: Interrupter,
    /// When it began, where that can still be told.
    pub at: Option<Timestamp>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupter {
    /// A deletion or an eviction, which shows on the pod before any signal is sent.
    Api,
    /// The kubelet's own eviction or refusal, which shows only with the final phase.
    Kubelet,
    /// The pod's `activeDeadlineSeconds`, which also shows only with the final phase.
    Deadline,
}

/// Why a test has not started.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    /// It waits its turn, for however long.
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
pub struct Complaint {
    pub uid: String,
    pub obstacle: Obstacle,
}

impl Cause {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

pub fn is_quota_message(message: &str) -> bool {
    // The second is the answer until the quota controller has first counted.
    message.contains("exceeded quota") || message.contains("status unknown for quota")
}

/// Whether the server could not get an answer from an admission webhook.
pub fn is_webhook_failure(message: &str) -> bool {
    message.contains("failed calling webhook")
}

pub fn with_webhook_remedy(message: String) -> String {
    if !is_webhook_failure(&message) {
        return message;
    }
    format!(
        "{message}. Have the cluster's administrator mend that webhook, or exempt this namespace"
    )
}

impl Complaint {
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

impl JobView {
    pub fn of(job: &Job) -> Self {
        let spec = job.spec.as_ref();
        let condition = |kind: &str, status: &str| {
            let mut conditions = job.status.iter().flat_map(|s| s.conditions.iter().flatten());
            conditions.find(|c| c.type_ == kind && c.status == status)
        };
        let end = condition("Complete", "True").or_else(|| condition("Failed", "True"));
        let indexes = job.annotations().get(labels::TEST_INDEXES).map_or("", String::as_str);
        Self {
            name: job.name_any(),
            uid: job.uid().unwrap_or_default(),
            created: instant(job.metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            generation: job.metadata.generation.unwrap_or_default(),
            // Until the controller has seen a resumption, nothing says when it was.
            suspended: spec.is_some_and(|spec| spec.suspend == Some(true))
                || (end.is_none() && condition("Suspended", "True").is_some()),
            resumed_at: condition("Suspended", "False")
                .and_then(|c| instant(c.last_transition_time.as_ref())),
            deleting: job.metadata.deletion_timestamp.is_some(),
            end: end.map(|c| {
                Cause::new(c.reason.as_ref().unwrap_or(&c.type_), text(c.message.as_ref()))
            }),
            failure: condition("Failed", "True")
                .or_else(|| condition("FailureTarget", "True"))
                .and_then(|failed| own_failure(job, failed)),
            completions: spec.and_then(|spec| spec.completions?.try_into().ok()).unwrap_or(1),
            replaces_pods: spec.is_some_and(|spec| spec.backoff_limit != Some(0)),
            tests: indexes.split(',').filter_map(|index| index.parse().ok().map(TestId)).collect(),
        }
    }
}

/// A Job also fails when its pod is evicted or never starts. Only a pod failure policy, as our own
/// Jobs have, tells that from the test's failure, which is assumed without one.
fn own_failure(job: &Job, failed: &JobCondition) -> Option<Cause> {
    let message = failed.message.as_deref().unwrap_or_default();
    let code = message.split_once(" failed with exit code ").map(|(_, rest)| rest);
    let code: Option<i32> = code.and_then(|rest| rest.split(' ').next()?.parse().ok());
    let policy = job.spec.as_ref().and_then(|spec| spec.pod_failure_policy.as_ref());
    let catches_every_exit = policy.is_some_and(|policy| {
        let mut rules = policy.rules.iter();
        rules.clone().all(|rule| rule.action == "FailJob")
            && rules.any(|rule| {
                (rule.on_exit_codes.as_ref())
                    .is_some_and(|it| it.operator == "NotIn" && it.values == [0])
            })
    });
    match (failed.reason.as_deref(), code) {
        (_, Some(TERMINATED)) | (Some("DeadlineExceeded"), _) => None,
        (_, Some(code)) => {
            Some(Cause::new("ExitCode", format!("exited with code {code}, and its pod is gone")))
        }
        _ if catches_every_exit || message.contains("has condition DisruptionTarget") => None,
        (reason, None) => Some(Cause::new(
            "JobFailed",
            format!("its Job failed ({}), and its pod is gone", reason.unwrap_or_default()),
        )),
    }
}

impl PodView {
    /// `container` names the test's container.
    pub fn of(pod: &Pod, container: &str) -> Self {
        let no_status = PodStatus::default();
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let inits = status.init_container_statuses.as_deref().unwrap_or_default();
        let mains = status.container_statuses.as_deref().unwrap_or_default();
        let test = mains.iter().find(|c| c.name == container);
        let others = || inits.iter().chain(mains).filter(|c| c.name != container);
        let running = |c: &ContainerStatus| c.state.as_ref().is_some_and(|s| s.running.is_some());
        let ended = |c: &ContainerStatus| c.state.as_ref().is_some_and(|s| s.terminated.is_some());
        let over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let (job, job_uid) = job_of(pod);
        let spec = pod.spec.as_ref();
        let grace = spec.and_then(|spec| spec.termination_grace_period_seconds?.try_into().ok());
        Self {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            job,
            job_uid,
            orphaned: pod.owner_references().is_empty(),
            created: instant(pod.metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            node: spec.and_then(|spec| spec.node_name.clone()),
            node_silent: node_is_silent(status),
            grace: Duration::from_secs(grace.unwrap_or(30)),
            over,
            container: container.to_owned(),
            test: test.map(Container::of).unwrap_or_default(),
            image_id: test.map(|c| c.image_id.clone()).filter(|id| !id.is_empty()),
            others: others()
                .filter(|c| c.name != ARTIFACTS_CONTAINER && c.container_id.is_some())
                .map(|c| c.name.clone())
                .collect(),
            others_running: !over && others().any(running),
            others_open: !over && others().any(|c| !ended(c)),
            helper_running: !over && others().any(|c| c.name == ARTIFACTS_CONTAINER && running(c)),
            failed_init: inits.iter().find_map(init_failure),
            mark: Mark::of(pod, status),
            obstacle: unscheduled(status).or_else(|| inits.iter().chain(test).find_map(held_back)),
        }
    }
}

/// The name and UID of a pod's Job. An orphan has them only in its labels, and a pod whose Job has
/// a manual selector only in its owner reference.
pub fn job_of(pod: &Pod) -> (String, String) {
    let label = |key| text(pod.labels().get(key));
    match pod.owner_references().iter().find(|owner| owner.kind == "Job") {
        Some(owner) => (owner.name.clone(), owner.uid.clone()),
        None => (label(JOB_NAME_LABEL), label(JOB_UID_LABEL)),
    }
}

impl Container {
    fn of(status: &ContainerStatus) -> Self {
        // Another client's pod may restart a failed test in place. The failure counts.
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

impl Mark {
    fn of(pod: &Pod, status: &PodStatus) -> Option<Self> {
        let disruption = condition(status, "DisruptionTarget", "True");
        if let (Some("Failed"), Some(reason)) = (status.phase.as_deref(), &status.reason) {
            let cause = Cause::new(reason, text(status.message.as_ref()));
            if reason != "DeadlineExceeded" {
                return Some(Self { by: Interrupter::Kubelet, at: None, cause });
            }
            let seconds = pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
            let at = instant(status.start_time.as_ref())
                .and_then(|start| start.checked_add(SignedDuration::from_secs(seconds?)).ok());
            return Some(Self { by: Interrupter::Deadline, at, cause });
        }
        // The last delete of a pod sets its grace to 0, and with that the time of the first is lost.
        let grace = pod.metadata.deletion_grace_period_seconds.filter(|&grace| grace > 0);
        let deadline = instant(pod.metadata.deletion_timestamp.as_ref());
        let deleted_at =
            deadline.and_then(|end| end.checked_sub(SignedDuration::from_secs(grace?)).ok());
        let Some(disruption) = disruption else {
            let cause = Cause::new("Evicted", "the pod was deleted");
            return deadline.map(|_| Self { by: Interrupter::Api, at: deleted_at, cause });
        };
        let (by, reason) = match disruption.reason.as_deref() {
            Some("TerminationByKubelet") => (Interrupter::Kubelet, "Evicted"),
            Some("DeletionByTaintManager" | "DeletionByPodGC") => (Interrupter::Api, "Lost"),
            _ => (Interrupter::Api, "Evicted"),
        };
        let evicted = instant(disruption.last_transition_time.as_ref());
        let at = evicted.into_iter().chain(deleted_at).min().filter(|_| by == Interrupter::Api);
        Some(Self { by, at, cause: Cause::new(reason, text(disruption.message.as_ref())) })
    }
}

/// The node controller takes away `Ready` and leaves `ContainersReady`, which a kubelet does only
/// for a readiness gate. Reading the node itself would need more than the `edit` role.
fn node_is_silent(status: &PodStatus) -> bool {
    let by_gate = |ready: &PodCondition| ready.reason.as_deref() == Some("ReadinessGatesNotReady");
    condition(status, "ContainersReady", "True").is_some()
        && condition(status, "Ready", "False").is_some_and(|ready| !by_gate(ready))
}

fn unscheduled(status: &PodStatus) -> Option<Obstacle> {
    let refusal = condition(status, "PodScheduled", "False")?;
    let (kind, reason) = match refusal.reason.as_deref() {
        Some("SchedulingGated") => (ObstacleKind::Queue, "SchedulingGated"),
        _ => (ObstacleKind::Room, "Unschedulable"),
    };
    Some(Obstacle { kind, cause: Cause::new(reason, text(refusal.message.as_ref())) })
}

fn held_back(container: &ContainerStatus) -> Option<Obstacle> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let message = text(waiting.message.as_ref());
    // containerd's and CRI-O's words for a registry that answered, and has no such image.
    let missing = message.ends_with(": not found") || message.contains("manifest unknown");
    let (kind, reason) = match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "InvalidImageName" | "ErrImageNeverPull" => (ObstacleKind::Fatal, "ImagePull"),
        "ErrImagePull" | "ImagePullBackOff" if missing => (ObstacleKind::Fatal, "ImagePull"),
        "ErrImagePull" | "ImagePullBackOff" => (ObstacleKind::Fault, "ImagePull"),
        reason => (ObstacleKind::Fault, reason),
    };
    Some(Obstacle { kind, cause: Cause::new(reason, message) })
}

fn init_failure(container: &ContainerStatus) -> Option<(String, Cause)> {
    let end = container.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
    let message = format!("init container {} exited with code {}", container.name, end.exit_code);
    Some((container.name.clone(), Cause::new("InitFailed", message)))
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|c| c.type_ == kind && c.status == value)
}

/// The kubelet reports the epoch for a container that never started.
fn instant(time: Option<&Time>) -> Option<Timestamp> {
    time.map(|time| time.0).filter(|&time| time > Timestamp::UNIX_EPOCH)
}

fn text(text: Option<&String>) -> String {
    text.cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_suspended_until_its_controller_has_resumed_it() {
        for (status, suspended) in [("True", true), ("False", false)] {
            let job = json!({
                "spec": {"suspend": false, "template": {}},
                "status": {"conditions": [{"type": "Suspended", "status": status}]},
            });
            assert_eq!(JobView::of(&serde_json::from_value(job).unwrap()).suspended, suspended);
        }
    }
}
