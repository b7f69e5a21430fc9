//! Reads and changes test Jobs and their pods.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Container, Event, Pod};
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use testjobs_common::labels;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, Resource, by_field, by_label, name_of};
use crate::job::DEFAULT_CONTAINER;
use crate::model::Plan;
use crate::observe::{
    JOB_NAME_LABEL, JOB_UID_LABEL, JobView, PodView, Refusal, Snapshot, WarningEvent, job_of, quota,
};

/// Keeps a selector well within what proxies allow in a URL.
const UIDS_PER_SELECTOR: usize = 100;

/// Selects the test Jobs and pods of one record.
pub fn selector(record_uid: &str) -> String {
    format!("{}={record_uid}", labels::RECORD)
}

pub fn selector_of_both(record_uid: &str, other_uid: &str) -> String {
    format!("{} in ({record_uid},{other_uid})", labels::RECORD)
}

/// Lists the Jobs of a record, and then their pods.
pub async fn list(cluster: &Cluster, record_uid: &str, plan: &Plan) -> Result<Snapshot, ApiError> {
    list_selected(cluster, &selector(record_uid), plan).await
}

pub async fn list_selected(
    cluster: &Cluster,
    selector: &str,
    plan: &Plan,
) -> Result<Snapshot, ApiError> {
    let as_of = cluster.now();
    let jobs =
        cluster.list(Resource::Jobs, &by_label(selector), |job| Some(JobView::of(&job))).await?;
    Ok(Snapshot { as_of, jobs, pods: pods(cluster, selector, plan).await? })
}

/// Reads one Job, and then its pods.
pub async fn inspect(cluster: &Cluster, job: &str, plan: &Plan) -> Result<Snapshot, ApiError> {
    let as_of = cluster.now();
    let jobs = cluster.get(Resource::Jobs, job).await?.iter().map(JobView::of).collect();
    Ok(Snapshot {
        as_of,
        jobs,
        pods: pods(cluster, &format!("{JOB_NAME_LABEL}={job}"), plan).await?,
    })
}

pub async fn pods(
    cluster: &Cluster,
    selector: &str,
    plan: &Plan,
) -> Result<Vec<PodView>, ApiError> {
    cluster.list(Resource::Pods, &by_label(selector), |pod| Some(PodView::in_run(&pod, plan))).await
}

/// Warning events, oldest first.
pub async fn warning_events(cluster: &Cluster) -> Result<Vec<WarningEvent>, ApiError> {
    let dated = |event: Event| Some((event.last_timestamp.clone(), WarningEvent::of(&event)?));
    let mut warning_events =
        cluster.list(Resource::Events, &by_field("type=Warning"), dated).await?;
    warning_events.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(warning_events.into_iter().map(|(_, warning_event)| warning_event).collect())
}

/// Tries once to create a Job. If this is a `repeated` attempt, a refusal may only mean that the
/// Job already exists, so the Job is looked up.
pub async fn create(cluster: &Cluster, job: &Value, repeated: bool) -> Result<JobView, Refusal> {
    let error = match cluster.post(Resource::Jobs, job, false).await {
        Ok(created) => return Ok(JobView::of(&created)),
        Err(ApiError::NoAnswer { .. }) => return Err(Refusal::NoAnswer),
        Err(error) if error.is_transient() => return Err(Refusal::Unavailable(error.to_string())),
        Err(error) => error,
    };
    if repeated || error.is_already_exists() {
        match cluster.get(Resource::Jobs, name_of(job)).await {
            Ok(Some(found)) => return Ok(JobView::of(&found)),
            Ok(None) if !error.is_already_exists() => {}
            _ => return Err(Refusal::NoAnswer),
        }
    }
    let message = error.to_string();
    Err(if !error.is_quota() {
        Refusal::Denied(message)
    } else if let Some(why) = quota::never_fits(&message) {
        Refusal::Denied(format!("the Job is refused: {why}"))
    } else {
        Refusal::Quota(message)
    })
}

/// Makes the Job controller look at a Job again. Any change to a Job puts the Job in the
/// controller's queue.
pub async fn nudge(cluster: &Cluster, job: &str) -> Result<bool, ApiError> {
    let patch = json!({"metadata": {"annotations": {"testjobs.dev/nudged-at": cluster.now()}}});
    cluster.patch(Resource::Jobs, job, &patch).await
}

/// Stops a pod by giving it a deadline. Unlike a deletion or a Job's deadline, a pod's deadline
/// keeps the pod and its logs.
pub async fn stop(cluster: &Cluster, pod: &str) -> Result<bool, ApiError> {
    cluster.patch(Resource::Pods, pod, &json!({"spec": {"activeDeadlineSeconds": 1}})).await
}

/// Deletes a Job with its pods, and force-deletes `stuck_pods` without waiting for their node.
pub async fn remove(cluster: &Cluster, job: &str, stuck_pods: &[String]) -> Result<(), ApiError> {
    cluster.delete(Resource::Jobs, job, DeleteParams::default()).await?;
    for pod in stuck_pods {
        remove_pod(cluster, pod).await?;
    }
    Ok(())
}

pub async fn remove_pod(cluster: &Cluster, pod: &str) -> Result<bool, ApiError> {
    cluster.delete(Resource::Pods, pod, DeleteParams::default().grace_period(0)).await
}

/// The run that another client's Job belongs to, if the Job is a test Job.
fn foreign_run(job: &Job) -> Option<String> {
    let label = |key| job.labels().get(key).map(String::as_str);
    match (label(labels::RECORD), label(labels::TEST_JOB), label(labels::RUN)) {
        (None, test_job, Some(run)) if test_job != Some("false") && !run.is_empty() => {
            Some(run.to_owned())
        }
        (None, Some("true"), _) => Some(job.name_any()),
        _ => None,
    }
}

/// Other clients' test Jobs whose labels match `selector`, by namespace and run.
pub async fn foreign_runs(
    cluster: &Cluster,
    selector: Option<&str>,
) -> Result<BTreeMap<(String, String), Vec<Job>>, ApiError> {
    let mut runs: BTreeMap<_, Vec<Job>> = BTreeMap::new();
    // A label selector has no "or", so this takes two lists.
    for kind in [labels::RUN.to_owned(), format!("!{},{}=true", labels::RUN, labels::TEST_JOB)] {
        let terms: Vec<&str> =
            [kind.as_str()].into_iter().chain(selector.filter(|s| !s.is_empty())).collect();
        let selector = format!("!{},{}", labels::RECORD, terms.join(","));
        let keyed = |job: Job| Some(((job.namespace()?, foreign_run(&job)?), job));
        for (key, job) in cluster.list(Resource::Jobs, &by_label(&selector), keyed).await? {
            runs.entry(key).or_default().push(job);
        }
    }
    Ok(runs)
}

/// The Jobs of another client's run.
pub async fn foreign_jobs(cluster: &Cluster, run: &str) -> Result<Vec<Job>, ApiError> {
    let member = |job: Job| (foreign_run(&job).as_deref() == Some(run)).then_some(job);
    let selector = format!("{}={run}", labels::RUN);
    let jobs = cluster.list(Resource::Jobs, &by_label(&selector), member).await?;
    if !jobs.is_empty() {
        return Ok(jobs);
    }
    Ok(cluster.get(Resource::Jobs, run).await?.and_then(member).into_iter().collect())
}

/// The test's container in another client's Job, which is the container that kubectl would choose
/// by default.
pub fn foreign_container(job: &Job) -> Option<&Container> {
    let template = &job.spec.as_ref()?.template;
    let containers = &template.spec.as_ref()?.containers;
    let annotations = template.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
    let chosen = annotations.and_then(|all| all.get(DEFAULT_CONTAINER));
    containers.iter().find(|container| Some(&container.name) == chosen).or(containers.first())
}

/// The pods of other clients' Jobs in the cluster's namespace.
pub async fn foreign_pods(cluster: &Cluster, jobs: &[&Job]) -> Result<Vec<PodView>, ApiError> {
    let containers: HashMap<String, &str> = jobs
        .iter()
        .filter_map(|job| Some((job.uid()?, foreign_container(job)?.name.as_str())))
        .collect();
    let (manual, generated): (Vec<&Job>, Vec<&Job>) = jobs
        .iter()
        .partition(|job| job.spec.as_ref().is_some_and(|spec| spec.manual_selector == Some(true)));
    let by_uid = generated.chunks(UIDS_PER_SELECTOR).map(|jobs| {
        let uids: Vec<String> = jobs.iter().filter_map(|job| job.uid()).collect();
        format!("{JOB_UID_LABEL} in ({})", uids.join(","))
    });
    let own_selector =
        |job: &&Job| kube::core::Selector::try_from(job.spec.clone()?.selector?).ok();
    let selectors: Vec<String> =
        by_uid.chain(manual.iter().filter_map(own_selector).map(|s| s.to_string())).collect();
    let view = |pod: Pod| Some(PodView::of(&pod, containers.get(&job_of(&pod).1)?));
    let mut pods = Vec::new();
    for selector in selectors {
        pods.extend(cluster.list(Resource::Pods, &by_label(&selector), view).await?);
    }
    Ok(pods)
}

/// How long to wait while the garbage collector makes no progress. A pod on a lost node is never
/// removed.
const STALL: Duration = Duration::from_mins(1);

/// Waits until `count` returns zero, or has not fallen for [`STALL`].
pub async fn until_gone<F: Future<Output = anyhow::Result<usize>>>(
    cluster: &Cluster,
    count: impl Fn() -> F,
) -> anyhow::Result<()> {
    let (mut least, mut progressed) = (usize::MAX, Instant::now());
    while let left @ 1.. = count().await? {
        if left < least {
            (least, progressed) = (left, Instant::now());
        } else if progressed.elapsed() >= STALL {
            cluster.console().warn(format!(
                "{left} objects are still being deleted, and the cluster will finish that by itself"
            ));
            break;
        } else if progressed.elapsed() >= STALL / 4 {
            cluster
                .console()
                .warn("waiting for the cluster to stop the pods and delete the remaining objects");
        }
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
