//! Finds out which image a name refers to now, by starting a pod that runs no test.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use testjobs_common::naming::RunId;
use tokio::time::{Instant, sleep};

use super::helper_run;
use crate::console::signals::Signals;
use crate::job::probe;
use crate::k8s::{Cluster, workloads};
use crate::model::{Part, Plan, Reason, Verdict};
use crate::store::Record;

const POLL: Duration = Duration::from_millis(100);

/// What a probe found out about its image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The pod's `imageID`.
    Image(String),
    /// The node could not pull the image, for this reason.
    NotPulled(String),
    /// The node has the image, but could not create a container, for this reason. The pod therefore
    /// has no `imageID`.
    NoContainer(String),
}

/// The finding for each image name.
pub type Findings = BTreeMap<String, Finding>;

/// Probes the image of each of `parts`, which are parts of `plan`.
pub async fn images(
    cluster: &Cluster,
    run: &RunId,
    plan: &Plan,
    mut parts: Vec<&Part>,
    signals: &mut Signals,
) -> anyhow::Result<Findings> {
    parts.sort_by_key(|part| &part.image);
    parts.dedup_by_key(|part| &part.image);
    let mut findings = Findings::new();
    // A pod that cannot start stops its whole run, so the remaining images need another run.
    while !parts.is_empty() {
        let probes = Arc::new(probe::plan(plan, &parts));
        findings.extend(Box::pin(probe_once(cluster, run, &probes, signals)).await?);
        parts.retain(|part| !findings.contains_key(&part.image));
    }
    Ok(findings)
}

/// Returns at least one finding. The probes are a run of their own, so like tests they wait for
/// quotas and queues, and move off a node of the wrong architecture.
async fn probe_once(
    cluster: &Cluster,
    run: &RunId,
    probes: &Arc<Plan>,
    signals: &mut Signals,
) -> anyhow::Result<Findings> {
    let id = RunId::generate(&format!("{run}-image"), rand::random());
    let (folder, mut findings) = (tempfile::tempdir()?, Findings::new());
    // The driver alone would keep waiting for a registry that is down.
    let all_found = async |record: &Record| watch_pods(record, probes, &mut findings).await;
    let run = helper_run::drive(cluster, &id, probes, folder.path(), signals, all_found).await?;
    for test in run.tests.iter() {
        let image_id = test.attempts.iter().rev().find_map(|attempt| attempt.image_id.as_deref());
        let message = test.message.as_deref().unwrap_or_default();
        if let Some(finding) = Finding::of(image_id, test.reason.as_ref().map(|it| (it, message))) {
            findings.entry(test.name.clone()).or_insert(finding);
        } else if test.verdict == Some(Verdict::Error) && !findings.contains_key(&test.name) {
            let reason = test.reason.as_ref().map_or("", Reason::as_str);
            bail!("cannot start a pod of {}: {reason}: {message}", test.name);
        }
    }
    if findings.is_empty() {
        bail!(
            "cannot find the digest of {}: the pod that pulls it was stopped. Try again",
            probes.parts[0].image
        );
    }
    Ok(findings)
}

/// Returns once every image has a finding.
async fn watch_pods(record: &Record, probes: &Plan, findings: &mut Findings) {
    let (cluster, selector) = (record.cluster(), workloads::selector(&record.uid));
    let start = Instant::now();
    while findings.len() < probes.parts.len() {
        sleep(POLL.max(start.elapsed() / 20)).await;
        // Errors are ignored here, since the driver reports an outage.
        let seen = workloads::list_selected(cluster, &selector, probes).await.unwrap_or_default();
        for pod in &seen.pods {
            let job = seen.jobs.iter().find(|job| job.uid == pod.job_uid);
            let test = job.and_then(|job| probes.tests.get(job.tests.first()?.0));
            let cause = pod.obstacle.as_ref().map(|it| (&it.cause.reason, &*it.cause.message));
            if let Some((test, finding)) = test.zip(Finding::of(pod.image_id.as_deref(), cause)) {
                findings.entry(test.name.clone()).or_insert(finding);
            }
        }
    }
}

impl Finding {
    /// Reads a finding from a pod's `imageID`, or from the reason why the pod does not start.
    fn of(image_id: Option<&str>, cause: Option<(&Reason, &str)>) -> Option<Self> {
        if let Some(image_id) = image_id {
            return Some(Self::Image(image_id.to_owned()));
        }
        let (reason, message) = cause?;
        // The kubelet's own limit on pulls says nothing about the registry.
        if *reason == Reason::ImagePull && !message.contains("pull QPS exceeded") {
            Some(Self::NotPulled(message.to_owned()))
        } else if reason.as_str().starts_with("CreateContainer") || *reason == Reason::StartError {
            // CRI-O creates no container for an image that lacks the probe's program.
            Some(Self::NoContainer(message.to_owned()))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_without_the_probes_program_has_a_finding_on_every_runtime() {
        let cause = Some((&Reason::StartError, "cannot execute"));
        assert_eq!(Finding::of(Some("a"), cause), Some(Finding::Image("a".into())));
        assert_eq!(Finding::of(None, cause), Some(Finding::NoContainer("cannot execute".into())));
    }
}
