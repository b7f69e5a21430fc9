//! Tells a quota that is full for now from one that only the user can clear.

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
use crate::model::{Cause, Reason, State, amount};
use crate::observe::quota::Shortage;
use crate::observe::{Complaint, Obstacle, ObstacleKind, Refusal};

/// Refusals come in bursts, and one count serves them all.
const FRESH: Duration = Duration::from_secs(3);

const RUNS_NAMED: usize = 3;

/// Counts what holds a namespace's quota, and remembers its last count for a moment.
#[derive(Default)]
pub struct Census(Mutex<Option<(Instant, Resource, Vec<Holder>)>>);

/// An object that takes up room, and is not at work.
#[derive(Clone, Debug)]
struct Holder {
    /// Set if it is part of one of our runs.
    run: Option<String>,
    expires: Option<Timestamp>,
}

/// One limit on a number of objects.
struct Limit<'a> {
    quota: &'a str,
    resource: &'a str,
    hard: f64,
}

/// What a resource counts, and how many of those a run needs at least: an owner and one Job, a
/// plan and a head, one pod.
fn counted(resource: &str) -> Option<(Resource, u32)> {
    match resource {
        "count/jobs.batch" => Some((Resource::Jobs, 2)),
        "count/configmaps" | "configmaps" => Some((Resource::ConfigMaps, 2)),
        "count/pods" | "pods" => Some((Resource::Pods, 1)),
        _ => None,
    }
}

pub async fn quotas(cluster: &Cluster) -> Result<Vec<ResourceQuota>, ApiError> {
    cluster.list(Resource::Quotas, &ListParams::default(), Some).await
}

/// Why a new run would find no room within `patience`, as far as the user may read. What an
/// earlier run with the id `replaces` holds is as good as free.
pub async fn lack_for_run(
    cluster: &Cluster,
    replaces: Option<&str>,
    patience: Duration,
    has_driver: bool,
) -> Option<String> {
    let cluster = &cluster.with_patience(Duration::ZERO);
    let census = &Census::default();
    let deadline = cluster.now().checked_add(patience).unwrap_or(Timestamp::MAX);
    for quota in quotas(cluster).await.ok()? {
        let name = quota.name_any();
        let spec = quota.spec.unwrap_or_default();
        // Whether a scope takes in our pods is for the server to say.
        if spec.scopes.is_some_and(|all| !all.is_empty()) || spec.scope_selector.is_some() {
            continue;
        }
        let used = quota.status.and_then(|status| status.used).unwrap_or_default();
        for (resource, hard) in spec.hard.iter().flatten() {
            let Some(((kind, needed), hard)) = counted(resource).zip(amount(&hard.0)) else {
                continue;
            };
            let needed = needed + u32::from(has_driver && kind != Resource::ConfigMaps);
            let used = used.get(resource).and_then(|used| amount(&used.0));
            if used.is_some_and(|used| used + f64::from(needed) <= hard) {
                continue;
            }
            let mut holders = holders(cluster, census, resource).await.unwrap_or_default();
            holders.retain(|holder| {
                holder.expires.is_none_or(|at| at > deadline)
                    && (replaces.is_none() || holder.run.as_deref() != replaces)
            });
            if let Some(lack) = (Limit { quota: &name, resource, hard }).lack(&holders, needed) {
                return Some(lack);
            }
        }
    }
    None
}

/// Why the end of all running work would not make room for the object that `refusal` is about.
pub async fn lack_behind(cluster: &Cluster, census: &Census, refusal: &str) -> Option<String> {
    let cluster = &cluster.with_patience(Duration::ZERO);
    for Shortage { quota, resource, limit, .. } in Shortage::all_in(refusal) {
        let Some(hard) = counted(resource).and(amount(limit)) else { continue };
        let holders = holders(cluster, census, resource).await.ok()?;
        if let Some(lack) = (Limit { quota, resource, hard }).lack(&holders, 1) {
            return Some(lack);
        }
    }
    None
}

/// The warning events, in which a quota that will not clear by itself is a fault and no queue.
pub async fn complaints(cluster: &Cluster, census: &Census) -> Result<Vec<Complaint>, ApiError> {
    let mut complaints = workloads::complaints(cluster).await?;
    let drivers = OnceCell::new();
    for Complaint { obstacle, .. } in &mut complaints {
        judge(cluster, census, obstacle).await;
        if obstacle.kind == ObstacleKind::Quota {
            let drivers = drivers.get_or_init(|| lone_drivers(cluster)).await;
            if let Some(lack) = lack_beside(drivers, &obstacle.cause.message) {
                *obstacle = fault(lack);
            }
        }
    }
    Ok(complaints)
}

/// Makes a fault of a quota that idle objects fill.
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

/// The drivers' pods, if no other pod is at work. Each then waits for room that only they hold.
async fn lone_drivers(cluster: &Cluster) -> Vec<Pod> {
    let cluster = cluster.with_patience(Duration::ZERO);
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
        "quota {quota} allows {resource}={limit}, and the drivers of runs ({}) hold too much of \
         that for a pod that needs {requested}. Raise the quota, or submit fewer runs at once",
        some_of(runs.map(String::as_str))?
    ))
}

/// The first few of these runs' ids, if there are any.
fn some_of<'a>(runs: impl Iterator<Item = &'a str>) -> Option<String> {
    let runs: BTreeSet<&str> = runs.collect();
    let more = (runs.len() > RUNS_NAMED).then_some("...");
    let named: Vec<&str> = runs.into_iter().take(RUNS_NAMED).chain(more).collect();
    (!named.is_empty()).then(|| named.join(", "))
}

/// Tells a quota that will not clear by itself from one that is a queue.
pub async fn explain(cluster: &Cluster, census: &Census, refusal: Refusal) -> Refusal {
    let Refusal::Quota(message) = &refusal else { return refusal };
    lack_behind(cluster, census, message).await.map_or(refusal, Refusal::Blocked)
}

impl Limit<'_> {
    fn lack(&self, holders: &[Holder], needed: u32) -> Option<String> {
        let Self { quota, resource, hard } = self;
        let held = u32::try_from(holders.len()).unwrap_or(u32::MAX);
        if f64::from(held) + f64::from(needed) <= *hard {
            return None;
        }
        let runs = some_of(holders.iter().filter_map(|h| h.run.as_deref()));
        let fact = format!("quota {quota} allows {resource}={hard}, and the run needs {needed}");
        Some(if f64::from(needed) > *hard {
            format!("{fact}. Raise the quota")
        } else if let Some(runs) = runs {
            format!(
                "{fact} beside {held} that no running work will free, such as the records and kept \
                 Jobs of runs ({runs}). Remove runs with `kubectl testjobs delete`, give them a \
                 shorter --record-ttl and --ttl, or raise the quota"
            )
        } else {
            format!(
                "{fact} beside {held} that no running work will free. Delete some, or raise the quota"
            )
        })
    }
}

async fn holders(
    cluster: &Cluster,
    census: &Census,
    resource: &str,
) -> Result<Vec<Holder>, ApiError> {
    // Unlike `count/pods`, `pods` counts only those that have not ended.
    let Some((kind, _)) = counted(resource).filter(|_| resource != "pods") else {
        return Ok(Vec::new());
    };
    let mut census = census.0.lock().await;
    match &*census {
        Some((at, counted, holders)) if *counted == kind && at.elapsed() < FRESH => {
            Ok(holders.clone())
        }
        _ => {
            let holders = count(cluster, kind).await?;
            *census = Some((Instant::now(), kind, holders.clone()));
            Ok(holders)
        }
    }
}

async fn count(cluster: &Cluster, kind: Resource) -> Result<Vec<Holder>, ApiError> {
    let jobs = idle_jobs(cluster).await?;
    // What a Job owns goes with it.
    let holder = |meta: kube::core::ObjectMeta| {
        let job = meta.owner_references.iter().flatten().find(|owner| owner.kind == "Job");
        match job {
            _ if meta.deletion_timestamp.is_some() => None,
            Some(job) => jobs.get(&job.uid).cloned(),
            None => Some(Holder { run: None, expires: None }),
        }
    };
    match kind {
        Resource::Jobs => Ok(jobs.into_values().collect()),
        Resource::Pods => {
            let ended = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";
            cluster.list(kind, &by_field(ended), |pod: Pod| holder(pod.metadata)).await
        }
        _ => {
            cluster
                .list(kind, &ListParams::default(), |object: DynamicObject| holder(object.metadata))
                .await
        }
    }
}

/// By UID: the owners of records, and the Jobs that have ended and that no driver will remove.
async fn idle_jobs(cluster: &Cluster) -> Result<HashMap<String, Holder>, ApiError> {
    // Where the heads cannot be read, any run may have a driver.
    let runs = Record::list(cluster, None).await.unwrap_or_default();
    let states = runs.into_iter().map(|run| (run.record.uid, run.overview.state)).collect();
    let idle = |job: Job| Some((job.uid()?, Holder::of(&job, &states)?));
    Ok(cluster.list(Resource::Jobs, &ListParams::default(), idle).await?.into_iter().collect())
}

impl Holder {
    /// `runs` is by the UID of their records.
    fn of(job: &Job, runs: &HashMap<String, State>) -> Option<Self> {
        let label = |key| job.labels().get(key);
        let mut conditions = job.status.iter().flat_map(|s| s.conditions.iter().flatten());
        let end = conditions
            .find(|c| c.status == "True" && matches!(c.type_.as_str(), "Complete" | "Failed"));
        let is_owner = label(labels::RECORD_PART).is_some();
        let idle = match label(labels::RECORD).map(|record| runs.get(record)) {
            // Its driver removes it, or the garbage collector does.
            Some(Some(State::Running) | None) => false,
            // The Job controller may be slower than the run was.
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
    fn a_lack_names_who_holds_the_room() {
        let limit = |hard| Limit { quota: "q", resource: "count/jobs.batch", hard };
        let holder = |run: Option<&str>| Holder { run: run.map(Into::into), expires: None };
        let records = [holder(Some("b")), holder(Some("a"))];
        assert_eq!(limit(4.0).lack(&records, 2), None);
        assert!(limit(3.0).lack(&records, 2).unwrap().contains("runs (a, b)"));
        assert!(limit(1.0).lack(&[holder(None)], 1).unwrap().contains("Delete some"));
        assert!(limit(1.0).lack(&[], 2).unwrap().ends_with("needs 2. Raise the quota"));
    }

    #[test]
    fn a_job_holds_room_from_its_end_until_its_ttl() {
        let holder = |conditions| {
            let spec = json!({"ttlSecondsAfterFinished": 60, "template": {}});
            let job = json!({"spec": spec, "status": {"conditions": conditions}});
            Holder::of(&serde_json::from_value(job).unwrap(), &HashMap::new())
        };
        assert!(holder(json!([])).is_none());
        let at = "2030-01-01T00:00:00Z";
        let ended = holder(json!([{"type": "Failed", "status": "True", "lastTransitionTime": at}]));
        assert_eq!(ended.unwrap().expires, "2030-01-01T00:01:00Z".parse().ok());
    }
}
