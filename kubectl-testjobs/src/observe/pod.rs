//! Reduces a pod to the facts that verdicts depend on.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition, PodStatus};
use kube::ResourceExt;
use testjobs_common::labels;

use super::obstacle::{Obstacle, held_back, unscheduled};
use super::{Container, SetupState, condition, instant, text};
use crate::job::ARTIFACTS_CONTAINER;
use crate::job::platforms::MESH_PROXIES;
use crate::job::setup::WORKDIR_CONTAINER;
use crate::model::{Cause, Plan, Reason, untagged};

pub const JOB_NAME_LABEL: &str = "batch.kubernetes.io/job-name";
pub const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// One observation of a pod.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct PodView {
    pub name: String,
    pub uid: String,
    /// The name of the pod's Job.
    pub job: String,
    pub job_uid: String,
    /// The pod has no owner, because its Job was deleted without its pods.
    pub orphaned: bool,
    pub created: Timestamp,
    pub node: Option<String>,
    /// The node controller has stopped getting heartbeats from the pod's node.
    pub node_silent: bool,
    /// The pod's `terminationGracePeriodSeconds`.
    pub grace: Duration,
    /// The pod's phase is `Succeeded` or `Failed`.
    pub over: bool,
    /// The name of the test's container.
    pub container: String,
    /// The state of the test's container.
    pub test: Container,
    pub setup: Option<SetupState>,
    pub image_id: Option<String>,
    pub on_cri_o: bool,
    /// The names of the other containers that have a log, except the artifacts helper.
    pub others: Vec<String>,
    pub others_running: bool,
    /// Some other container is running or has yet to start, so the pod will not end with its test.
    pub others_open: bool,
    /// Of the other containers, only a service mesh's proxy is open, and that never exits by itself.
    pub only_proxy_open: bool,
    /// The artifacts helper, a sidecar that keeps the test's files readable, is running.
    pub helper_running: bool,
    /// The name of an init container that failed, and how it failed.
    pub failed_init: Option<(String, Cause)>,
    pub interruption: Option<Interruption>,
    /// Why the test has not started, if the pod's status says.
    pub obstacle: Option<Obstacle>,
}

/// Evidence that something began to stop a pod: a deletion, an eviction or a deadline.
#[derive(Clone, Debug, PartialEq)]
pub struct Interruption {
    pub by: Interrupter,
    /// When the interruption began, if the pod still shows that.
    pub at: Option<Timestamp>,
    pub cause: Cause,
}

/// What interrupted a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupter {
    /// A deletion or an eviction, which shows on the pod before any signal is sent.
    Api,
    /// The kubelet evicted or rejected the pod, which shows only with the pod's final phase.
    Kubelet,
    /// The pod's `activeDeadlineSeconds` expired, which also shows only with the final phase.
    Deadline,
}

impl PodView {
    /// Reduces a pod of one of this plugin's runs. The plan says which container is the test.
    pub fn in_run(pod: &Pod, plan: &Plan) -> Self {
        let position = pod.annotations().get(labels::PART_INDEX).and_then(|it| it.parse().ok());
        let part = position.and_then(|position: usize| plan.parts.get(position));
        Self::of(pod, &part.unwrap_or(&plan.parts[0]).container)
    }

    /// Whether the test, or a set-up or an init container that failed before it, wrote a log.
    pub fn has_log(&self) -> bool {
        let started = match &self.test {
            // The status may not show yet that the set-up has ended.
            Container::Waiting => self.setup.is_some(),
            Container::Running(_) => true,
            Container::Ended(end) => !end.is_start_error() || end.setup_failure().is_some(),
        };
        started || self.failed_init.is_some()
    }

    /// Reduces any pod. `container` is the name of the test's container.
    pub fn of(pod: &Pod, container: &str) -> Self {
        let no_status = PodStatus::default();
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let inits = status.init_container_statuses.as_deref().unwrap_or_default();
        let mains = status.container_statuses.as_deref().unwrap_or_default();
        let test = mains.iter().find(|c| c.name == container);
        let others = || inits.iter().chain(mains).filter(|c| c.name != container);
        let running = |c: &ContainerStatus| c.state.as_ref().is_some_and(|s| s.running.is_some());
        let ended = |c: &ContainerStatus| c.state.as_ref().is_some_and(|s| s.terminated.is_some());
        let is_proxy = |c: &ContainerStatus| MESH_PROXIES.iter().any(|(name, _)| c.name == *name);
        let over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let (job, job_uid) = job_of(pod);
        let spec = pod.spec.as_ref();
        let grace = spec.and_then(|spec| spec.termination_grace_period_seconds?.try_into().ok());
        let mut state = test.map(Container::of).unwrap_or_default();
        let setup = test.and_then(|test| SetupState::split_from(&mut state, pod, status, test));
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
            test: state,
            setup,
            image_id: test.and_then(|test| image_id(pod, test)),
            on_cri_o: (inits.iter().chain(mains))
                .any(|c| c.container_id.as_ref().is_some_and(|id| id.starts_with("cri-o://"))),
            others: others()
                .filter(|c| ![ARTIFACTS_CONTAINER, WORKDIR_CONTAINER].contains(&&*c.name))
                .filter(|c| c.container_id.is_some())
                .map(|c| c.name.clone())
                .collect(),
            others_running: !over && others().any(running),
            others_open: !over && others().any(|c| !ended(c)),
            only_proxy_open: mains.iter().any(is_proxy)
                && others().all(|c| ended(c) || is_proxy(c)),
            helper_running: !over && others().any(|c| c.name == ARTIFACTS_CONTAINER && running(c)),
            failed_init: inits.iter().find_map(init_failure),
            interruption: Interruption::of(pod, status),
            obstacle: unscheduled(status).or_else(|| inits.iter().chain(test).find_map(held_back)),
        }
    }
}

/// The container's `imageID`. A node that has one image under several digests may report any of
/// them, so a digest that the pod's spec asks for takes precedence.
fn image_id(pod: &Pod, status: &ContainerStatus) -> Option<String> {
    let reported = Some(&status.image_id).filter(|id| !id.is_empty())?;
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let asked = containers.find(|it| it.name == status.name).and_then(|it| it.image.as_deref());
    Some(match asked.and_then(|image| image.split_once('@')) {
        Some((name, digest)) if !reported.ends_with(digest) => {
            format!("{}@{digest}", untagged(name))
        }
        _ => reported.clone(),
    })
}

/// The name and UID of a pod's Job. An orphaned pod has these only in its labels. A pod whose Job
/// has a manual selector has them only in its owner reference.
pub fn job_of(pod: &Pod) -> (String, String) {
    let label = |key| text(pod.labels().get(key));
    match pod.owner_references().iter().find(|owner| owner.kind == "Job") {
        Some(owner) => (owner.name.clone(), owner.uid.clone()),
        None => (label(JOB_NAME_LABEL), label(JOB_UID_LABEL)),
    }
}

impl Interruption {
    fn of(pod: &Pod, status: &PodStatus) -> Option<Self> {
        let disruption = condition(status, "DisruptionTarget", "True");
        if let (Some("Failed"), Some(reason)) = (status.phase.as_deref(), &status.reason) {
            let cause = Cause::new(reason.as_str(), text(status.message.as_ref()));
            if reason != "DeadlineExceeded" {
                return Some(Self { by: Interrupter::Kubelet, at: None, cause });
            }
            let seconds = pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
            let at = instant(status.start_time.as_ref())
                .and_then(|start| start.checked_add(SignedDuration::from_secs(seconds?)).ok());
            return Some(Self { by: Interrupter::Deadline, at, cause });
        }
        // The final delete of a pod sets its grace period to 0, which erases the time of the first
        // delete.
        let grace = pod.metadata.deletion_grace_period_seconds.filter(|&grace| grace > 0);
        let deadline = instant(pod.metadata.deletion_timestamp.as_ref());
        let deleted_at =
            deadline.and_then(|end| end.checked_sub(SignedDuration::from_secs(grace?)).ok());
        let Some(disruption) = disruption else {
            let cause = Cause::new(Reason::Evicted, "the pod was deleted");
            return deadline.map(|_| Self { by: Interrupter::Api, at: deleted_at, cause });
        };
        let (by, reason) = match disruption.reason.as_deref() {
            Some("TerminationByKubelet") => (Interrupter::Kubelet, Reason::Evicted),
            Some("DeletionByTaintManager" | "DeletionByPodGC") => (Interrupter::Api, Reason::Lost),
            _ => (Interrupter::Api, Reason::Evicted),
        };
        let evicted = instant(disruption.last_transition_time.as_ref());
        let at = evicted.into_iter().chain(deleted_at).min().filter(|_| by == Interrupter::Api);
        Some(Self { by, at, cause: Cause::new(reason, text(disruption.message.as_ref())) })
    }
}

/// Whether the pod's node has stopped sending heartbeats. The node controller then sets `Ready` to
/// false and leaves `ContainersReady` true, which a kubelet does only for a readiness gate. Reading
/// the Node object would need more rights than the `edit` role has.
fn node_is_silent(status: &PodStatus) -> bool {
    let by_gate = |ready: &PodCondition| ready.reason.as_deref() == Some("ReadinessGatesNotReady");
    condition(status, "ContainersReady", "True").is_some()
        && condition(status, "Ready", "False").is_some_and(|ready| !by_gate(ready))
}

fn init_failure(container: &ContainerStatus) -> Option<(String, Cause)> {
    let end = container.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
    let message = format!("init container {} exited with code {}", container.name, end.exit_code);
    Some((container.name.clone(), Cause::new(Reason::InitFailed, message)))
}
