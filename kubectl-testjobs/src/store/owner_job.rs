//! Owner Jobs, which never have a pod. An owner Job's TTL makes the objects that it owns expire.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use testjobs_common::labels;
use tokio::time::sleep;

use super::ttl_seconds;
use crate::k8s::{ApiError, Cluster, Resource};

const PAUSE: Duration = Duration::from_millis(250);
const TRIES: usize = 40;

/// Builds a Job that completes at once, and exists only for its TTL.
pub fn job<'a>(
    name: &str,
    own_labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    ttl: Duration,
    template: &Value,
) -> Value {
    // With these labels Kueue would suspend the Job, which would then never complete or expire.
    let own_labels = own_labels.into_iter().filter(|(key, _)| !key.starts_with("kueue.x-k8s.io/"));
    let all: BTreeMap<&str, &str> = own_labels.chain([(labels::TEST_JOB, "false")]).collect();
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": all},
        "spec": {"completions": 0, "parallelism": 0, "ttlSecondsAfterFinished": ttl_seconds(ttl), "template": template},
    })
}

/// Resumes an owner Job that was suspended on creation, until the Job completes.
///
/// Kueue's default queue suspends every new Job in its namespace. Since Kubernetes 1.32 a suspended
/// Job does not complete (kubernetes#132144), so its TTL never starts. Kueue may suspend the Job
/// again before the Job controller has seen the change.
pub async fn resume(cluster: &Cluster, created: &DynamicObject) {
    if created.data["spec"]["suspend"] != true {
        return;
    }
    let name = created.name_any();
    let completes = async {
        let patch = json!({"metadata": {"uid": created.uid()}, "spec": {"suspend": false}});
        for _ in 0..TRIES {
            cluster.patch(Resource::Jobs, &name, &patch).await?;
            sleep(PAUSE).await;
            let job: Option<DynamicObject> = cluster.get(Resource::Jobs, &name).await?;
            if job.is_none_or(|job| !job.data["status"]["completionTime"].is_null()) {
                return Ok(true);
            }
        }
        Ok::<_, ApiError>(false)
    };
    if !completes.await.unwrap_or(false) {
        cluster.console().warn(format!(
            "the Job {name} was suspended as it was created, probably by a queue such as Kueue, and \
             will not expire until you resume or delete it"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::scripted::{Api, until};

    #[tokio::test(start_paused = true)]
    async fn a_job_is_resumed_as_often_as_a_queue_suspends_it_until_it_completes() {
        let api = Api::default();
        let (cluster, queue) = (api.cluster(), api.elsewhere().cluster());
        let mut owner = job("owner", [], Duration::ZERO, &json!({}));
        owner["spec"]["suspend"] = json!(true);
        let created = cluster.create(Resource::Jobs, &owner).await.unwrap();
        let controllers = async {
            for patch in [
                json!({"spec": {"suspend": true}}),
                json!({"status": {"completionTime": cluster.now()}}),
            ] {
                until(|| (api.all("jobs")[0]["spec"]["suspend"] == false).then_some(())).await;
                queue.patch(Resource::Jobs, "owner", &patch).await.unwrap();
            }
        };

        tokio::join!(resume(&cluster, &created), controllers);

        assert_eq!(api.writes().len(), 3, "one create, and a patch for each suspension");
    }
}
