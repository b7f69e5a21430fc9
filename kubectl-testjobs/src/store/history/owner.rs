//! The one Job that owns all the histories of a namespace, and never has a pod. Kubernetes gives a
//! TTL only to Jobs, and a Job for each history would fill a quota.

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject};
use serde_json::{Value, json};
use testjobs_common::labels;

use super::RETENTION;
use crate::job::container;
use crate::k8s::{ApiError, Cluster, Resource};
use crate::model::since;
use crate::store::{owner_job, ttl_seconds};

const NAME: &str = "testjobs-history";

/// Creates the owner Job or extends its life, and returns an owner reference to the Job.
pub async fn ensure(cluster: &Cluster, template: &Value) -> Result<Value, ApiError> {
    let owner = if let Some(owner) = retain(cluster).await? {
        owner
    } else {
        let job =
            owner_job::job(NAME, [(labels::HISTORY, "true")], RETENTION, &without_values(template));
        let owner = cluster.create(Resource::Jobs, &job).await?;
        owner_job::resume(cluster, &owner).await;
        owner
    };
    Ok(json!({"apiVersion": "batch/v1", "kind": "Job", "name": NAME, "uid": owner.uid()}))
}

/// Makes the owner Job, if it exists, last for [`RETENTION`] from now. The TTL counts from the
/// Job's creation.
pub async fn retain(cluster: &Cluster) -> Result<Option<DynamicObject>, ApiError> {
    let Some(owner) = cluster.get::<DynamicObject>(Resource::Jobs, NAME).await? else {
        return Ok(None);
    };
    let age = since(owner.creation_timestamp().map(|it| it.0).unwrap_or_default(), cluster.now());
    let patch = json!({"spec": {"ttlSecondsAfterFinished": ttl_seconds(age + RETENTION)}});
    Ok(cluster.patch(Resource::Jobs, NAME, &patch).await?.then_some(owner))
}

pub async fn delete(cluster: &Cluster) -> Result<bool, ApiError> {
    cluster.delete(Resource::Jobs, NAME, DeleteParams::default()).await
}

/// Removes variables and commands from the template. The owner Job far outlives the run that
/// created it, and must not keep that run's secrets.
fn without_values(template: &Value) -> Value {
    let mut template = template.clone();
    for kind in ["initContainers", "containers"] {
        for container in template["spec"].get_mut(kind).into_iter().flat_map(container::list) {
            for key in ["env", "command", "args"] {
                container::remove(container, key);
            }
        }
    }
    template
}
