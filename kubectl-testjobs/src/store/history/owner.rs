//! The one Job that owns all of a namespace's histories. It never has a pod. Kubernetes gives only
//! Jobs a TTL, and a Job for each history would fill a quota.

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject};
use serde_json::{Value, json};
use testjobs_common::labels;

use super::RETENTION;
use crate::job::container;
use crate::k8s::{ApiError, Cluster, Resource};
use crate::model::since;
use crate::store::{podless, ttl_seconds};

const NAME: &str = "testjobs-history";

/// Returns the reference by which it owns an object.
pub async fn ensure(cluster: &Cluster, template: &Value) -> Result<Value, ApiError> {
    let owner = if let Some(owner) = retain(cluster).await? {
        owner
    } else {
        let job =
            podless::job(NAME, [(labels::HISTORY, "true")], RETENTION, &without_values(template));
        let owner = cluster.create(Resource::Jobs, &job).await?;
        podless::resume(cluster, &owner).await;
        owner
    };
    Ok(json!({"apiVersion": "batch/v1", "kind": "Job", "name": NAME, "uid": owner.uid()}))
}

/// Makes it last for a whole retention from now, if it exists. A TTL counts from its creation.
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

/// The owner outlasts its first run by far, and must not keep that run's secrets.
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
