//! The `gc` command.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::DynamicObject;
use testjobs_common::labels;

use super::dry_run::DryRun;
use crate::console::print;
use crate::k8s::{ApiError, Cluster, Resource, by_label, if_still};
use crate::model::Exit;
use crate::observe::JOB_NAME_LABEL;
use crate::runner::Session;
use crate::store::{Record, RecordSummary};

const OWNER_IS_GONE: &str = "left: it is part of a record whose owner is gone";

/// Remove finished test pods whose Job is gone and runs that were never fully created, and report other orphans
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl testjobs gc -A --dry-run")]
pub struct GcArgs {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only say what would be removed
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client")]
    dry_run: DryRun,
}

impl GcArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster_or_all_namespaces(self.all_namespaces)?;
        let orphan = |pod: Pod| pod.owner_references().is_empty().then_some(pod);
        let pods = cluster.list(Resource::Pods, &by_label(JOB_NAME_LABEL), orphan).await?;
        for pod in &pods {
            let outcome = match reason_to_keep(pod) {
                Some(reason) => format!("left: {reason}"),
                None if self.dry_run != DryRun::None => "deleted (dry run)".into(),
                None if delete(&cluster.in_namespace(pod.namespace()), pod).await? => {
                    "deleted".into()
                }
                None => continue,
            };
            self.report("pod", pod, &outcome)?;
        }
        let orphan = |map: DynamicObject| map.owner_references().is_empty().then_some(map);
        let maps =
            cluster.list(Resource::ConfigMaps, &by_label(labels::RECORD_PART), orphan).await?;
        for map in &maps {
            self.report("configmap", map, OWNER_IS_GONE)?;
        }
        // The CronJob's role must not read every Secret of the cluster, so the CronJob reports no
        // Secrets.
        let ours = by_label(labels::RECORD_PART);
        let mut secrets = match cluster.list_metadata(Resource::Secrets, &ours).await {
            Err(error) if error.is_forbidden() => Vec::new(),
            listed => listed?,
        };
        secrets.retain(|secret| secret.owner_references.as_ref().is_none_or(Vec::is_empty));
        for metadata in secrets.iter().cloned() {
            let secret = Secret { metadata, ..Secret::default() };
            self.report("secret", &secret, OWNER_IS_GONE)?;
        }
        let forbidden =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(ApiError::is_forbidden);
        let incomplete = match self.remove_incomplete(&cluster).await {
            // A user who may delete only pods leaves incomplete runs to their TTL.
            Err(error) if forbidden(&error) => 0,
            count => count?,
        };
        if pods.is_empty() && maps.is_empty() && secrets.is_empty() && incomplete == 0 {
            session.console.note("No orphans found.");
        }
        Ok(Exit::Success)
    }

    /// Removes the runs whose creation was cut off, and returns how many there were.
    async fn remove_incomplete(&self, cluster: &Cluster) -> anyhow::Result<usize> {
        let runs = Record::list(cluster, None).await?;
        let mut count = 0;
        for RecordSummary { record, .. } in runs.iter().filter(|run| !run.has_head) {
            if !record.is_incomplete().await? {
                continue;
            }
            let dry = self.dry_run != DryRun::None;
            if !dry {
                record.delete().await?;
            }
            let place = self.place(Some(record.cluster().namespace().to_owned()));
            let how = if dry { " (dry run)" } else { "" };
            print(|out| {
                writeln!(out, "run {}{place} deleted{how}: its creation was cut off", record.id)
            })?;
            count += 1;
        }
        Ok(count)
    }

    fn place(&self, namespace: Option<String>) -> String {
        namespace
            .filter(|_| self.all_namespaces)
            .map(|name| format!(" in {name}"))
            .unwrap_or_default()
    }

    fn report(&self, kind: &str, object: &impl ResourceExt, outcome: &str) -> std::io::Result<()> {
        let place = self.place(object.namespace());
        print(|out| writeln!(out, "{kind}/{}{place} {outcome}", object.name_any()))
    }
}

fn reason_to_keep(pod: &Pod) -> Option<&'static str> {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    if !pod.owner_references().is_empty() {
        Some("it has an owner")
    } else if pod.labels().get(labels::TEST_JOB).is_none_or(|value| value != "true") {
        Some("its Job is gone, but it is not a test pod")
    } else if !matches!(phase, Some("Succeeded" | "Failed")) {
        Some("its Job is gone, but it has not finished")
    } else {
        None
    }
}

/// Deletes a pod if it is still the pod that was listed, and still an orphan. Returns whether it
/// did.
async fn delete(cluster: &Cluster, listed: &Pod) -> anyhow::Result<bool> {
    let fresh: Option<Pod> = cluster.get(Resource::Pods, &listed.name_any()).await?;
    let Some(pod) = fresh.filter(|pod| pod.uid() == listed.uid() && reason_to_keep(pod).is_none())
    else {
        return Ok(false);
    };
    let unchanged = if_still(pod.uid(), pod.resource_version());
    Ok(cluster.delete(Resource::Pods, &pod.name_any(), unchanged).await?)
}
