//! Stores a run's record in the cluster. This file handles the record's owner Job, through which
//! the record is found, kept alive and deleted.

mod config_maps;
pub mod coverage;
mod create;
pub mod evidence;
pub mod format;
pub mod history;
mod incomplete;
mod lease;
mod owner_job;
pub mod room;
mod secrets;
#[cfg(test)]
pub mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;

use self::config_maps::HEAD;
pub use self::create::Reservation;
use self::format::Head;
pub use self::lease::{Lease, LeaseError};
use crate::job::secrets::Secrets;
use crate::job::{JobRequest, Namer};
use crate::journal::Identity;
use crate::k8s::{ApiError, Cluster, Resource, by_label, if_still, workloads};
use crate::model::{DriverPod, Part, Plan, Run, TestId, Work, since};
use crate::observe::{JOB_NAME_LABEL, JOB_UID_LABEL};

const VERSION_ANNOTATION: &str = "testjobs.dev/record-version";

/// However short `--record-ttl` is, the record of a run that has a driver must survive a short
/// outage.
const LEAST_RETENTION: Duration = Duration::from_secs(30);

/// An existing record, identified by its owner Job.
#[derive(Clone)]
pub struct Record {
    cluster: Cluster,
    pub id: RunId,
    pub uid: String,
    plan_digest: String,
    is_outdated: bool,
    created: Timestamp,
    /// The creating client's last heartbeat, as of when the record was read.
    creator_seen: Timestamp,
    template: Value,
    /// The value of [`secrets::ANNOTATION`].
    secrets: String,
}

/// One run in a list of runs, described by its head alone.
pub struct RecordSummary {
    pub record: Record,
    pub overview: Run,
    pub has_head: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the record of run {0} is gone: it was deleted, or its --record-ttl ran out")]
pub struct Vanished(pub RunId);

fn owner_name(id: &RunId) -> String {
    format!("{id}-record")
}

impl Record {
    pub async fn open(cluster: &Cluster, id: &RunId) -> anyhow::Result<Option<Self>> {
        let owner: Option<DynamicObject> = cluster.get(Resource::Jobs, &owner_name(id)).await?;
        let is_owner = |job: &DynamicObject| {
            job.labels().get(labels::RECORD_PART).is_some_and(|part| part == "owner")
        };
        owner.filter(is_owner).map(|owner| Self::of(cluster, owner)).transpose()
    }

    /// Lists the runs whose labels match `selector`. A run that cannot be read is left out, with a
    /// warning.
    pub async fn list(
        cluster: &Cluster,
        selector: Option<&str>,
    ) -> anyhow::Result<Vec<RecordSummary>> {
        let owners = [Some(format!("{}=owner", labels::RECORD_PART)), selector.map(str::to_owned)];
        let owners = owners.into_iter().flatten().collect::<Vec<_>>().join(",");
        let heads = format!("{}=head", labels::RECORD_PART);
        let by_record = |map: ConfigMap| {
            let head: Head = serde_json::from_str(map.data.as_ref()?.get(HEAD)?).ok()?;
            Some((map.labels().get(labels::RECORD)?.clone(), head))
        };
        let owners: Vec<DynamicObject> =
            cluster.list(Resource::Jobs, &by_label(&owners), Some).await?;
        let heads = cluster.list(Resource::ConfigMaps, &by_label(&heads), by_record).await?;
        let mut heads: HashMap<String, Head> = heads.into_iter().collect();
        let listed = owners.into_iter().filter_map(|owner| {
            let record = Self::of(&cluster.in_namespace(owner.namespace()), owner);
            let record = record.inspect_err(|error| cluster.console().warn(error)).ok()?;
            let Some(head) = heads.remove(&record.uid) else {
                return Some(RecordSummary {
                    overview: record.headless_overview(),
                    record,
                    has_head: false,
                });
            };
            Some(RecordSummary {
                overview: Run { state: head.state(cluster.now()), ..head.overview },
                record,
                has_head: true,
            })
        });
        Ok(listed.collect())
    }

    fn of(cluster: &Cluster, mut owner: DynamicObject) -> anyhow::Result<Self> {
        let annotation = |key| owner.annotations().get(key).cloned().unwrap_or_default();
        let (version, plan_digest) =
            (annotation(VERSION_ANNOTATION), annotation(labels::PLAN_DIGEST));
        let secrets = annotation(secrets::ANNOTATION);
        let id: RunId = owner.name_any().strip_suffix("-record").unwrap_or_default().parse()?;
        ensure!(
            format::READABLE.contains(&version.as_str()),
            "run {id} has a record of version {version}: upgrade kubectl-testjobs"
        );
        let mut template = owner.data["spec"]["template"].take();
        if let Some(labels) = template["metadata"]["labels"].as_object_mut() {
            labels.retain(|key, _| {
                ![JOB_NAME_LABEL, JOB_UID_LABEL, "job-name", "controller-uid"]
                    .contains(&key.as_str())
            });
        }
        let created = owner.creation_timestamp().map(|time| time.0).unwrap_or_default();
        Ok(Self {
            cluster: cluster.clone(),
            id,
            uid: owner.uid().unwrap_or_default(),
            plan_digest,
            is_outdated: version != format::VERSION,
            created,
            creator_seen: incomplete::heartbeat(&owner).unwrap_or(created),
            template,
            secrets,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn with_retry_deadline(self, deadline: Duration) -> Self {
        Self { cluster: self.cluster.with_retry_deadline(deadline), ..self }
    }

    pub fn with_webhook_retry_deadline(self, deadline: Duration) -> Self {
        Self { cluster: self.cluster.with_webhook_retry_deadline(deadline), ..self }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            id: self.id.to_string(),
            namespace: self.cluster.namespace().to_owned(),
            started_at: self.created,
        }
    }

    pub fn namer(&self) -> Namer {
        Namer { run: self.id.clone(), record_uid: self.uid.clone() }
    }

    /// Builds one of the run's Jobs, owned by this record.
    pub fn job(&self, plan: &Arc<Plan>, name: &str, work: &Work, ttl: Duration) -> Value {
        let owner = Some((&*owner_name(&self.id), self.uid.as_str()));
        crate::job::build(plan, &JobRequest { run: &self.id, owner, name, work, ttl })
    }

    /// A copy of a part whose pods use this record's Secrets, whichever run they belong to.
    pub fn borrowed_part(&self, plan: &Plan, test: TestId, command: Vec<String>) -> Part {
        let owner = Some((&*owner_name(&self.id), self.uid.as_str()));
        crate::job::borrowed::part(plan, Secrets { run: &self.id, owner }, test, command)
    }

    pub fn driver_job(&self, plan: &Plan, pod: &DriverPod) -> Value {
        crate::job::driver::build(plan, pod, &self.id, Some((&owner_name(&self.id), &self.uid)))
    }

    /// Makes the record last for `retention` from now. The TTL counts from the owner Job's
    /// creation, so it includes the record's age.
    async fn retain(&self, retention: Duration) -> anyhow::Result<()> {
        let ttl = ttl_seconds(since(self.created, self.cluster.now()) + retention);
        // The UID keeps the patch from applying to a later run that has the same id.
        let patch =
            json!({"metadata": {"uid": self.uid}, "spec": {"ttlSecondsAfterFinished": ttl}});
        ensure!(
            self.cluster.patch(Resource::Jobs, &owner_name(&self.id), &patch).await?,
            Vanished(self.id.clone())
        );
        Ok(())
    }

    /// Sets the record's version to the current one before this release adds to the journal, so
    /// that older releases refuse to drive the run.
    async fn upgrade(&self) -> Result<bool, ApiError> {
        let annotations = json!({VERSION_ANNOTATION: format::VERSION});
        let patch = json!({"metadata": {"uid": self.uid, "annotations": annotations}});
        self.cluster.patch(Resource::Jobs, &owner_name(&self.id), &patch).await
    }

    /// Deletes the record. With `wait`, returns only when every object that the record owns is
    /// gone.
    pub async fn delete_all(&self, wait: bool) -> anyhow::Result<()> {
        self.delete().await?;
        let selector = workloads::selector(&self.uid);
        let count = || async {
            let mut left = self.secrets_left().await?;
            for resource in [Resource::Jobs, Resource::Pods, Resource::ConfigMaps] {
                left += self
                    .cluster()
                    .list(resource, &by_label(&selector), |_: DynamicObject| Some(()))
                    .await?
                    .len();
            }
            Ok(left)
        };
        if wait { workloads::until_gone(self.cluster(), count).await } else { Ok(()) }
    }

    /// Deletes the owner Job. The garbage collector then removes the rest of the record, and the
    /// run's Jobs and pods.
    pub async fn delete(&self) -> Result<bool, ApiError> {
        self.cluster
            .delete(Resource::Jobs, &owner_name(&self.id), if_still(Some(self.uid.clone()), None))
            .await
    }
}

fn ttl_seconds(ttl: Duration) -> i32 {
    ttl.as_secs().try_into().unwrap_or(i32::MAX)
}
