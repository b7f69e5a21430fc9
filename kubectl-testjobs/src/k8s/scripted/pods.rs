//! The scripted server's Job controller and kubelet. A pod is identified by its test's name, which
//! is the second word of its Job's name. The pod of a test named `unplaced` is never scheduled.

use serde_json::{Value, json};

use super::objects::Objects;
use super::{Api, until};
use crate::k8s::name_of;
use crate::observe::{JOB_NAME_LABEL, JOB_UID_LABEL};

impl Api {
    /// Waits for a running pod of the test, and returns its name.
    pub async fn running(&self, test: &str) -> String {
        let runs = |pod: &Value| test_of(pod) == test && pod["status"]["phase"] == "Running";
        name_of(&until(|| self.all("pods").into_iter().find(runs)).await).to_owned()
    }

    /// Waits for a running pod of the test, and makes the pod exit with `code`.
    pub async fn exit(&self, test: &str, code: i32) {
        let pod = self.running(test).await;
        end(&mut self.objects(), &pod, code, None);
    }

    /// Like [`Self::exit`], for a pod that reports this image id.
    pub async fn exit_on(&self, test: &str, code: i32, image_id: &str) {
        let name = self.running(test).await;
        let mut objects = self.objects();
        end(&mut objects, &name, code, None);
        let mut pod = objects.get("pods", &name).unwrap();
        pod["status"]["containerStatuses"][0]["imageID"] = json!(image_id);
        objects.update("pods", pod).unwrap();
    }

    /// Like [`Self::exit_on`], for a pod that CRI-O runs and that has this log.
    pub async fn exit_under_cri_o(&self, test: &str, code: i32, image_id: &str, log: &str) {
        let name = self.running(test).await;
        let mut pod = self.objects().get("pods", &name).unwrap();
        pod["log"] = json!(log);
        pod["status"]["containerStatuses"][0]["containerID"] = json!("cri-o://id");
        pod["status"]["containerStatuses"][0]["imageID"] = json!(image_id);
        self.objects().update("pods", pod).unwrap();
        end(&mut self.objects(), &name, code, None);
    }

    pub fn delete_pod(&self, name: &str) {
        self.objects().delete("pods", name).unwrap();
    }

    /// Creates a pod that has only a log.
    pub fn write_log(&self, pod: &str, log: &str) {
        self.objects().create("pods", json!({"metadata": {"name": pod}, "log": log})).unwrap();
    }

    pub fn pods_made(&self) -> Vec<String> {
        self.objects().pods_made.clone()
    }
}

fn test_of(object: &Value) -> &str {
    name_of(object).split('-').nth(1).unwrap()
}

pub fn log(pod: &Value) -> String {
    pod["log"].as_str().map_or_else(|| format!("log of {}\n", test_of(pod)), str::to_owned)
}

pub fn start(objects: &mut Objects, job: &Value) {
    if job["spec"]["completions"] == 0 {
        return;
    }
    let (name, uid) = (name_of(job), &job["metadata"]["uid"]);
    let mut pod = job["spec"]["template"].clone();
    let state = if test_of(job) == "unplaced" {
        json!({"status": {"phase": "Pending", "conditions": [{
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
            "message": "0/1 nodes are available", "lastTransitionTime": objects.now(),
        }]}})
    } else {
        let containers = statuses(&pod, &json!({"running": {"startedAt": objects.now()}}));
        json!({"spec": {"nodeName": "node"}, "status": {"phase": "Running", "containerStatuses": containers}})
    };
    json_patch::merge(&mut pod, &state);
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
        "name": format!("{name}-pod"),
        "labels": {JOB_NAME_LABEL: name, JOB_UID_LABEL: uid},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}],
    }});
    json_patch::merge(&mut pod, &identity);
    objects.pods_made.push(test_of(job).to_owned());
    objects.create("pods", pod).unwrap();
}

/// Stops a running pod, as the kubelet does at the pod's deadline.
pub fn stop(objects: &mut Objects, pod: &str) {
    if objects.get("pods", pod).is_ok_and(|pod| pod["status"]["phase"] == "Running") {
        end(objects, pod, 143, Some("DeadlineExceeded"));
    }
}

fn end(objects: &mut Objects, name: &str, code: i32, reason: Option<&str>) {
    let pod = objects.get("pods", name).unwrap();
    let (phase, condition, word) = if code == 0 {
        ("Succeeded", "Complete", "Completed")
    } else {
        ("Failed", "Failed", "Error")
    };
    let state = json!({"terminated": {
        "exitCode": code, "reason": word,
        "startedAt": pod["metadata"]["creationTimestamp"], "finishedAt": objects.now(),
    }});
    let status =
        json!({"phase": phase, "reason": reason, "containerStatuses": statuses(&pod, &state)});
    objects.patch("pods", name, &json!({"status": status})).unwrap();
    let status = json!({"status": {"conditions": [{"type": condition, "status": "True"}]}});
    objects.patch("jobs", name.strip_suffix("-pod").unwrap(), &status).unwrap();
}

/// The pod's container statuses in a new state. The container and its image keep their ids.
fn statuses(pod: &Value, state: &Value) -> Value {
    let id = |key, first| pod["status"]["containerStatuses"][0][key].as_str().unwrap_or(first);
    json!([{
        "name": pod["spec"]["containers"][0]["name"], "state": state, "containerID": id("containerID", "id"),
        "image": "image", "imageID": id("imageID", "image-id"), "ready": true, "restartCount": 0,
    }])
}
