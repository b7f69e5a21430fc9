//! Starts a driver in the cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use testjobs_common::naming::RunId;
use tokio::time::{Instant, sleep};

use crate::job::driver::{self, CONTAINER};
use crate::k8s::{Cluster, Resource, by_label, name_of, preflight, workloads};
use crate::model::{DriverPod, Exit, Plan};
use crate::observe::{Container, JOB_NAME_LABEL, ObstacleKind, PodView};
use crate::store::{Record, room};

/// How long `submit` waits for the driver to take the run's lease.
const START_LIMIT: Duration = Duration::from_mins(2);
const SLOW: Duration = Duration::from_secs(25);

/// Has the server validate the driver's Job, without creating it.
pub async fn check(
    cluster: &Cluster,
    id: &RunId,
    plan: &Plan,
    pod: &DriverPod,
) -> anyhow::Result<()> {
    let tried = preflight::try_job(cluster, &driver::build(plan, pod, id, None)).await;
    tried.map(drop).context(
        "the driver cannot run. Its service account comes from manifests/components/driver",
    )
}

/// Starts the driver of a stored run, whose `submit` may have been killed before it could do so.
pub async fn resume(record: &Record, pod: &DriverPod) -> anyhow::Result<()> {
    let head = record.read().await?.head;
    if head.overview.state.is_over() {
        return Ok(());
    }
    let plan = Arc::new(record.plan(&head).await?.plan);
    if !plan.settings.driven_in_cluster {
        return Err(Exit::BadInput.because(format!(
            "run {} began without --driver-image: finish it with `wait`, or give --if-exists replace",
            record.id
        )));
    }
    start(record, &plan, pod).await
}

/// Creates the driver's Job, and waits for the driver to take the run. A driver that cannot start
/// is an error here, since nobody would hear of it later.
pub async fn start(record: &Record, plan: &Arc<Plan>, pod: &DriverPod) -> anyhow::Result<()> {
    let (cluster, job, start) = (record.cluster(), record.driver_job(plan, pod), Instant::now());
    let created = cluster
        .create::<Value>(Resource::Jobs, &job)
        .await
        .context("cannot create the driver's Job")?;
    let own = by_label(&format!("{JOB_NAME_LABEL}={}", name_of(&job)));
    let census = room::Census::default();
    while record.read().await?.head.heartbeat.is_none() {
        let view = |pod: Pod| Some(PodView::of(&pod, CONTAINER));
        let mut obstacle = None;
        for pod in cluster.list(Resource::Pods, &own, view).await? {
            match pod.test {
                Container::Ended(end) if end.code != 0 && pod.interruption.is_none() => {
                    bail!("the driver has failed: {}", end.message.trim())
                }
                _ => obstacle = pod.obstacle,
            }
        }
        let (is_slow, is_overdue) = (start.elapsed() >= SLOW, start.elapsed() >= START_LIMIT);
        if is_slow && obstacle.is_none() {
            let mut warning_events = workloads::warning_events(cluster).await?.into_iter();
            obstacle = warning_events
                .rfind(|it| created["metadata"]["uid"] == it.uid)
                .map(|it| it.obstacle);
            // A quota that is full of other drivers is only a queue: they exit when their runs end.
            if let Some(obstacle) = &mut obstacle {
                room::judge(cluster, &census, obstacle).await;
            }
        }
        let why = obstacle.as_ref().map_or("its pod is starting", |it| &it.cause.message);
        match obstacle.as_ref().map(|it| it.kind) {
            Some(kind)
                if kind == ObstacleKind::Fatal || (kind == ObstacleKind::Fault && is_overdue) =>
            {
                bail!("the driver cannot start: {why}")
            }
            _ if is_overdue => break,
            _ if is_slow => {
                cluster.console().warn(format!("the driver has not started yet: {why}"))
            }
            _ => {}
        }
        // Listing events is costly, since the server scans them all.
        sleep(Duration::from_millis(if is_slow { 5000 } else { 300 })).await;
    }
    Ok(())
}
