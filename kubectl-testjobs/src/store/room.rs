//! Tells a quota that is full until running work ends from a quota that only the user can free.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use testjobs_common::labels;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use super::Record;
use crate::job::driver;
use crate::k8s::{ApiError, Cluster, Resource, by_field, by_label, workloads};
use crate::model::{Cause, Reason, Settings, State, amount};
use crate::observe::quota::Shortage;
use crate::observe::{Obstacle, ObstacleKind, Refusal, WarningEvent};

/// How long a count is reused. Refusals come in bursts, and one count serves a whole burst.
const FRESH: Duration = Duration::from_secs(3);

const RUNS_NAMED: usize = 3;

/// Caches the latest count of the idle objects that use up a namespace's quota.
#[derive(Default)]
pub struct Census(Mutex<Option<(Instant, Resource, Vec<IdleObject>)>>);

/// An object that counts against a quota but is doing no work, such as a finished Job.
#[derive(Clone, Debug)]
struct IdleObject {
    /// The id of the plugin's run that the object belongs to, if any.
    run: Option<String>,
    expires: Option<Timestamp>,
}

/// A quota's limit on the number of objects of one kind.
struct Limit<'a> {
    quota: &'a str,
    resource: &'a str,
    hard: f64,
}

/// The kind of object that a quota's resource counts, and the fewest such objects that a run needs:
/// an owner Job and a test Job, ConfigMaps for a plan and a head, and one pod. The number of
/// Secrets depends on the run's settings.
fn counted(resource: &str) -> Option<(Resource, u32)> {
    match resource {
        "count/jobs.batch" => Some((Resource::Jobs, 2)),
        "count/configmaps" | "configmaps" => Some((Resource::ConfigMaps, 2)),
        "count/secrets" | "secrets" => Some((Resource::Secrets, 0)),
        "count/pods" | "pods" => Some((Resource::Pods, 1)),
        _ => None,
    }
}

pub async fn quotas(cluster: &Cluster) -> Result<Vec<ResourceQuota>, ApiError> {
    cluster.list(Resource::Quotas, &ListParams::default(), Some).await
}

/// Explains why a new run would find no room in a quota within its start timeout. Returns `None` if
/// there is room, or if the user may not read the quotas. Objects of the earlier run with the id
/// `replaces` count as already removed.
pub async fn lack_for_run(
    cluster: &Cluster,
    replaces: Option<&str>,
    settings: &Settings,
) -> Option<String> {
    let cluster = &cluster.with_retry_deadline(Duration::ZERO);
    let census = &Census::default();
    let deadline = cluster.now().checked_add(settings.start_timeout).unwrap_or(Timestamp::MAX);
    for quota in quotas(cluster).await.ok()? {
        let name = quota.name_any();
        let spec = quota.spec.unwrap_or_default();
        // Only the API server can tell whether a scoped quota applies to the run's pods.
        if spec.scopes.is_some_and(|all| !all.is_empty()) || spec.scope_selector.is_some() {
            continue;
        }
        let used = quota.status.and_then(|status| status.used).unwrap_or_default();
        for (resource, hard) in spec.hard.iter().flatten() {
            let Some(((kind, needed), hard)) = counted(resource).zip(amount(&hard.0)) else {
                continue;
            };
            let needed = match kind {
                Resource::Secrets => settings.secrets_to_store().try_into().unwrap_or(u32::MAX),
                Resource::ConfigMaps => needed,
                _ => needed + u32::from(settings.driven_in_cluster),
            };
            let used = used.get(resource).and_then(|used| amount(&used.0));
            if needed == 0 || used.is_some_and(|used| used + f64::from(needed) <= hard) {
                continue;
            }
            let mut idle_objects =
                idle_objects(cluster, census, resource).await.unwrap_or_default();
            idle_objects.retain(|idle_object| {
                idle_object.expires.is_none_or(|at| at > deadline)
                    && (replaces.is_none() || idle_object.run.as_deref() != replaces)
            });
            if let Some(lack) = (Limit { quota: &name, resource, hard }).lack(&idle_objects, needed)
            {
                return Some(lack);
            }
        }
    }
    None
}

/// Explains why the object in the message `refusal` would not fit even after all running work has
/// ended. Returns `None` if waiting would make room.
pub async fn lack_behind(cluster: &Cluster, census: &Census, refusal: &str) -> Option<String> {
    let cluster = &cluster.with_retry_deadline(Duration::ZERO);
    for Shortage { quota, resource, limit, .. } in Shortage::all_in(refusal) {
        let Some(hard) = counted(resource).and(amount(limit)) else { continue };
        let idle_objects = idle_objects(cluster, census, resource).await.ok()?;
        if let Some(lack) = (Limit { quota, resource, hard }).lack(&idle_objects, 1) {
            return Some(lack);
        }
    }
    None
}

/// Lists the namespace's warning events. A full quota that waiting will not free is reported as a
/// fault, not as a queue.
pub async fn warning_events(
    cluster: &Cluster,
    census: &Census,
) -> Result<Vec<WarningEvent>, ApiError> {
    let mut warning_events = workloads::warning_events(cluster).await?;
    let drivers = OnceCell::new();
    for WarningEvent { obstacle, .. } in &mut warning_events {
        judge(cluster, census, obstacle).await;
        if obstacle.kind == ObstacleKind::Quota {
            let drivers = drivers.get_or_init(|| drivers_if_alone(cluster)).await;
            if let Some(lack) = lack_beside(drivers, &obstacle.cause.message) {
                *obstacle = fault(lack);
            }
        }
    }
    Ok(warning_events)
}

/// Turns a quota obstacle into a fault if idle objects fill the quota.
pub async fn judge(cluster: &Cluster, census: &Census, obstacle: &mut Obstacle) {
    if obstacle.kind == ObstacleKind::Quota
        && let Some(lack) = lack_behind(cluster, census, &obstacle.cause.message).await
    {
        *obstacle = fault(lack);
    }
}

fn fault(lack: String) -> Obstacle {
    Obstacle { kind: ObstacleKind::Fault, cause: Cause::new(Reason::FailedCreate, lack) }
}

/// The pods of in-cluster drivers, if no other pod is active. Each driver is then waiting for room
/// that only the drivers hold.
async fn drivers_if_alone(cluster: &Cluster) -> Vec<Pod> {
    let cluster = cluster.with_retry_deadline(Duration::ZERO);
    let open = "status.phase!=Succeeded,status.phase!=Failed";
    let ours = by_label(&format!("{}={}", labels::RECORD_PART, driver::CONTAINER)).fields(open);
    let stays = |pod: Pod| pod.metadata.deletion_timestamp.is_none().then_some(pod);
    let drivers = cluster.list(Resource::Pods, &ours, stays).await.unwrap_or_default();
    let one_more = by_field(open).limit(u32::try_from(drivers.len() + 1).unwrap_or(u32::MAX));
    let are_alone = !drivers.is_empty()
        && (cluster.list_metadata(Resource::Pods, &one_more).await)
            .is_ok_and(|all| all.len() == drivers.len());
    if are_alone { drivers } else { Vec::new() }
}

fn lack_beside(drivers: &[Pod], refusal: &str) -> Option<String> {
    let Shortage { quota, resource, requested, limit } =
        Shortage::all_in(refusal).into_iter().find(|it| it.stays_beside(drivers))?;
    let runs = drivers.iter().filter_map(|pod| pod.labels().get(labels::RUN));
    Some(format!(
        "quota {quota} allows {resource}={limit}, and the drivers of runs ({}) leave too little of \
         that for a test pod that needs {requested}. Raise the quota, or submit fewer runs at once",
        first_few(runs.map(String::as_str))?
    ))
}

/// Joins the first few of these run ids for a message, or returns `None` if there are no ids.
fn first_few<'a>(runs: impl Iterator<Item = &'a str>) -> Option<String> {
    let runs: BTreeSet<&str> = runs.collect();
    let more = (runs.len() > RUNS_NAMED).then_some("...");
    let named: Vec<&str> = runs.into_iter().take(RUNS_NAMED).chain(more).collect();
    (!named.is_empty()).then(|| named.join(", "))
}

/// Turns a quota refusal into [`Refusal::Blocked`] if waiting will not free the quota.
pub async fn explain(cluster: &Cluster, census: &Census, refusal: Refusal) -> Refusal {
    let Refusal::Quota(message) = &refusal else { return refusal };
    lack_behind(cluster, census, message).await.map_or(refusal, Refusal::Blocked)
}

impl Limit<'_> {
    fn lack(&self, idle_objects: &[IdleObject], needed: u32) -> Option<String> {
        let Self { quota, resource, hard } = self;
        let held = u32::try_from(idle_objects.len()).unwrap_or(u32::MAX);
        if f64::from(held) + f64::from(needed) <= *hard {
            return None;
        }
        let runs = first_few(idle_objects.iter().filter_map(|h| h.run.as_deref()));
        let fact = format!("quota {quota} allows {resource}={hard}, and the run needs {needed}");
        Some(if f64::from(needed) > *hard {
            format!("{fact}. Raise the quota")
        } else if let Some(runs) = runs {
            format!(
                "{fact}, but idle objects already use {held}, including the records and kept \
                 Jobs of runs ({runs}). Remove runs with `kubectl testjobs delete`, give them a \
                 shorter --record-ttl and --ttl, or raise the quota"
            )
        } else {
            format!(
                "{fact}, but idle objects already use {held}. Delete some of them, or raise the quota"
            )
        })
    }
}

async fn idle_objects(
    cluster: &Cluster,
    census: &Census,
    resource: &str,
) -> Result<Vec<IdleObject>, ApiError> {
    // Unlike `count/pods`, the resource `pods` counts only pods that have not ended.
    let Some((kind, _)) = counted(resource).filter(|_| resource != "pods") else {
        return Ok(Vec::new());
    };
    let mut census = census.0.lock().await;
    match &*census {
        Some((at, counted, idle_objects)) if *counted == kind && at.elapsed() < FRESH => {
            Ok(idle_objects.clone())
        }
        _ => {
            let idle_objects = count(cluster, kind).await?;
            *census = Some((Instant::now(), kind, idle_objects.clone()));
            Ok(idle_objects)
        }
    }
}

async fn count(cluster: &Cluster, kind: Resource) -> Result<Vec<IdleObject>, ApiError> {
    let jobs = idle_jobs(cluster).await?;
    // An object that a Job owns expires with that Job.
    let idle_object = |meta: kube::core::ObjectMeta| {
        let job = meta.owner_references.iter().flatten().find(|owner| owner.kind == "Job");
        match job {
            _ if meta.deletion_timestamp.is_some() => None,
            Some(job) => jobs.get(&job.uid).cloned(),
            None => Some(IdleObject { run: None, expires: None }),
        }
    };
    match kind {
        Resource::Jobs => Ok(jobs.into_values().collect()),
        Resource::Pods => {
            let ended = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";
            cluster.list(kind, &by_field(ended), |pod: Pod| idle_object(pod.metadata)).await
        }
        // Only metadata is listed, so that other people's secrets are never downloaded.
        Resource::Secrets => {
            let all = cluster.list_metadata(kind, &ListParams::default()).await?;
            Ok(all.into_iter().filter_map(idle_object).collect())
        }
        _ => {
            cluster
                .list(kind, &ListParams::default(), |object: DynamicObject| {
                    idle_object(object.metadata)
                })
                .await
        }
    }
}

/// The idle Jobs by UID: records' owner Jobs, and finished Jobs that no driver will remove.
async fn idle_jobs(cluster: &Cluster) -> Result<HashMap<String, IdleObject>, ApiError> {
    // If the records cannot be read, any run is assumed to have a driver.
    let runs = Record::list(cluster, None).await.unwrap_or_default();
    let states = runs.into_iter().map(|run| (run.record.uid, run.overview.state)).collect();
    let idle = |job: Job| Some((job.uid()?, IdleObject::of(&job, &states)?));
    Ok(cluster.list(Resource::Jobs, &ListParams::default(), idle).await?.into_iter().collect())
}

impl IdleObject {
    /// Returns `None` unless the Job is idle. `runs` has each run's state by the UID of its record.
    fn of(job: &Job, runs: &HashMap<String, State>) -> Option<Self> {
        let label = |key| job.labels().get(key);
        let mut conditions = job.status.iter().flat_map(|s| s.conditions.iter().flatten());
        let end = conditions
            .find(|c| c.status == "True" && matches!(c.type_.as_str(), "Complete" | "Failed"));
        let is_owner = label(labels::RECORD_PART).is_some();
        let idle = match label(labels::RECORD).map(|record| runs.get(record)) {
            // The run's driver will remove the Job, or the garbage collector will if the record is
            // gone.
            Some(Some(State::Running) | None) => false,
            // The run is over, even if the Job controller has not marked this Job as finished yet.
            Some(Some(state)) if state.is_over() => true,
            _ => is_owner || end.is_some(),
        };
        if !idle || job.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let expires = || {
            let ttl = job.spec.as_ref()?.ttl_seconds_after_finished?;
            let ended = end?.last_transition_time.as_ref()?.0;
            ended.checked_add(SignedDuration::from_secs(ttl.into())).ok()
        };
        let ours = is_owner || label(labels::RECORD).is_some();
        Some(Self { run: label(labels::RUN).filter(|_| ours).cloned(), expires: expires() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shortage_names_the_runs_that_fill_the_quota() {
        let limit = |hard| Limit { quota: "q", resource: "count/jobs.batch", hard };
        let idle_object =
            |run: Option<&str>| IdleObject { run: run.map(Into::into), expires: None };
        let records = [idle_object(Some("b")), idle_object(Some("a"))];
        assert_eq!(limit(4.0).lack(&records, 2), None);
        assert!(limit(3.0).lack(&records, 2).unwrap().contains("runs (a, b)"));
        assert!(limit(1.0).lack(&[idle_object(None)], 1).unwrap().contains("Delete some"));
        assert!(limit(1.0).lack(&[], 2).unwrap().ends_with("needs 2. Raise the quota"));
    }

    #[test]
    fn a_job_is_idle_from_its_end_until_its_ttl() {
        let idle_object = |conditions| {
            let spec = json!({"ttlSecondsAfterFinished": 60, "template": {}});
            let job = json!({"spec": spec, "status": {"conditions": conditions}});
            IdleObject::of(&serde_json::from_value(job).unwrap(), &HashMap::new())
        };
        assert!(idle_object(json!([])).is_none());
        let at = "2030-01-01T00:00:00Z";
        let ended =
            idle_object(json!([{"type": "Failed", "status": "True", "lastTransitionTime": at}]));
        assert_eq!(ended.unwrap().expires, "2030-01-01T00:01:00Z".parse().ok());
    }
}
